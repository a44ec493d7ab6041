//! OpenShift Virtualization: its operator, and the HyperConverged that brings KubeVirt and CDI.

use bootproof_fixtures::manifests;
use serde_json::json;

use super::olm::Package;
use super::record_version;
use crate::api::Kind;
use crate::api::cdi::Cdi;
use crate::api::kubevirt::{HyperConverged, KubeVirt};
use crate::assert::{Check, condition, equal, exists, not_yet};
use crate::config::Flow;
use crate::manifest::render;
use crate::timeline::View;
use crate::{Budget, Context, Outcome};

const NAME: &str = "kubevirt-hyperconverged";
const REBOOT_POLICY: &str = "RebootPolicy";
/// HCO has no field for this gate and undoes direct edits, so it is patched in. HCO then calls itself tainted.
const PATCH_ANNOTATION: &str = "kubevirt.kubevirt.io/jsonpatch";

pub(super) async fn install(cx: &Context) -> Outcome {
    let install = &cx.config().install;
    let package = Package::new(&install.cnv, NAME, "openshift-cnv");
    let namespace = &package.namespace;
    package.install(cx).await?;

    cx.apply("create the HyperConverged", &render(manifests::HYPERCONVERGED, &json!({"namespace": namespace}))?)
        .await?;
    cx.watch_all(namespace, &[HyperConverged::RESOURCE, KubeVirt::RESOURCE]).await?;
    cx.watch::<Cdi>("").await?;
    let (kubevirt, cdi) = cx
        .until("the HyperConverged is ready", Budget::OperandReady, |view| versions_once_ready(view, namespace))
        .await?;
    record_version(cx, "kubevirt", kubevirt.status.observed_kube_virt_version.as_str());
    record_version(cx, "cdi", &cdi);

    if install.reboot_policy_gate.unwrap_or(install.assisted.flow == Flow::LiveIso) && !has_reboot_policy(&kubevirt) {
        enable_reboot_policy(cx, &kubevirt).await?;
    }
    Ok(())
}

/// `Available` alone is not enough: it is also True in the middle of a change.
fn versions_once_ready(view: &View, namespace: &str) -> Check<(KubeVirt, String)> {
    let hco = exists(view.get::<HyperConverged>(namespace, NAME), NAME)?;
    for (name, status) in
        [("Available", true), ("ReconcileComplete", true), ("Progressing", false), ("Degraded", false)]
    {
        condition(hco, &hco.status.conditions, name, status)?;
    }
    let kubevirt = *view.list::<KubeVirt>(namespace).first().ok_or_else(|| not_yet("a KubeVirt", "none"))?;
    let cdi = *view.list::<Cdi>("").first().ok_or_else(|| not_yet("a CDI", "none"))?;
    equal("KubeVirt", "Deployed", &kubevirt.status.phase)?;
    equal("CDI", "Deployed", &cdi.status.phase)?;
    Ok((kubevirt.clone(), cdi.status.observed_version.clone()))
}

fn has_reboot_policy(kubevirt: &KubeVirt) -> bool {
    kubevirt.spec.configuration.developer_configuration.feature_gates.iter().any(|gate| gate == REBOOT_POLICY)
}

async fn enable_reboot_policy(cx: &Context, kubevirt: &KubeVirt) -> Outcome {
    let (namespace, gates) = (kubevirt.namespace(), "/spec/configuration/developerConfiguration");
    let mut patch = vec![json!({"op": "add", "path": format!("{gates}/featureGates/-"), "value": REBOOT_POLICY})];
    // From 1.19 HCO lists every beta gate that it does not want.
    let disabled = &kubevirt.spec.configuration.developer_configuration.disabled_feature_gates;
    if let Some(index) = disabled.iter().position(|gate| gate == REBOOT_POLICY) {
        let path = format!("{gates}/disabledFeatureGates/{index}");
        patch.extend([
            json!({"op": "test", "path": path, "value": REBOOT_POLICY}),
            json!({"op": "remove", "path": path}),
        ]);
    }
    let annotate = json!({"metadata": {"annotations": {PATCH_ANNOTATION: json!(patch).to_string()}}});
    cx.act("turn on the RebootPolicy gate", Budget::Api, cx.kube().patch::<HyperConverged>(namespace, NAME, annotate))
        .await?;
    cx.until("KubeVirt has the RebootPolicy gate", Budget::OperandReady, |view| {
        equal("the gate listed:", true, has_reboot_policy(&versions_once_ready(view, namespace)?.0))
    })
    .await
}
