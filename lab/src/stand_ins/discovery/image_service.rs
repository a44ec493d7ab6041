//! A stand-in for assisted-image-service.
//!
//! Like the real service, it asks assisted-service for an InfraEnv's ignition and initrd on every download, with the
//! key from the ISO's URL. So assisted-service decides whether that URL is valid, and what the ISO does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Path;
use axum::response::IntoResponse;
use axum::routing::get;
use base64::Engine;
use bootproof_fixtures::probe::Tag;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;

use super::client::{Client, Refusal};
use super::ignition::{self, AgentUnit};
use super::initrd;
use crate::infra::guest_network::IRONIC_SUFFIX;
use crate::models::images;
use crate::runtime::Task;
use crate::runtime::serve::{Clients, Server};

/// What the real image service would have built into an ISO.
pub(super) struct Content {
    pub(super) agent: AgentUnit,
    /// The static addresses by MAC, each with its prefix length.
    pub(super) static_addresses: BTreeMap<String, String>,
}

/// The content of each ISO, by its tag.
type Contents = Arc<Mutex<HashMap<String, Arc<Content>>>>;

pub(crate) struct ImageService {
    server: Server,
    contents: Contents,
}

impl ImageService {
    /// Serves ISOs for the assisted-service at `service_url`, under the cluster's ingress certificate.
    pub(crate) fn start(task: &Task, service_url: &str) -> Result<Self> {
        let (contents, service) = (Contents::default(), Client::new(service_url)?);
        let (logger, built) = (task.clone(), contents.clone());
        let serve = move |Path((key, _)): Path<(String, String)>| async move {
            match build(&service, &key, &built).await {
                Ok(tag) => images::discovery_iso(Some(&tag)),
                Err(error) => {
                    logger.log(format_args!("the stand-in for the image service: {error:#}"));
                    let status = error.downcast_ref::<Refusal>().map(|refusal| refusal.status);
                    (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), format!("{error:#}")).into_response()
                }
            }
        };
        let routes = Router::new().route("/byapikey/{key}/{*file}", get(serve));
        Ok(Self { server: Server::https(task, &task.authority, Clients::Anyone, routes)?, contents })
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    pub(super) fn content_of(&self, tag: &str) -> Option<Arc<Content>> {
        self.contents.lock().get(tag).cloned()
    }
}

async fn build(service: &Client, key: &str, contents: &Contents) -> Result<Tag> {
    let id = infra_env_of(key).context("the key in the ISO's URL names no InfraEnv")?;
    let downloads = format!("infra-envs/{id}/downloads");
    let config = service.download(&format!("{downloads}/files?file_name=discovery.ign&api_key={key}")).await?;
    let config: Value = serde_json::from_slice(&config).context("the discovery ignition is not JSON")?;
    let initrd = service.download(&format!("{downloads}/minimal-initrd?api_key={key}")).await?;

    let content = Content { agent: AgentUnit::read(&config)?, static_addresses: initrd::static_addresses(&initrd)? };
    let has_ironic_agent = ignition::unit(&config, "ironic-agent.service").is_some();
    let tag = Tag::new(&format!("{id}{}", if has_ironic_agent { IRONIC_SUFFIX } else { "" }))?;
    contents.lock().insert(tag.to_string(), Arc::new(content));
    Ok(tag)
}

/// The id of the InfraEnv that a key names. The key is a JSON web token, whose signature assisted-service checks.
fn infra_env_of(key: &str) -> Option<uuid::Uuid> {
    let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(key.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["infra_env_id"].as_str()?.parse().ok()
}
