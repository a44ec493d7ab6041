//! A model of Cluster API's MachineSet controller.

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::capi::{AgentMachine, AgentMachineTemplate, Machine, MachineSet};
use kube::ResourceExt;
use serde_json::json;

use super::{machine, v1beta1_conditions};
use crate::models::states::{State, sparse_list};
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, object, owned_by, remove_finalizer, set_status};

const FINALIZER: &str = "cluster.x-k8s.io/machineset";

pub(super) async fn reconcile(task: Task, set: MachineSet) -> Result<Action> {
    let (kube, namespace) = (&task.kube, set.namespace());
    if add_finalizer(kube, &set, FINALIZER).await? {
        return done();
    }
    let mut machines = kube
        .select::<Machine>(namespace, |machine| machine.owner_references().iter().any(|owner| owner.uid == set.uid()))
        .await?;
    if set.is_deleting() && machines.is_empty() {
        return remove_finalizer(kube, &set, FINALIZER).await.and_then(|()| done());
    }
    let wanted = if set.is_deleting() { 0 } else { set.spec.replicas as usize };
    report(&task, &set, &machines, wanted).await?;
    // A Machine that is being deleted still counts. Scaling down picks such Machines first, then Machines without a
    // Node.
    machines.sort_by_key(|machine| (machine.is_deleting(), machine.status.node_ref.is_none()));
    for surplus in machines.iter().skip(wanted).filter(|machine| !machine.is_deleting()) {
        kube.delete::<Machine>(namespace, surplus.name()).await?;
    }
    for _ in machines.len()..wanted {
        create_machine(&task, &set).await?;
    }
    done()
}

async fn report(task: &Task, set: &MachineSet, machines: &[Machine], wanted: usize) -> Result<()> {
    let (old, count) = (v1beta1_conditions(&set.json), machines.len());
    let available = machines.iter().filter(|machine| machine.status.conditions.is_true("NodeReady")).count();
    let scaling = |reason, direction| {
        let message = format!("Scaling {direction} MachineSet to {wanted} replicas (actual {count})");
        State::new(false, reason).saying(message)
    };
    let ready = match old.get("Ready") {
        _ if count < wanted => scaling("ScalingUp", "up"),
        _ if count > wanted => scaling("ScalingDown", "down"),
        // The condition keeps its last reason until every Machine has a Ready Node.
        Some(last) if available < count => State::copy(last),
        _ => State::new(true, ""),
    };
    let conditions = sparse_list(&old, [("Ready", ready)]);
    let v1beta1 = json!({"readyReplicas": available, "availableReplicas": available, "conditions": conditions});
    set_status(&task.kube, set, json!({"replicas": count, "deprecated": {"v1beta1": v1beta1}})).await
}

/// Creates an AgentMachine and then its Machine, so the provider may see the AgentMachine before a Machine owns it.
async fn create_machine(task: &Task, set: &MachineSet) -> Result<()> {
    let (namespace, name) = (set.namespace(), format!("{}-{:05x}", set.name(), fastrand::u32(..1 << 20)));
    let mut body = set.json["spec"]["template"].clone();
    body["metadata"]["labels"]["cluster.x-k8s.io/set-name"] = set.name().into();
    let reference = body["spec"]["infrastructureRef"].clone();
    let kind = reference["kind"].as_str().unwrap_or_default().trim_end_matches("Template");
    if kind == AgentMachine::RESOURCE.kind {
        let template_name = reference["name"].as_str().unwrap_or_default();
        let template = task.kube.get::<AgentMachineTemplate>(namespace, template_name).await?;
        let template = template.with_context(|| format!("AgentMachineTemplate {template_name} does not exist"))?;
        let infra = json!({"metadata": body["metadata"], "spec": template.json["spec"]["template"]["spec"]});
        task.kube.apply(&owned_by(set, object::<AgentMachine>(namespace, &name, infra))).await?;
    }
    body["spec"]["infrastructureRef"] = json!({"apiGroup": reference["apiGroup"], "kind": kind, "name": name});
    body["metadata"]["finalizers"] = json!([machine::FINALIZER]);
    Ok(task.kube.apply(&owned_by(set, object::<Machine>(namespace, &name, body))).await.map(drop)?)
}
