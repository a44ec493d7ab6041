//! Where the management cluster comes from.

mod choice;
mod demand;
mod existing;
mod kind;
mod kind_pins;
pub(crate) mod load_balancer;
mod lock;
pub mod machine;
mod old_values;
mod openshift;
mod record;
mod room;
mod state;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::choice::Choice;
pub use self::demand::Demand;
pub(crate) use self::demand::{GIB, Resources, gibibytes};
pub use self::existing::Existing;
pub use self::kind::Kind;
pub(crate) use self::lock::{FolderLock, Role};
pub(crate) use self::old_values::{OldValues, SETTINGS};
pub use self::openshift::Openshift;
pub(crate) use self::record::Record;
pub(crate) use self::room::Room;
pub use self::state::{State, StateFolder, Undo};
use crate::Budget;
pub use crate::config::EarlierCluster;
use crate::config::{
    Bundle, ClusterKind, Config, ConfigError, ExternalHosts, HostedUpgrade, InstallMethods, Name, Network, Publishing,
    Size, Sources, Span, Upgrade, VirtHealth,
};
pub use crate::kubeconfig::ApiServer;
use crate::types::Finding;

/// Boots and deletes one kind of cluster. Errors are ready to show: the cause, and then the remedy.
pub trait Provider: Send + Sync {
    /// Refuses config that this kind of cluster cannot honour. `is_running` says that the cluster is up already.
    fn check_config(&self, _config: &Config, _is_running: bool) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Refuses config that asks for something other than what the running cluster of `plan` was booted with.
    fn check_running(&self, _config: &Config, _plan: &Value) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Names what [`Provider::boot`] will create, and creates nothing. This is stored before the boot begins.
    fn plan(&self, config: &Config, run_id: &str) -> Value;

    /// Checks that this machine can boot the cluster, and that nothing has its name. It starts nothing.
    fn examine<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Vec<Finding>>;

    /// Checks that the cluster would have what the scenarios ask of it. `config` has the [`Provider::settings`].
    fn examine_capacity<'a>(
        &'a self,
        _config: &'a Config,
        _plan: &'a Value,
        _demand: &'a Demand,
    ) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async { Vec::new() })
    }

    /// The defaults that the cluster will have, as far as they are known before it boots. They decide which bundles
    /// are downloaded ahead of the boot.
    fn settings(&self, _config: &Config) -> Settings {
        Settings::default()
    }

    /// The container images that [`Provider::boot`] pulls, as far as they are known.
    fn images(&self, _config: &Config) -> Vec<String> {
        Vec::new()
    }

    /// Downloads what [`Provider::boot`] will need, and creates no part of the cluster.
    fn fetch<'a>(&'a self, _config: &'a Config) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Boots the cluster that `plan` names.
    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>>;

    /// Whether the cluster ends with this process unless it is kept. Other clusters are always recorded in a state
    /// folder.
    fn ends_with_process(&self) -> bool {
        false
    }

    /// Lets the cluster outlive this process.
    fn keep(&self) -> Result<(), String> {
        Ok(())
    }

    /// Saves the cluster's own logs into `folder`, after a failure.
    fn save_logs<'a>(&'a self, _plan: &'a Value, _folder: &'a Path) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Deletes whatever exists of the cluster that `plan` names, also from another process or after half a boot.
    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>>;
}

/// All that the harness learns of a cluster.
pub struct Booted {
    /// The text of a kubeconfig.
    pub kubeconfig: String,
    /// Defaults that suit this cluster.
    pub settings: Settings,
    /// An address of this machine that the cluster can reach, if one is known.
    pub gateway: Option<IpAddr>,
}

/// Defaults that come with a cluster. The user's config beats each of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The default for `budgets`.
    pub budgets: BTreeMap<Budget, Span>,
    /// The default for `install.from`.
    pub routes: InstallMethods,
    /// The default for `install.manifests`.
    pub manifests: BTreeMap<Bundle, Sources>,
    /// The default for `install.loadBalancerAddresses`.
    pub load_balancer_addresses: Vec<String>,
    /// The default for `probe.size`.
    pub probe_size: Option<Size>,
    /// The default for `probe.node`.
    pub probe_node: Option<String>,
    /// The default for `network`.
    pub network: Network,
    /// The defaults for `hostedCluster.name`, `apiAddress` and `ingressAddress`.
    pub hosted_cluster: Option<(Name, Ipv4Addr, Ipv4Addr)>,
    /// The only `hostedCluster.publishing` that works on this cluster. Config does not beat it.
    pub publishing: Option<Publishing>,
    /// The default for `install.assisted.spec.ingress`.
    pub assisted_ingress: Option<Value>,
    /// The default for `externalHosts`.
    pub external_hosts: Option<ExternalHosts>,
    /// The default for `virtHealth`.
    pub virt_health: Option<VirtHealth>,
    /// The default for `upgrade`.
    pub upgrade: Option<Upgrade>,
    /// The default for `hostedUpgrade`.
    pub hosted_upgrade: Option<HostedUpgrade>,
    /// The scenarios that this cluster cannot serve, each with the reason. They are skipped, whatever config says.
    pub unserved: BTreeMap<String, String>,
}

impl Settings {
    /// `config`, with these settings for whatever it leaves out.
    pub fn complete(&self, config: &Config) -> Config {
        let mut config = config.clone();
        config.budgets = self.budgets.clone().into_iter().chain(config.budgets).collect();
        config.install.manifests = self.manifests.clone().into_iter().chain(config.install.manifests).collect();
        config.install.from = config.install.from.or(self.routes);
        if config.install.load_balancer_addresses.is_empty() {
            config.install.load_balancer_addresses.clone_from(&self.load_balancer_addresses);
        }
        config.probe.size = config.probe.size.or(self.probe_size);
        config.probe.node = config.probe.node.or(self.probe_node.clone());
        config.external_hosts = config.external_hosts.or(self.external_hosts.clone());
        config.virt_health = config.virt_health.or(self.virt_health.clone());
        config.upgrade = config.upgrade.or(self.upgrade.clone());
        config.hosted_upgrade = config.hosted_upgrade.or(self.hosted_upgrade.clone());
        config.unserved.clone_from(&self.unserved);
        let (network, hosted) = (&mut config.network, &mut config.hosted_cluster);
        if network.attachment.is_none() && network.bridge.is_none() && self.network.bridge.is_some() {
            network.bridge.clone_from(&self.network.bridge);
            if network.pools().is_empty() {
                network.static_pool.clone_from(&self.network.static_pool);
            }
            network.resolver = network.resolver.or(self.network.resolver);
        }
        if let Some((name, api, ingress)) = &self.hosted_cluster
            && hosted.name.get_or_insert_with(|| name.clone()) == name
        {
            hosted.api_address = hosted.api_address.or(hosted.api_ip().is_none().then_some(*api));
            hosted.ingress_address = hosted.ingress_address.or(hosted.ingress_ip().is_none().then_some(*ingress));
        }
        hosted.publishing = self.publishing.unwrap_or(hosted.publishing);
        if let Some(ingress) = &self.assisted_ingress {
            config.install.assisted.spec.entry("ingress".into()).or_insert_with(|| ingress.clone());
        }
        config
    }
}

/// The provider of a kind of cluster. The local lab has none here, since the harness does not know the lab.
pub fn provider_of(kind: ClusterKind) -> Option<Box<dyn Provider>> {
    match kind {
        ClusterKind::Local => None,
        ClusterKind::Kind => Some(Box::new(Kind)),
        ClusterKind::Openshift => Some(Box::new(Openshift)),
        ClusterKind::Existing => Some(Box::new(Existing)),
    }
}

/// Reads what [`Provider::plan`] returned, as stored in a state folder, into the provider's own type.
pub fn read_plan<'a, Plan: Deserialize<'a>>(plan: &'a Value) -> Result<Plan, String> {
    Plan::deserialize(plan).map_err(|cause| format!("the state was not written by this bootproof: {cause}"))
}

fn unreadable_plan(cause: String) -> Finding {
    Finding::error("state", cause, "give `--state` another folder")
}

fn scratch_folder() -> Result<tempfile::TempDir, String> {
    tempfile::tempdir().map_err(|cause| format!("cannot create a temporary folder: {cause}; set TMPDIR"))
}
