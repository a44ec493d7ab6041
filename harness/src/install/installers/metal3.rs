//! Metal3: the baremetal-operator and Ironic.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::{Install, Installer, is_openshift};
use crate::api::Kind;
use crate::api::builtin::{ConfigMap, Deployment};
use crate::api::metal3::Provisioning;
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;
use crate::install::{Change, any, ironic, rollout};
use crate::{Component, Context, Need, Outcome};

const UPSTREAM_OPERATOR: &str = "baremetal-operator-controller-manager";
/// The baremetal-operator, on OpenShift and upstream.
const DEPLOYMENTS: &[&str] = &["metal3-baremetal-operator", UPSTREAM_OPERATOR];
/// Unless this is `Never`, as on OpenShift, a live ISO stays the boot device after the host is installed.
const PERSISTENT_BOOT: &str = "LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE";

pub(super) struct Metal3;

#[async_trait]
impl Installer for Metal3 {
    fn name(&self) -> &'static str {
        "metal3"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        need == Need::Metal3
    }

    fn dependencies(&self, config: &Config) -> Vec<Install> {
        if is_openshift(config.install.from.metal3) { Vec::new() } else { vec![Install::CertManager] }
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![match is_openshift(config.install.from.metal3) {
            true => Part::from_template("create the Provisioning", manifests::PROVISIONING, &json!({}))?,
            false => Part::Bundle(Bundle::Metal3),
        }])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(rollout::find(kube, DEPLOYMENTS).await?.is_some())
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        rollout::await_component(cx, Component::Metal3, DEPLOYMENTS).await?;
        ironic::await_ready(cx).await?;
        match rollout::find(cx.kube(), &["metal3", "ironic-service"]).await? {
            Some((namespace, ironic)) => rollout::await_deployment(cx, &namespace, &ironic).await.map(drop),
            None => Ok(()),
        }
    }

    async fn changes(&self, kube: &Kube, _: &Config) -> Result<Vec<Change>, ApiError> {
        match any::<Provisioning>(kube).await? {
            Some(provisioning) => Ok(changes_of(&provisioning)),
            None => Ok(Vec::from_iter(boot_device_change(kube).await?)),
        }
    }

    fn components(&self) -> &'static [Component] {
        &[Component::Metal3]
    }

    async fn running_version(&self, kube: &Kube, _: Component) -> Result<Option<String>, ApiError> {
        rollout::version_of(kube, DEPLOYMENTS).await
    }
}

fn changes_of(provisioning: &Provisioning) -> Vec<Change> {
    // Ironic must be on the machine network, since a host has one interface and is not on the provisioning network.
    let spec = &provisioning.json["spec"];
    let is_on_machine_network = spec["provisioningNetwork"] == "Disabled"
        || spec["virtualMediaViaExternalNetwork"] == true
        || spec["externalIPs"].get(0).is_some();
    let settings = [
        (provisioning.spec.watch_all_namespaces, "watchAllNamespaces", "let Metal3 watch every namespace"),
        (
            provisioning.spec.disable_virtual_media_tls,
            "disableVirtualMediaTLS",
            "serve ISOs without the certificate that BMCs do not trust",
        ),
        (is_on_machine_network, "virtualMediaViaExternalNetwork", "let the hosts reach Ironic on the machine network"),
    ];
    settings
        .into_iter()
        .filter(|(is_set, ..)| !is_set)
        .map(|(_, field, purpose)| Change::new(purpose, provisioning, json!({"spec": {field: true}})))
        .collect()
}

/// The change that makes upstream's operator boot a live ISO only once.
async fn boot_device_change(kube: &Kube) -> Result<Option<Change>, ApiError> {
    let Some((namespace, name)) = rollout::find(kube, &[UPSTREAM_OPERATOR]).await? else { return Ok(None) };
    let operator = kube.get_path(&format!("{}/{name}", Deployment::RESOURCE.path(&namespace))).await?;
    let mut containers = operator["spec"]["template"]["spec"]["containers"].clone();
    if variable(kube, &namespace, &containers[0], PERSISTENT_BOOT).await?.as_deref() == Some("Never") {
        return Ok(None);
    }
    // A merge patch replaces a list whole. A variable in the pod's template also restarts the operator.
    let others = members(&containers[0]["env"]).filter(|variable| variable["name"] != PERSISTENT_BOOT).cloned();
    containers[0]["env"] = others.chain([json!({"name": PERSISTENT_BOOT, "value": "Never"})]).collect();
    let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    Ok(Some(Change::of_json("let Metal3 boot a live ISO only once", Deployment::RESOURCE, &operator, patch)))
}

/// A container's variable, from its `env` or else from the ConfigMaps of its `envFrom`.
async fn variable(kube: &Kube, namespace: &str, container: &Value, name: &str) -> Result<Option<String>, ApiError> {
    if let Some(own) = members(&container["env"]).rfind(|variable| variable["name"] == name) {
        return Ok(own["value"].as_str().map(str::to_owned));
    }
    for source in members(&container["envFrom"]).rev() {
        let map = kube.get::<ConfigMap>(namespace, source["configMapRef"]["name"].as_str().unwrap_or_default()).await?;
        if let Some(value) = map.and_then(|map| map.data?.remove(name)) {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

fn members(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ironic_must_be_reachable_without_a_provisioning_network() {
        for (mut spec, count) in [
            (json!({"provisioningNetwork": "Managed"}), 1),
            (json!({"provisioningNetwork": "Unmanaged", "externalIPs": []}), 1),
            (json!({"provisioningNetwork": "Managed", "virtualMediaViaExternalNetwork": true}), 0),
            (json!({"provisioningNetwork": "Managed", "externalIPs": ["192.0.2.1"]}), 0),
            (json!({"provisioningNetwork": "Disabled"}), 0),
        ] {
            json_patch::merge(&mut spec, &json!({"watchAllNamespaces": true, "disableVirtualMediaTLS": true}));
            let provisioning = Provisioning::from_json(&json!({"metadata": {}, "spec": spec}).into()).unwrap();
            assert_eq!(changes_of(&provisioning).len(), count, "{spec}");
        }
    }
}
