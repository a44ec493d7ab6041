//! A model of Cluster API's MachineHealthCheck controller.
//!
//! Upstream marks an unhealthy Machine, and its MachineSet then deletes it. The model deletes the Machine itself.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Node;
use bootproof_harness::api::capi::{Machine, MachineHealthCheck};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::KUBECONFIG_SECRET;
use crate::Fault;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};

pub(super) async fn reconcile(task: Task, check: MachineHealthCheck) -> Result<Action> {
    let (kube, namespace, spec) = (&task.kube, check.namespace(), &check.json["spec"]);
    let Some(hosted) = task.hosted(namespace, KUBECONFIG_SECRET).await? else { return done() };
    let machines =
        kube.select::<Machine>(namespace, |it| check.spec.selector.matches(kube::ResourceExt::labels(it))).await?;
    let (now, mut unhealthy, mut next_check) = (Timestamp::now(), Vec::new(), None::<Duration>);
    for machine in &machines {
        let deadline = match &machine.status.node_ref {
            None => startup_deadline(machine, &spec["checks"]),
            Some(node) => match hosted.get::<Node>("", &node.name).await? {
                None => Some(now),
                Some(node) if task.has(Fault::UnhealthyTimeoutIgnored) => {
                    deadline(&node, &spec["checks"]).and(Some(now))
                }
                Some(node) => deadline(&node, &spec["checks"]),
            },
        };
        match deadline.map(|deadline| deadline.duration_since(now)) {
            Some(left) if left.is_positive() => next_check = next_check.into_iter().chain([left.unsigned_abs()]).min(),
            Some(_) => unhealthy.push(machine),
            None => {}
        }
    }
    let most = spec["remediation"]["triggerIf"]["unhealthyLessThanOrEqualTo"].as_u64();
    if most.is_none_or(|most| unhealthy.len() as u64 <= most) && !task.has(Fault::UnhealthyMachineKept) {
        for machine in unhealthy.into_iter().filter(|machine| !machine.is_deleting()) {
            task.log(format_args!("Machine {} has failed its health check", machine.name()));
            kube.delete::<Machine>(namespace, machine.name()).await?;
        }
    }
    next_check.map_or_else(done, |left| Ok(Action::requeue(left)))
}

/// When a Machine that has no Node yet becomes unhealthy.
fn startup_deadline(machine: &Machine, checks: &Value) -> Option<Timestamp> {
    let timeout = SignedDuration::from_secs(checks["nodeStartupTimeoutSeconds"].as_i64()?);
    Some(machine.metadata.creation_timestamp.as_ref()?.0 + timeout)
}

/// When the Machine of a Node becomes unhealthy, if the Node stays as it is.
fn deadline(node: &Node, checks: &Value) -> Option<Timestamp> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    let of_rule = |rule: &Value| {
        let found = conditions.iter().find(|it| rule["type"] == it.type_ && rule["status"] == it.status)?;
        Some(found.last_transition_time.as_ref()?.0 + SignedDuration::from_secs(rule["timeoutSeconds"].as_i64()?))
    };
    checks["unhealthyNodeConditions"].as_array()?.iter().filter_map(of_rule).min()
}
