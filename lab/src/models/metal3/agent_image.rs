//! A model of OpenShift's image-customization-controller, which gives each host an image of Ironic's agent.
//!
//! The baremetal-operator keeps a host in `preparing` until it has that image. No scenario boots the image, so nothing
//! serves it.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::INFRA_ENV_LABEL;
use bootproof_harness::api::builtin::Deployment;
use bootproof_harness::api::metal3::PreprovisioningImage;
use kube::api::DynamicObject;
use serde_json::json;

use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{conditions, observed, set_status};

pub(super) async fn reconcile(task: Task, image: PreprovisioningImage) -> Result<Action> {
    // Upstream skips every image of an InfraEnv. In the live-ISO flow nothing else fills in their status, so the model
    // does.
    if image.label(INFRA_ENV_LABEL).is_some() && !uses_live_iso_flow(&task).await? {
        return done();
    }
    let states = [("Ready", true, "ImageSuccess", "Generated image"), ("Error", false, "ImageSuccess", "")];
    let status = json!({
        "imageUrl": format!("http://images.bootproof.invalid/{}.iso", image.uid()),
        "format": "iso",
        "architecture": image.json["spec"]["architecture"],
        "conditions": observed(&image, conditions(&image.status.conditions, states)),
    });
    set_status(&task.kube, &image, status).await?;
    done()
}

/// Whether assisted-service, real or a model, has been deployed without the converged flow.
async fn uses_live_iso_flow(task: &Task) -> Result<bool> {
    let forbids_it = |deployment: &DynamicObject| {
        let variables = deployment.data["spec"]["template"]["spec"]["containers"][0]["env"].as_array();
        let mut variables = variables.into_iter().flatten();
        variables.any(|variable| variable["name"] == "ALLOW_CONVERGED_FLOW" && variable["value"] == "false")
    };
    Ok(task.has(crate::Fault::StuckOnIso) || !task.kube.select::<Deployment>("", forbids_it).await?.is_empty())
}
