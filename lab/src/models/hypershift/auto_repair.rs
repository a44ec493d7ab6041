//! The MachineHealthCheck of a NodePool with auto-repair.
//!
//! Follows openshift/hypershift `3ee96155`, `hypershift-operator/controllers/nodepool/capi.go`.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::capi::{MachineHealthCheck, MachineSet};
use bootproof_harness::api::hypershift::{
    NODE_POOL_KEY, NODE_STARTUP_TIMEOUT_ANNOTATION, NodePool, UNHEALTHY_TIMEOUT_ANNOTATION,
};
use bootproof_harness::config::Span;
use serde_json::json;

use crate::models::states::State;
use crate::runtime::Task;
use crate::runtime::objects::{object, owned_by, patch_if_changed};

const MAX_UNHEALTHY: u32 = 2;

/// Makes or removes the check of the pool's MachineSet. Returns the condition `AutorepairEnabled`, which a pool with
/// auto-repair lacks, or keeps as it was, until one of its hosts has reached the ignition endpoint.
pub(super) async fn reconcile(task: &Task, pool: &NodePool, set: Option<&MachineSet>) -> Result<Option<State>> {
    let is_wanted = pool.json["spec"]["management"]["autoRepair"] == true;
    let conditions = &pool.status.conditions;
    let state = State::new(is_wanted, "AsExpected");
    let Some(set) = set.filter(|_| !is_wanted || conditions.is_true("ReachedIgnitionEndpoint")) else {
        return Ok(if is_wanted { conditions.get("AutorepairEnabled").map(State::copy) } else { Some(state) });
    };
    let (kube, namespace, name) = (&task.kube, set.namespace(), set.name());
    if !is_wanted {
        if conditions.is_true("AutorepairEnabled") {
            kube.delete::<MachineHealthCheck>(namespace, name).await?;
        }
        return Ok(Some(state));
    }
    // Upstream only logs an annotation that is no duration.
    let seconds = |annotation, default_minutes: u64| {
        let span = serde_json::from_value::<Span>(json!(pool.annotation(annotation)));
        span.map_or(default_minutes * 60, |span| span.0.as_secs())
    };
    let timeout = seconds(UNHEALTHY_TIMEOUT_ANNOTATION, if pool.spec.platform.r#type == "Agent" { 16 } else { 8 });
    let unready =
        ["False", "Unknown"].map(|status| json!({"type": "Ready", "status": status, "timeoutSeconds": timeout}));
    let startup = seconds(NODE_STARTUP_TIMEOUT_ANNOTATION, 20);
    let body = json!({
        "metadata": {"annotations": {NODE_POOL_KEY: set.annotation(NODE_POOL_KEY)}},
        "spec": {
            "clusterName": set.json["spec"]["clusterName"],
            "selector": set.json["spec"]["selector"],
            "checks": {"nodeStartupTimeoutSeconds": startup, "unhealthyNodeConditions": unready},
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": MAX_UNHEALTHY}},
        },
    });
    match kube.get::<MachineHealthCheck>(namespace, name).await? {
        Some(check) => drop(patch_if_changed(kube, &check, body).await?),
        // Upstream deletes the check itself when the pool is deleted. The model leaves that to the garbage collector.
        None => drop(kube.apply(&owned_by(set, object::<MachineHealthCheck>(namespace, name, body))).await?),
    }
    Ok(Some(state))
}
