//! A model of Cluster API's Machine controller, and of the part of HyperShift that labels a Machine's Node.
//!
//! A Machine that is deleted waits for its pre-terminate hooks, for ever if need be. No drain is modelled.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::builtin::Node;
use bootproof_harness::api::capi::{AgentMachine, Machine};
use bootproof_harness::api::hypershift::NODE_POOL_KEY;
use bootproof_harness::api::kubevirt::VirtualMachine;
use bootproof_harness::api::{Kind, Labels};
use serde_json::json;

use super::{HOOK_PREFIX, KUBECONFIG_SECRET, NODE_LABEL_PREFIX};
use crate::controller::{Action, Model, done, names};
use crate::node::Task;
use crate::objects::{amend, conditions, hold, let_go, set_status};

const FINALIZER: &str = "machine.cluster.x-k8s.io";
const LOOK_FOR_NODE_EVERY: Duration = Duration::from_millis(50);

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    let model = Model::within(&task, task.namespace())
        .also::<AgentMachine>(|machine, infra| names(machine, "/spec/infrastructureRef/name", infra));
    task.set_ready();
    model.run(task.clone(), reconcile).await
}

async fn reconcile(task: Task, machine: Machine) -> Result<Action> {
    let kube = &task.kube;
    if hold(kube, &machine, FINALIZER).await? {
        return done();
    }
    let infra = kube.get::<AgentMachine>(machine.namespace(), &machine.spec.infrastructure_ref.name).await?;
    if machine.is_deleting() {
        return delete(&task, &machine, infra).await.and_then(|()| done());
    }
    // The VM also stands for the KubevirtMachine that upstream puts before it.
    let provider_id = match &infra {
        Some(infra) => infra.status.ready.then(|| infra.spec.provider_id.clone()),
        None if is_kubevirt(&machine) => Some(format!("kubevirt://{}", machine.spec.infrastructure_ref.name)),
        None => return done(),
    };
    let is_provisioned = provider_id.is_some();
    if is_provisioned && amend(kube, &machine, json!({"spec": {"providerID": provider_id}})).await? {
        return done();
    }
    let mut node = machine.status.node_ref.as_ref().map(|node| node.name.clone());
    if is_provisioned && node.is_none() {
        node = adopt_node(&task, &machine).await?;
    }
    let phase = if node.is_some() {
        "Running"
    } else if is_provisioned {
        "Provisioned"
    } else {
        "Provisioning"
    };
    let reason = if is_provisioned { "Ready" } else { "NotReady" };
    let states = [
        ("InfrastructureReady", is_provisioned, reason, ""),
        ("Ready", node.is_some(), if node.is_some() { "Ready" } else { "NotReady" }, ""),
    ];
    let status = json!({"phase": phase, "nodeRef": node.map(|name| json!({"name": name})), "conditions": conditions(&machine.status.conditions, states)});
    set_status(kube, &machine, status).await?;
    if phase == "Provisioned" { Ok(Action::requeue(LOOK_FOR_NODE_EVERY)) } else { done() }
}

fn is_kubevirt(machine: &Machine) -> bool {
    machine.json["spec"]["infrastructureRef"]["kind"] == "KubevirtMachine"
}

/// Finds the Node by its provider id, and gives it the pool's labels, once.
async fn adopt_node(task: &Task, machine: &Machine) -> Result<Option<String>> {
    let Some(hosted) = task.hosted(task.namespace(), KUBECONFIG_SECRET).await? else { return Ok(None) };
    let Some(node) =
        hosted.select::<Node>("", |node| node.data["spec"]["providerID"] == machine.spec.provider_id).await?.pop()
    else {
        return Ok(None);
    };
    let mut labels: Labels = machine
        .labels()
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix(NODE_LABEL_PREFIX)?.to_owned(), value.clone())))
        .collect();
    labels.extend(
        machine
            .annotation(NODE_POOL_KEY)
            .and_then(|pool| pool.split_once('/'))
            .map(|(_, pool)| (NODE_POOL_KEY.to_owned(), pool.to_owned())),
    );
    hosted
        .patch::<Node>(
            "",
            node.name(),
            json!({"metadata": {"labels": labels, "annotations": {"hypershift.openshift.io/labelsSynced": "true"}}}),
        )
        .await?;
    Ok(Some(node.name().to_owned()))
}

async fn delete(task: &Task, machine: &Machine, infra: Option<AgentMachine>) -> Result<()> {
    let waits_for = async |reason: &str, message: &str| {
        set_status(&task.kube, machine, json!({"phase": "Deleting", "conditions": conditions(&machine.status.conditions, [("Deleting", true, reason, message)])})).await
    };
    if machine.metadata.annotations.iter().flatten().any(|(key, _)| key.starts_with(HOOK_PREFIX)) {
        return waits_for("WaitingForPreTerminateHook", "Waiting for pre-terminate hooks to succeed").await;
    }
    if let Some(infra) = infra {
        task.kube.delete::<AgentMachine>(infra.namespace(), infra.name()).await?;
        return waits_for("WaitingForInfrastructureDeletion", "Waiting for AgentMachine to be deleted").await;
    }
    if let (Some(node), Some(hosted)) =
        (&machine.status.node_ref, task.hosted(task.namespace(), KUBECONFIG_SECRET).await?)
    {
        hosted.delete::<Node>("", &node.name).await?;
    }
    if is_kubevirt(machine) {
        task.kube.delete::<VirtualMachine>(machine.namespace(), &machine.spec.infrastructure_ref.name).await?;
    }
    let_go(&task.kube, machine, FINALIZER).await
}
