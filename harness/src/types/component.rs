//! The parts of the platform and of its environment that a report or a diagnosis can name.

/// An operator under test, or a part of its environment. Config, flags and reports spell it in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Component {
    /// The Operator Lifecycle Manager.
    Olm,
    /// KubeVirt, and the HyperConverged operator that installs it.
    Kubevirt,
    /// The Containerized Data Importer.
    Cdi,
    /// KubeVirtBMC.
    Kubevirtbmc,
    /// baremetal-operator and Ironic.
    Metal3,
    /// assisted-service and its image service.
    Assisted,
    /// The Cluster API provider for Agents.
    CapiAgent,
    /// HyperShift, and the Cluster API controllers that it runs.
    Hypershift,
    /// The multicluster engine.
    Mce,
    /// MetalLB.
    Metallb,
    /// The management cluster's API server, or the connection to it.
    ApiServer,
    /// The management cluster's ingress.
    Ingress,
    /// The HTTP server that an ISO is downloaded from.
    IsoServer,
    /// The BMC of a host outside the cluster.
    ExternalBmc,
    /// StorageClasses, their provisioners and their volumes.
    Storage,
    /// The network of the pods or of the hosts.
    Network,
    /// A Node of the management cluster.
    Node,
    /// The CPU, memory and quota that the management cluster has free.
    Capacity,
    /// The settings or objects that the user supplied.
    Configuration,
    /// bootproof itself.
    Bootproof,
    /// The evidence names no component.
    Unknown,
}

impl Component {
    /// The operators that a report marks as real, attached or model, in the order of the boot chain.
    pub const UNDER_TEST: [Self; 8] = [
        Self::Olm,
        Self::Kubevirt,
        Self::Cdi,
        Self::Kubevirtbmc,
        Self::Metal3,
        Self::Assisted,
        Self::CapiAgent,
        Self::Hypershift,
    ];

    /// The operator of [`Self::UNDER_TEST`] that has this name.
    pub fn under_test(name: &str) -> Option<Self> {
        name.parse().ok().filter(|component| Self::UNDER_TEST.contains(component))
    }

    /// The component's name in config, flags and reports.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
