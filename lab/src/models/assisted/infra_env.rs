//! InfraEnvs, and the image service that serves their ISOs.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use bootproof_fixtures::probe::{self, Tag};
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{INFRA_ENV_LABEL, InfraEnv};
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::metal3::PreprovisioningImage;
use serde_json::json;

use super::Service;
use crate::controller::{Action, done};
use crate::models::images;
use crate::node::Task;
use crate::objects::{amend, conditions, hold, let_go, now, observed, set_status};
use crate::platform::RELEASE;
use crate::serve::{Clients, Server};

const FINALIZER: &str = "infraenv.agent-install.openshift.io/ai-deprovision";
const IRONIC_ANNOTATION: &str = "infraenv.agent-install.openshift.io/enable-ironic-agent";
/// Ends the tag of an ISO that has Ironic's agent in it.
pub(in crate::models) const IRONIC_SUFFIX: &str = "-ironic";
/// CDI refuses a volume under 1 MiB, and KubeVirtBMC sizes one from the ISO.
const ISO_SIZE: usize = 2 << 20;

/// What the ISO's guest reports, and also the token in its URL.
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
        images::respond(Tag::new(&token).ok().filter(|_| is_known).map(|tag| probe::iso(&tag)), ISO_SIZE)
    };
    Server::https(task, &task.authority, Clients::Anyone, beside.route("/byapikey/{token}/{*file}", get(serve)))
}

pub(super) async fn reconcile(service: Arc<Service>, infra_env: InfraEnv) -> Result<Action> {
    let (kube, old) = (&service.task.kube, &infra_env.status.conditions);
    if infra_env.is_deleting() {
        return let_go(kube, &infra_env, FINALIZER).await.and_then(|()| done());
    }
    if hold(kube, &infra_env, FINALIZER).await? {
        return done();
    }
    let secret = &infra_env.spec.pull_secret_ref.name;
    if kube.get::<Secret>(infra_env.namespace(), secret).await?.is_none() {
        let message = format!("Failed to create image: failed to get secret {}/{secret}", infra_env.namespace());
        set_status(kube, &infra_env, json!({"isoDownloadURL": null, "conditions": conditions(old, [("ImageCreated", false, "ImageCreationError", &*message)])})).await?;
        return Ok(Action::requeue(std::time::Duration::from_secs(1)));
    }
    let architecture =
        Some(infra_env.spec.cpu_architecture.as_str()).filter(|name| !name.is_empty()).unwrap_or("x86_64");
    let url = format!("{}/byapikey/{}/{RELEASE}/{architecture}/minimal.iso", service.images.url, tag(&infra_env));
    if infra_env.status.iso_download_url != url {
        let created = conditions(old, [("ImageCreated", true, "ImageCreated", "Image has been created")]);
        let selector = json!({"matchLabels": {INFRA_ENV_LABEL: infra_env.name()}});
        set_status(
            kube,
            &infra_env,
            json!({"isoDownloadURL": url, "createdTime": now(), "debugInfo": {"eventsURL": service.events.url(&service.images.url, "infra_env_id", infra_env.name())}, "agentLabelSelector": selector, "conditions": created}),
        )
        .await?;
    }
    done()
}

/// In the converged flow the first BareMetalHost changes its InfraEnv's ISO, which then needs Metal3 to register.
pub(super) async fn fill_preprovisioning_image(service: Arc<Service>, image: PreprovisioningImage) -> Result<Action> {
    let kube = &service.task.kube;
    let infra_env = kube.get::<InfraEnv>(image.namespace(), image.label(INFRA_ENV_LABEL).unwrap_or_default()).await?;
    if let Some(infra_env) = infra_env.filter(|infra_env| service.is_converged && !infra_env.is_deleting())
        && !amend(kube, &infra_env, json!({"metadata": {"annotations": {IRONIC_ANNOTATION: "true"}}})).await?
        && infra_env.status.iso_download_url.contains(IRONIC_SUFFIX)
    {
        let states = conditions(
            &image.status.conditions,
            [("Ready", true, "InfraEnvAvailable", ""), ("Error", false, "InfraEnvAvailable", "")],
        );
        let status = json!({"imageUrl": infra_env.status.iso_download_url, "format": "iso", "architecture": "x86_64", "conditions": observed(&image, states)});
        set_status(kube, &image, status).await?;
    }
    done()
}
