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
    /// How QEMU runs the guests. KVM is used only if this asks for it.
    pub accelerator: Accelerator,
    /// The QEMU program, if it is not `qemu-system-x86_64` on the `PATH`.
    pub qemu: Option<PathBuf>,
    /// OVMF's code file, if it is not where the system's package puts it.
    pub ovmf: Option<PathBuf>,
    /// A folder of CRDs to install in place of the lab's own.
    pub crds: Option<PathBuf>,
    /// The faults to plant in the lab. `bootproof faults` lists them.
    pub faults: Vec<String>,
    /// Difficulties of healthy clusters for the lab to imitate. A run must pass in spite of them.
    pub obstacles: Vec<String>,
    /// Slows the models to a real cluster's proportions. This is how long one of its minutes lasts in the lab.
    pub minute: Option<super::Span>,
    /// For each component, commands of your own to run in place of its model.
    pub attach: BTreeMap<String, super::Attachment>,
    /// For each component, or for `all`, where its real programs come from: `release`, a folder or an image.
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
    /// The cluster's name. By default, the run's id.
    pub name: Option<Name>,
    /// A kind config to use in place of `kind/cluster.yaml`. Registry mirrors for the nodes go there.
    pub config: Option<PathBuf>,
    /// The node image. By default, that of `config`, or else the pinned Kubernetes 1.35, which needs cgroup v2.
    pub image: Option<String>,
    /// The container engine. By default Docker, or else Podman.
    pub engine: Option<Engine>,
    /// An existing container network to use in place of kind's own.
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
pub struct OpenshiftCluster {
    /// The name of the cluster and of its libvirt network, of up to 15 characters. By default, the run's id.
    pub name: Option<Name>,
    /// A minor or an exact OpenShift release. This is kcli's `tag`.
    pub release: String,
    /// `stable`, `candidate`, `nightly` or `ci`. This is kcli's `version`.
    pub stream: String,
    /// The number of control plane nodes.
    pub control_planes: u32,
    /// The number of worker nodes.
    pub workers: u32,
    /// The CPU cores of each node.
    pub cores: u32,
    /// The memory of each node.
    pub memory: Size,
    /// The size of each node's system disk.
    pub disk: Size,
    /// The size of each node's second disk, which LVMS takes.
    pub data_disk: Size,
    /// The first address of the /24 that the cluster, MetalLB and the hosts share.
    pub subnet: Ipv4Addr,
    /// More kcli parameters, which override those that bootproof sets. `force` is refused, since it deletes a cluster
    /// of the same name.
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
    /// The kubeconfig file. By default `KUBECONFIG`, or else `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use. By default, the current one.
    pub context: Option<String>,
    /// Whether the run may install the operators that are missing.
    pub install: bool,
    /// Whether the run may change the settings of operators that are installed.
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
