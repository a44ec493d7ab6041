//! The settings of the extended scenarios. `docs/extended.md` describes them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{HostedCluster, Mac, Name, Size};
use crate::api::Labels;

/// Machines outside the management cluster, and the hosted cluster that they join.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExternalHosts {
    /// The processor architecture of all the machines.
    pub architecture: Architecture,
    /// The hosted cluster that the machines join, which is not that of the VMs. The default release is for x86-64 only.
    pub hosted_cluster: HostedCluster,
    /// That cluster's mirrors, in addition to `install.mirrors`.
    #[serde(default)]
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// The machines. Each needs a `command` or a `bmc`.
    pub hosts: Vec<ExternalHost>,
}

/// A processor architecture, by the name that Linux gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[allow(missing_docs)]
pub enum Architecture {
    #[serde(alias = "amd64")]
    X86_64,
    #[serde(alias = "arm64")]
    Aarch64,
    Ppc64le,
}

impl Architecture {
    /// The architecture's name on a NodePool and a Node.
    pub fn in_kubernetes(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
            Self::Ppc64le => "ppc64le",
        }
    }
}

/// One machine. It has a `command` or a `bmc`.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExternalHost {
    /// The name that the machine's Node gets.
    pub name: Name,
    /// The MAC by which the machine's Agent is found.
    pub mac: Mac,
    /// The path or id of the disk to install to. The disk is overwritten.
    pub install_disk: String,
    /// A program that boots the machine named in `BOOTPROOF_HOST` from the URL in `BOOTPROOF_ISO_URL`, and exits 0
    /// within the budget `first-boot`.
    #[serde(default)]
    pub command: Vec<String>,
    /// A program that switches the machine off afterwards. Without one, a machine that `command` booted stays on.
    #[serde(default)]
    pub off_command: Vec<String>,
    /// More environment for both programs. A value is masked if its name contains `PASSWORD`, `TOKEN`, `SECRET` or
    /// `KEY`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The machine's Redfish BMC, to use in place of `command`.
    #[serde(default)]
    pub bmc: Option<ExternalBmc>,
}

/// A BMC that the runner can reach.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExternalBmc {
    /// An `http` or `https` URL that the runner can reach, with the system's path if the BMC has several systems.
    pub address: String,
    /// The user to log in as.
    pub username: String,
    /// The password. Give this or `passwordFile`.
    #[serde(default)]
    pub password: Option<String>,
    /// A file with the password.
    #[serde(default)]
    pub password_file: Option<PathBuf>,
    /// Whether to accept any TLS certificate.
    #[serde(default)]
    pub insecure: bool,
}

impl ExternalHosts {
    pub(super) fn complaint(&self) -> Option<String> {
        let about = |(index, host): (usize, &ExternalHost)| {
            let complaint = match &host.bmc {
                bmc if bmc.is_some() != host.command.is_empty() => "needs a `command` or a `bmc`: give one of them",
                Some(bmc) if bmc.password.is_some() == bmc.password_file.is_some() => {
                    "needs a `password` or a `passwordFile`: give one of them"
                }
                Some(bmc)
                    if !url::Url::parse(&bmc.address).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) =>
                {
                    "has a BMC address that is not a URL: begin it with https:// or http://"
                }
                _ if self.hosts[..index].iter().any(|earlier| earlier.name == host.name || earlier.mac == host.mac) => {
                    "has the name or the MAC of another: give each its own"
                }
                _ => return None,
            };
            Some(format!("the external host {} {complaint}", host.name))
        };
        match self.hosts.is_empty() {
            true => Some("`externalHosts.hosts` is empty: list at least one".into()),
            false => self.hosted_cluster.complaint().or_else(|| self.hosts.iter().enumerate().find_map(about)),
        }
    }
}

/// What `virt-health` expects. Where bootproof installs CNV, it also sets the first three.
#[derive(Clone, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct VirtHealth {
    /// The labels of the nodes for virt-api and virt-controller. By default, any node.
    pub infra_nodes: Labels,
    /// The labels of the nodes for virt-handler. By default, any node.
    pub workload_nodes: Labels,
    /// The memory limit of CDI's pods. By default, the HyperConverged's own, if it has one.
    pub cdi_memory: Option<Size>,
    /// The size of a `ReadWriteMany` volume that must bind. By default, none is made.
    pub shared_volume: Option<Size>,
    /// Other objects that must exist, each with the condition and fields that it must have.
    pub conditions: Vec<Expectation>,
}

/// An object that must exist, and have any condition and fields that are given.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Expectation {
    /// The object's `apiVersion`.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if its kind has one.
    #[serde(default)]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// A condition that must be True.
    #[serde(default)]
    pub condition: Option<String>,
    /// The value that each dotted path, such as `status.phase`, must have.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
}

/// The upgrade that `operator-upgrade` makes.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Upgrade {
    /// The operator to upgrade.
    pub operator: Upgradable,
    /// The CSV to install first, if this run boots the cluster and `install` pins no `csv`. For `up`, pin that `csv`
    /// instead.
    #[serde(default)]
    pub from: Option<String>,
    /// The CSV to reach.
    pub to: String,
    /// The channel that has `to`, if that is not the Subscription's channel.
    #[serde(default)]
    pub channel: Option<String>,
}

/// The upgrade that `control-plane-upgrade` and `nodepool-upgrade` make.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct HostedUpgrade {
    /// The release image to reach. It must be newer than `hostedCluster.releaseImage`.
    pub to: String,
}

impl HostedUpgrade {
    pub(super) fn complaint(&self) -> Option<String> {
        (!self.to.contains('/') || self.to.contains(char::is_whitespace)).then(|| {
            let example = HostedCluster::default().release_image;
            format!("`hostedUpgrade.to` is {:?}, which is not a release image: write it as in {example}", self.to)
        })
    }
}

/// An operator that `operator-upgrade` can upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Upgradable {
    Cnv,
    Mce,
}
