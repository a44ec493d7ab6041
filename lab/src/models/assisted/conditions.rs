//! An Agent's conditions, which follow from its state.

use bootproof_harness::api::assisted::{Agent, AgentState};
use serde_json::Value;

use crate::runtime::objects::conditions;

/// A condition's status, reason and message.
type State = (bool, &'static str, &'static str);

const BINDING: State = (false, "Binding", "The agent is currently binding to a cluster deployment");
const UNBINDING: State = (false, "Unbinding", "The agent is currently unbinding from a cluster deployment");
const NOT_STARTED: State = (false, "InstallationNotStarted", "The installation has not yet started");
const STOPPED: State = (true, "AgentInstallationStopped", "The agent installation stopped");

/// The conditions of `agent` once it has `status`.
pub(super) fn of(agent: &Agent, status: &Value, is_spec_valid: bool) -> Value {
    let state = AgentState::from(status["debugInfo"]["state"].as_str().unwrap_or(agent.state()));
    let in_transit = match state {
        AgentState::Binding => Some(BINDING),
        AgentState::Unbinding | AgentState::UnbindingPendingUserAction => Some(UNBINDING),
        _ => None,
    };
    let bound = match state {
        AgentState::UnbindingPendingUserAction => (
            false,
            "UnbindingPendingUserAction",
            "The agent is currently unbinding; Pending host reboot from infraenv image",
        ),
        _ if state.is_unbound() => (false, "Unbound", "The agent is not bound to any cluster deployment"),
        _ => in_transit.unwrap_or((true, "Bound", "The agent is bound to a cluster deployment")),
    };
    // A host that is discovered again counts as validated, by the results of its last boot.
    let has_results = !agent.status.validations_info.is_empty() || status["validationsInfo"].is_object();
    let validated = match state {
        AgentState::Insufficient | AgentState::InsufficientUnbound => {
            (false, "ValidationsFailing", "The agent's validations are failing")
        }
        _ if has_results => (true, "ValidationsPassing", "The agent's validations are passing"),
        _ => (false, "ValidationsUnknown", "The agent's validations have not yet been calculated"),
    };
    let (requirements, installed) = progress(&state, agent.spec.approved);
    let synced = match is_spec_valid {
        true => (true, "SyncOK", "The Spec has been successfully applied"),
        false => (false, "InputError", "The Spec could not be synced due to an input error: no such disk"),
    };
    let states = [
        ("SpecSynced", synced),
        ("Connected", (true, "AgentIsConnected", "The agent's connection to the installation service is unimpaired")),
        ("RequirementsMet", in_transit.unwrap_or(requirements)),
        ("Validated", in_transit.unwrap_or(validated)),
        ("Installed", in_transit.unwrap_or(installed)),
        ("Bound", bound),
    ];
    let states = states.map(|(name, (status, reason, message))| (name, status, reason, message));
    let mut all = conditions(&agent.status.conditions, states);
    for condition in all.as_array_mut().into_iter().flatten() {
        if condition["reason"].as_str().is_some_and(|reason| reason.contains("Unknown")) {
            condition["status"] = "Unknown".into();
            let old = condition["type"].as_str().and_then(|name| agent.status.conditions.get(name));
            if let Some(old) = old.filter(|old| old.status == "Unknown") {
                condition["lastTransitionTime"] = old.last_transition_time.clone().into();
            }
        }
    }
    all
}

/// The conditions `RequirementsMet` and `Installed`.
fn progress(state: &AgentState, is_approved: bool) -> (State, State) {
    match state {
        AgentState::Known | AgentState::KnownUnbound if is_approved => {
            ((true, "AgentIsReady", "The agent is ready to begin the installation"), NOT_STARTED)
        }
        AgentState::Known | AgentState::KnownUnbound => {
            ((false, "AgentIsNotApproved", "The agent is not approved"), NOT_STARTED)
        }
        AgentState::AddedToExistingCluster => {
            (STOPPED, (true, "InstallationCompleted", "The installation has completed"))
        }
        AgentState::Error => (STOPPED, (false, "InstallationFailed", "The installation has failed")),
        _ if state.is_installing() => (
            (true, "AgentAlreadyInstalling", "Installation already started and is in progress"),
            (false, "InstallationInProgress", "The installation is in progress"),
        ),
        _ if state.is_reclaiming() => {
            let unknown = (false, "UnknownStatus", "The installation status is currently not recognized");
            (unknown, unknown)
        }
        _ => ((false, "AgentNotReady", "The agent is not ready to begin the installation"), NOT_STARTED),
    }
}
