//! Checks that the nodes can run the VMs and the hosted control planes: architecture, KVM, memory and CPU.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Demand, Finding};
use crate::Need;
use crate::api::builtin::{Node, Pod, StorageClass, requests_on};
use crate::api::kubevirt::KubeVirt;
use crate::api::{Kind, quantity};
use crate::client::{ApiError, Kube};
use crate::cluster::{Resources, Room};
use crate::config::Config;
use crate::config::Site;
use crate::types::Cause;
use crate::vm::placement;

const KVM_DEVICE: &str = "devices.kubevirt.io/kvm";

pub(super) async fn examine(kube: &Kube, config: &Config, demand: &Demand) -> Result<Vec<Finding>, ApiError> {
    if !demand.has_vms() && demand.control_planes() == 0 {
        return Ok(Vec::new());
    }
    let nodes = kube.list::<Node>("", "").await?;
    let mut findings = Vec::from_iter(architecture(&nodes, demand));
    // The storage check reports a failure to list StorageClasses.
    let classes = kube.list::<StorageClass>("", "").await.unwrap_or_default();
    // The pods of a large cluster may be too many to list, and the nodes' sizes still tell something.
    let pods = kube.list::<Pod>("", "").await.unwrap_or_default();
    let selector = placement::selector(config, &classes, &nodes, &pods);
    if !nodes.is_empty() && !nodes.iter().any(|node| config.site.selects(node)) {
        let remedy = "label the nodes that the run may use, or correct the selector";
        findings.push(Finding::warning("placement", "no node has the labels of `site.nodeSelector`", remedy));
    }
    let is_narrowed = selector.as_ref().is_some_and(|selector| *selector != config.site.node_selector);
    if is_narrowed && config.vm_node_selector.is_none() && !kube.serves("config.openshift.io").await? {
        findings.extend(cannot_be_pinned(demand));
    }
    if nodes.is_empty() || nodes.iter().any(|node| allocatable(node).is_none()) {
        findings.push(Finding::ok("capacity", "not checked, since a node does not report its memory"));
        return Ok(findings);
    }
    // Only KubeVirt tells which nodes have KVM.
    if let Some(kubevirt) = kube.list::<KubeVirt>("", "").await.unwrap_or_default().pop().filter(|_| demand.has_vms()) {
        let emulates = kubevirt.json["spec"]["configuration"]["developerConfiguration"]["useEmulation"] == true;
        findings.push(kvm(&nodes, emulates, demand));
    }
    let may_run_hosts =
        |node: &Node| selector.iter().flatten().all(|(key, value)| node.label(key) == Some(value.as_str()));
    findings.push(room(&config.site, &nodes, &pods, may_run_hosts).judge(demand, "add memory or CPUs to the nodes"));
    Ok(findings)
}

/// Only OpenShift is known to obey the node selector that a run puts on its namespaces.
fn cannot_be_pinned(demand: &Demand) -> Option<Finding> {
    let (cause, needs_media) = (Cause::MediaOutOfReach, demand.has(Need::Hosts) || demand.has(Need::VirtualMedia));
    let message = "a volume cannot follow a VM to each node, and the admission plugin PodNodeSelector is probably off";
    needs_media.then(|| demand.shortage("placement", message, cause.remedy()).because(cause))
}

fn architecture(nodes: &[Node], demand: &Demand) -> Option<Finding> {
    let reported = nodes.iter().filter_map(|node| Some(&*node.status.as_ref()?.node_info.as_ref()?.architecture));
    let found: BTreeSet<_> = reported.filter(|name| !name.is_empty()).collect();
    let name = if found.contains("amd64") { "amd64" } else { found.first()? };
    demand.has_vms().then(|| super::machine::architecture(name, demand))
}

fn kvm(nodes: &[Node], emulates: bool, demand: &Demand) -> Finding {
    let has_device =
        |node: &&Node| allocatable(node).and_then(|all| all.get(KVM_DEVICE)).is_some_and(|count| count.0 != "0");
    match nodes.iter().filter(has_device).count() {
        0 if emulates && demand.nodes() == 0 => Finding::ok("KVM", "no node has it, and KubeVirt emulates the probe"),
        0 => demand.shortage(
            "KVM",
            format!("no node offers {KVM_DEVICE}"),
            "turn on (nested) virtualization for the nodes",
        ),
        count => Finding::ok("KVM", format!("it is on {count} of {} nodes", nodes.len())),
    }
}

fn room(site: &Site, nodes: &[Node], pods: &[Pod], may_run_hosts: impl Fn(&Node) -> bool) -> Room {
    let free = |node: &Node| {
        allocatable(node).map(resources).unwrap_or_default().less(requests_on(node, pods).map(resources).sum())
    };
    let open = nodes.iter().filter(|node| site.tolerates(node));
    Room { total: open.clone().map(free).sum(), for_hosts: open.filter(|node| may_run_hosts(node)).map(free).collect() }
}

fn allocatable(node: &Node) -> Option<&BTreeMap<String, Quantity>> {
    node.status.as_ref()?.allocatable.as_ref().filter(|all| all.contains_key("memory") && all.contains_key("cpu"))
}

fn resources(list: &BTreeMap<String, Quantity>) -> Resources {
    let millicores = |text: &str| match text.strip_suffix('m') {
        Some(thousandths) => thousandths.parse().ok(),
        None => text.parse::<f64>().ok().map(|cores| (cores * 1000.0) as u64),
    };
    Resources {
        memory: list.get("memory").and_then(|memory| quantity::bytes(&memory.0)).unwrap_or(0),
        millicores: list.get("cpu").and_then(|cpu| millicores(&cpu.0)).unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::types::Level;

    const CORE: &[Need] = &[Need::Probe, Need::Hosts, Need::ExtraHost];

    fn node(name: &str, memory: &str, cpu: &str, spec: Value) -> Node {
        let status = json!({"allocatable": {"memory": memory, "cpu": cpu}});
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
    }

    fn pod(node: &str, memory: &str, cpu: &str, phase: &str) -> Pod {
        let container = json!({"name": "c", "resources": {"requests": {"memory": memory, "cpu": cpu}}});
        let spec = json!({"nodeName": node, "containers": [container]});
        serde_json::from_value(json!({"spec": spec, "status": {"phase": phase}})).unwrap()
    }

    #[test]
    fn the_control_planes_and_the_extended_scenarios_vms_are_counted() {
        let level = |needs, memory| {
            room(&Site::default(), &[node("a", memory, "16", json!({}))], &[], |_| true)
                .judge(&Demand::of_needs(needs, ""), "")
                .level
        };
        // The four hosts alone take 33.2 GiB.
        assert_eq!([level(CORE, "40Gi"), level(CORE, "44Gi")], [Level::Error, Level::Ok]);
        let all =
            &[Need::Probe, Need::Hosts, Need::ExtraHost, Need::ExtraHost, Need::ExtraHost, Need::KubevirtPlatform];
        assert_eq!([level(all, "85Gi"), level(all, "86Gi")], [Level::Error, Level::Ok]);
        assert_eq!(
            Demand::of_needs(all, "").to_string(),
            "6 hosts, 2 hosted control planes, 2 NodePool VMs, 3 probe VMs"
        );
    }

    #[test]
    fn running_pods_and_closed_nodes_leave_no_room() {
        let tainted = json!({"taints": [{"key": "master", "effect": "NoSchedule"}]});
        let nodes = [
            node("a", "8Gi", "2", json!({})),
            node("b", "64Gi", "8", tainted),
            node("c", "64Gi", "8", json!({"unschedulable": true})),
        ];
        let room = room(
            &Site::default(),
            &nodes,
            &[pod("a", "1Gi", "1800m", "Running"), pod("a", "4Gi", "1", "Succeeded")],
            |_| true,
        );
        assert_eq!(room.total, Resources::new(7, 200));
        assert_eq!(
            room.judge(&Demand::of_needs(&[Need::Probe], ""), "").message,
            "the run needs about 1.3 GiB and 0.3 CPUs (3 probe VMs), and there is room for 7.0 GiB and 0.2 CPUs"
        );
    }

    #[test]
    fn hosts_that_are_pinned_must_fit_on_their_node() {
        let (nodes, demand) =
            (["a", "b", "c"].map(|name| node(name, "30Gi", "16", json!({}))), Demand::of_needs(CORE, ""));
        assert!(room(&Site::default(), &nodes, &[], |_| true).judge(&demand, "").is_ok());
        let pinned = room(&Site::default(), &nodes, &[], |node| node.name() == "a");
        assert!(pinned.judge(&demand, "").message.ends_with("the one node that must run them all has room for 3"));
        assert_eq!(pinned.judge(&demand.tentative(), "").level, Level::Warning);
    }

    #[test]
    fn only_the_probe_can_do_without_kvm() {
        let nodes = [node("a", "64Gi", "16", json!({}))];
        let level = |needs, emulates| kvm(&nodes, emulates, &Demand::of_needs(needs, "")).level;
        assert_eq!(
            [level(&[Need::Probe], true), level(&[Need::Probe], false), level(CORE, true)],
            [Level::Ok, Level::Error, Level::Error]
        );
    }
}
