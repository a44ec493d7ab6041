//! The lab's Nodes, as the models that make pods know them.

use serde_json::{Value, json};

use crate::options::obstacle::Obstacle;
use crate::runtime::Lab;

pub(crate) const NODE_NAME: &str = "bootproof-lab";
pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// The names of the lab's Nodes. One kubelet serves them all, and the operators run on the first.
pub(crate) fn node_names(lab: &Lab) -> &'static [&'static str] {
    if lab.has_obstacle(Obstacle::SecondNode) { &[NODE_NAME, "bootproof-lab-2"] } else { &[NODE_NAME] }
}

/// Clears `nodeName` in a model's pod if there is a choice of Nodes. `required` is the Node that the pod must run on.
pub(crate) fn leave_to_scheduler(lab: &Lab, mut pod: Value, required: Option<&str>) -> Value {
    if lab.has_obstacle(Obstacle::SecondNode) {
        let selector = required.map(|node| json!({HOSTNAME_LABEL: node}));
        json_patch::merge(&mut pod, &json!({"spec": {"nodeName": null, "nodeSelector": selector}}));
    }
    pod
}
