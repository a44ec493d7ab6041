//! The one table of time limits.

use std::collections::BTreeMap;
use std::time::Duration;

use strum::{EnumMessage, IntoEnumIterator};

use super::Component;
pub use crate::util::duration::{brief, brief_seconds};

/// What a wait is waiting for. Config overrides a budget by its kebab-case name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumMessage,
    strum::EnumString,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Budget {
    /// The management cluster boots.
    ClusterBoot,
    /// An operator's CSV succeeds, or its Deployments roll out.
    OperatorInstall,
    /// An operator brings up what it manages.
    OperandReady,
    /// The API accepts a write, or a controller acknowledges it.
    Api,
    /// CDI imports an image.
    Import,
    /// A started VM prints its boot line.
    FirstBoot,
    /// A new BMC answers.
    BmcReady,
    /// A power action takes effect.
    Power,
    /// An InfraEnv has an ISO.
    DiscoveryImage,
    /// A host boots the discovery ISO and its Agent passes validation.
    Discovery,
    /// A hosted control plane is available.
    ControlPlane,
    /// A pool takes an Agent, or says that it cannot.
    Binding,
    /// A bound Agent installs, reboots and joins.
    Install,
    /// A Node is Ready with its labels and provider id.
    NodeReady,
    /// One stage of removal ends.
    Removal,
    /// `evidenceCommand` ends.
    Evidence,
    /// How long a "never" assertion watches.
    NeverWindow,
    /// How long an error that upstream can recover from may last.
    Grace,
    /// A hosted cluster replaces its control plane's pods, or its operators reach a release.
    ClusterUpgrade,
    /// One Node drains, reboots into a new release and is Ready again.
    NodeUpgrade,
    /// Auto-repair deletes the Machine of a dead Node whose time is up.
    Repair,
}

impl Budget {
    /// The limit on a real cluster.
    pub fn default_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::NeverWindow => 30,
            Self::Api => 2 * 60,
            Self::BmcReady | Self::Power | Self::Grace => 3 * 60,
            Self::FirstBoot | Self::Binding | Self::DiscoveryImage => 5 * 60,
            Self::OperatorInstall | Self::Repair => 10 * 60,
            Self::OperandReady | Self::Import | Self::NodeReady => 15 * 60,
            Self::Discovery | Self::ControlPlane => 20 * 60,
            Self::Removal | Self::Evidence => 30 * 60,
            Self::Install | Self::NodeUpgrade => 45 * 60,
            Self::ClusterUpgrade => 60 * 60,
            Self::ClusterBoot => 120 * 60,
        })
    }

    /// The component that every wait with this budget is for. It is `None` where that depends on the awaited object.
    pub(crate) fn component(self) -> Option<Component> {
        Some(match self {
            Self::ClusterBoot => Component::ApiServer,
            Self::Import => Component::Cdi,
            Self::FirstBoot => Component::Kubevirt,
            Self::BmcReady => Component::Kubevirtbmc,
            Self::DiscoveryImage | Self::Discovery | Self::Install => Component::Assisted,
            Self::Binding => Component::CapiAgent,
            Self::ControlPlane | Self::NodeReady | Self::ClusterUpgrade | Self::NodeUpgrade | Self::Repair => {
                Component::Hypershift
            }
            Self::NeverWindow | Self::Evidence => Component::Bootproof,
            Self::OperatorInstall | Self::OperandReady | Self::Api | Self::Power | Self::Removal | Self::Grace => {
                return None;
            }
        })
    }

    /// Every budget, with what it covers.
    pub fn table() -> impl Iterator<Item = (Self, &'static str)> {
        Self::iter().map(|budget| (budget, budget.get_documentation().unwrap_or_default()))
    }
}

/// The limits in force.
#[derive(Clone, Debug)]
pub struct Budgets {
    overrides: BTreeMap<Budget, Duration>,
    scale: f64,
}

impl Budgets {
    /// The defaults with `overrides` in their place, all multiplied by `scale`.
    pub fn new(overrides: impl IntoIterator<Item = (Budget, Duration)>, scale: f64) -> Self {
        Self { overrides: overrides.into_iter().collect(), scale }
    }

    /// These limits, with a never-window as long as `budget`.
    pub(crate) fn with_never_window(mut self, budget: Budget) -> Self {
        let length = self.overrides.get(&budget).copied().unwrap_or(budget.default_limit());
        self.overrides.insert(Budget::NeverWindow, length);
        self
    }

    /// The limit for one budget.
    pub fn limit(&self, budget: Budget) -> Duration {
        self.overrides.get(&budget).copied().unwrap_or(budget.default_limit()).mul_f64(self.scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_applies_to_defaults_and_overrides() {
        let budgets = Budgets::new([(Budget::Power, Duration::from_secs(10))], 1.5);
        assert_eq!(budgets.limit(Budget::Power), Duration::from_secs(15));
        assert_eq!(budgets.limit(Budget::FirstBoot), Duration::from_secs(450));
    }
}
