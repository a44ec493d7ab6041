//! A model of the HyperConverged operator, which also stands for KubeVirt's and CDI's own operators.
//!
//! Follows kubevirt/hyperconverged-cluster-operator `03da3cff7`, `controllers/handlers/kubevirt.go`. It owns the
//! KubeVirt object and undoes edits to it, and it does not enable `RebootPolicy` in any release.

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Pod, deployment_is_rolled_out};
use bootproof_harness::api::cdi::{Cdi, CdiConfig};
use bootproof_harness::api::kubevirt::{HyperConverged, KubeVirt, VirtualMachineInstance};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::Fault;
use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{
    add_finalizer, apply, conditions, deployment, ensure, object, observed, owned_by, pod, remove_finalizer, set_status,
};
use crate::runtime::{Program, Task};

const NAME: &str = "kubevirt-hyperconverged";
const FINALIZER: &str = "kubevirt.io/hyperconverged";
/// The real KubeVirt is configured as its pinned release would be, whichever release of CNV is installed.
const REAL_KUBEVIRT_MINOR: u32 = 9;
/// From 1.9 KubeVirt's beta gates are on unless they are listed. The lab has neither virt-template nor node tokens.
const UNWANTED_BETA_GATES: [&str; 3] = ["RebootPolicy", "NodeRestriction", "Template"];

/// The operator exits in any namespace but its CSV's own and these.
const OTHER_NAMESPACES: [&str; 4] =
    ["test-operators", "operators", "community-kubevirt-hyperconverged", "community-kubevirt-hyperconverged-target"];

pub(crate) async fn run(task: Task) -> Result<()> {
    let required = if task.version().starts_with("4.") { "openshift-cnv" } else { NAME };
    anyhow::ensure!(
        task.namespace() == required || OTHER_NAMESPACES.contains(&task.namespace()),
        "HCO is running in the namespace {}, and requires {required}",
        task.namespace()
    );
    shape_crd(&task).await?;
    let model = Model::new(&task).watches::<Deployment>(owns).watches::<KubeVirt>(owns);
    task.set_ready();
    model.run(task.clone(), reconcile).await
}

/// The minor version of the KubeVirt in a release: CNV 4.23 and HCO 1.19 both have 1.9.
fn kubevirt_minor(release: &str) -> u32 {
    let minor = release.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0_u32);
    minor.saturating_sub(if release.starts_with("4.") { 14 } else { 10 })
}

/// Gives the CRD this release's feature gates, as its bundle would. Before KubeVirt 1.6 there is no hotplug gate.
async fn shape_crd(task: &Task) -> Result<()> {
    const GATES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/featureGates";
    let path = format!("{}/{}", crate::runtime::crds::COLLECTION, HyperConverged::RESOURCE.full_name());
    let (none, any) =
        (json!({"type": "object"}), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let is_old = kubevirt_minor(task.version()) < 6;
    if is_old != (task.kube.get_path(&path).await?.pointer(GATES) == Some(&none)) {
        let patch = json!([{"op": "replace", "path": GATES, "value": if is_old { none } else { any }}]);
        task.kube.call_once(http::Method::PATCH, &path, Some(("application/json-patch+json", &patch))).await?;
    }
    Ok(())
}

async fn reconcile(task: Task, hco: HyperConverged) -> Result<Action> {
    let (kube, namespace, old) = (&task.kube, task.namespace(), &hco.status.conditions);
    if hco.name() != NAME || hco.namespace() != namespace {
        let message = format!("Request does not match expected name ({NAME}) and namespace ({namespace})");
        set_status(
            kube,
            &hco,
            json!({"conditions": conditions(old, [("ReconcileComplete", false, "InvalidRequest", &*message)])}),
        )
        .await?;
        return done();
    }
    if hco.is_deleting() {
        return uninstall(&task, &hco).await.and_then(|()| done());
    }
    if add_finalizer(kube, &hco, FINALIZER).await? {
        return done();
    }
    let minor = if task.is_real(Component::Kubevirt) { REAL_KUBEVIRT_MINOR } else { kubevirt_minor(task.version()) };
    let (kubevirt_version, cdi_version) =
        (format!("v1.{minor}.{}", task.version().rsplit('.').next().unwrap_or("0")), format!("v1.{}.0", minor + 57));
    let kubevirt: KubeVirt = apply(kube, owned_by(&hco, kubevirt(&hco, minor)?)).await?;
    let cdi: Cdi = apply(kube, cdi(&task, &hco)?).await?;

    let operands = [
        ("virt-api", Program::VirtApi, &kubevirt_version),
        ("virt-controller", Program::VirtController, &kubevirt_version),
        ("cdi-deployment", Program::CdiController, &cdi_version),
    ];
    let operands = operands.map(|(name, program, version)| {
        let mut operand = deployment(namespace, name, program, version, json!({}));
        operand["spec"]["template"]["metadata"]["labels"]["kubevirt.io"] = name.into();
        apply(kube, owned_by(&hco, operand))
    });
    let is_ready = tokio::try_join!(try_join_all(operands), configure(&task, &hco, &cdi, &kubevirt_version))?
        .0
        .iter()
        .all(deployment_is_rolled_out);
    let was_older = hco.status.versions.iter().any(|old| old.version != task.version());
    if is_ready && was_older && task.has(Fault::UpgradeRestartsGuests) {
        for vmi in kube.list::<VirtualMachineInstance>("", "").await? {
            kube.delete::<VirtualMachineInstance>(vmi.namespace(), vmi.name()).await?;
        }
    }
    let phase = if is_ready { "Deployed" } else { "Deploying" };
    let available = |old| conditions(old, [("Available", is_ready, phase, "")]);
    let health = available(&kubevirt.status.conditions);
    let status = json!({
        "phase": phase,
        "observedKubeVirtVersion": kubevirt_version,
        // The real virt-api refuses every VMI until it has a default architecture.
        "defaultArchitecture": "amd64",
        "conditions": health,
    });
    set_status(kube, &kubevirt, status).await?;
    set_status(
        kube,
        &cdi,
        json!({"phase": phase, "observedVersion": cdi_version, "conditions": available(&cdi.status.conditions)}),
    )
    .await?;

    let reason = if is_ready { "ReconcileCompleted" } else { "KubeVirtProgressing" };
    let states = [
        ("ReconcileComplete", true),
        ("Available", is_ready),
        ("Progressing", !is_ready),
        ("Degraded", false),
        ("Upgradeable", is_ready),
    ];
    let mut status = json!({
        "conditions": observed(&hco, conditions(old, states.map(|(name, status)| (name, status, reason, "")))),
        "systemHealthStatus": if is_ready { "healthy" } else { "warning" },
    });
    if is_ready {
        status["versions"] = json!([{"name": "operator", "version": task.version()}]);
    }
    set_status(kube, &hco, status).await?;
    done()
}

/// The CDI object. The real cdi-controller takes its config only from a CDI with the `configAuthority` annotation.
fn cdi(task: &Task, hco: &HyperConverged) -> Result<Value> {
    let resources = hco.json.pointer("/spec/resourceRequirements/storageWorkloads");
    let resources = resources.filter(|_| !task.has(Fault::CdiMemoryIgnored));
    let body = json!({
        "metadata": {"annotations": {"cdi.kubevirt.io/configAuthority": ""}},
        "spec": {"config": {"featureGates": ["HonorWaitForFirstConsumer"], "podResourceRequirements": resources}},
    });
    let mut cdi = object::<Cdi>("", &format!("cdi-{NAME}"), body);
    if let Some(patch) = hco.annotation("containerizeddataimporter.kubevirt.io/jsonpatch") {
        json_patch::patch(&mut cdi, &serde_json::from_str::<json_patch::Patch>(patch)?)?;
    }
    Ok(cdi)
}

/// Writes the CDIConfig unless the real cdi-controller does, and starts virt-handler as upstream's DaemonSet would.
async fn configure(task: &Task, hco: &HyperConverged, cdi: &Cdi, version: &str) -> Result<()> {
    if !task.is_real(Component::Cdi) {
        let limits = cdi.json.pointer("/spec/config/podResourceRequirements/limits").cloned();
        let limits = limits.unwrap_or(json!({"memory": "600M"}));
        let config: CdiConfig = ensure(&task.kube, object::<CdiConfig>("", "config", json!({"spec": {}}))).await?;
        // The real virt-controller hands no VMI to its node until it finds the overhead here.
        let overhead = json!({"global": super::cdi::FILESYSTEM_OVERHEAD.to_string()});
        let status = json!({"defaultPodResourceRequirements": {"limits": limits}, "filesystemOverhead": overhead});
        set_status(&task.kube, &config, status).await?;
    }
    if !task.has(Fault::HandlerMissing) {
        let mut handler = pod(hco.namespace(), "virt-handler-lab", Program::VirtHandler, version, json!({}));
        handler["metadata"]["labels"] = json!({"kubevirt.io": "virt-handler"});
        // The real virt-api calls this pod at its address, and only a pod on the host's network has one here.
        handler["spec"]["hostNetwork"] = task.is_real(Component::Kubevirt).into();
        ensure::<Pod>(&task.kube, owned_by(hco, handler)).await?;
    }
    Ok(())
}

/// Deletes what the operator made, including the APIService: without its server, that would block every namespace's
/// deletion.
async fn uninstall(task: &Task, hco: &HyperConverged) -> Result<()> {
    task.kube.delete::<Cdi>("", &format!("cdi-{NAME}")).await?;
    task.kube.delete::<CdiConfig>("", "config").await?;
    task.kube.delete_with(super::kubevirt::api::API_SERVICES, "", super::kubevirt::api::API_SERVICE, json!({})).await?;
    remove_finalizer(&task.kube, hco, FINALIZER).await
}

fn kubevirt(hco: &HyperConverged, minor: u32) -> Result<Value> {
    let is_declarative = hco.spec.feature_gates.declarative_hotplug_volumes.unwrap_or(minor >= 9);
    let gates = json!({
        "featureGates": [if is_declarative { "DeclarativeHotplugVolumes" } else { "HotplugVolumes" }],
        "disabledFeatureGates": if minor >= 9 { json!(UNWANTED_BETA_GATES) } else { json!([]) },
    });
    let mut kubevirt = object::<KubeVirt>(
        hco.namespace(),
        &format!("kubevirt-{NAME}"),
        json!({"spec": {"configuration": {"developerConfiguration": gates}}}),
    );
    if let Some(patch) = hco.annotation("kubevirt.kubevirt.io/jsonpatch") {
        json_patch::patch(&mut kubevirt, &serde_json::from_str::<json_patch::Patch>(patch)?)?;
    }
    Ok(kubevirt)
}
