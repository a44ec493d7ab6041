//! A run's settings. `docs/configuration.md` describes every key.

mod attach;
mod budgets;
mod clusters;
mod error;
mod extended;
mod install;
mod load;
pub mod manifest;
pub mod names;
mod needs;
mod network;
mod pinned;
mod pipeline;
pub(crate) mod pull_secret;
mod real;
mod source;
mod ssh_key;
#[cfg(test)]
mod tests;
mod values;
#[cfg(test)]
mod yaml_tests;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

pub use self::attach::{AttachedProcess, Attachment};
pub use self::clusters::{
    Accelerator, ClusterKind, EarlierCluster, Engine, ExistingCluster, KindCluster, Local, OpenshiftCluster,
};
pub use self::error::{ConfigError, unknown_name};
pub use self::extended::{
    Architecture, Expectation, ExternalBmc, ExternalHost, ExternalHosts, Upgradable, Upgrade, VirtHealth,
};
pub use self::install::{Assisted, Bundle, Flow, Install, InstallMethod, InstallMethods, Operator, OsImage};
// These two are re-exports and not type aliases, since `use Route::Manifests` does not work through an alias.
#[deprecated = "renamed to `InstallMethod` and `InstallMethods`"]
pub use self::install::{InstallMethod as Route, InstallMethods as Routes};
pub(crate) use self::load::FILE_LIMIT;
pub use self::network::{HostedCluster, Network, Publishing, StaticPool};
pub(crate) use self::pinned::pinned;
pub use self::pipeline::{FlakeFormat, Shard};
pub use self::real::RealSource;
pub use self::source::{Chart, Source, Sources};
pub(crate) use self::ssh_key::ssh_key;
pub use self::values::{Location, Mac, Name, Size, Span};
use crate::budget::Budget;
use crate::types::{Suites, Verdict};

/// The version of the config format that this release reads.
pub const FORMAT: u32 = 1;

/// Everything that a file, a variable or a flag can set.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Config {
    /// The version of the file's format.
    pub format: Option<u32>,
    /// Where the management cluster comes from.
    pub cluster: Option<ClusterKind>,
    /// The scenarios to run.
    pub scenarios: Vec<String>,
    /// The suite to run, beside any scenarios named.
    pub suite: Option<Suites>,
    /// The run's folder.
    pub out: Option<PathBuf>,
    /// Where a run makes its own folder when there is no `out`.
    #[serde(skip)]
    pub reports: PathBuf,
    /// The folder that names the cluster.
    pub state: Option<PathBuf>,
    /// The cluster of the run that this one repeats.
    #[serde(skip)]
    pub earlier_cluster: Option<EarlierCluster>,
    /// When to leave what the run made.
    pub keep: Keep,
    /// The lowest verdict that exits 0.
    pub require: Option<Verdict>,
    /// How many scenarios may run at once.
    pub jobs: Option<NonZeroUsize>,
    /// How often a scenario that went wrong is tried again.
    pub retries: u8,
    /// How JUnit tells of one that then passed.
    pub flakes: FlakeFormat,
    /// When the run stops its scenarios, reports and cleans up.
    pub deadline: Option<Span>,
    /// The part of the selected scenarios to run.
    pub shard: Option<Shard>,
    /// Failures that do not fail the run, as `SCENARIO/DIAGNOSIS`, each with the reason.
    pub known_failures: BTreeMap<String, String>,
    /// A file to which a summary in Markdown is appended.
    #[serde(skip)]
    pub step_summary: Option<PathBuf>,
    /// The hosts that become Agents.
    pub hosts: Hosts,
    /// The size of each of them.
    pub host_size: HostSize,
    /// Their network.
    pub network: Network,
    /// The StorageClass of every volume that bootproof asks for.
    pub storage_class: Option<String>,
    /// The labels of the nodes for VMs and their volumes. By default, one node or zone where storage needs that.
    pub vm_node_selector: Option<BTreeMap<String, String>>,
    /// A file with the pull secret.
    pub pull_secret: Option<PathBuf>,
    /// A file with an SSH public key for the hosts. By default, one of the user's own.
    pub ssh_key: Option<PathBuf>,
    /// The server of the probe ISO.
    pub probe: Probe,
    /// The operators.
    pub install: Install,
    /// The cluster that the hosts join.
    pub hosted_cluster: HostedCluster,
    /// The machines of `external-hosts`.
    pub external_hosts: Option<ExternalHosts>,
    /// What `virt-health` expects.
    pub virt_health: Option<VirtHealth>,
    /// What `operator-upgrade` does.
    pub upgrade: Option<Upgrade>,
    /// The checks of `doctor` whose errors are only warnings, by the names that it prints.
    pub ignore_checks: Vec<String>,
    /// Limits in place of the default ones.
    pub budgets: BTreeMap<Budget, Span>,
    /// A factor on every budget.
    pub budget_scale: Option<f64>,
    /// A program, with its arguments, to run beside the gathering of a failed case's evidence.
    pub evidence_command: Vec<String>,
    /// Settings of `--cluster local`.
    pub local: Local,
    /// Settings of `--cluster kind`.
    pub kind: KindCluster,
    /// Settings of `--cluster openshift`.
    pub openshift: OpenshiftCluster,
    /// Settings of `--cluster existing`.
    pub existing: ExistingCluster,
    /// The components that models play on kind, or `all`.
    pub models: Vec<String>,
}

/// When to leave what a run made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    /// Always remove it.
    #[default]
    Never,
    /// Leave it unless the run passed.
    OnFailure,
    /// Always leave it.
    Always,
}

/// The hosts that become Agents.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
pub struct Hosts(pub Vec<Host>);

/// A VM under a BareMetalHost.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Host {
    /// The name of its VM, BMC, BareMetalHost and Node.
    pub name: Name,
    /// The `worker-role` label of its Agent and Node.
    pub role: Name,
    /// Their `worker-zone` label.
    pub zone: Name,
    /// Its MAC. One is made from the run's id if this is left out.
    #[serde(default)]
    pub mac: Option<Mac>,
}

impl Default for Hosts {
    fn default() -> Self {
        let host = |(name, role, zone)| Host {
            name: Name::known(name),
            role: Name::known(role),
            zone: Name::known(zone),
            mac: None,
        };
        Self(
            [("worker-0", "database", "zone-a"), ("worker-1", "compute", "zone-b"), ("worker-2", "compute", "zone-c")]
                .map(host)
                .into(),
        )
    }
}

/// The hardware of a host. The default is what assisted-service asks of a worker.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct HostSize {
    pub cores: std::num::NonZeroU32,
    pub memory: Size,
    pub disk: Size,
}

impl Default for HostSize {
    fn default() -> Self {
        Self {
            cores: std::num::NonZeroU32::MIN.saturating_add(1),
            memory: Size::mib(8 << 10),
            disk: Size::mib(120 << 10),
        }
    }
}

impl HostSize {
    /// The host size to which `early-binding` lowers assisted-service's requirements, unless config lowers them.
    pub(crate) fn lowered() -> Self {
        Self { disk: Size::mib(50 << 10), ..Self::default() }
    }
}

/// The server of the probe ISO.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Probe {
    /// Where it runs, and where the boot and BMC scenarios put their VMs.
    pub namespace: Name,
    /// An image with `sh`, `cp`, `truncate` and BusyBox's `httpd`.
    pub image: String,
    /// What the ISO is padded to.
    pub size: Option<Size>,
    /// The node that it must run on.
    pub node: Option<String>,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            namespace: Name::known("bootproof"),
            image: "registry.k8s.io/e2e-test-images/busybox:1.36.1-1".into(),
            size: None,
            node: None,
        }
    }
}
