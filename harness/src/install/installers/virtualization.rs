//! KubeVirt and CDI, under a HyperConverged or on their own.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::json;

use super::{Installer, is_openshift};
use crate::api::Kind;
use crate::api::cdi::Cdi;
use crate::api::kubevirt::{HyperConverged, KubeVirt};
use crate::assert::{Check, condition, equal, not_yet};
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config, Flow};
use crate::install::olm::Package;
use crate::install::part::Part;
use crate::install::rollout::watch_operator;
use crate::install::sources::record_version;
use crate::install::{Change, any, emulation, site, storage_profile};
use crate::manifest::render;
use crate::timeline::View;
use crate::{Budget, Component, Context, Failure, Need, Outcome};

const HOTPLUG: &str = "DeclarativeHotplugVolumes";
const OLD_HOTPLUG: &str = "HotplugVolumes";
const REBOOT_POLICY: &str = "RebootPolicy";
/// The annotation through which the RebootPolicy gate is set, since HCO has no field for it and undoes direct edits.
/// HCO then reports its configuration as tainted.
const PATCH_ANNOTATION: &str = "kubevirt.kubevirt.io/jsonpatch";

pub(super) struct Virtualization;

#[async_trait]
impl Installer for Virtualization {
    fn name(&self) -> &'static str {
        "virtualization"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        matches!(need, Need::Virtualization | Need::Probe | Need::KubevirtPlatform)
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        if is_openshift(config.install.from.virtualization) {
            let package = package(config);
            let (proxy, trust) = site::import_proxy(config, &package.namespace)?;
            let patch = |proxy| json!([{"op": "add", "path": "/spec/config/importProxy", "value": proxy}]).to_string();
            let values = json!({
                "namespace": package.namespace,
                "health": config.virt_health.clone().unwrap_or_default(),
                "placement": config.site.placement(),
                "import_proxy": proxy.map(patch),
            });
            let operand = Part::Objects(
                "create the HyperConverged",
                [trust, render(manifests::HYPERCONVERGED, &values)?].concat(),
            );
            return Ok(vec![Part::Operator(package), operand]);
        }
        let (gates, placement) = (wanted_gates(config), config.site.placement());
        let values = json!({"gates": gates, "emulation": config.install.emulation, "placement": placement});
        let operand = Part::from_template("create the KubeVirt", manifests::KUBEVIRT, &values)?;
        Ok(vec![Part::Bundle(Bundle::Kubevirt), operand, Part::Bundle(Bundle::Cdi)])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(any::<KubeVirt>(kube).await?.is_some())
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        await_operands(cx).await?;
        emulation::await_devices(cx).await
    }

    async fn changes(&self, kube: &Kube, config: &Config) -> Result<Vec<Change>, ApiError> {
        let (gates, profile) = tokio::try_join!(gate_changes(kube, config), storage_profile::changes(kube, config))?;
        let emulation = emulation::change(kube, config.install.emulation).await?;
        Ok(gates.into_iter().chain(profile).chain(emulation).collect())
    }

    fn components(&self) -> &'static [Component] {
        &[Component::Kubevirt, Component::Cdi]
    }

    async fn running_version(&self, kube: &Kube, component: Component) -> Result<Option<String>, ApiError> {
        Ok(match component {
            Component::Cdi => any::<Cdi>(kube).await?.map(|cdi| cdi.status.observed_version),
            _ => any::<KubeVirt>(kube).await?.map(|kubevirt| kubevirt.status.observed_kube_virt_version),
        })
    }
}

pub(crate) fn package(config: &Config) -> Package {
    let package = |namespace| Package::new(&config.install.cnv, "kubevirt-hyperconverged", namespace);
    // The operator exits in any namespace but the one that its package was built for.
    match config.install.cnv.package.as_deref() {
        Some("community-kubevirt-hyperconverged") => package("kubevirt-hyperconverged").for_all_namespaces(),
        _ => package("openshift-cnv"),
    }
}

fn wanted_gates(config: &Config) -> Vec<&'static str> {
    let wants_reboot_policy =
        config.install.reboot_policy_gate.unwrap_or(config.install.assisted.flow == Flow::LiveIso);
    [HOTPLUG].into_iter().chain(wants_reboot_policy.then_some(REBOOT_POLICY)).collect()
}

async fn await_operands(cx: &Context) -> Outcome {
    let hco = any::<HyperConverged>(cx.kube()).await?;
    let namespace = match &hco {
        Some(hco) => hco.namespace().to_owned(),
        None => any::<KubeVirt>(cx.kube())
            .await?
            .ok_or_else(|| Failure::error("there is no KubeVirt object"))?
            .namespace()
            .to_owned(),
    };
    let kinds: Vec<_> =
        [KubeVirt::RESOURCE].into_iter().chain(hco.as_ref().map(|_| HyperConverged::RESOURCE)).collect();
    watch_operator(cx, &namespace).await?;
    // An operator creates its operand's CRD some time after its own object.
    let served = || async {
        tokio::try_join!(cx.watch_all(&namespace, &kinds), cx.watch::<Cdi>(""))
            .map_err(|error| not_yet("their CRDs", error))
    };
    cx.poll("KubeVirt and CDI are served", Budget::OperandReady, served).await?;
    cx.mark().await?;
    let (kubevirt, cdi) = cx
        .until("KubeVirt and CDI are ready", Budget::OperandReady, |view| versions_once_ready(view, &namespace))
        .await?;
    storage_profile::await_described(cx).await?;
    record_version(cx, Component::Kubevirt, &kubevirt)?;
    record_version(cx, Component::Cdi, &cdi)
}

fn versions_once_ready(view: &View, namespace: &str) -> Check<(String, String)> {
    let hco = view.watches::<HyperConverged>(namespace).then(|| view.list::<HyperConverged>(namespace).pop()).flatten();
    // `Available` alone is not enough: it is also True in the middle of a change.
    for (name, status) in
        [("Available", true), ("ReconcileComplete", true), ("Progressing", false), ("Degraded", false)]
    {
        hco.iter().try_for_each(|hco| condition(*hco, &hco.status.conditions, name, status))?;
    }
    let kubevirt = view.list::<KubeVirt>(namespace).pop().ok_or_else(|| not_yet("a KubeVirt", "none"))?;
    let cdi = view.list::<Cdi>("").pop().ok_or_else(|| not_yet("a CDI", "none"))?;
    equal("KubeVirt", "Deployed", &kubevirt.status.phase)?;
    equal("CDI", "Deployed", &cdi.status.phase)?;
    // An annotation does not raise the generation, so the conditions cannot show that HCO has applied the patch.
    if hco.is_some_and(|hco| hco.annotation(PATCH_ANNOTATION).is_some_and(|patch| patch.contains(REBOOT_POLICY))) {
        equal("the RebootPolicy gate listed:", true, has_gate(kubevirt, REBOOT_POLICY))?;
    }
    Ok((kubevirt.status.observed_kube_virt_version.clone(), cdi.status.observed_version.clone()))
}

fn has_gate(kubevirt: &KubeVirt, name: &str) -> bool {
    kubevirt.spec.configuration.developer_configuration.feature_gates.iter().any(|gate| gate == name)
}

/// The patch that turns on the hotplug gate, unless this HCO has no such gate.
async fn hotplug_change(kube: &Kube, hco: &HyperConverged) -> Option<Change> {
    let patch = json!({"spec": {"featureGates": {"declarativeHotplugVolumes": true}}});
    let change = Change::new("turn on the hotplug gate", hco, patch);
    // Any other refusal, such as one for want of rights, says nothing about the gate.
    (!change.dry_run(kube).await.is_err_and(|refusal| refusal.is_unknown_field())).then_some(change)
}

/// Whether this CNV is too old for virtual media, as 4.19 and older are.
pub(crate) async fn cannot_hotplug(kube: &Kube) -> Result<bool, ApiError> {
    Ok(match any::<HyperConverged>(kube).await? {
        Some(hco) if hco.spec.feature_gates.declarative_hotplug_volumes.is_none() => {
            hotplug_change(kube, &hco).await.is_none()
        }
        _ => false,
    })
}

async fn gate_changes(kube: &Kube, config: &Config) -> Result<Vec<Change>, ApiError> {
    let Some(kubevirt) = any::<KubeVirt>(kube).await? else { return Ok(Vec::new()) };
    let (gates, wanted) = (&kubevirt.spec.configuration.developer_configuration, wanted_gates(config));
    let lacks_hotplug = !has_gate(&kubevirt, HOTPLUG) || has_gate(&kubevirt, OLD_HOTPLUG);
    let lacks_reboot_policy = wanted.contains(&REBOOT_POLICY) && !has_gate(&kubevirt, REBOOT_POLICY);
    let Some(hco) = any::<HyperConverged>(kube).await? else {
        let others = gates
            .feature_gates
            .iter()
            .map(String::as_str)
            .filter(|gate| *gate != OLD_HOTPLUG && !wanted.contains(gate));
        let gates: Vec<_> = others.chain(wanted.iter().copied()).collect();
        let patch = json!({"spec": {"configuration": {"developerConfiguration": {"featureGates": gates}}}});
        return Ok(Vec::from_iter(
            (lacks_hotplug || lacks_reboot_policy)
                .then(|| Change::new("turn on KubeVirt's feature gates", &kubevirt, patch)),
        ));
    };
    let mut changes = Vec::new();
    if lacks_hotplug && hco.spec.feature_gates.declarative_hotplug_volumes != Some(true) {
        changes.extend(hotplug_change(kube, &hco).await);
    }
    if lacks_reboot_policy {
        let place = "/spec/configuration/developerConfiguration";
        let mut patch: Vec<serde_json::Value> =
            hco.annotation(PATCH_ANNOTATION).and_then(|own| serde_json::from_str(own).ok()).unwrap_or_default();
        patch.push(json!({"op": "add", "path": format!("{place}/featureGates/-"), "value": REBOOT_POLICY}));
        // From 1.19 HCO lists every beta gate that it does not want.
        if let Some(index) = gates.disabled_feature_gates.iter().position(|gate| gate == REBOOT_POLICY) {
            let path = format!("{place}/disabledFeatureGates/{index}");
            patch.extend([
                json!({"op": "test", "path": path, "value": REBOOT_POLICY}),
                json!({"op": "remove", "path": path}),
            ]);
        }
        changes.push(Change::new(
            "turn on the RebootPolicy gate",
            &hco,
            json!({"metadata": {"annotations": {PATCH_ANNOTATION: json!(patch).to_string()}}}),
        ));
    }
    Ok(changes)
}
