//! An Agent's conditions, which follow from its state.

use bootproof_harness::api::assisted::Agent;
use serde_json::Value;

use crate::objects::conditions;

pub(super) fn of(agent: &Agent, state: &str, is_spec_valid: bool) -> Value {
    let plain = state.trim_end_matches("-unbound");
    let in_transit = match state {
        "binding" => Some("Binding"),
        "unbinding" | "unbinding-pending-user-action" => Some("Unbinding"),
        _ => None,
    };
    let bound = match state {
        "unbinding-pending-user-action" => (false, "UnbindingPendingUserAction"),
        _ if plain != state => (false, "Unbound"),
        _ => in_transit.map_or((true, "Bound"), |reason| (false, reason)),
    };
    let validated = match plain {
        "discovering" => (false, "ValidationsUnknown"),
        "insufficient" => (false, "ValidationsFailing"),
        _ => (true, "ValidationsPassing"),
    };
    let (requirements, installed) = match plain {
        "known" if agent.spec.approved => ((true, "AgentIsReady"), (false, "InstallationNotStarted")),
        "known" => ((false, "AgentIsNotApproved"), (false, "InstallationNotStarted")),
        "added-to-existing-cluster" => ((true, "AgentInstallationStopped"), (true, "InstallationCompleted")),
        "error" => ((true, "AgentInstallationStopped"), (false, "InstallationFailed")),
        _ if plain.starts_with("installing") => ((true, "AgentAlreadyInstalling"), (false, "InstallationInProgress")),
        _ => ((false, "AgentNotReady"), (false, "InstallationNotStarted")),
    };
    let unless_in_transit = |settled| in_transit.map_or(settled, |reason| (false, reason));
    let states = [
        ("SpecSynced", (is_spec_valid, if is_spec_valid { "SyncOK" } else { "InputError" })),
        ("Connected", (true, "AgentIsConnected")),
        ("RequirementsMet", unless_in_transit(requirements)),
        ("Validated", unless_in_transit(validated)),
        ("Installed", unless_in_transit(installed)),
        ("Bound", bound),
    ];
    conditions(&agent.status.conditions, states.map(|(name, (status, reason))| (name, status, reason, "")))
}
