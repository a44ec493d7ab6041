//! Where the management cluster comes from.

mod state;

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::state::{State, StateFolder};
use crate::Budget;
use crate::config::{Bundle, Config, ConfigError, Location, Size, Span};

/// Boots and deletes one kind of cluster. Errors are ready to show: the cause, and then the remedy.
pub trait Provider: Send + Sync {
    /// Refuses config that this kind of cluster cannot honour. `is_running` says that the cluster is up already.
    fn check_config(&self, config: &Config, is_running: bool) -> Result<(), ConfigError>;

    /// Checks that this machine can boot the cluster. It starts nothing.
    fn check_machine(&self, config: &Config) -> Result<(), String>;

    /// Names what [`Provider::boot`] will create, and creates nothing. This is stored before the boot begins.
    fn plan(&self, config: &Config, run_id: &str) -> Value;

    /// Boots the cluster that `plan` names.
    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>>;

    /// Lets the cluster outlive this process.
    fn keep(&self) -> Result<(), String>;

    /// Deletes whatever exists of the cluster that `plan` names, also from another process or after half a boot.
    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>>;
}

/// All that the harness learns of a cluster.
pub struct Booted {
    /// The text of a kubeconfig.
    pub kubeconfig: String,
    /// Defaults that suit this cluster.
    pub settings: Settings,
}

/// Defaults that come with a cluster. The user's config beats each of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// As `budgets` in config.
    pub budgets: BTreeMap<Budget, Span>,
    /// As `install.manifests`.
    pub manifests: BTreeMap<Bundle, Location>,
    /// As `probe.size`.
    pub probe_size: Option<Size>,
}
