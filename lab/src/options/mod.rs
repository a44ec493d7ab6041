//! What a lab is asked to be. The provider chooses this, and the supervisor boots the lab with it.

pub(crate) mod fault;
pub(crate) mod modelled;
pub(crate) mod obstacle;
pub(crate) mod pace;
pub(crate) mod real;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bootproof_harness::config::{Accelerator, Attachment};
use serde::{Deserialize, Serialize};

use self::fault::Fault;
use self::modelled::ModelledComponents;
use self::obstacle::Obstacle;
use crate::cache::assets::Programs;

/// The OpenShift release that the models follow.
pub(crate) const RELEASE: &str = "4.21.0";

/// The attachments, by component name.
pub(crate) type Attachments = BTreeMap<String, Attachment>;

/// The options that the supervisor boots the lab with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Options {
    pub(crate) data: PathBuf,
    pub(crate) programs: Programs,
    pub(crate) qemu: PathBuf,
    pub(crate) ovmf: Option<PathBuf>,
    pub(crate) accelerator: Accelerator,
    pub(crate) faults: Vec<Fault>,
    pub(crate) obstacles: Vec<Obstacle>,
    /// How long a real cluster's minute lasts in the slow phases. Zero adds no delay.
    #[serde(default)]
    pub(crate) minute: Duration,
    pub(crate) crds: Option<PathBuf>,
    pub(crate) attached: Attachments,
    pub(crate) real: real::RealComponents,
    pub(crate) modelled: ModelledComponents,
    pub(crate) host: Option<HostCluster>,
}

/// An existing cluster that the lab uses in place of a control plane of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HostCluster {
    pub(crate) kubeconfig: String,
    /// An address of this machine that the cluster's API server can reach.
    pub(crate) address: IpAddr,
}
