//! Reading an Agent.

use crate::api::assisted::Agent;
use crate::assert::{Check, Stage, hopeless, not_yet, stuck};
use crate::diagnosis::Cause;
use crate::timeline::View;
use crate::vm::Vm;

/// The state of an Agent whose host has joined.
pub const JOINED: &str = "added-to-existing-cluster";

/// The states of a day-2 install. The Agent's controller copies them from a database, so it can miss the short ones.
pub const INSTALL_STAGES: &[Stage] = &[
    Stage::required(&["binding"]),
    Stage::optional(&["discovering", "insufficient", "pending-for-input", "known"]),
    Stage::optional(&["installing"]),
    Stage::required(&["installing-in-progress"]),
    Stage::required(&["added-to-existing-cluster"]),
];

/// The Agent that has a VM's MAC. Its name is a UUID that cannot be known in advance.
pub fn find_agent<'a>(view: &View<'a>, vm: &Vm) -> Check<&'a Agent> {
    with_mac(view, &vm.namespace, vm.mac.as_deref().unwrap_or_default())
}

pub(super) fn with_mac<'a>(view: &View<'a>, namespace: &str, mac: &str) -> Check<&'a Agent> {
    let agents = view.list::<Agent>(namespace).into_iter().filter(|agent| agent.has_mac(mac));
    agents
        .max_by_key(|agent| &agent.metadata.creation_timestamp)
        .ok_or_else(|| not_yet(format!("an Agent with MAC {mac}"), "none"))
}

/// The Agent's state, unless it is in trouble on the way to `wanted`.
pub fn agent_state<'a>(agent: &'a Agent, wanted: &str) -> Check<&'a str> {
    let (state, wanted) = (agent.state(), format!("Agent {wanted}"));
    let explained = || format!("{state}: {}", agent.status.debug_info.state_info);
    if let Some(synced) = agent.status.conditions.get("SpecSynced").filter(|synced| synced.reason == "InputError") {
        return Err(hopeless(wanted, synced).because(Cause::AgentSpecIgnored));
    }
    match state {
        "error" | "cancelled" => Err(hopeless(wanted, explained()).because(Cause::InstallFailed)),
        _ if agent.has_booted_iso_again() => Err(stuck(wanted, explained()).because(Cause::BootLoop)),
        "installing-pending-user-action" | "disconnected" | "disconnected-unbound" => Err(stuck(wanted, explained())),
        "insufficient" | "insufficient-unbound" if agent.failed_validations().next().is_some() => {
            let failed: Vec<_> =
                agent.failed_validations().map(|check| format!("{} ({})", check.id, check.message)).collect();
            Err(stuck(wanted, format!("{state}: {}", failed.join("; "))))
        }
        _ => Ok(state),
    }
}
