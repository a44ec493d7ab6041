//! What hosts and a hosted control plane on kind need of this machine's kernel and of its container engine.

use std::path::Path;

use crate::cluster::Demand;
use crate::config::Config;
use crate::types::Finding;

/// The inotify limit that kind's documentation asks for. The usual default of 128 is too low for a hundred pods.
const INOTIFY_INSTANCES: u64 = 512;

struct Kernel {
    has_kvm: bool,
    has_vhost_net: bool,
    inotify_instances: Option<u64>,
}

pub(super) fn examine(engine: &str, config: &Config, demand: &Demand) -> Vec<Finding> {
    let instances = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_instances");
    let kernel = Kernel {
        has_kvm: Path::new("/dev/kvm").exists(),
        has_vhost_net: Path::new("/dev/vhost-net").exists(),
        inotify_instances: instances.ok().and_then(|text| text.trim().parse().ok()),
    };
    judge(&kernel, engine, config, demand)
}

fn judge(kernel: &Kernel, engine: &str, config: &Config, demand: &Demand) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !config.kind.hosts_network || demand.control_planes() == 0 {
        return findings;
    }
    if kernel.has_kvm && !kernel.has_vhost_net && config.install.emulation != Some(true) {
        let message = "there is no /dev/vhost-net, and under KVM a host cannot be scheduled without it";
        findings.push(demand.shortage("vhost-net", message, "sudo modprobe vhost_net"));
    }
    if let Some(limit) = kernel.inotify_instances.filter(|limit| *limit < INOTIFY_INSTANCES) {
        findings.push(demand.shortage(
            "inotify instances",
            format!("{limit} are too few for the pods of a hosted control plane"),
            format!("sudo sysctl fs.inotify.max_user_instances={INOTIFY_INSTANCES}"),
        ));
    }
    if engine == "podman" {
        findings.push(Finding::warning(
            "podman",
            "by default it allows a node 2048 threads, which a hosted control plane outgrows",
            "run it as root, with `pids_limit = 0` under [containers] in containers.conf",
        ));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Need;
    use crate::types::Level;

    fn errors(kernel: &Kernel, needs: &'static [Need], more: &str) -> Vec<String> {
        let config = Config::parse(&format!("kind: {{hostsNetwork: true}}\n{more}")).unwrap();
        let findings = judge(kernel, "docker", &config, &Demand::of_needs(needs, ""));
        findings.into_iter().filter(|finding| finding.level == Level::Error).map(|finding| finding.subject).collect()
    }

    #[test]
    fn hosts_need_vhost_net_under_kvm_and_enough_inotify_instances() {
        let stock = Kernel { has_kvm: true, has_vhost_net: false, inotify_instances: Some(128) };
        assert_eq!(errors(&stock, &[Need::Hosts], ""), ["vhost-net", "inotify instances"]);
        assert_eq!(errors(&stock, &[Need::Hosts], "install: {emulation: true}"), ["inotify instances"]);
        assert_eq!(errors(&stock, &[Need::Probe], ""), [""; 0]);
        let ready = Kernel { has_kvm: true, has_vhost_net: true, inotify_instances: Some(512) };
        assert_eq!(errors(&ready, &[Need::Hosts], ""), [""; 0]);
    }
}
