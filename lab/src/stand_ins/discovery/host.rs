//! A guest that has booted a discovery ISO, as a client of assisted-service.

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use super::client::Client;
use super::image_service::Content;
use crate::infra::guest_network::Guest;
use crate::runtime::Task;

/// One boot of a discovery ISO.
pub(super) struct DiscoveryHost<'a> {
    pub(super) task: &'a Task,
    pub(super) guest: &'a Guest,
    pub(super) image: &'a Content,
    pub(super) id: &'a str,
    service: Client,
}

impl<'a> DiscoveryHost<'a> {
    pub(super) fn new(task: &'a Task, guest: &'a Guest, image: &'a Content) -> Result<Self> {
        let id = guest.hardware.uuid.as_deref().context("the guest has no system UUID")?;
        Ok(Self { task, guest, image, id, service: Client::new(&image.agent.service_url)? })
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.service.call(&self.image.agent.token, method, path, body).await
    }

    /// The path of something that belongs to this host.
    pub(super) fn path(&self, of: &str) -> String {
        format!("infra-envs/{}/hosts/{}/{of}", self.image.agent.infra_env_id, self.id)
    }
}
