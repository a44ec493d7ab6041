//! A model of Cluster API's Machine controller.
//!
//! A Machine that is deleted waits for its pre-terminate hooks, for ever if need be. A drain only cordons the Node.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Node;
use bootproof_harness::api::capi::{AgentMachine, Cluster, Machine};
use bootproof_harness::api::kubevirt::VirtualMachine;
use serde_json::json;

use super::machine_status::{Observed, is_kubevirt};
use super::{HOOK_PREFIX, KUBECONFIG_SECRET};
use crate::infra::cached_client::CachedClient;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{owner_reference, patch_if_changed, remove_finalizer, set_status};

pub(super) const FINALIZER: &str = "machine.cluster.x-k8s.io";

pub(super) async fn reconcile(task: Task, machine: Machine) -> Result<Action> {
    let (kube, namespace) = (&task.kube, machine.namespace());
    let infra = kube.get::<AgentMachine>(namespace, &machine.spec.infrastructure_ref.name).await?;
    // A new Machine is reported as Pending before it takes over its AgentMachine.
    if let Some(infra) = infra.as_ref().filter(|_| !machine.status.phase.is_empty())
        && patch_if_changed(kube, infra, json!({"metadata": {"ownerReferences": [owner_reference(&machine)]}})).await?
    {
        return done();
    }
    let provider_id = match &infra {
        Some(infra) => infra.status.ready.then(|| infra.spec.provider_id.clone()),
        // The model has no KubevirtMachine, which upstream puts between the Machine and the VM.
        None => is_kubevirt(&machine).then(|| format!("kubevirt://{}", machine.spec.infrastructure_ref.name)),
    };
    if provider_id.is_some() && patch_if_changed(kube, &machine, json!({"spec": {"providerID": provider_id}})).await? {
        return done();
    }
    // The Node is sought only after the Machine has been reported as Provisioned.
    let hosted = match machine.status.phase.as_str() {
        "" | "Pending" => None,
        _ => task.hosted(namespace, KUBECONFIG_SECRET).await?,
    };
    let node = match &hosted {
        Some(hosted) => {
            hosted.select::<Node>("", |node| node.data["spec"]["providerID"] == machine.spec.provider_id).await?.pop()
        }
        None => None,
    };
    let cluster = kube.get::<Cluster>(namespace, &machine.spec.cluster_name).await?;
    let observed =
        Observed { machine: &machine, cluster: cluster.as_ref(), infra: infra.as_ref(), node: node.as_ref() };
    if machine.is_deleting() {
        delete(&task, &observed, hosted.as_deref()).await?;
    } else {
        set_status(kube, &machine, observed.status(None)).await?;
    }
    done()
}

async fn delete(task: &Task, observed: &Observed<'_>, hosted: Option<&CachedClient>) -> Result<()> {
    let (kube, machine, node) = (&task.kube, observed.machine, observed.node.zip(hosted));
    let report = async |reason, message| set_status(kube, machine, observed.status(Some((reason, message)))).await;
    if let Some((node, hosted)) = node.filter(|_| !machine.status.conditions.is_true("Deleting")) {
        hosted.patch::<Node>("", node.name(), json!({"spec": {"unschedulable": true}})).await?;
    }
    if machine.metadata.annotations.iter().flatten().any(|(key, _)| key.starts_with(HOOK_PREFIX)) {
        return report("WaitingForPreTerminateHook", "Waiting for pre-terminate hooks to succeed").await;
    }
    if let Some(infra) = observed.infra {
        // Cluster API deletes the AgentMachine before it reports this reason. If the real provider saw the reason while
        // its AgentMachine was not being deleted, it would add its finalizer again and never remove it.
        kube.delete::<AgentMachine>(infra.namespace(), infra.name()).await?;
        return report("WaitingForInfrastructureDeletion", "Waiting for AgentMachine to be deleted").await;
    }
    if machine.status.conditions.reason("Deleting") != "DeletionCompleted" {
        return report("DeletionCompleted", "Deletion completed").await;
    }
    if let Some((node, hosted)) = node {
        hosted.delete::<Node>("", node.name()).await?;
    }
    if is_kubevirt(machine) {
        kube.delete::<VirtualMachine>(machine.namespace(), &machine.spec.infrastructure_ref.name).await?;
    }
    remove_finalizer(kube, machine, FINALIZER).await
}
