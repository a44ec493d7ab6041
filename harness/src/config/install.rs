//! Which operators to install, and from where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Name, Sources};

/// The operators.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Install {
    /// The method by which each part is installed. By default `openshift` if the cluster has OLM, and otherwise
    /// `manifests`.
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
    /// Settings of assisted-service.
    pub assisted: Assisted,
    /// Whether to turn on KubeVirt's `RebootPolicy` gate. By default, only in the live-ISO flow. CNV has no setting for
    /// the gate, so it is patched in, and the HyperConverged reports `TaintedConfiguration`.
    pub reboot_policy_gate: Option<bool>,
    /// Whether a KubeVirt from manifests emulates its guests' CPUs. By default, only if no node has KVM. For CNV, set
    /// `KVM_EMULATION` in `cnv.env` instead.
    pub emulation: Option<bool>,
    /// For each bundle, sources to use in place of the pinned ones.
    pub manifests: BTreeMap<Bundle, Sources>,
    /// For each bundle or component, the version that it must have. A bundle is installed at that version.
    pub versions: BTreeMap<String, String>,
    /// For each repository, the image to use in its place, in the containers and variables of all that is applied.
    /// Under OLM, use `catalogImage` or `env` instead.
    pub images: BTreeMap<String, String>,
    /// For each registry or repository, its mirrors. They are given to the nodes, assisted-service and the
    /// HostedCluster.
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
pub struct InstallMethods {
    /// How KubeVirt and CDI are installed.
    pub virtualization: Option<InstallMethod>,
    /// How the baremetal-operator and Ironic are installed.
    pub metal3: Option<InstallMethod>,
    /// How assisted-service is installed. Only this part can be `community`.
    pub assisted: Option<InstallMethod>,
    /// How HyperShift is installed.
    pub hypershift: Option<InstallMethod>,
    /// How MetalLB is installed.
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
    /// The name of the operator's package in the catalog.
    pub package: Option<String>,
    /// The namespace to install the operator in.
    pub namespace: Option<Name>,
    /// The channel to subscribe to.
    pub channel: Option<String>,
    /// The exact ClusterServiceVersion. Only the InstallPlan for that version is approved.
    pub csv: Option<String>,
    /// A CatalogSource in `openshift-marketplace`.
    pub catalog: Option<String>,
    /// In place of `catalog`, a catalog image. The run creates a CatalogSource for it.
    pub catalog_image: Option<String>,
    /// Environment for the operator's pods. Use it also to override the images that the operator deploys.
    pub env: BTreeMap<String, String>,
}

/// assisted-service.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Assisted {
    /// How the service drives a BareMetalHost. By default `converged`.
    pub flow: Flow,
    /// The RHCOS images that the service offers. By default, the one for each hosted cluster's release.
    pub os_images: Vec<OsImage>,
    /// The hardware that a worker must have, in place of the service's own requirements.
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
pub struct OsImage {
    /// The OpenShift release that the image is for, such as `4.21`.
    pub openshift_version: String,
    /// The version of RHCOS.
    pub version: String,
    /// The URL of the live ISO.
    pub url: String,
    /// The processor architecture, such as `x86_64`.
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
