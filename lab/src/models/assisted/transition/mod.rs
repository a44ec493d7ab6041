//! The transitions of an Agent, as pure functions. `agent.rs` gathers their input and carries out their result.

#[cfg(test)]
mod tests;

use bootproof_fixtures::probe::Hardware;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, BMH_LABEL};
use serde_json::{Value, json};

use super::validations::validate;
use crate::Fault;

const AWAITS_HARDWARE: &str = "Waiting for host to send hardware details";
const BOOTED_ISO_AGAIN: &str = "Expected the host to boot from disk, but it booted the installation image - \
    please reboot and fix boot order to boot from disk (vda, /dev/vda)";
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

fn enter(state: &str, info: &str) -> Value {
    json!({"debugInfo": {"state": state, "stateInfo": info}})
}

/// The status of a host that leaves its cluster: `state`, with the install progress cleared.
fn release(state: &str) -> Value {
    let mut status = enter(state, "Host is waiting to be unbound from the cluster");
    status["progress"] = Value::Null;
    status
}

/// The status of a host whose install has reached `stage`.
pub(super) fn enter_stage(stage: &str) -> Value {
    let mut status = enter(if stage == "Done" { "added-to-existing-cluster" } else { "installing-in-progress" }, stage);
    status["progress"] = json!({"currentStage": stage});
    status
}

/// The status of a host that has booted the discovery ISO, for the first time or again.
pub(super) fn after_discovery_boot(agent: &Agent, inventory: Value) -> Value {
    let is_bound = agent.spec.cluster_deployment_name.is_some();
    match agent.status.progress.current_stage.as_str() {
        "Rebooting" | "Joined" | "Done" if is_bound => enter("installing-pending-user-action", BOOTED_ISO_AGAIN),
        _ if is_bound && agent.state().starts_with("installing") => {
            enter("error", "The host unexpectedly restarted during the installation")
        }
        _ => {
            let mut status = enter(if is_bound { "discovering" } else { "discovering-unbound" }, AWAITS_HARDWARE);
            (status["inventory"], status["progress"]) = (inventory, Value::Null);
            status
        }
    }
}

pub(super) fn next_step(agent: &Agent, facts: &Facts) -> Step {
    if agent.spec.cluster_deployment_name.is_some() { bound_step(agent, facts) } else { unbound_step(agent, facts) }
}

fn unbound_step(agent: &Agent, facts: &Facts) -> Step {
    Step::Write(match agent.state() {
        "unbinding" => enter("discovering-unbound", AWAITS_HARDWARE),
        "unbinding-pending-user-action" | "reclaiming-rebooting" => return Step::Wait,
        // With no BareMetalHost, a pod in the hosted cluster reboots the host into discovery.
        "added-to-existing-cluster" if agent.label(BMH_LABEL).is_none() => release("reclaiming"),
        "reclaiming" if facts.is_reclaim_stalled => return Step::Wait,
        "reclaiming" if facts.is_running => enter("reclaiming-rebooting", "Host is rebooting into the discovery image"),
        // Upstream waits an hour for a host that does not answer.
        "added-to-existing-cluster" | "error" | "reclaiming" => release("unbinding-pending-user-action"),
        state if state.starts_with("installing") => release("unbinding-pending-user-action"),
        state if state.ends_with("-unbound") => after_validations(agent, facts),
        _ => release("unbinding"),
    })
}

fn bound_step(agent: &Agent, facts: &Facts) -> Step {
    let is_new = agent.state().ends_with("-unbound");
    Step::Write(match (agent.state(), agent.status.progress.current_stage.as_str()) {
        _ if is_new && facts.faults.contains(&Fault::AgentSkipsBinding) => after_validations(agent, facts),
        _ if is_new => enter("binding", "Host is waiting to be bound to the cluster"),
        ("binding", _) => enter("discovering", AWAITS_HARDWARE),
        ("known", _) if agent.spec.approved => enter("installing", "Installation is in progress"),
        ("discovering" | "insufficient" | "known", _) => after_validations(agent, facts),
        ("installing", _) => return Step::StartInstall,
        ("installing-in-progress", "Starting installation") => enter_stage("Installing"),
        ("installing-in-progress", "Installing") => enter_stage("Writing image to disk"),
        ("installing-in-progress", "Writing image to disk") => match facts.install_succeeded {
            Some(true) => enter_stage("Rebooting"),
            Some(false) => {
                let mut status = enter("error", WRITE_FAILED);
                status["progress"] = json!({"currentStage": "Failed"});
                status
            }
            None => return Step::Wait,
        },
        // A host that is pending user action recovers if its Node appears.
        ("installing-in-progress" | "installing-pending-user-action", _) if facts.has_kubelet => {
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
    let is_first_look = agent.state() == "discovering";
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
        (false, _) => ("insufficient", "Host does not meet the minimum hardware requirements"),
        (true, false) => ("known", "Host is ready to be bound to a cluster"),
        (true, true) if ignition.0 == "success" => ("known", "Host is ready to be installed"),
        (true, true) => ("insufficient", "Host cannot be installed due to following failing validation(s)"),
    };
    let suffix = if is_bound { "" } else { "-unbound" };
    let mut status = enter(&format!("{state}{suffix}"), why);
    status["validationsInfo"] = info;
    status
}
