//! Which operators to install, and from where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Location, Name};

/// The operators.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Install {
    /// OpenShift Virtualization.
    pub cnv: Operator,
    /// The multicluster engine, which brings assisted-service and HyperShift.
    pub mce: Operator,
    /// assisted-service.
    pub assisted: Assisted,
    /// Whether to turn on KubeVirt's `RebootPolicy` gate. By default, only in the live-ISO flow.
    pub reboot_policy_gate: Option<bool>,
    /// Manifests in place of the pinned upstream ones.
    pub manifests: BTreeMap<Bundle, Location>,
}

/// An operator that OLM installs. What is left out takes that operator's default.
#[derive(Clone, Debug, Default, Deserialize)]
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
    /// Environment for the operator's pods.
    pub env: BTreeMap<String, String>,
}

/// assisted-service.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Assisted {
    /// How it drives a BareMetalHost.
    pub flow: Flow,
}

/// How assisted-service drives a BareMetalHost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flow {
    /// Ironic's agent starts the install, and Ironic then boots the disk.
    #[default]
    Converged,
    /// Ironic boots the ISO, and the guest reboots itself.
    LiveIso,
}

/// Something that is installed from manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Bundle {
    /// cert-manager, which issues KubeVirtBMC's webhook certificate.
    CertManager,
    /// KubeVirtBMC.
    Kubevirtbmc,
}
