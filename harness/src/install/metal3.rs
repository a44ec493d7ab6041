//! Metal3, which OpenShift deploys once there is a Provisioning.

use bootproof_fixtures::manifests;
use serde_json::json;

use super::{image_version, record_version, rolled_out, watch_operator};
use crate::manifest::render;
use crate::timeline::View;
use crate::{Budget, Context, Outcome};

const NAMESPACE: &str = "openshift-machine-api";

pub(super) async fn install(cx: &Context) -> Outcome {
    watch_operator(cx, NAMESPACE).await?;
    cx.apply("create the Provisioning", &render(manifests::PROVISIONING, &json!({}))?).await?;
    let runs = |view: &View| {
        rolled_out(view, NAMESPACE, "metal3")?;
        rolled_out(view, NAMESPACE, "metal3-baremetal-operator").map(image_version)
    };
    let version = cx.until("Ironic and the baremetal-operator run", Budget::OperandReady, runs).await?;
    record_version(cx, "metal3", &version);
    Ok(())
}
