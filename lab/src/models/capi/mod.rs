//! Models of Cluster API's manager and of the agent provider. Each hosted cluster runs its own copy of both.
//!
//! The manager's model follows openshift/cluster-api `303d9786`, `internal/controllers/{cluster,machine*}`.
//! It is also the stand-in for that manager beside the real HyperShift operator.

mod agent_cluster;
mod cluster;
mod health_check;
mod machine;
mod machine_set;
mod machine_status;
pub(crate) mod provider;

use anyhow::Result;
use bootproof_harness::api::Conditions;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, Secret};
use bootproof_harness::api::capi::{AgentCluster, AgentMachine, Cluster, Machine, MachineSet};
use bootproof_harness::api::hypershift::HostedControlPlane;
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use crate::runtime::Task;
use crate::runtime::controller::{Model, changes_of, names, owns, same_namespace};

/// The Secret, in a control plane's namespace, with the hosted cluster's kubeconfig.
pub(crate) const KUBECONFIG_SECRET: &str = "admin-kubeconfig";
/// The label that gives the name of an object's Cluster.
pub(super) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The argument with which HyperShift tells the provider where the Agents are.
pub(super) const AGENT_NAMESPACE_FLAG: &str = "--agent-namespace";
const HOOK_PREFIX: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/";
/// The label with which the provider marks objects for a backup.
const BACKUP_LABEL: &str = "cluster.open-cluster-management.io/backup";

pub(crate) async fn run_manager(task: Task) -> Result<()> {
    let clusters = Model::within(&task, task.namespace())
        .watches::<AgentCluster>(same_namespace)
        .watches::<HostedControlPlane>(same_namespace)
        .watches::<MachineSet>(|cluster, set| {
            cluster.metadata.deletion_timestamp.is_some() && same_namespace(cluster, set)
        })
        .run(task.clone(), cluster::reconcile);
    let sets =
        Model::within(&task, task.namespace()).watches::<Machine>(owns).run(task.clone(), machine_set::reconcile);
    let machines = Model::within(&task, task.namespace())
        .watches::<AgentMachine>(|machine, infra| names(machine, "/spec/infrastructureRef/name", infra))
        .watches::<Cluster>(same_namespace)
        .on(node_changes(&task), |machine, node| has_provider_id_of(machine, node))
        .run(task.clone(), machine::reconcile);
    let health_checks = Model::within(&task, task.namespace())
        .watches::<Machine>(same_namespace)
        .on(node_changes(&task), |_, _| true)
        .run(task.clone(), health_check::reconcile);
    task.set_ready();
    tokio::try_join!(clusters, sets, machines, health_checks).map(drop)
}

fn has_provider_id_of(machine: &DynamicObject, node: &DynamicObject) -> bool {
    let id = &machine.data["spec"]["providerID"];
    id.is_string() && *id == node.data["spec"]["providerID"]
}

/// Yields each Node of the pod's hosted cluster whenever it changes, from the time that the cluster has a kubeconfig.
fn node_changes(task: &Task) -> impl Stream<Item = std::sync::Arc<DynamicObject>> + Send + use<> {
    let (secret_changes, task) = (changes_of::<Secret>(task, task.namespace(), KUBECONFIG_SECRET), task.clone());
    let connect = move |()| {
        let task = task.clone();
        async move { task.hosted(task.namespace(), KUBECONFIG_SECRET).await.ok().flatten() }
    };
    secret_changes.filter_map(connect).flat_map_unordered(None, |hosted| hosted.follow(Node::RESOURCE).1.boxed())
}

/// The arguments of a pod's first container.
pub(crate) fn arguments(task: &Task) -> &[String] {
    let container = task.pod.spec.as_ref().and_then(|spec| spec.containers.first());
    container.and_then(|container| container.args.as_deref()).unwrap_or_default()
}

/// The namespace of the Agents, which the provider's pod has among its arguments. For any other pod it is empty.
pub(crate) fn agent_namespace(task: &Task) -> &str {
    let mut arguments = arguments(task).iter();
    let value = arguments.clone().find_map(|word| word.strip_prefix(AGENT_NAMESPACE_FLAG)?.strip_prefix('='));
    let next_word = arguments.find(|word| *word == AGENT_NAMESPACE_FLAG).and_then(|_| arguments.next());
    value.or(next_word.map(String::as_str)).unwrap_or_default()
}

/// The conditions that Cluster API keeps for clients of its v1beta1 API, of which HyperShift is one.
pub(super) fn v1beta1_conditions(object: &Value) -> Conditions {
    Conditions::deserialize(&object["status"]["deprecated"]["v1beta1"]["conditions"]).unwrap_or_default()
}
