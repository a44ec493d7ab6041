//! Keeps VMs where their inserted media can reach them.
//!
//! KubeVirtBMC's volume is bound at once, wherever the importer runs, and KubeVirt schedules a VM without regard to a
//! hotplugged volume. If volumes are tied to a node or a zone, the VM and the importer must run in the same one. No
//! field of a VirtualMachineBMC reaches the importer, so the selector goes on the namespace.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Map, Value, json};

use crate::api::builtin::{Namespace, Node, Pod, StorageClass, node_is_ready, requests_on};
use crate::api::{Kind, Labels, quantity};
use crate::cluster::OldValues;
use crate::config::Config;
use crate::vm::storage_class::media_classes;
use crate::{Budget, Context, Outcome};

/// The admission plugin PodNodeSelector, which OpenShift has on, adds this selector to each pod of the namespace.
const ANNOTATION: &str = "scheduler.alpha.kubernetes.io/node-selector";
/// The admission plugin PodTolerationRestriction, which OpenShift has on, does the same with these tolerations.
const TOLERATIONS_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
/// KubeVirt sets this on each node that has a working virt-handler.
const SCHEDULABLE: &str = "kubevirt.io/schedulable";
/// Provisioners whose volumes stay on one node.
const NODE_LOCAL: [&str; 9] = [
    "topolvm.io",
    "topolvm.cybozu.com",
    "rancher.io/local-path",
    "kubernetes.io/no-provisioner",
    "kubevirt.io.hostpath-provisioner",
    "kubevirt.io/hostpath-provisioner",
    "openebs.io/local",
    "local.csi.openebs.io",
    "zfs.csi.openebs.io",
];

/// The `nodeSelector` and `tolerations` in a VM's own spec. They are the site's, but `vmNodeSelector` beats its
/// selector.
pub(super) fn of_vm(config: &Config) -> Map<String, Value> {
    let mut placement = config.site.placement();
    if config.vm_node_selector.is_some() {
        placement.remove("nodeSelector");
    }
    placement
}

/// The node selector that every VM gets: `vmNodeSelector`, or else the site's, narrowed to one node or zone if need be.
pub(crate) fn selector(config: &Config, classes: &[StorageClass], nodes: &[Node], pods: &[Pod]) -> Option<Labels> {
    if let Some(own) = &config.vm_node_selector {
        return Some(own.clone()).filter(|own| !own.is_empty());
    }
    let mut selector = config.site.node_selector.clone();
    selector.extend(narrowed(config, classes, nodes, pods));
    Some(selector).filter(|selector| !selector.is_empty())
}

/// The label of the node or zone with the most free memory, among the site's nodes.
///
/// There is none where a volume can follow a VM to any node that runs VMs.
fn narrowed(config: &Config, classes: &[StorageClass], nodes: &[Node], pods: &[Pod]) -> Option<(String, String)> {
    let classes = media_classes(config, classes);
    let binds_late = |class: &&StorageClass| class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
    let key = match classes.iter().any(|class| NODE_LOCAL.contains(&class.provisioner.as_str())) {
        true => HOSTNAME,
        false => classes.iter().any(binds_late).then_some(ZONE)?,
    };
    let has_handlers = nodes.iter().any(|node| node.label(SCHEDULABLE) == Some("true"));
    // For each node or zone: whether the probe's server must run there, and its free memory.
    let mut places = BTreeMap::<&str, (bool, u64)>::new();
    let runs_vms = |node: &&Node| {
        node_is_ready(node)
            && config.site.tolerates(node)
            && config.site.selects(node)
            && (!has_handlers || node.label(SCHEDULABLE) == Some("true"))
    };
    for node in nodes.iter().filter(runs_vms) {
        let place = places.entry(node.label(key)?).or_default();
        *place = (place.0 || config.probe.node.as_deref() == Some(node.name()), place.1 + free_memory(node, pods));
    }
    let (best, _) = places.iter().rev().max_by_key(|(_, merits)| **merits).filter(|_| places.len() > 1)?;
    Some((key.to_owned(), (*best).to_owned()))
}

fn free_memory(node: &Node, pods: &[Pod]) -> u64 {
    let memory = |list: &BTreeMap<String, Quantity>| quantity::bytes(&list.get("memory")?.0);
    let allocatable = node.status.as_ref().and_then(|status| memory(status.allocatable.as_ref()?));
    allocatable.unwrap_or(0).saturating_sub(requests_on(node, pods).filter_map(memory).sum())
}

async fn choose(cx: &Context) -> Outcome<Option<Labels>> {
    let (kube, config) = (cx.kube(), cx.config());
    let (classes, nodes) = match tokio::try_join!(kube.list("", ""), kube.list("", "")) {
        // `doctor` has already warned that this user may not list these kinds.
        Err(error) if error.code == Some(403) => Default::default(),
        listed => listed?,
    };
    if selector(config, &classes, &nodes, &[]).is_none() {
        return Ok(None);
    }
    // A large cluster may have too many pods to list. The choice then rests on the nodes' sizes alone.
    Ok(selector(config, &classes, &nodes, &kube.list("", "").await.unwrap_or_default()))
}

/// Gives a namespace the selector, if one is needed and it has none yet.
pub(super) async fn pin(cx: &Context, namespace: &str) -> Outcome {
    let kube = cx.kube();
    let Some(selector) = cx.run.vm_selector.get_or_try_init(|| choose(cx)).await? else { return Ok(()) };
    let found = kube.get::<Namespace>("", namespace).await?.unwrap_or_default();
    if found.annotation(ANNOTATION).is_some() {
        return Ok(());
    }
    let path = format!("{}/{namespace}", Namespace::RESOURCE.path(""));
    let text = selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
    let tolerations = cx.config().site.placement().get("tolerations").map(Value::to_string);
    let (goal, (mut patch, old)) =
        (format!("keep the VMs and their volumes on {text}"), pinning(&found, &text, tolerations));
    // The probe's namespace can outlast the run, so record how to remove the annotation.
    if cx.run.record.is_foreign() && !cx.names().owns(namespace) {
        let old = OldValues::new(&cx.names().id, Namespace::RESOURCE, old);
        cx.run.record.update(|state| state.undo.push(old.undo(&path)))?;
        patch = old.stored_by(&patch);
    }
    cx.act(&goal, Budget::Api, kube.merge(&path, &patch)).await.map(drop)
}

/// The patch that gives a namespace the selector, and the patch that takes it back.
fn pinning(namespace: &Namespace, selector: &str, tolerations: Option<String>) -> (Value, Value) {
    let (mut new, mut old) = (json!({ANNOTATION: selector}), json!({ANNOTATION: null}));
    // The selector also reaches the BMCs' pods, which have no field for the tolerations that they then need.
    if let Some(tolerations) = tolerations {
        new[TOLERATIONS_ANNOTATION] = tolerations.into();
        old[TOLERATIONS_ANNOTATION] = json!(namespace.annotation(TOLERATIONS_ANNOTATION));
    }
    (json!({"metadata": {"annotations": new}}), json!({"metadata": {"annotations": old}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_its_own_tolerations_back_from_its_annotation() {
        let before = json!({"metadata": {"annotations": {TOLERATIONS_ANNOTATION: "[1]"}}});
        let (patch, old) = pinning(&serde_json::from_value(before.clone()).unwrap(), "a=b", Some("[2]".into()));
        let (old, mut namespace) = (OldValues::new("bp-000001", Namespace::RESOURCE, old), before.clone());
        json_patch::merge(&mut namespace, &old.stored_by(&patch));
        let undo = old.undo("");
        let key = undo.annotation().unwrap();
        let text = namespace["metadata"]["annotations"][key].as_str().unwrap();
        let stored = OldValues::read(Namespace::RESOURCE, key, text).unwrap();
        json_patch::merge(&mut namespace, &stored.restoring());
        assert_eq!(namespace, before);
    }

    fn node(name: &str, zone: &str, memory: &str, more: Value) -> Node {
        let mut node = json!({
            "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: zone}},
            "status": {"allocatable": {"memory": memory}, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        json_patch::merge(&mut node, &more);
        serde_json::from_value(node).unwrap()
    }

    fn three() -> Vec<Node> {
        [("a", "east", "8Gi"), ("b", "west", "12Gi"), ("c", "east", "8Gi")]
            .map(|(name, zone, memory)| node(name, zone, memory, json!({})))
            .into()
    }

    fn place(config: &str, provisioner: &str, mode: &str, nodes: &[Node]) -> Option<String> {
        let metadata = json!({"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        let class = json!({"metadata": metadata, "provisioner": provisioner, "volumeBindingMode": mode});
        let chosen = selector(&Config::parse(config).unwrap(), &[serde_json::from_value(class).unwrap()], nodes, &[])?;
        Some(chosen.into_values().collect())
    }

    #[test]
    fn the_place_is_as_wide_as_a_volume_can_move() {
        assert_eq!(place("", "topolvm.io", "WaitForFirstConsumer", &three()).unwrap(), "b");
        assert_eq!(place("", "ebs.csi.aws.com", "WaitForFirstConsumer", &three()).unwrap(), "east");
        assert_eq!(place("", "rbd.csi.ceph.com", "Immediate", &three()), None);
        let no_zones = ["a", "b"].map(|name| node(name, "", "8Gi", json!({"metadata": {"labels": {ZONE: null}}})));
        assert_eq!(place("", "csi.vsphere.vmware.com", "WaitForFirstConsumer", &no_zones), None);
    }

    #[test]
    fn only_a_node_that_runs_vms_counts() {
        for unfit in [
            json!({"spec": {"unschedulable": true}}),
            json!({"spec": {"taints": [{"key": "control-plane", "effect": "NoSchedule"}]}}),
            json!({"status": {"conditions": []}}),
            json!({"metadata": {"labels": {SCHEDULABLE: "false"}}}),
        ] {
            let fit = node("a", "east", "8Gi", json!({"metadata": {"labels": {SCHEDULABLE: "true"}}}));
            let mut other = json!({"metadata": {"labels": {SCHEDULABLE: "true"}}});
            json_patch::merge(&mut other, &unfit);
            let nodes = [fit, node("b", "west", "64Gi", other)];
            assert_eq!(place("", "topolvm.io", "WaitForFirstConsumer", &nodes), None, "{unfit}");
        }
    }

    #[test]
    fn memory_that_pods_have_taken_does_not_count() {
        let container = json!({"name": "c", "resources": {"requests": {"memory": "5Gi"}}});
        let pod = serde_json::from_value(json!({"spec": {"nodeName": "b", "containers": [container]}})).unwrap();
        let class = serde_json::from_value(json!({"metadata": {"name": "fast"}, "provisioner": "topolvm.io"})).unwrap();
        let chosen = selector(&Config::parse("storageClass: fast").unwrap(), &[class], &three(), &[pod]);
        assert_eq!(chosen.unwrap()[HOSTNAME], "a");
    }

    #[test]
    fn config_beats_the_choice() {
        let local = |config| place(config, "topolvm.io", "WaitForFirstConsumer", &three());
        assert_eq!(local("probe: {node: c}").unwrap(), "c");
        assert_eq!(local("vmNodeSelector: {rack: one}").unwrap(), "one");
        assert_eq!(local("vmNodeSelector: {}"), None);
    }
}
