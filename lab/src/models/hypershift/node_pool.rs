//! The NodePool controller. It also stands for the MachineSet that upstream puts between a pool and its Machines.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::capi::{AgentMachine, Machine};
use bootproof_harness::api::hypershift::{HostedCluster, NODE_POOL_KEY, NodePool, control_plane_namespace};
use serde_json::json;

use super::FINALIZER;
use crate::controller::{Action, done};
use crate::models::capi::{CLUSTER_LABEL, NODE_LABEL_PREFIX};
use crate::node::Task;
use crate::objects::{apply, conditions, ensure, hold, let_go, object, observed, owned_by, set_status};

pub(super) async fn reconcile(task: Task, pool: NodePool) -> Result<Action> {
    let (kube, key) = (&task.kube, format!("{}/{}", pool.namespace(), pool.name()));
    if hold(kube, &pool, FINALIZER).await? {
        return done();
    }
    let namespace = control_plane_namespace(pool.namespace(), &pool.spec.cluster_name);
    let machines = kube
        .select::<Machine>(&namespace, |machine| {
            kube::ResourceExt::annotations(machine).get(NODE_POOL_KEY) == Some(&key)
        })
        .await?;
    if pool.is_deleting() && machines.is_empty() {
        kube.delete::<Secret>(&namespace, &bootstrap_secret(&pool)).await?;
        return let_go(kube, &pool, FINALIZER).await.and_then(|()| done());
    }
    let wanted = if pool.is_deleting() { 0 } else { pool.spec.replicas as usize };
    let mut kept: Vec<_> = machines.iter().filter(|machine| !machine.is_deleting()).collect();
    // Those without a Node go first.
    kept.sort_by_key(|machine| machine.status.node_ref.is_none());
    for surplus in kept.iter().skip(wanted) {
        kube.delete::<Machine>(&namespace, surplus.name()).await?;
    }
    let cluster = kube.get::<HostedCluster>(pool.namespace(), &pool.spec.cluster_name).await?;
    let payload = cluster.as_ref().map_or("", |cluster| &cluster.status.payload_arch);
    let architecture = Some(pool.spec.arch.as_str()).filter(|name| !name.is_empty()).unwrap_or("amd64");
    let is_supported = payload == "Multi" || payload.eq_ignore_ascii_case(architecture);
    let unsupported =
        format!("NodePool CPU arch, {architecture}, is not supported by the HostedCluster payload type, {payload}");
    if is_supported
        && !pool.is_deleting()
        && cluster.is_some_and(|cluster| cluster.status.conditions.is_true("Available") && !cluster.is_deleting())
    {
        write_user_data(&task, &pool, &namespace, &key).await?;
        for _ in kept.len()..wanted {
            create_machine(&task, &pool, &namespace, &key).await?;
        }
    }

    let available = kept.iter().filter(|machine| machine.status.phase == "Running").count();
    let waiting = machines.iter().filter(|machine| machine.status.phase != "Running");
    let message = waiting
        .map(|machine| {
            format!("Machine {}: {}", machine.name(), machine.status.conditions.reason("InfrastructureReady"))
        })
        .collect::<Vec<_>>()
        .join("\n");
    let is_ready = wanted > 0 && available == wanted && message.is_empty();
    let states = ["AllMachinesReady", "AllNodesHealthy", "Ready"]
        .map(|name| (name, is_ready, if is_ready { "AsExpected" } else { "WaitingForAvailableMachines" }, &*message));
    let validity = if is_supported {
        ("ValidArchPlatform", true, "AsExpected", "")
    } else {
        ("ValidArchPlatform", false, "InvalidArchPlatform", &*unsupported)
    };
    let states = states.into_iter().chain([validity]);
    set_status(
        kube,
        &pool,
        json!({"replicas": available, "conditions": observed(&pool, conditions(&pool.status.conditions, states))}),
    )
    .await?;
    done()
}

fn bootstrap_secret(pool: &NodePool) -> String {
    format!("user-data-{}", pool.name())
}

/// A pool has its ignition token whatever its number of replicas.
async fn write_user_data(task: &Task, pool: &NodePool, namespace: &str, key: &str) -> Result<()> {
    let headers = json!([{"name": "Authorization", "value": format!("Bearer {}", uuid::Uuid::new_v4().simple())}, {"name": "NodePool", "value": key}]);
    let source = json!({"source": format!("https://ignition.{}.invalid/ignition", pool.spec.cluster_name), "httpHeaders": headers});
    let ignition = json!({"ignition": {"version": "3.2.0", "config": {"merge": [source]}}});
    let body =
        json!({"metadata": {"annotations": {NODE_POOL_KEY: key}}, "stringData": {"value": ignition.to_string()}});
    ensure::<Secret>(&task.kube, object::<Secret>(namespace, &bootstrap_secret(pool), body)).await.map(drop)
}

async fn create_machine(task: &Task, pool: &NodePool, namespace: &str, key: &str) -> Result<()> {
    let (cluster, name) = (&pool.spec.cluster_name, format!("{}-{:05x}", pool.name(), fastrand::u32(..1 << 20)));
    let is_kubevirt = pool.spec.platform.r#type == "KubeVirt";
    let mut labels = json!({CLUSTER_LABEL: cluster});
    pool.spec
        .node_labels
        .iter()
        .for_each(|(key, value)| labels[format!("{NODE_LABEL_PREFIX}{key}")] = value.as_str().into());
    let metadata = json!({"labels": labels, "annotations": {NODE_POOL_KEY: key}});
    let (group, kind) = if is_kubevirt {
        ("infrastructure.cluster.x-k8s.io", "KubevirtMachine")
    } else {
        (AgentMachine::RESOURCE.group, AgentMachine::RESOURCE.kind)
    };
    let infrastructure = json!({"apiGroup": group, "kind": kind, "name": name});
    let spec = json!({"clusterName": cluster, "bootstrap": {"dataSecretName": bootstrap_secret(pool)}, "infrastructureRef": infrastructure});
    let machine: Machine =
        apply(&task.kube, object::<Machine>(namespace, &name, json!({"metadata": metadata, "spec": spec}))).await?;
    if is_kubevirt {
        return super::kubevirt_platform::create_vm(task, pool, &machine).await;
    }
    let selector = pool.json["spec"]["platform"]["agent"].get("agentLabelSelector").cloned().unwrap_or(json!({}));
    let body = json!({"metadata": metadata, "spec": {"agentLabelSelector": selector}});
    task.kube.apply(&owned_by(&machine, object::<AgentMachine>(namespace, &name, body))).await?;
    Ok(())
}
