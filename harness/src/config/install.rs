//! Which operators to install, and from where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Name, Sources};

/// The operators.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Install {
    /// Which way each part is installed.
    pub from: InstallMethods,
    /// OpenShift Virtualization.
    pub cnv: Operator,
    /// The multicluster engine, which brings assisted-service and HyperShift.
    pub mce: Operator,
    /// The community operator of assisted-service.
    pub assisted_operator: Operator,
    /// The community operator of Hive.
    pub hive: Operator,
    /// The MetalLB operator.
    pub metallb: Operator,
    /// The addresses that MetalLB hands out, as ranges or CIDRs. With none, MetalLB is not installed.
    pub load_balancer_addresses: Vec<String>,
    /// assisted-service.
    pub assisted: Assisted,
    /// Whether to turn on KubeVirt's `RebootPolicy` gate. By default, only in the live-ISO flow.
    pub reboot_policy_gate: Option<bool>,
    /// Whether a KubeVirt from manifests emulates its guests' CPUs. By default, only if no node has KVM.
    pub emulation: Option<bool>,
    /// Sources in place of a bundle's pinned ones.
    pub manifests: BTreeMap<Bundle, Sources>,
    /// The version that a bundle or a component must have. A bundle is installed at it.
    pub versions: BTreeMap<String, String>,
    /// For an image's repository, the image to use in its place.
    pub images: BTreeMap<String, String>,
    /// For a registry or a repository, its mirrors.
    pub mirrors: BTreeMap<String, Vec<String>>,
}

macro_rules! operators {
    ($($key:literal => $field:ident,)*) => {
        impl Install {
            /// The settings of each operator that OLM installs, with their key under `install`.
            pub(crate) fn operators(&self) -> Vec<(&'static str, &Operator)> {
                vec![$(($key, &self.$field),)*]
            }

            /// The operator's settings that have this key under `install`.
            pub(crate) fn operator_mut(&mut self, key: &str) -> Option<&mut Operator> {
                match key {
                    $($key => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }
    };
}

// The checks of config, the pins and the matrix's axes all read this list. A test holds it to the fields of `Install`.
operators! {
    "cnv" => cnv,
    "mce" => mce,
    "assistedOperator" => assisted_operator,
    "hive" => hive,
    "metallb" => metallb,
}

/// Which way each part is installed. What is left out follows the cluster: OLM where it has OLM.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct InstallMethods {
    pub virtualization: Option<InstallMethod>,
    pub metal3: Option<InstallMethod>,
    pub assisted: Option<InstallMethod>,
    pub hypershift: Option<InstallMethod>,
    pub metallb: Option<InstallMethod>,
}

/// A way to install.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InstallMethod {
    /// As on OpenShift: CNV, a Provisioning, the multicluster engine or the MetalLB operator.
    Openshift,
    /// The community operators, through OLM. Only assisted-service has this.
    Community,
    /// From the part's bundle. HyperShift's is the output of its CLI.
    Manifests,
}

impl InstallMethods {
    /// Fills in the methods that are not set from `defaults`.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            virtualization: self.virtualization.or(defaults.virtualization),
            metal3: self.metal3.or(defaults.metal3),
            assisted: self.assisted.or(defaults.assisted),
            hypershift: self.hypershift.or(defaults.hypershift),
            metallb: self.metallb.or(defaults.metallb),
        }
    }

    /// Installs every part by the same method.
    pub fn all(method: InstallMethod) -> Self {
        let method = Some(method);
        Self { virtualization: method, metal3: method, assisted: method, hypershift: method, metallb: method }
    }
}

/// An operator that OLM installs. What is left out takes that operator's default.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Operator {
    /// The package.
    pub package: Option<String>,
    /// The namespace to install it in.
    pub namespace: Option<Name>,
    /// The channel.
    pub channel: Option<String>,
    /// The exact ClusterServiceVersion.
    pub csv: Option<String>,
    /// A CatalogSource in `openshift-marketplace`.
    pub catalog: Option<String>,
    /// A catalog image, for which bootproof makes the CatalogSource.
    pub catalog_image: Option<String>,
    /// Environment for the operator's pods, which is also how its operands' images are overridden.
    pub env: BTreeMap<String, String>,
}

/// assisted-service.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Assisted {
    /// How it drives a BareMetalHost.
    pub flow: Flow,
    /// The RHCOS images. By default, the one that matches the hosted cluster's release.
    pub os_images: Vec<OsImage>,
    /// What a worker must have, if that is not to be the service's default.
    pub worker_minimum: Option<super::HostSize>,
    /// More environment for the service.
    pub env: BTreeMap<String, String>,
    /// More of the AgentServiceConfig's spec, such as `ingress` where there are no Routes.
    pub spec: BTreeMap<String, serde_json::Value>,
}

impl Assisted {
    /// The host names of the service and of its ISOs, where `spec.ingress` gives them.
    pub(crate) fn ingress_hosts(&self) -> Vec<&str> {
        let host = |field: &str| self.spec.get("ingress")?[field].as_str();
        ["assistedServiceHostname", "imageServiceHostname"].into_iter().filter_map(host).collect()
    }
}

/// One RHCOS live ISO, with upstream's field names.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct OsImage {
    pub openshift_version: String,
    pub version: String,
    pub url: String,
    pub cpu_architecture: String,
}

/// How assisted-service drives a BareMetalHost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Flow {
    /// Ironic's agent starts the install, and Ironic then boots the disk.
    #[default]
    Converged,
    /// Ironic boots the ISO, and the guest reboots itself.
    LiveIso,
}

/// Something that is installed from manifests.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    strum::Display,
    strum::VariantArray,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Bundle {
    CertManager,
    Kubevirt,
    Cdi,
    Kubevirtbmc,
    Multus,
    Metallb,
    Metal3,
    Assisted,
    Hypershift,
    /// Whatever else a cluster needs first. It has no pinned sources.
    Extra,
    /// The ingress controller of `kind.hostsNetwork`.
    Ingress,
    /// The `bridge` CNI plugin of `kind.hostsNetwork`.
    BridgeCni,
    /// The CRDs that HyperShift takes for granted, for `kind.hostsNetwork`.
    OpenshiftCrds,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_operator_field_is_in_the_list_of_operators() {
        let schema = schemars::schema_for!(Install).to_value();
        let fields = schema["properties"].as_object().unwrap().iter();
        let fields = fields.filter(|(_, field)| field["$ref"] == "#/$defs/Operator").map(|(key, _)| key.as_str());
        let listed: BTreeSet<_> = Install::default().operators().into_iter().map(|(key, _)| key).collect();
        assert_eq!(listed, fields.collect());
    }
}
