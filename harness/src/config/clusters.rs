//! The settings of each kind of cluster.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Name, Size};
use crate::kubeconfig::{ApiServer, Origin};

/// Where the management cluster comes from.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ClusterKind {
    /// A real control plane as child processes, with models of the operators.
    #[default]
    Local,
    /// `kind create cluster`.
    Kind,
    /// `kcli create cluster openshift`.
    Openshift,
    /// One that is there already, and stays.
    Existing,
}

/// Settings of `--cluster local`, and of models on kind.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Local {
    /// How QEMU runs the guests.
    pub accelerator: Accelerator,
    /// The QEMU program, if it is not `qemu-system-x86_64` on the `PATH`.
    pub qemu: Option<PathBuf>,
    /// OVMF's code file, if it is not where the system's package puts it.
    pub ovmf: Option<PathBuf>,
    /// A folder of CRDs to install in place of the lab's own.
    pub crds: Option<PathBuf>,
    /// Ways in which to break the lab on purpose.
    pub faults: Vec<String>,
    /// Ways in which to make the lab as awkward as a real cluster. A run must pass in spite of them.
    pub obstacles: Vec<String>,
    /// For a component, the real programs that take its model's place.
    pub attach: BTreeMap<String, super::Attachment>,
    /// For a component, or for `all`: where its real programs come from. Built-in presets run them in the model's place.
    pub real: BTreeMap<String, super::RealSource>,
}

/// How QEMU runs a guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Accelerator {
    /// Software emulation, which works everywhere and boots the probe in a tenth of a second.
    #[default]
    Tcg,
    /// Hardware virtualization.
    Kvm,
}

/// Settings of `--cluster kind`.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct KindCluster {
    /// The cluster's name, if it is not to be the run's id.
    pub name: Option<Name>,
    /// A kind config in place of the built-in one.
    pub config: Option<PathBuf>,
    /// The node image.
    pub image: Option<String>,
    /// The container engine. By default Docker, or else Podman.
    pub engine: Option<Engine>,
    /// A container network that exists, in place of kind's own.
    pub network: Option<String>,
    /// Whether to build the hosts' bridge, their DNS records and an ingress controller.
    pub hosts_network: bool,
}

/// What runs kind's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Engine {
    Docker,
    Podman,
}

/// Settings of `--cluster openshift`. Sizes are for each node.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct OpenshiftCluster {
    /// The name of the cluster and of its libvirt network, if it is not to be the run's id.
    pub name: Option<Name>,
    /// A minor or an exact release.
    pub release: String,
    /// `stable`, `candidate`, `nightly` or `ci`.
    pub stream: String,
    pub control_planes: u32,
    pub workers: u32,
    pub cores: u32,
    pub memory: Size,
    pub disk: Size,
    /// The second disk, for LVMS.
    pub data_disk: Size,
    /// The first address of the /24 that the cluster, MetalLB and the hosts share.
    pub subnet: Ipv4Addr,
    /// More kcli parameters, which beat the rendered ones.
    pub parameters: BTreeMap<String, serde_json::Value>,
}

impl Default for OpenshiftCluster {
    fn default() -> Self {
        Self {
            name: None,
            release: "4.21".into(),
            stream: "stable".into(),
            control_planes: 3,
            workers: 0,
            cores: 16,
            memory: Size::mib(40 << 10),
            disk: Size::mib(200 << 10),
            data_disk: Size::mib(400 << 10),
            subnet: Ipv4Addr::new(192, 168, 125, 0),
            parameters: BTreeMap::new(),
        }
    }
}

/// Settings of `--cluster existing`.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExistingCluster {
    /// The kubeconfig. By default `KUBECONFIG`, or else `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, if it is not the current one.
    pub context: Option<String>,
    /// Whether operators that are missing may be installed.
    pub install: bool,
    /// Whether objects that are there already may be changed.
    pub reconfigure: bool,
}

/// The cluster of the run that `--rerun-failed` repeats.
#[derive(Clone, Debug)]
pub struct EarlierCluster {
    /// The kind of cluster, as `--cluster` takes it.
    pub(crate) kind: String,
    /// The cluster's API server, unless that run booted the cluster.
    pub(crate) server: Option<ApiServer>,
}

impl ExistingCluster {
    /// Where kubectl would read this cluster's context from.
    pub(crate) fn origin(&self) -> Result<Origin, String> {
        Origin::named_by(self.kubeconfig.as_deref(), self.context.as_deref())
    }
}
