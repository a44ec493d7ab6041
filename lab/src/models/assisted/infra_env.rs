//! InfraEnvs, and the image service that serves their ISOs.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use bootproof_fixtures::probe::Tag;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{AgentServiceConfig, INFRA_ENV_LABEL, InfraEnv};
use bootproof_harness::api::builtin::Secret;
use serde_json::json;

use super::{Service, os_images};
use crate::infra::guest_network::IRONIC_SUFFIX;
use crate::models::images;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, conditions, now, remove_finalizer, set_status};
use crate::runtime::serve::{Clients, Server};

const FINALIZER: &str = "infraenv.agent-install.openshift.io/ai-deprovision";
pub(super) const IRONIC_ANNOTATION: &str = "infraenv.agent-install.openshift.io/enable-ironic-agent";
/// The reason and the message of an InfraEnv that has its ISO.
pub(super) const AVAILABLE: (&str, &str) = ("InfraEnvAvailable", "InfraEnv is available: Image has been created");

/// The probe tag of an InfraEnv's ISO, which is also the token in the ISO's URL.
fn tag(infra_env: &InfraEnv) -> String {
    format!(
        "{}{}",
        infra_env.uid(),
        if infra_env.annotation(IRONIC_ANNOTATION) == Some("true") { IRONIC_SUFFIX } else { "" }
    )
}

pub(super) async fn find_by_tag(task: &Task, tag: &str) -> Result<Option<InfraEnv>> {
    let has_tag = |infra_env: &kube::api::DynamicObject| {
        infra_env.metadata.uid.as_deref() == Some(tag.trim_end_matches(IRONIC_SUFFIX))
    };
    Ok(task.kube.select::<InfraEnv>("", has_tag).await?.pop().filter(|infra_env| !infra_env.is_deleting()))
}

/// Serves over HTTPS under the cluster's ingress certificate, as a Route does.
pub(super) fn serve_images(task: &Task, beside: Router) -> Result<Server> {
    let server = task.clone();
    let serve = move |Path((token, _)): Path<(String, String)>| async move {
        let is_known = find_by_tag(&server, &token).await.is_ok_and(|found| found.is_some());
        images::discovery_iso(Tag::new(&token).ok().filter(|_| is_known).as_ref())
    };
    Server::https(task, &task.authority, Clients::Anyone, beside.route("/byapikey/{token}/{*file}", get(serve)))
}

pub(super) async fn reconcile(service: Arc<Service>, infra_env: InfraEnv) -> Result<Action> {
    let (kube, old) = (&service.task.kube, &infra_env.status.conditions);
    if infra_env.is_deleting() {
        return remove_finalizer(kube, &infra_env, FINALIZER).await.and_then(|()| done());
    }
    if add_finalizer(kube, &infra_env, FINALIZER).await? {
        return done();
    }
    let architecture =
        Some(infra_env.spec.cpu_architecture.as_str()).filter(|name| !name.is_empty()).unwrap_or("x86_64");
    let (secret, namespace) = (&infra_env.spec.pull_secret_ref.name, infra_env.namespace());
    let config = kube.get::<AgentServiceConfig>("", "agent").await?.unwrap_or_default();
    let version = match kube.get::<Secret>(namespace, secret).await? {
        Some(_) => os_images::choose(&config, &infra_env, architecture),
        None => Err(format!("failed to get secret {namespace}/{secret}")),
    };
    let url = match version {
        Ok(version) => {
            format!("{}/byapikey/{}/{version}/{architecture}/minimal.iso", service.images.url, tag(&infra_env))
        }
        Err(why) => {
            let message = format!("Failed to create image: {why}");
            let failed = conditions(old, [("ImageCreated", false, "ImageCreationError", &*message)]);
            set_status(kube, &infra_env, json!({"isoDownloadURL": null, "conditions": failed})).await?;
            return Ok(Action::requeue(std::time::Duration::from_secs(1)));
        }
    };
    if infra_env.status.iso_download_url != url {
        let status = json!({
            "isoDownloadURL": url,
            "createdTime": now(),
            "debugInfo": {"eventsURL": service.events.url(&service.images.url, "infra_env_id", infra_env.name())},
            "agentLabelSelector": {"matchLabels": {INFRA_ENV_LABEL: infra_env.name()}},
            "conditions": conditions(old, [("ImageCreated", true, AVAILABLE.0, AVAILABLE.1)]),
        });
        set_status(kube, &infra_env, status).await?;
    }
    done()
}
