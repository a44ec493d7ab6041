//! Finds a host's Agent, and tells from its status whether the install is in trouble.

use crate::api::assisted::{Agent, AgentState};
use crate::assert::{Check, Stage, equal, hopeless, not_yet, stuck};
use crate::timeline::View;
use crate::types::Cause;
use crate::vm::Vm;

/// The state of an Agent whose host has joined.
pub const JOINED: &str = AgentState::AddedToExistingCluster.as_str();

/// The states of an Agent that joins an existing cluster. The Agent's controller copies them from a database, so it can
/// miss the short ones.
pub const INSTALL_STAGES: &[Stage] = &[
    Stage::required(&[AgentState::Binding.as_str()]),
    Stage::optional(&[
        AgentState::Discovering.as_str(),
        AgentState::Insufficient.as_str(),
        AgentState::PendingForInput.as_str(),
        AgentState::Known.as_str(),
    ]),
    Stage::optional(&[AgentState::Installing.as_str()]),
    Stage::required(&[AgentState::InstallingInProgress.as_str()]),
    Stage::required(&[AgentState::AddedToExistingCluster.as_str()]),
];

/// How many grace periods the ignition check may fail for. HyperShift refuses a new NodePool's ignition until it is
/// built, and a host tries only once a minute.
const IGNITION_GRACE_PERIODS: u32 = 4;

/// The Agent that has a VM's MAC. Its name is a UUID that cannot be known in advance.
pub fn find_agent<'a>(view: &View<'a>, vm: &Vm) -> Check<&'a Agent> {
    view.is_about::<crate::api::kubevirt::VirtualMachine>(&vm.namespace, &vm.name);
    with_mac(view, &vm.namespace, vm.mac.as_deref().unwrap_or_default())
}

pub(super) fn with_mac<'a>(view: &View<'a>, namespace: &str, mac: &str) -> Check<&'a Agent> {
    let agents = view.list::<Agent>(namespace).into_iter().filter(|agent| agent.has_mac(mac));
    agents
        .max_by_key(|agent| &agent.metadata.creation_timestamp)
        .ok_or_else(|| not_yet(format!("an Agent with MAC {mac}"), "none"))
}

/// Returns the Agent's state, or `stuck` or `hopeless` if its status shows an error. `wanted` is the state that the
/// caller waits for, and is used only in the message.
pub fn agent_state<'a>(agent: &'a Agent, wanted: &str) -> Check<&'a str> {
    let (state, wanted) = (agent.state(), format!("Agent {wanted}"));
    let explained = || format!("{state}: {}", agent.status.debug_info.state_info);
    match agent.status.conditions.get("SpecSynced") {
        Some(synced) if synced.reason == "InputError" => {
            return Err(hopeless(wanted, synced).because(Cause::AgentSpecIgnored));
        }
        // The service tries again after an error of its own, such as a binding to a cluster that it has not read yet.
        Some(synced) if synced.reason == "BackendError" => {
            return Err(stuck(wanted, synced).because(Cause::AgentSpecIgnored));
        }
        _ => {}
    }
    match agent.parsed_state() {
        AgentState::Error | AgentState::Cancelled => Err(hopeless(wanted, explained()).because(Cause::InstallFailed)),
        _ if agent.has_booted_iso_again() => Err(stuck(wanted, explained()).because(Cause::BootLoop)),
        AgentState::InstallingPendingUserAction | AgentState::Disconnected | AgentState::DisconnectedUnbound => {
            Err(stuck(wanted, explained()))
        }
        AgentState::Insufficient | AgentState::InsufficientUnbound if agent.blocking_validations().next().is_some() => {
            let failed: Vec<_> =
                agent.blocking_validations().map(|check| format!("{} ({})", check.id, check.message)).collect();
            let waits_for_ignition = agent.blocking_validations().all(|check| check.id == "ignition-downloadable");
            let periods = if waits_for_ignition { IGNITION_GRACE_PERIODS } else { 1 };
            Err(stuck(wanted, format!("{state}: {}", failed.join("; "))).with_grace_periods(periods))
        }
        _ => Ok(state),
    }
}

/// Checks that the Agent has passed its validations and belongs to no cluster.
pub fn is_known_unbound(agent: &Agent) -> Check {
    let wanted = AgentState::KnownUnbound.as_str();
    equal("Agent", wanted, agent_state(agent, wanted)?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Kind;

    fn state_of(status: Value) -> Check<String> {
        let agent = Agent::from_json(&json!({"metadata": {}, "status": status}).into()).unwrap();
        agent_state(&agent, JOINED).map(str::to_owned)
    }

    fn failing(ids: &[&str]) -> Check<String> {
        let checks: Vec<_> = ids.iter().map(|id| json!({"id": id, "status": "failure", "message": "no"})).collect();
        state_of(json!({"debugInfo": {"state": "insufficient"}, "validationsInfo": {"network": checks}}))
    }

    #[test]
    fn only_a_check_that_blocks_the_install_is_trouble() {
        assert_eq!(failing(&["ntp-synced"]), Ok("insufficient".into()));
        let expected = stuck(format!("Agent {JOINED}"), "insufficient: has-default-route (no)");
        assert_eq!(failing(&["ntp-synced", "has-default-route"]), Err(expected));
    }

    #[test]
    fn a_refused_ignition_is_given_longer_to_clear() {
        let expected = stuck(format!("Agent {JOINED}"), "insufficient: ignition-downloadable (no)");
        assert_eq!(failing(&["ignition-downloadable"]), Err(expected.with_grace_periods(4)));
    }

    #[test]
    fn an_error_of_the_service_is_stuck_and_quoted() {
        let synced = json!({"type": "SpecSynced", "status": "False", "reason": "BackendError", "message": "not found"});
        let unmet = state_of(json!({"debugInfo": {"state": "known-unbound"}, "conditions": [synced]})).unwrap_err();
        assert_eq!(unmet, unmet.clone().into_stuck());
        assert!(unmet.saw.contains("not found"), "{}", unmet.saw);
    }
}
