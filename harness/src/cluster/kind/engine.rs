//! Checks that the machine which runs kind's nodes is large enough. With Docker Desktop or a remote engine, that is
//! not the machine that bootproof runs on.

use std::path::PathBuf;

use serde_json::Value;
use tokio::process::Command;

use crate::Need;
use crate::cluster::{Demand, GIB, Resources, Room, load_balancer, machine};
use crate::config::Config;
use crate::program::output;
use crate::types::Finding;

/// An estimate for kind's control plane, KubeVirt, CDI, cert-manager and KubeVirtBMC.
const BASE: Resources = Resources { memory: 7 * GIB / 2, millicores: 1400 };
/// An estimate for Metal3, assisted-service and HyperShift.
const AGENT_PLATFORM: Resources = Resources::new(4, 1000);
/// Estimates for the container images of the base cluster and of the Agent platform.
const IMAGES: (u64, u64) = (8 * GIB, 20 * GIB);

struct Engine {
    architecture: String,
    size: Resources,
    /// Where the engine keeps its containers and volumes.
    folder: PathBuf,
}

impl Engine {
    /// Reads the output of `docker info` or of `podman info`.
    fn parse(info: &str) -> Option<Self> {
        let info: Value = serde_json::from_str(info).ok()?;
        let field = |docker: &str, podman: &str| info.get(docker).or(info.pointer(podman));
        let memory = field("MemTotal", "/host/memTotal")?.as_u64().filter(|memory| *memory > 0)?;
        Some(Self {
            architecture: field("Architecture", "/host/arch")?.as_str()?.to_owned(),
            size: Resources { memory, millicores: field("NCPU", "/host/cpus")?.as_u64()? * 1000 },
            folder: field("DockerRootDir", "/store/graphRoot")?.as_str()?.into(),
        })
    }
}

/// Checks that the container engine's machine is large enough. `config` must have the provider's settings.
pub(super) async fn examine(engine: &str, config: &Config, demand: &Demand) -> Vec<Finding> {
    // The scenario on the KubeVirt platform needs OpenShift's router, so it skips itself on kind.
    let demand = &demand.clone().without(Need::KubevirtPlatform);
    if !demand.has_vms() && demand.control_planes() == 0 {
        return Vec::new();
    }
    let info = output(Command::new(engine).args(["info", "--format", "{{json .}}"])).await;
    let mut findings = match info.ok().as_deref().and_then(Engine::parse) {
        Some(found) => judge(&found, machine::free_space(&found.folder), machine::kvm().is_ok(), demand),
        None => vec![Finding::warning(
            "capacity",
            format!("not checked, since `{engine} info` does not give the machine's size"),
            format!("see to it that there is room for {}", platform(demand).plus(demand.total())),
        )],
    };
    findings.extend(load_balancer::configured(config, demand).or_else(|| {
        // cloud-provider-kind may provide a load balancer, but that shows only once the cluster is up.
        (demand.load_balancer_addresses() > 0)
            .then(|| Finding::warning("load balancer", "kind has none of its own", load_balancer::REMEDY))
    }));
    findings
}

fn platform(demand: &Demand) -> Resources {
    BASE.plus(AGENT_PLATFORM.times(demand.control_planes().min(1)))
}

fn judge(engine: &Engine, free_space: Option<u64>, has_kvm: bool, demand: &Demand) -> Vec<Finding> {
    // However many nodes there are, they share this machine.
    let free = engine.size.less(platform(demand));
    let remedy = format!(
        "use a larger machine (this one has {}, of which the cluster and its operators take about {})",
        engine.size,
        platform(demand)
    );
    let mut findings = vec![Room { total: free, for_hosts: vec![free] }.judge(demand, &remedy)];
    findings.extend(demand.has_vms().then(|| machine::architecture(&engine.architecture, demand)));
    if demand.nodes() > 0 && !has_kvm {
        let message = "there is no /dev/kvm, and an emulated host does not install within its budgets";
        findings.push(demand.shortage("KVM", message, "turn on (nested) virtualization"));
    }
    // CDI shrinks a blank disk to the space that is free, and assisted-service then finds it too small.
    let volumes = demand.written().max(demand.host_disk * demand.hosts.min(1));
    let wanted = IMAGES.0 + IMAGES.1 * demand.control_planes().min(1) + volumes;
    let place = engine.folder.display().to_string();
    findings.extend(free_space.map(|free| machine::disk(&place, free, wanted, demand)));
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(info: Value, disk: u64, has_kvm: bool, needs: &'static [Need]) -> Vec<String> {
        let engine = Engine::parse(&info.to_string()).unwrap();
        let findings = judge(&engine, Some(disk * GIB), has_kvm, &Demand::of_needs(needs, ""));
        findings.into_iter().filter(|finding| !finding.is_ok()).map(|finding| finding.subject).collect()
    }

    fn docker(architecture: &str, cpus: u64, memory: u64) -> Value {
        json!({"Architecture": architecture, "NCPU": cpus, "MemTotal": memory * GIB, "DockerRootDir": "/d"})
    }

    #[test]
    fn the_probe_fits_a_small_runner_and_nothing_smaller() {
        let of = |info, disk| problems(info, disk, false, &[Need::Probe, Need::Bmc]);
        assert_eq!(of(docker("x86_64", 2, 6), 14), [""; 0]);
        assert_eq!(of(docker("x86_64", 1, 6), 14), ["capacity"]);
        assert_eq!(of(docker("aarch64", 2, 4), 5), ["capacity", "architecture", "disk"]);
    }

    #[test]
    fn hosts_need_kvm_and_space_for_a_whole_disk() {
        let podman = json!({"host": {"arch": "amd64", "cpus": 16, "memTotal": 62 * GIB}, "store": {"graphRoot": "/p"}});
        let core = &[Need::Probe, Need::Hosts, Need::ExtraHost];
        assert_eq!(problems(podman.clone(), 150, true, core), [""; 0]);
        assert_eq!(problems(podman, 140, false, core), ["KVM", "disk"]);
    }
}
