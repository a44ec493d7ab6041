//! A run's settings. `docs/config-keys.md` is generated from the comments on these types.

mod attach;
mod budgets;
mod clusters;
mod error;
mod extended;
mod host_sets;
pub(crate) mod images;
mod install;
mod load;
pub mod manifest;
pub mod names;
mod needs;
mod network;
mod patches;
mod pinned;
mod pipeline;
pub(crate) mod pull_secret;
mod real;
pub(crate) mod scenario_file;
mod site;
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
    Architecture, Expectation, ExternalBmc, ExternalHost, ExternalHosts, HostedUpgrade, Upgradable, Upgrade, VirtHealth,
};
pub(crate) use self::host_sets::HostSet;
pub use self::install::{Assisted, Bundle, Flow, Install, InstallMethod, InstallMethods, Operator, OsImage};
// These two are re-exports and not type aliases, since `use Route::Manifests` does not work through an alias.
#[deprecated = "renamed to `InstallMethod` and `InstallMethods`"]
pub use self::install::{InstallMethod as Route, InstallMethods as Routes};
pub(crate) use self::load::FILE_LIMIT;
pub use self::network::{HostedCluster, IpPool, Network, Publishing, StaticPool};
pub use self::patches::{Patch, Pattern, Target};
pub(crate) use self::pinned::pinned;
pub use self::pipeline::{FlakeFormat, Shard};
pub use self::real::RealSource;
pub use self::site::{
    Cidr, Networks, NoProxy, Proxy, ProxyUrl, Site, TaintEffect, TimeServer, Toleration, TolerationOperator,
};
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
    /// The version of this file's format, which is 1.
    pub format: Option<u32>,
    /// Where the management cluster comes from.
    pub cluster: Option<ClusterKind>,
    /// The scenarios to run.
    pub scenarios: Vec<String>,
    /// YAML files of scenarios, or folders of them. Those scenarios run unless others are chosen.
    pub scenario_files: Vec<PathBuf>,
    /// The scenarios in those files, once [`crate::scenario_file::load`] has read them.
    #[serde(skip)]
    pub(crate) file_scenarios: Vec<scenario_file::FileScenario>,
    /// The suite to run, in addition to any `scenarios`.
    pub suite: Option<Suites>,
    /// The folder for the run's reports and evidence.
    pub out: Option<PathBuf>,
    /// Where a run makes its own folder when there is no `out`.
    #[serde(skip)]
    pub reports: PathBuf,
    /// The state folder, which records the cluster for later commands.
    pub state: Option<PathBuf>,
    /// The cluster of the run that this one repeats.
    #[serde(skip)]
    pub earlier_cluster: Option<EarlierCluster>,
    /// When to leave the cluster, or the run's objects, in place after the run.
    pub keep: Keep,
    /// Whether to wait for the user after each case that went wrong.
    #[serde(skip)]
    pub pause_on_failure: bool,
    /// The parts of steps' names before which to wait for the user.
    #[serde(skip)]
    pub pause_before: Vec<String>,
    /// The lowest verdict that exits 0.
    pub require: Option<Verdict>,
    /// How many scenarios may run at once. By default 4, and one more for each copy of the hosts.
    pub jobs: Option<NonZeroUsize>,
    /// How many more times a scenario that went wrong is tried.
    pub retries: u8,
    /// The CI system for which `junit.xml` marks a scenario that passed on a retry.
    pub flakes: FlakeFormat,
    /// The name of the one suite in `junit.xml`, which then has the form that Sippy reads.
    pub junit_suite: Option<String>,
    /// How long the run may take before it stops its scenarios, reports and cleans up.
    pub deadline: Option<Span>,
    /// The part of the selected scenarios to run, as `I/N`.
    pub shard: Option<Shard>,
    /// Failures that do not fail the run, as `SCENARIO/DIAGNOSIS`, each with the reason.
    pub known_failures: BTreeMap<String, String>,
    /// A file to which a summary in Markdown is appended.
    #[serde(skip)]
    pub step_summary: Option<PathBuf>,
    /// The VMs that become Agents. By default there are three, `worker-0` to `worker-2`.
    pub hosts: Hosts,
    /// How many sets of `hosts` may exist at once, from 1 to 8. With more than one, scenarios that would take turns with
    /// the hosts run side by side on copies of them. By default, 1.
    pub host_sets: Option<NonZeroUsize>,
    /// The hardware of each host. assisted-service requires 2 cores, 8 GiB and 100 GB of a worker.
    pub host_size: HostSize,
    /// The hosts' network.
    pub network: Network,
    /// The proxy, the authorities, the time servers, the networks and the nodes of the site.
    pub site: Site,
    /// Changes to the objects that a run applies, in order.
    pub patches: Vec<Patch>,
    /// The StorageClass of the volumes that bootproof asks for, and from KubeVirtBMC 0.11 of inserted media. By
    /// default, the cluster's default class.
    pub storage_class: Option<String>,
    /// The labels of the nodes for VMs and their volumes. `{}` allows any node. By default, one node or zone is chosen
    /// if the storage needs that.
    pub vm_node_selector: Option<BTreeMap<String, String>>,
    /// A file with the pull secret. By default, the cluster's Secret `openshift-config/pull-secret`.
    pub pull_secret: Option<PathBuf>,
    /// A file with an SSH public key for the discovery hosts. By default, your own `id_ed25519.pub` or `id_rsa.pub`.
    pub ssh_key: Option<PathBuf>,
    /// The web server of the probe ISO.
    pub probe: Probe,
    /// Which operators are installed, from where, and at which versions.
    pub install: Install,
    /// The hosted cluster that the hosts join.
    pub hosted_cluster: HostedCluster,
    /// The machines of the scenario `external-hosts`.
    pub external_hosts: Option<ExternalHosts>,
    /// What the scenario `virt-health` expects.
    pub virt_health: Option<VirtHealth>,
    /// The upgrade that the scenario `operator-upgrade` makes.
    pub upgrade: Option<Upgrade>,
    /// The upgrade that the scenarios `control-plane-upgrade` and `nodepool-upgrade` make.
    pub hosted_upgrade: Option<HostedUpgrade>,
    /// The scenarios that the cluster says it cannot serve, each with the reason.
    #[serde(skip)]
    pub unserved: BTreeMap<String, String>,
    /// The checks of `doctor` whose errors are only warnings, by the names that it prints.
    pub ignore_checks: Vec<String>,
    /// Time limits that replace the default ones, by the budget's name.
    pub budgets: BTreeMap<Budget, Span>,
    /// A factor by which every budget is multiplied, from 0.001 to 1000.
    pub budget_scale: Option<f64>,
    /// A program and its arguments, such as `[oc, adm, must-gather]`. It runs after a failure, with `KUBECONFIG` and
    /// `BOOTPROOF_CASE` set, in a temporary folder whose files become evidence.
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
    /// The name of the host's VM, BMC, BareMetalHost and Node.
    pub name: Name,
    /// The `worker-role` label of the host's Agent and Node.
    pub role: Name,
    /// The `worker-zone` label of the host's Agent and Node.
    pub zone: Name,
    /// The host's MAC. By default, one is made from the run's id.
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
pub struct HostSize {
    /// The number of CPU cores.
    pub cores: std::num::NonZeroU32,
    /// The amount of memory.
    pub memory: Size,
    /// The size of the disk.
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
    /// The namespace of the server, and of the VMs of the boot and BMC scenarios.
    pub namespace: Name,
    /// The server's image, which needs `sh`, `cp`, `truncate` and BusyBox's `httpd`.
    pub image: String,
    /// The size that the ISO is padded to. By default `320Mi`, and `2Mi` on the lab.
    pub size: Option<Size>,
    /// The node that the server must run on. By default, any.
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
