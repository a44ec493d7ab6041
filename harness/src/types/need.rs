//! What a scenario can ask of the cluster.

use super::Component;

/// Something that a scenario needs from the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
#[non_exhaustive]
pub enum Need {
    /// KubeVirt and CDI.
    Virtualization,
    /// The probe ISO's server, and virtualization to boot it.
    Probe,
    /// KubeVirtBMC.
    Bmc,
    /// The whole Agent platform, and exclusive use of the run's hosts. Such scenarios take turns.
    Hosts,
    /// Metal3 and KubeVirtBMC, with no assisted-service.
    Metal3,
    /// assisted-service and HyperShift, with no VMs. Such scenarios take turns with those that need the hosts.
    Agents,
    /// HyperShift, virtualization and wildcard Routes.
    KubevirtPlatform,
    /// Lower hardware requirements in assisted-service, for the whole run.
    LoweredRequirements,
    /// The older CSV of `upgrade`, on a cluster that the run boots.
    Upgrade,
    /// Room for one more host, which the scenario makes for itself. `doctor` counts it once for each scenario.
    ExtraHost,
    /// A Metal3 that can attach an ISO through a BMC. The scenario skips itself where there is none.
    VirtualMedia,
}

impl Need {
    pub(crate) fn rests_on(self, component: Component) -> bool {
        match self {
            Self::Virtualization | Self::Probe => matches!(component, Component::Kubevirt | Component::Cdi),
            Self::Bmc => component == Component::Kubevirtbmc,
            Self::Hosts => component != Component::Olm,
            Self::Metal3 => matches!(component, Component::Metal3 | Component::Kubevirtbmc),
            Self::Agents => matches!(component, Component::Assisted | Component::CapiAgent | Component::Hypershift),
            Self::KubevirtPlatform => matches!(component, Component::Kubevirt | Component::Cdi | Component::Hypershift),
            Self::LoweredRequirements | Self::ExtraHost | Self::VirtualMedia => false,
            Self::Upgrade => component == Component::Olm,
        }
    }
}
