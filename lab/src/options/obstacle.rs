//! Ways in which real clusters are awkward and the plain lab is not. Unlike a fault, none of them may fail a run.

use bootproof_harness::config::{Config, ConfigError};
use strum::VariantNames;

/// One awkward thing about a healthy cluster.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Obstacle {
    /// There are two Nodes, volumes are node-local, and importer pods and VMs prefer different Nodes.
    SecondNode,
    /// Every other eject or boot override of a VM with no BareMetalHost fails with a write conflict.
    WriteConflicts,
    /// A new pool's ignition is refused for longer than a grace period.
    SlowIgnition,
    /// The image service downloads each RHCOS image slowly, and is not ready until it has them all.
    SlowDownloads,
    /// The address in a hosted cluster's kubeconfig cannot be reached from the runner.
    HostedApiUnreachable,
    /// A released host with no BareMetalHost is never rebooted into discovery.
    StalledReclaim,
    /// Metal3 is upstream's, with its defaults, and the CA of the ISO's server is published only in cert-manager's
    /// Secret.
    NoOpenshift,
}

impl Obstacle {
    /// The obstacles that config names.
    pub(crate) fn selected(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let parse = |name: &String| {
            name.parse().map_err(|_| {
                ConfigError(format!("`local.obstacles` has {name:?}: give any of {}", Self::VARIANTS.join(", ")))
            })
        };
        config.local.obstacles.iter().map(parse).collect()
    }
}
