//! In the converged flow, the service gives each BareMetalHost its InfraEnv's ISO as the image of Ironic's agent.

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{INFRA_ENV_LABEL, InfraEnv};
use bootproof_harness::api::metal3::PreprovisioningImage;
use serde_json::json;

use super::Service;
use super::infra_env::{AVAILABLE, IRONIC_ANNOTATION};
use crate::infra::guest_network::IRONIC_SUFFIX;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, conditions, observed, patch_if_changed, remove_finalizer, set_status};

const FINALIZER: &str = "preprovisioningimage.agent-install.openshift.io/ai-deprovision";
const COOLING_DOWN: (&str, &str) = ("WaitingForInfraEnvImageToCoolDown", "Waiting for InfraEnv image to cool down");
const NO_INFRA_ENV: (&str, &str) = ("InfraEnvNotAvailable", "InfraEnv is not found or is being deleted");

/// The first BareMetalHost adds Ironic's agent to its InfraEnv's ISO. From then on, a host that boots the ISO registers
/// only through Metal3.
pub(super) async fn reconcile(service: Arc<Service>, image: PreprovisioningImage) -> Result<Action> {
    let kube = &service.task.kube;
    let Some(name) = image.label(INFRA_ENV_LABEL).filter(|_| service.is_converged) else { return done() };
    if image.is_deleting() {
        return remove_finalizer(kube, &image, FINALIZER).await.and_then(|()| done());
    }
    if add_finalizer(kube, &image, FINALIZER).await? {
        return done();
    }
    let report = |is_ready, (reason, message)| {
        let states = [("Ready", is_ready, reason, message), ("Error", false, reason, message)];
        json!({"imageUrl": null, "conditions": observed(&image, conditions(&image.status.conditions, states))})
    };
    let Some(infra_env) = kube.get::<InfraEnv>(image.namespace(), name).await?.filter(|found| !found.is_deleting())
    else {
        return set_status(kube, &image, report(false, NO_INFRA_ENV)).await.and_then(|()| done());
    };
    if patch_if_changed(kube, &infra_env, json!({"metadata": {"annotations": {IRONIC_ANNOTATION: "true"}}})).await?
        || !infra_env.status.iso_download_url.contains(IRONIC_SUFFIX)
    {
        return done();
    }
    // Upstream holds a new ISO back for a minute. The model does so for one reconcile.
    let mut status = report(false, COOLING_DOWN);
    if [COOLING_DOWN.0, AVAILABLE.0].contains(&image.status.conditions.reason("Ready")) {
        status = report(true, AVAILABLE);
        status["imageUrl"] = infra_env.status.iso_download_url.as_str().into();
        (status["format"], status["architecture"]) = ("iso".into(), image.json["spec"]["architecture"].clone());
    }
    set_status(kube, &image, status).await?;
    done()
}
