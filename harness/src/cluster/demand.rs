//! What a run's scenarios will ask of a cluster.

use std::fmt;

use crate::config::{Config, Publishing};
use crate::types::{Finding, Level};
use crate::{Need, Suite};

pub(crate) const GIB: u64 = 1 << 30;
/// What KubeVirt adds to a guest's memory for its launcher pod, roughly.
const LAUNCHER_MEMORY: u64 = 300 << 20;
/// The number of probe VMs that `iso-boot` runs at once.
const PROBE_VMS: u64 = 3;
/// An estimate for a single-replica control plane: half of the 18 GiB and 5 CPUs that OpenShift documents for a highly
/// available one.
const CONTROL_PLANE: Resources = Resources::new(9, 2500);
/// The NodePool of the cluster on the KubeVirt platform has this many VMs of this size.
const POOL_VMS: (u64, Resources) = (2, Resources::of_vm(8 * GIB, 2));
const POOL_VM_DISK: u64 = 32 * GIB;
/// An estimate of what an installed Node writes to its disk, with its ISO.
const WRITTEN_BY_NODE: u64 = 20 * GIB;
const ETCD_VOLUME: u64 = 8 * GIB;

/// Memory and CPU, as pods request them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Resources {
    pub(crate) memory: u64,
    pub(crate) millicores: u64,
}

impl Resources {
    pub(crate) const fn new(gibibytes: u64, millicores: u64) -> Self {
        Self { memory: gibibytes * GIB, millicores }
    }

    /// What a VM's launcher pod requests. KubeVirt asks for a tenth of a CPU per core, and a little for the console
    /// log.
    const fn of_vm(memory: u64, cores: u64) -> Self {
        Self { memory: memory + LAUNCHER_MEMORY, millicores: cores * 100 + 5 }
    }

    pub(crate) fn times(self, count: u64) -> Self {
        Self { memory: self.memory.saturating_mul(count), millicores: self.millicores.saturating_mul(count) }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            memory: self.memory.saturating_add(other.memory),
            millicores: self.millicores.saturating_add(other.millicores),
        }
    }

    pub(crate) fn less(self, other: Self) -> Self {
        Self {
            memory: self.memory.saturating_sub(other.memory),
            millicores: self.millicores.saturating_sub(other.millicores),
        }
    }

    pub(crate) fn holds(self, other: Self) -> bool {
        self.memory >= other.memory && self.millicores >= other.millicores
    }

    /// How many of `one` fit into this.
    pub(crate) fn count_of(self, one: Self) -> u64 {
        (self.memory / one.memory.max(1)).min(self.millicores / one.millicores.max(1))
    }
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::plus)
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} and {:.1} CPUs", gibibytes(self.memory), self.millicores as f64 / 1000.0)
    }
}

pub(crate) fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / GIB as f64)
}

/// What a run's scenarios will ask of a cluster, all at once: a host or a hosted cluster stays until the teardown.
#[derive(Clone, Debug)]
pub struct Demand {
    needs: Vec<Need>,
    core_needs: Vec<Need>,
    /// The VMs that become Agents.
    pub(crate) hosts: u64,
    pub(crate) host: Resources,
    pub(crate) host_disk: u64,
    /// How each hosted cluster on the Agent platform is published.
    agent_clusters: Vec<Publishing>,
    is_tentative: bool,
}

impl Demand {
    /// The demand of scenarios, each given as its suite and its needs, that run on so many sets of hosts.
    pub(crate) fn new(scenarios: &[(Suite, &[Need])], host_sets: usize, config: &Config) -> Self {
        let needs_of = |suite: Option<Suite>| -> Vec<_> {
            let chosen = scenarios.iter().filter(|(own, _)| suite.is_none_or(|suite| suite == *own));
            chosen.flat_map(|(_, needs)| *needs).copied().collect()
        };
        let (needs, size) = (needs_of(None), &config.host_size);
        let shared = needs.contains(&Need::Hosts).then_some(&config.hosted_cluster);
        let external = config.external_hosts.as_ref().filter(|_| needs.contains(&Need::Agents));
        let clusters = shared.into_iter().chain(external.map(|external| &external.hosted_cluster));
        let extra_hosts = needs.iter().filter(|need| **need == Need::ExtraHost).count();
        Self {
            core_needs: needs_of(Some(Suite::Core)),
            hosts: (shared.map_or(0, |_| host_sets * config.hosts.0.len()) + extra_hosts) as u64,
            host: Resources::of_vm(size.memory.bytes(), size.cores.get().into()),
            host_disk: size.disk.bytes(),
            agent_clusters: clusters.map(|cluster| cluster.publishing).collect(),
            is_tentative: false,
            needs,
        }
    }

    /// Makes a shortage only a warning. This is for `up`, which does not know what will run later.
    pub(crate) fn tentative(self) -> Self {
        Self { is_tentative: true, ..self }
    }

    /// The demand on a cluster where the scenarios with this need skip themselves.
    pub(crate) fn without(mut self, need: Need) -> Self {
        self.needs.retain(|other| *other != need);
        self
    }

    pub(crate) fn has(&self, need: Need) -> bool {
        self.needs.contains(&need)
    }

    pub(crate) fn core_has(&self, need: Need) -> bool {
        self.core_needs.contains(&need)
    }

    /// The finding for something that the scenarios cannot do without.
    pub(crate) fn shortage(&self, subject: &str, message: impl fmt::Display, remedy: impl fmt::Display) -> Finding {
        let level = if self.is_tentative { Level::Warning } else { Level::Error };
        let remedy = format!("{remedy}; or, to try regardless, list {subject:?} under `ignoreChecks`");
        Finding { level, ..Finding::error(subject, message, remedy) }
    }

    pub(crate) fn has_vms(&self) -> bool {
        let others = [Need::Virtualization, Need::Probe, Need::Bmc, Need::Metal3];
        self.nodes() > 0 || others.into_iter().any(|need| self.has(need))
    }

    /// The number of VMs that run RHCOS, which needs KVM.
    pub(crate) fn nodes(&self) -> u64 {
        self.hosts + self.pool_vms()
    }

    pub(crate) fn control_planes(&self) -> u64 {
        self.agent_clusters.len() as u64 + u64::from(self.has(Need::KubevirtPlatform))
    }

    pub(crate) fn load_balancer_addresses(&self) -> u64 {
        let on_node_ports = self.agent_clusters.iter().filter(|publishing| **publishing == Publishing::NodePort);
        self.control_planes() - on_node_ports.count() as u64
    }

    fn pool_vms(&self) -> u64 {
        if self.has(Need::KubevirtPlatform) { POOL_VMS.0 } else { 0 }
    }

    fn parts(&self) -> [(u64, &'static str, Resources); 4] {
        [
            (self.hosts, "host", self.host),
            (self.control_planes(), "hosted control plane", CONTROL_PLANE),
            (self.pool_vms(), "NodePool VM", POOL_VMS.1),
            (if self.has(Need::Probe) { PROBE_VMS } else { 0 }, "probe VM", Resources::of_vm(128 << 20, 1)),
        ]
    }

    pub(crate) fn total(&self) -> Resources {
        self.parts().into_iter().map(|(count, _, each)| each.times(count)).sum()
    }

    /// The size of the volumes that the run claims.
    pub(crate) fn claimed(&self) -> u64 {
        let hosts = self.host_disk.saturating_mul(self.hosts);
        hosts.saturating_add(self.pool_vms() * POOL_VM_DISK + self.control_planes() * ETCD_VOLUME)
    }

    /// An estimate of what is written to those volumes.
    pub(crate) fn written(&self) -> u64 {
        self.nodes() * WRITTEN_BY_NODE + self.control_planes() * ETCD_VOLUME
    }
}

/// Lists what is counted, as in `4 hosts, 1 hosted control plane`.
impl fmt::Display for Demand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().into_iter().filter(|(count, ..)| *count > 0);
        let parts: Vec<_> =
            parts.map(|(count, name, _)| format!("{count} {name}{}", if count == 1 { "" } else { "s" })).collect();
        out.write_str(if parts.is_empty() { "no VM of a known size" } else { "" })?;
        out.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
impl Demand {
    /// The demand of one core scenario with these needs.
    pub(crate) fn of_needs(needs: &'static [Need], config: &str) -> Self {
        Self::new(&[(Suite::Core, needs)], 1, &Config::parse(config).unwrap())
    }
}
