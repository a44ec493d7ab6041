//! A Machine's phase and conditions, in Cluster API's v1beta2 form and in the v1beta1 form that HyperShift reads.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, node_is_ready};
use bootproof_harness::api::capi::{AgentMachine, Cluster, Machine};
use serde_json::{Value, json};

use super::v1beta1_conditions;
use crate::models::states::{State, list, sparse_list};

/// A Machine, and the objects that it refers to, where they exist.
pub(super) struct Observed<'a> {
    pub(super) machine: &'a Machine,
    pub(super) cluster: Option<&'a Cluster>,
    pub(super) infra: Option<&'a AgentMachine>,
    pub(super) node: Option<&'a Node>,
}

impl Observed<'_> {
    /// The Machine's status. `deleting` has the reason and the message of the stage that its deletion has reached.
    pub(super) fn status(&self, deleting: Option<(&str, &str)>) -> Value {
        let (machine, infra) = (self.machine, self.infrastructure());
        let (node_ready, node_healthy) = (self.node("NodeReady"), self.node("NodeHealthy"));
        let ready = match () {
            () if deleting.is_some() || infra.is_false() || node_healthy.is_false() => State::new(false, "NotReady"),
            () if node_healthy.is_true() => State::new(true, "Ready"),
            () => State::unknown("ReadyUnknown"),
        };
        let available = State::new(ready.is_true(), if ready.is_true() { "Available" } else { "NotReady" });
        let deletion = match deleting {
            Some((reason, message)) => State::new(true, reason).saying(message),
            None => State::new(false, "NotDeleting"),
        };
        let states = [
            ("Available", available),
            ("Ready", ready),
            ("BootstrapConfigReady", State::new(true, "DataSecretProvided")),
            ("InfrastructureReady", infra.clone()),
            ("NodeHealthy", node_healthy),
            ("NodeReady", node_ready),
            ("Updating", State::new(false, "NotUpdating")),
            ("Paused", State::new(false, "NotPaused")),
            ("Deleting", deletion),
        ];
        let infra = match infra.reason.as_str() {
            _ if infra.is_true() => State::new(true, ""),
            "NotReady" => State::new(false, "WaitingForInfrastructure"),
            "ObjectDeleted" | "ObjectDoesNotExist" => State::new(false, "Deleted"),
            _ => infra,
        };
        let v1beta1 = [("Ready", infra.clone()), ("InfrastructureReady", infra), ("NodeHealthy", self.v1beta1_node())];
        let mut status = json!({
            "phase": self.phase(),
            "conditions": list(&machine.status.conditions, states),
            "deprecated": {"v1beta1": {"conditions": sparse_list(&v1beta1_conditions(&machine.json), v1beta1)}},
        });
        if let Some(node) = self.node {
            status["nodeRef"] = json!({"name": node.name()});
        }
        status
    }

    fn phase(&self) -> &'static str {
        match self.machine {
            machine if machine.is_deleting() => "Deleting",
            machine if self.node.is_some() || machine.status.node_ref.is_some() => "Running",
            machine if !machine.spec.provider_id.is_empty() => "Provisioned",
            // Only a Machine with a bootstrap provider is ever Provisioning, and HyperShift uses none.
            _ => "Pending",
        }
    }

    /// The AgentMachine's Ready condition, or what Cluster API says in its place.
    fn infrastructure(&self) -> State {
        match self.infra.map(|infra| infra.status.conditions.get("Ready")) {
            Some(Some(ready)) => State::copy(ready),
            Some(None) => State::new(false, "NotReady").saying("AgentMachine status.ready is false"),
            None if is_kubevirt(self.machine) => State::new(true, "Ready"),
            None if self.machine.spec.provider_id.is_empty() => State::new(false, "ObjectDoesNotExist"),
            None => State::new(false, "ObjectDeleted").saying("AgentMachine has been deleted"),
        }
    }

    /// The condition NodeReady or NodeHealthy. Each has its own type as its reason when it is True.
    fn node(&self, name: &str) -> State {
        let provisioned =
            |cluster: &Cluster| cluster.json["status"]["initialization"]["infrastructureProvisioned"] == true;
        let waiting_for = |what: &str| State::unknown("InspectionFailed").saying(format!("Waiting for {what}"));
        match (self.node, self.machine.spec.provider_id.as_str()) {
            _ if !self.cluster.is_some_and(provisioned) => {
                waiting_for("Cluster status.initialization.infrastructureProvisioned to be true")
            }
            (Some(node), _) if node_is_ready(node) => State::new(true, name),
            (Some(_), _) => State::unknown(&format!("{name}Unknown")),
            (None, _) if self.machine.status.node_ref.is_some() => State::new(false, "NodeDeleted"),
            (None, _) if self.machine.is_deleting() => State::unknown("NodeDoesNotExist"),
            (None, "") => waiting_for("AgentMachine to report spec.providerID"),
            (None, id) => waiting_for(&format!("a Node with spec.providerID {id} to exist")),
        }
    }

    fn v1beta1_node(&self) -> State {
        match self.node {
            _ if self.machine.spec.provider_id.is_empty() => State::new(false, "WaitingForNodeRef"),
            None if self.machine.status.node_ref.is_some() => State::new(false, "NodeNotFound"),
            None => State::new(false, "NodeProvisioning"),
            Some(_) if self.machine.is_deleting() && self.infra.is_none() => State::new(false, "Deleting"),
            Some(node) if node_is_ready(node) => State::new(true, ""),
            Some(_) => State::unknown("NodeConditionsFailed"),
        }
    }
}

pub(super) fn is_kubevirt(machine: &Machine) -> bool {
    machine.json["spec"]["infrastructureRef"]["kind"] == "KubevirtMachine"
}
