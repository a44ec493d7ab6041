//! A model of the in-place upgrader and of the drainer, which are parts of a hosted cluster's config operator.
//!
//! Follows openshift/hypershift `3ee96155`, `control-plane-operator/hostedclusterconfigoperator/controllers/`. The
//! NodePool controller asks for an upgrade through a MachineSet's annotations. A drain only cordons the Node.

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Node;
use bootproof_harness::api::capi::{Machine, MachineSet};
use bootproof_harness::api::hypershift::{CURRENT_CONFIG, DAEMON_STATE, DESIRED_CONFIG};
use kube::ResourceExt;
use serde_json::json;

use super::machine_config_daemon::{self, APPLIED_DRAIN, Config, DESIRED_DRAIN};
use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, done};
use crate::runtime::objects::patch_if_changed;

/// The annotations of a MachineSet with the configuration that its Nodes are to have, and the one that they all have.
pub(super) const TARGET: &str = "hypershift.openshift.io/nodePoolTargetConfigVersion";
pub(super) const REACHED: &str = "hypershift.openshift.io/nodePoolCurrentConfigVersion";
/// How many Nodes of a pool are upgraded at once, unless the pool says otherwise.
const MAX_UNAVAILABLE: usize = 1;

pub(super) async fn run(task: &Task, hosted: &Arc<CachedClient>) -> Result<()> {
    Model::within(task, task.namespace())
        .on(hosted.follow(Node::RESOURCE).1, |set, _| set.annotations().get(TARGET) != set.annotations().get(REACHED))
        .run((task.clone(), hosted.clone()), reconcile)
        .await
}

async fn reconcile((task, hosted): (Task, Arc<CachedClient>), set: MachineSet) -> Result<Action> {
    let Some(target) = set.annotation(TARGET).filter(|target| set.annotation(REACHED) != Some(target)) else {
        return done();
    };
    let nodes = nodes_of(&task, &hosted, &set).await?;
    let has_target = |node: &Node| {
        node.annotation(CURRENT_CONFIG) == Some(target)
            && node.annotation(DAEMON_STATE) == Some("Done")
            && node.annotation(DESIRED_DRAIN) == node.annotation(APPLIED_DRAIN)
    };
    // A pool with no Nodes is complete at once.
    if nodes.iter().all(has_target) {
        patch_if_changed(&task.kube, &set, json!({"metadata": {"annotations": {REACHED: target}}})).await?;
        return done();
    }

    // Only the annotations count. A Node that is done frees its place while it is still cordoned.
    let (busy, idle): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.annotation(CURRENT_CONFIG) != node.annotation(DESIRED_CONFIG));
    let limit = if task.has(Fault::NodesUpgradedAtOnce) { nodes.len() } else { MAX_UNAVAILABLE };
    let waiting = idle.into_iter().filter(|node| node.annotation(DESIRED_CONFIG) != Some(target));
    for node in waiting.take(limit.saturating_sub(busy.len())) {
        hosted.update(node, json!({"metadata": {"annotations": {DESIRED_CONFIG: target}}})).await?;
    }
    let version = set.json["spec"]["template"]["spec"]["version"].as_str().unwrap_or_default();
    let config = Config { hash: target.to_owned(), version: version.to_owned() };
    for node in &nodes {
        if let Some(request) = node.annotation(DESIRED_DRAIN).filter(|it| node.annotation(APPLIED_DRAIN) != Some(it)) {
            let spec = json!({"unschedulable": request.starts_with("drain-")});
            hosted.update(node, json!({"metadata": {"annotations": {APPLIED_DRAIN: request}}, "spec": spec})).await?;
        } else if node.annotation(DESIRED_CONFIG) == Some(target) && !has_target(node) {
            machine_config_daemon::sync(&task, &hosted, node, &config).await?;
        }
    }
    done()
}

async fn nodes_of(task: &Task, hosted: &CachedClient, set: &MachineSet) -> Result<Vec<Node>> {
    let is_its_own =
        |machine: &kube::api::DynamicObject| machine.owner_references().iter().any(|owner| owner.uid == Kind::uid(set));
    let machines = task.kube.select::<Machine>(task.namespace(), is_its_own).await?;
    let names: Vec<_> = machines.iter().filter_map(|machine| Some(&machine.status.node_ref.as_ref()?.name)).collect();
    Ok(hosted.select("", |node| names.contains(&&node.name_any())).await?)
}
