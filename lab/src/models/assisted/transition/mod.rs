//! The transitions of an Agent, as pure functions. `agent.rs` gathers their input and carries out their result.

#[cfg(test)]
mod tests;

use bootproof_fixtures::probe::Hardware;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, AgentState, BMH_LABEL};
use serde_json::{Value, json};

use super::validations::validate;
use crate::Fault;

const AWAITS_HARDWARE: &str = "Waiting for host to send hardware details";
const BOOTED_ISO_AGAIN: &str = "Expected the host to boot from disk, but it booted the installation image - \
    please reboot and fix boot order to boot from disk (vda, /dev/vda)";
const TOO_SMALL: &str = "Host does not meet the minimum hardware requirements";
const WRITE_FAILED: &str = "Failed - failed after 3 attempts, last error: failed writing the image to /dev/vda";

/// What a transition depends on, apart from the Agent itself.
pub(super) struct Facts<'a> {
    pub(super) hardware: &'a Hardware,
    /// The value of `HW_VALIDATOR_REQUIREMENTS`, or the empty string.
    pub(super) requirements: &'a str,
    pub(super) is_ignition_built: bool,
    /// Whether a guest runs on the host now.
    pub(super) is_running: bool,
    /// Whether that guest runs a kubelet.
    pub(super) has_kubelet: bool,
    /// Whether the installer could write the disk. It is `None` until the installer has ended.
    pub(super) install_succeeded: Option<bool>,
    pub(super) is_reclaim_stalled: bool,
    pub(super) faults: &'a [Fault],
}

/// What one reconcile does.
#[derive(Debug)]
pub(super) enum Step {
    Wait,
    /// Merges this patch into the status.
    Write(Value),
    /// Gives the host its ignition, and enters the first stage of the install.
    StartInstall,
    /// Takes the stage from the host's Node in the hosted cluster.
    FollowNode,
}

fn enter(state: AgentState, info: &str) -> Value {
    json!({"debugInfo": {"state": state, "stateInfo": info}})
}

/// The status of a host that leaves its cluster: `state`, with the install progress cleared.
fn release(state: AgentState) -> Value {
    let mut status = enter(state, "Host is waiting to be unbound from the cluster");
    status["progress"] = Value::Null;
    status
}

/// The status of a host whose install has reached `stage`.
pub(super) fn enter_stage(stage: &str) -> Value {
    let mut status = enter(
        if stage == "Done" { AgentState::AddedToExistingCluster } else { AgentState::InstallingInProgress },
        stage,
    );
    status["progress"] = json!({"currentStage": stage});
    status
}

/// The status of a host that has booted the discovery ISO, for the first time or again.
pub(super) fn after_discovery_boot(agent: &Agent, inventory: Value) -> Value {
    let is_bound = agent.spec.cluster_deployment_name.is_some();
    match agent.status.progress.current_stage.as_str() {
        "Rebooting" | "Joined" | "Done" if is_bound => enter(AgentState::InstallingPendingUserAction, BOOTED_ISO_AGAIN),
        _ if is_bound && agent.parsed_state().is_installing() => {
            enter(AgentState::Error, "The host unexpectedly restarted during the installation")
        }
        _ => {
            let mut status =
                enter(if is_bound { AgentState::Discovering } else { AgentState::DiscoveringUnbound }, AWAITS_HARDWARE);
            (status["inventory"], status["progress"]) = (inventory, Value::Null);
            status
        }
    }
}

pub(super) fn next_step(agent: &Agent, facts: &Facts) -> Step {
    if agent.spec.cluster_deployment_name.is_some() { bound_step(agent, facts) } else { unbound_step(agent, facts) }
}

fn unbound_step(agent: &Agent, facts: &Facts) -> Step {
    Step::Write(match agent.parsed_state() {
        AgentState::Unbinding => enter(AgentState::DiscoveringUnbound, AWAITS_HARDWARE),
        AgentState::UnbindingPendingUserAction | AgentState::ReclaimingRebooting => return Step::Wait,
        // With no BareMetalHost, a pod in the hosted cluster reboots the host into discovery.
        AgentState::AddedToExistingCluster if agent.label(BMH_LABEL).is_none() => release(AgentState::Reclaiming),
        AgentState::Reclaiming if facts.is_reclaim_stalled => return Step::Wait,
        AgentState::Reclaiming if facts.is_running => {
            enter(AgentState::ReclaimingRebooting, "Host is rebooting into the discovery image")
        }
        // Upstream waits an hour for a host that does not answer.
        AgentState::AddedToExistingCluster | AgentState::Error | AgentState::Reclaiming => {
            release(AgentState::UnbindingPendingUserAction)
        }
        state if state.is_installing() => release(AgentState::UnbindingPendingUserAction),
        state if state.is_unbound() => after_validations(agent, facts),
        _ => release(AgentState::Unbinding),
    })
}

fn bound_step(agent: &Agent, facts: &Facts) -> Step {
    let is_new = agent.parsed_state().is_unbound();
    Step::Write(match (agent.parsed_state(), agent.status.progress.current_stage.as_str()) {
        _ if is_new && facts.faults.contains(&Fault::AgentSkipsBinding) => after_validations(agent, facts),
        _ if is_new => enter(AgentState::Binding, "Host is waiting to be bound to the cluster"),
        (AgentState::Binding, _) => enter(AgentState::Discovering, AWAITS_HARDWARE),
        (AgentState::Known, _) if agent.spec.approved => enter(AgentState::Installing, "Installation is in progress"),
        (AgentState::Discovering | AgentState::Insufficient | AgentState::Known, _) => after_validations(agent, facts),
        (AgentState::Installing, _) => return Step::StartInstall,
        (AgentState::InstallingInProgress, "Starting installation") => enter_stage("Installing"),
        (AgentState::InstallingInProgress, "Installing") => enter_stage("Writing image to disk"),
        (AgentState::InstallingInProgress, "Writing image to disk") => match facts.install_succeeded {
            Some(true) => enter_stage("Rebooting"),
            Some(false) => {
                let mut status = enter(AgentState::Error, WRITE_FAILED);
                status["progress"] = json!({"currentStage": "Failed"});
                status
            }
            None => return Step::Wait,
        },
        // A host that is pending user action recovers if its Node appears.
        (AgentState::InstallingInProgress | AgentState::InstallingPendingUserAction, _) if facts.has_kubelet => {
            return Step::FollowNode;
        }
        _ => return Step::Wait,
    })
}

/// The status after the host's validations.
fn after_validations(agent: &Agent, facts: &Facts) -> Value {
    let is_bound = agent.spec.cluster_deployment_name.is_some();
    let (has_hardware, mut info) = validate(facts.hardware, is_bound, facts.requirements);
    // The first validation has no ignition or NTP results: the host is asked for them only afterwards.
    let is_first_look = agent.parsed_state() == AgentState::Discovering;
    // HyperShift's ignition server answers on one path, and only to a pool's token.
    let has_access =
        agent.spec.ignition_endpoint_token_reference.is_some() && agent.spec.machine_config_pool == "ignition";
    let ignition = match (is_first_look, has_access && facts.is_ignition_built) {
        (true, _) => ("pending", "Ignition is not yet available, pending API connectivity"),
        (false, true) => ("success", "Ignition is downloadable"),
        (false, false) => ("failure", "This host has failed to download the ignition file"),
    };
    let clock = match is_first_look {
        true => ("failure", "Host couldn't synchronize with any NTP server"),
        false => ("success", "Host NTP is synced"),
    };
    let checks = [("ignition-downloadable", ignition), ("ntp-synced", clock)]
        .map(|(id, (status, message))| json!({"id": id, "status": status, "message": message}));
    info["network"] = json!(is_bound.then_some(checks));
    let (state, why) = match (has_hardware, is_bound) {
        (false, false) => (AgentState::InsufficientUnbound, TOO_SMALL),
        (false, true) => (AgentState::Insufficient, TOO_SMALL),
        (true, false) => (AgentState::KnownUnbound, "Host is ready to be bound to a cluster"),
        (true, true) if ignition.0 == "success" => (AgentState::Known, "Host is ready to be installed"),
        (true, true) => (AgentState::Insufficient, "Host cannot be installed due to following failing validation(s)"),
    };
    let mut status = enter(state, why);
    status["validationsInfo"] = info;
    status
}
