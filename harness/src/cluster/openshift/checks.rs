//! What kcli needs of this machine, and what the run needs of the hypervisor and of the nodes that it would get.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde_json::Value;

use super::parameters::{STORAGE_APP, subnet};
use super::{kcli, list};
use crate::api::platform::overlap;
use crate::cluster::{Demand, GIB, Resources, Room, gibibytes, machine};
use crate::config::Config;
use crate::program::output;
use crate::types::Finding;

/// Estimates of what OpenShift itself requests on a control plane node and on a worker.
const ON_CONTROL_PLANE: Resources = Resources::new(14, 3000);
const ON_WORKER: Resources = Resources::new(3, 1000);
/// Estimates for CNV with LVMS, and for the multicluster engine with assisted-service, HyperShift and MetalLB.
const VIRTUALIZATION: Resources = Resources::new(4, 1000);
const AGENT_PLATFORM: Resources = Resources::new(8, 1500);
/// An estimate of what a node writes to its first disk. libvirt's disks are thin.
const WRITTEN_BY_NODE: u64 = 60 * GIB;
/// Where kcli looks for a key, in the user's home.
const KEY_FOLDERS: [&str; 2] = [".kcli", ".ssh"];
const KEY_FILES: [&str; 4] = ["id_ed25519.pub", "id_ecdsa.pub", "id_dsa.pub", "id_rsa.pub"];

/// What kcli needs whatever the scenarios are.
pub(super) async fn prerequisites(config: &Config, parameters: &Value) -> Vec<Finding> {
    let mut findings = vec![machine::program("kcli", "see kcli.readthedocs.io")];
    if findings[0].is_ok() {
        findings.extend(
            names_and_subnet(config, &parameters["cluster"])
                .await
                .unwrap_or_else(|cause| vec![Finding::error("kcli", cause, "check that it reaches its hypervisor")]),
        );
    }
    if parameters["ignore_hosts"] != true {
        let remedy = "let this user run sudo without a password, or add the API server to /etc/hosts yourself and set `openshift.parameters.ignore_hosts: true`";
        findings.push(machine::sudo("kcli uses it to edit /etc/hosts", remedy).await);
    }
    findings.push(ssh_key(parameters, &std::env::home_dir().unwrap_or_default()));
    findings
}

async fn names_and_subnet(config: &Config, name: &Value) -> Result<Vec<Finding>, String> {
    let (clusters, networks) = (list("cluster").await?, list("network").await?);
    let is_free = |(what, listed): (&str, &Value)| match name.as_str().and_then(|name| listed.get(name)) {
        None => Finding::ok(&format!("{what} name"), "it is free"),
        Some(_) => Finding::error(
            &format!("{what} name"),
            format!("kcli has a {what} {name} that this run did not create"),
            "choose another `openshift.name`, or use it with `--cluster existing`",
        ),
    };
    let (subnet, known) = (subnet(config), networks.as_object().into_iter().flatten());
    let overlaps =
        |(_, network): &(&String, &Value)| network["cidr"].as_str().is_some_and(|cidr| overlap(cidr, &subnet));
    let mut findings = Vec::from([("cluster", &clusters), ("network", &networks)].map(is_free));
    findings.push(match known.into_iter().find(overlaps) {
        None => Finding::ok("subnet", format!("{subnet} is free")),
        Some((other, _)) => Finding::error(
            "subnet",
            format!("{subnet} overlaps the network {other}"),
            "choose another `openshift.subnet`",
        ),
    });
    Ok(findings)
}

fn ssh_key(parameters: &Value, home: &Path) -> Finding {
    let given = parameters["pub_key"].as_str().or(parameters["keys"][0].as_str());
    let mut own = KEY_FOLDERS.iter().flat_map(|folder| KEY_FILES.map(|file| home.join(folder).join(file)));
    match own.find(|path| path.exists()) {
        _ if given.is_some() => Finding::ok("SSH key", "config gives one"),
        Some(path) => Finding::ok("SSH key", path.display()),
        None => Finding::error(
            "SSH key",
            "there is no public key in ~/.ssh or ~/.kcli, and kcli does not start without one",
            "run `ssh-keygen`, or set `sshKey`",
        ),
    }
}

/// Checks that the nodes are large enough for the run, and the hypervisor for the nodes.
pub(super) async fn capacity(parameters: &Value, demand: &Demand) -> Vec<Finding> {
    let shape = Shape::of(parameters);
    let mut findings = shape.judge(demand);
    let info = output(&mut kcli(&["info", "host"])).await;
    match info.ok().as_deref().and_then(Hypervisor::parse) {
        Some(hypervisor) => findings.extend(hypervisor.judge(&shape, parameters["pool"].as_str(), demand)),
        None => findings.push(Finding::warning(
            "hypervisor",
            "not checked, since `kcli info host` does not describe it",
            format!("see to it that it has nested virtualization and {} of memory", gibibytes(shape.memory())),
        )),
    }
    findings
}

/// The nodes that the parameters ask for, which may be the user's own.
struct Shape {
    control_planes: (u64, Resources),
    workers: (u64, Resources),
    bootstrap_memory: u64,
    control_planes_take_workloads: bool,
    /// The disk that LVMS takes on each node, if LVMS is the storage.
    data_disk: Option<u64>,
}

impl Shape {
    fn of(parameters: &Value) -> Self {
        let number = |key: &str| parameters[key].as_u64();
        let size = |role: &str| {
            let of_role = |key| number(&format!("{role}_{key}")).or(number(key)).unwrap_or(0);
            Resources { memory: 1 << 20, millicores: 0 }
                .times(of_role("memory"))
                .plus(Resources::new(0, 1000).times(of_role("numcpus")))
        };
        let workers = number("workers").unwrap_or(0);
        let has_lvms = parameters["apps"].as_array().is_some_and(|apps| apps.iter().any(|app| app == STORAGE_APP));
        Self {
            control_planes: (number("ctlplanes").unwrap_or(0), size("ctlplane")),
            workers: (workers, size("worker")),
            bootstrap_memory: number("bootstrap_memory").unwrap_or(8 << 10).saturating_mul(1 << 20),
            control_planes_take_workloads: workers == 0 || parameters["ctlplane_schedulable"] == true,
            data_disk: parameters["extra_disks"][0].as_u64().filter(|_| has_lvms).map(|size| size.saturating_mul(GIB)),
        }
    }

    /// The memory of all the VMs, with the one that kcli bootstraps from.
    fn memory(&self) -> u64 {
        let nodes: Resources =
            [self.control_planes, self.workers].into_iter().map(|(count, size)| size.times(count)).sum();
        nodes.memory.saturating_add(self.bootstrap_memory)
    }

    fn judge(&self, demand: &Demand) -> Vec<Finding> {
        let open_control_planes = if self.control_planes_take_workloads { self.control_planes.0 } else { 0 };
        let groups = [
            (open_control_planes, self.control_planes.1.less(ON_CONTROL_PLANE)),
            (self.workers.0, self.workers.1.less(ON_WORKER)),
        ];
        let operators = VIRTUALIZATION.plus(AGENT_PLATFORM.times(demand.control_planes().min(1)));
        let total = groups.iter().map(|(count, free)| free.times(*count)).sum::<Resources>().less(operators);
        let nodes = groups.into_iter().flat_map(|(count, free)| (0..count.min(1000)).map(move |_| free));
        // An LVMS volume belongs to one node, so all the hosts are put on the same node.
        let for_hosts = match self.data_disk {
            Some(_) => Vec::from_iter(nodes.max_by_key(|free| free.memory)),
            None => nodes.collect(),
        };
        let remedy = "raise `openshift.memory` or `cores` (one large node does best: `controlPlanes: 1`)";
        let mut findings = vec![Room { total, for_hosts }.judge(demand, remedy)];
        // kcli gives LVMS nine tenths of the disk, and lets claims add up to ten times that.
        let wanted = demand.written().max(demand.claimed() / 10) / 9 * 10;
        findings.extend(self.data_disk.filter(|size| *size < wanted).map(|size| {
            let message = format!("the volumes need about {}, and LVMS gets {}", gibibytes(wanted), gibibytes(size));
            demand.shortage("storage", message, "raise `openshift.dataDisk`")
        }));
        findings
    }
}

/// What `kcli info host` says of libvirt.
struct Hypervisor {
    is_this_machine: bool,
    /// The memory that no running VM has been given.
    memory: u64,
    pools: Vec<Pool>,
}

/// A storage pool of libvirt.
struct Pool {
    name: String,
    /// The pool's folder, unless the pool is a volume group or the like.
    folder: Option<PathBuf>,
    free: u64,
}

impl Hypervisor {
    /// kcli prints YAML with its quotes removed and its long lines folded, which no parser of YAML reads back.
    fn parse(info: &str) -> Option<Self> {
        fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
            Some(text.split_once(key)?.1.split_whitespace().next()?.trim_end_matches(','))
        }
        let mebibytes = |key| after(info, key)?.parse::<u64>().ok();
        let pool = |text: &str| {
            let free: f64 = after(text, "available_space:")?.trim_end_matches("GB").parse().ok()?;
            let folder = after(text, "path:").filter(|_| after(text, "type:") == Some("dir")).map(PathBuf::from);
            Some(Pool { name: after(text, " ")?.to_owned(), folder, free: (free * GIB as f64) as u64 })
        };
        Some(Self {
            is_this_machine: after(info, "connection:")?.starts_with("qemu:///"),
            memory: mebibytes("memory_total:")?.saturating_sub(mebibytes("memory_used:")?) << 20,
            pools: info.split("- storage:").skip(1).filter_map(pool).collect(),
        })
    }

    fn judge(&self, shape: &Shape, pool: Option<&str>, demand: &Demand) -> Vec<Finding> {
        let (wanted, free) = (gibibytes(shape.memory()), gibibytes(self.memory));
        let sums = format!("the nodes and the bootstrap VM take {wanted}, and the hypervisor has {free} for them");
        let mut findings = vec![match self.memory < shape.memory() {
            true => demand.shortage("memory", sums, "stop other VMs, or lower `openshift.memory`"),
            false => Finding::ok("memory", sums),
        }];
        let nodes = shape.control_planes.0.saturating_add(shape.workers.0);
        let written = WRITTEN_BY_NODE.saturating_mul(nodes).saturating_add(demand.written());
        findings.extend(self.judge_pool(pool, written, demand));
        match self.is_this_machine {
            _ if !demand.has_vms() => {}
            true => findings.extend([
                machine::architecture(std::env::consts::ARCH, demand),
                machine::nested_virtualization(Path::new("/sys"), demand),
            ]),
            false => findings.push(Finding::warning(
                "nested virtualization",
                "not checked, since the hypervisor is another machine",
                "see to it that it is x86-64, that kvm_intel or kvm_amd has `nested` on, and that this machine has a route to `openshift.subnet`",
            )),
        }
        findings
    }

    fn judge_pool(&self, named: Option<&str>, written: u64, demand: &Demand) -> Vec<Finding> {
        let name = named.unwrap_or("default");
        // If no pool has kcli's default name, kcli's own config must name another, so assume the pool with most space.
        let roomiest = self.pools.iter().max_by_key(|pool| pool.free).filter(|_| named.is_none());
        let Some(pool) = self.pools.iter().find(|pool| pool.name == name).or(roomiest) else {
            let folder = "/var/lib/libvirt/images";
            let remedy = format!("run `sudo kcli create pool -p {folder} {name}`, and then {}", let_user_write(folder));
            return vec![Finding::error("disk", format!("libvirt has no active storage pool {name}"), remedy)];
        };
        let mut findings = vec![machine::disk(&format!("the pool {}", pool.name), pool.free, written, demand)];
        let closed =
            pool.folder.as_ref().filter(|folder| self.is_this_machine && access(*folder, Access::WRITE_OK).is_err());
        findings.extend(closed.map(|folder| {
            let message = format!("this user cannot write to {}, where kcli downloads RHCOS", folder.display());
            Finding::warning("storage pool", message, format!("run {}", let_user_write(folder)))
        }));
        findings
    }
}

fn let_user_write(folder: impl AsRef<std::ffi::OsStr>) -> String {
    format!("`sudo setfacl -m u:$(id -un):rwx {}`", crate::files::shell_word(folder))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Need;
    use crate::cluster::openshift::parameters::parameters;

    const CORE: &[Need] = &[Need::Probe, Need::Hosts, Need::ExtraHost];

    fn problems(config: &str, needs: &'static [Need]) -> Vec<String> {
        let shape = Shape::of(&parameters(&Config::parse(config).unwrap(), "name"));
        let findings = shape.judge(&Demand::of_needs(needs, config));
        findings.into_iter().filter(|finding| !finding.is_ok()).map(|finding| finding.message).collect()
    }

    #[test]
    fn with_lvms_the_hosts_must_fit_on_one_node() {
        assert_eq!(
            problems("openshift: {controlPlanes: 3, memory: 40Gi}", CORE),
            ["each of the 4 hosts needs 8.3 GiB and 0.2 CPUs, and the one node that must run them all has room for 3"]
        );
        for fitting in [
            "{memory: 48Gi}",
            "{parameters: {apps: [odf-operator]}}",
            "{workers: 2, parameters: {worker_memory: 65536}}",
        ] {
            assert_eq!(problems(&format!("openshift: {fitting}"), CORE), [""; 0], "{fitting}");
        }
        assert_eq!(
            problems("openshift: {memory: 48Gi, dataDisk: 50Gi}", CORE),
            ["the volumes need about 97.8 GiB, and LVMS gets 50.0 GiB"]
        );
    }

    #[test]
    fn the_pool_that_kcli_would_use_is_judged() {
        let problems = |pools: &[(&str, u64)], named| {
            let line = |(name, free): &(&str, u64)| {
                format!(
                    "- storage: {name}, type: dir, path: /absent/{name}, used_space: 1.0GB, available_space: {free}.0GB\n"
                )
            };
            let pools: String = pools.iter().map(line).collect();
            let info = format!("connection: qemu:///system\nmemory_total: 9\nmemory_used: 0\nstorage:\n{pools}");
            let findings = Hypervisor::parse(&info).unwrap().judge_pool(named, 60 * GIB, &Demand::of_needs(&[], ""));
            Vec::from_iter(findings.into_iter().filter(|finding| !finding.is_ok()).map(|finding| finding.message))
        };
        assert_eq!(problems(&[], None), ["libvirt has no active storage pool default"]);
        assert_eq!(problems(&[("default", 900)], Some("fast")), ["libvirt has no active storage pool fast"]);
        assert!(problems(&[("default", 9), ("big", 900)], None)[0].ends_with("the pool default has 9.0 GiB free"));
        assert_eq!(
            problems(&[("small", 9), ("big", 900)], None),
            ["this user cannot write to /absent/big, where kcli downloads RHCOS"]
        );
    }

    #[test]
    fn a_key_is_found_where_kcli_looks() {
        let (home, none) = (tempfile::tempdir().unwrap(), serde_json::json!({}));
        assert!(!ssh_key(&none, home.path()).is_ok());
        assert!(ssh_key(&serde_json::json!({"keys": ["ssh-ed25519 AAAA"]}), home.path()).is_ok());
        std::fs::create_dir(home.path().join(".kcli")).unwrap();
        std::fs::write(home.path().join(".kcli/id_ecdsa.pub"), "").unwrap();
        assert!(ssh_key(&none, home.path()).is_ok());
    }
}
