//! A NodePool's conditions.

use std::collections::BTreeSet;

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Secret, secret_text};
use bootproof_harness::api::capi::{Machine, MachineSet};
use bootproof_harness::api::hypershift::{HostedCluster, NodePool};
use serde_json::Value;

use super::ignition_server::REACHED_ANNOTATION;
use super::{release, release_version};
use crate::models::capi::v1beta1_conditions;
use crate::models::states::{State, sparse_list};
use crate::runtime::objects::observed;

type States = Vec<(&'static str, State)>;

pub(super) fn conditions(pool: &NodePool, states: States) -> Value {
    observed(pool, sparse_list(&pool.status.conditions, states))
}

/// The conditions of a pool whose release is refused. The others stay as they were, since the reconcile ends there.
pub(super) fn with_invalid_release(pool: &NodePool, refusal: State) -> Value {
    const NAME: &str = "ValidReleaseImage";
    let stored = pool.json["status"]["conditions"].as_array().into_iter().flatten();
    let refused = conditions(pool, vec![(NAME, refusal)]);
    stored.filter(|condition| condition["type"] != NAME).chain([&refused[0]]).cloned().collect()
}

fn as_expected(holds: bool) -> State {
    State::new(holds, "AsExpected")
}

/// The conditions that upstream sets before it creates anything, and whether the reconcile may go on.
pub(super) fn checks(pool: &NodePool, cluster: &HostedCluster) -> (States, bool) {
    let mut states = vec![
        ("AutoscalingEnabled", as_expected(false)),
        ("UpdateManagementEnabled", as_expected(true)),
        ("ValidReleaseImage", as_expected(true)),
    ];
    if cluster.json["status"]["ignitionEndpoint"].is_null() {
        let state = State::new(false, "IgnitionEndpointMissing").saying("Ignition endpoint not available, waiting");
        states.push(("IgnitionEndpointAvailable", state));
        return (states, false);
    }
    let (payload, architecture) = (&cluster.status.payload_arch, pool.spec.arch.as_str());
    let architecture = if architecture.is_empty() { "amd64" } else { architecture };
    if payload != "Multi" && !payload.eq_ignore_ascii_case(architecture) {
        let message =
            format!("NodePool CPU arch, {architecture}, is not supported by the HostedCluster payload type, {payload}");
        states.push(("ValidArchPlatform", State::new(false, "InvalidArchPlatform").saying(message)));
        return (states, false);
    }
    states.extend([
        ("ValidArchPlatform", as_expected(true)),
        ("ReconciliationActive", State::new(true, "ReconciliationActive")),
        ("SupportedVersionSkew", release::skew(pool, cluster)),
    ]);
    (states, cluster.status.kubeconfig.is_some() && !cluster.is_deleting())
}

/// Whether nothing has been reported yet about the pool's token or its Machines.
fn is_new(pool: &NodePool) -> bool {
    pool.status.conditions.get("ValidMachineConfig").is_none()
}

/// The conditions that follow the pool's token, its MachineSet and its Machines. A new pool has no MachineSet yet.
pub(super) fn progress(pool: &NodePool, token: &Secret, set: Option<&MachineSet>, machines: &[Machine]) -> States {
    let (payload, reached) = match secret_text(token, "reason").filter(|_| !is_new(pool)) {
        None => (State::new(false, "NotFound"), State::new(false, "NotFound")),
        Some(reason) => (
            State::new(true, &reason),
            token.annotation(REACHED_ANNOTATION).map_or(State::new(false, "ignitionNotReached"), |_| as_expected(true)),
        ),
    };
    let is_updating = is_new(pool);
    let version = &pool.status.version;
    let is_upgrading = !version.is_empty() && version != release_version(pool.release_image());
    let mut states = vec![
        ("ValidMachineConfig", as_expected(true)),
        ("UpdatingConfig", as_expected(is_updating)),
        ("UpdatingVersion", as_expected(is_updating || is_upgrading)),
        ("ValidGeneratedPayload", payload),
        ("ReachedIgnitionEndpoint", reached),
        ("AllMachinesReady", summary(pool, machines, ("Ready", "WaitingForInfrastructure"), "ready")),
        ("AllNodesHealthy", summary(pool, machines, ("NodeHealthy", "WaitingForNodeRef"), "healthy")),
        ("ValidPlatformConfig", as_expected(true)),
        ("ValidTuningConfig", as_expected(true)),
        ("UpdatingPlatformMachineTemplate", as_expected(is_updating)),
    ];
    // The pool copies Ready from its MachineSet, so Ready is True for a pool with no replicas.
    if let Some(ready) = set.map(|set| v1beta1_conditions(&set.json)).as_ref().and_then(|all| all.get("Ready")) {
        states.push(("Ready", if ready.reason.is_empty() { as_expected(true) } else { State::copy(ready) }));
    }
    states
}

/// Sums up one v1beta1 condition of the Machines. `if_absent` is the reason for a Machine that lacks the condition.
fn summary(pool: &NodePool, machines: &[Machine], (name, if_absent): (&str, &str), adjective: &str) -> State {
    if machines.is_empty() {
        return match pool.spec.replicas {
            0 => as_expected(false).saying("NodePool set to no replicas"),
            _ => State::new(false, "NotFound").saying("No Machines are created"),
        };
    }
    let reason = |machine: &Machine| match v1beta1_conditions(&machine.json).get(name) {
        Some(condition) => (condition.status != "True").then(|| condition.reason.clone()),
        None => Some(if_absent.to_owned()),
    };
    let unmet: Vec<_> = machines.iter().filter_map(|machine| Some((machine.name(), reason(machine)?))).collect();
    if unmet.is_empty() {
        return as_expected(true).saying("All is well");
    }
    let reasons: BTreeSet<_> = unmet.iter().map(|(_, reason)| reason.as_str()).collect();
    let lines: String = unmet.iter().map(|(machine, reason)| format!("Machine {machine}: {reason}\n")).collect();
    State::new(false, &Vec::from_iter(reasons).join(",")).saying(format!(
        "{} of {} machines are not {adjective}\n{lines}",
        unmet.len(),
        machines.len()
    ))
}
