//! Follows a host along the boot chain: import, BMC, VM, firmware, Agent, install, disk boot, Node. `pools` diagnoses
//! the binding of an Agent to a cluster.

use super::inquiry::CaseHost;
use super::{Cause, Diagnosis, media, power, provisioning};
use crate::api::Kind;
use crate::api::assisted::{Agent, AgentState};
use crate::api::builtin::{CertificateSigningRequest, Node, csr_is_approved, csr_is_for_node, node_is_ready};
use crate::api::kubevirt::VM_ERRORS;
use crate::api::metal3::BareMetalHost;
use crate::timeline::{Entry, Event, Site};
use crate::{Budget, Component};

/// Diagnoses the first step of the boot chain that did not happen for this host.
pub(super) fn first_break(host: &CaseHost) -> Option<Diagnosis> {
    let boot = [media::out_of_reach, media::import, power::bmc, machine, firmware, provisioning::not_begun];
    boot.iter().chain(&[agent, certificates, install, provisioning::not_detached, node]).find_map(|link| link(host))
}

fn machine(host: &CaseHost) -> Option<Diagnosis> {
    let vm = host.machine().filter(|vm| vm.spec.strategy() != "Halted" && host.running_instance().is_none())?;
    // KubeVirt also puts messages on harmless conditions, such as that a VM cannot migrate, so skip those.
    let failures = vm.status.conditions.0.iter().filter(|condition| {
        !condition.message.is_empty() && !condition.r#type.ends_with("Migratable") && condition.reason != "AllDVsReady"
    });
    let evidence = format!(
        "{} is {}{}",
        host.name,
        vm.status.printable_status,
        failures.map(|failure| format!("; {failure}")).collect::<String>()
    );
    match vm.status.printable_status.as_str() {
        "ErrorUnschedulable" => Some(Diagnosis::of(Cause::VmUnschedulable, evidence)),
        status if VM_ERRORS.contains(&status) || host.inquiry.waited_for(&[Budget::FirstBoot]) => {
            Some(Diagnosis::of(Cause::VmNotStarting, evidence))
        }
        _ => None,
    }
}

fn firmware(host: &CaseHost) -> Option<Diagnosis> {
    let vmi = host.running_instance().filter(|_| host.inquiry.waited_for(&[Budget::FirstBoot]))?;
    let failure = host.inquiry.failure;
    let by_words = || failure.saw.as_ref().is_some_and(|saw| saw.starts_with(super::NO_NEW_BOOT));
    failure.origin().map_or_else(by_words, |origin| origin.timed_out).then_some(())?;
    let boots = host.boots().iter().filter(|(_, uid, _)| *uid == vmi.uid()).count();
    Some(Diagnosis::of(
        Cause::NoBoot,
        format!("VMI {} of {} is Running, and its console has only {boots} earlier boots", vmi.uid(), host.name),
    ))
}

fn agent(host: &CaseHost) -> Option<Diagnosis> {
    let (name, mac, is_awaited) = (&host.name, host.mac.as_ref()?, host.inquiry.waited_for(&[Budget::Discovery]));
    let Some(agent) = host.agent() else { return no_agent(host, mac).filter(|_| is_awaited) };
    if agent.parsed_state().is_insufficient() {
        let failed: Vec<_> =
            agent.blocking_validations().map(|check| format!("{}: {}", check.id, check.message)).collect();
        let is_small = agent
            .failed_validations()
            .any(|check| ["cpu", "memory", "disks"].iter().any(|part| check.id.contains(part)));
        let cause = if is_small { Cause::HostTooSmall } else { Cause::AgentInsufficient };
        return (!failed.is_empty())
            .then(|| Diagnosis::of(cause, format!("the Agent of {name} is {}: {}", agent.state(), failed.join("; "))));
    }
    let Some(bare_metal) = host.own::<BareMetalHost>().filter(|_| is_awaited) else {
        // With no BareMetalHost, a person must approve the Agent.
        let is_left_waiting = host.machine().is_none() && is_awaited && !agent.spec.approved;
        let evidence = format!("Agent {} is not approved, and has no BareMetalHost: set `spec.approved`", agent.name());
        return (is_left_waiting && agent.parsed_state() == AgentState::KnownUnbound)
            .then(|| Diagnosis::of(Cause::AgentNotApproved, evidence).blaming(Component::Configuration));
    };
    match agent.parsed_state() {
        AgentState::KnownUnbound if !agent.spec.approved => Some(Diagnosis::of(
            Cause::AgentNotApproved,
            format!("BareMetalHost {name} has the MAC of Agent {}, which is not approved", agent.name()),
        )),
        state @ AgentState::UnbindingPendingUserAction => {
            let status = &bare_metal.status;
            let evidence = format!(
                "the Agent of {name} is {state}, and its BareMetalHost is {} and {}",
                status.provisioning.state, status.operational_status
            );
            Some(Diagnosis::of(Cause::NotRediscovered, evidence))
        }
        _ => None,
    }
}

fn no_agent(host: &CaseHost, mac: &str) -> Option<Diagnosis> {
    let name = &host.name;
    match (host.running_instance(), host.own::<BareMetalHost>()) {
        (Some(_), _) => {
            let booted = host.boots().last().map(|(_, _, boot)| format!(" and booted from the {}", boot.source));
            Some(Diagnosis::of(
                Cause::NoAgent,
                format!("{name} runs{}, and no Agent has its MAC {mac}", booted.unwrap_or_default()),
            ))
        }
        (None, Some(bare_metal)) if host.machine().is_none() => {
            let (state, is_on) = (&bare_metal.status.provisioning.state, bare_metal.status.powered_on);
            let (cause, power) = if is_on { (Cause::NoAgent, "on") } else { (Cause::HostNotStarted, "off") };
            let evidence = format!("BareMetalHost {name} is {state:?} and {power}, and no Agent has its MAC {mac}");
            Some(Diagnosis::of(cause, evidence))
        }
        (None, Some(bare_metal)) if host.instances_since(0).is_empty() => Some(Diagnosis::of(
            Cause::HostNotStarted,
            format!("BareMetalHost {name} is {:?}, and its VM has had no VMI", bare_metal.status.provisioning.state),
        )),
        _ => None,
    }
}

fn certificates(host: &CaseHost) -> Option<Diagnosis> {
    let agent = host.agent().filter(|agent| agent.parsed_state().is_installing())?;
    host.inquiry.waited_for(&[Budget::Install]).then_some(())?;
    let kind = CertificateSigningRequest::RESOURCE.kind;
    let is_request = |entry: &&Entry| matches!(&entry.event, Event::Object { key, .. } if key.kind == kind);
    let requests = host.inquiry.history.all_live(host.inquiry.end).filter(is_request);
    let pending = requests
        .filter_map(|entry| entry.object::<CertificateSigningRequest>())
        .find(|request| !csr_is_approved(request) && csr_is_for_node(request, agent.hostname()))?;
    let (name, signer) = (pending.name(), &pending.spec.signer_name);
    Some(Diagnosis::of(
        Cause::CsrNotApproved,
        format!("{} has booted its disk, and its kubelet's request {name} to {signer} is pending", host.name),
    ))
}

fn install(host: &CaseHost) -> Option<Diagnosis> {
    let (name, agent) = (&host.name, host.agent()?);
    let (info, stage) = (&agent.status.debug_info.state_info, agent.status.progress.current_stage.as_str());
    let is_awaited = host.inquiry.waited_for(&[Budget::Install]);
    match agent.parsed_state() {
        AgentState::Error | AgentState::Cancelled => {
            Some(Diagnosis::of(Cause::InstallFailed, format!("the Agent of {name} says: \"{info}\"")))
        }
        _ if agent.has_booted_iso_again() => {
            let boots = host.boots();
            let quoted = boots
                .iter()
                .rev()
                .take(2)
                .rev()
                .map(|(_, vmi, boot)| format!("; VMI {vmi} booted from the {}", boot.source));
            Some(Diagnosis::of(
                Cause::BootLoop,
                format!(
                    "{name} booted the discovery ISO again after its install: \"{info}\"{}",
                    quoted.collect::<String>()
                ),
            ))
        }
        state
            if is_awaited
                && stage == "Rebooting"
                && hosted_node(host, agent).is_none()
                && has_restarted(host, agent) =>
        {
            Some(Diagnosis::of(
                Cause::NodeNeverJoined,
                format!(
                    "{name} has restarted, its Agent is {state} at stage {stage}, and there is no Node {}",
                    agent.hostname()
                ),
            ))
        }
        state if is_awaited && state.is_installing() && stage != "Joined" => Some(Diagnosis::of(
            Cause::InstallStalled,
            format!("the Agent of {name} is {state} at stage {stage:?}: \"{info}\""),
        )),
        _ => None,
    }
}

/// Whether there has been a new VMI or a new boot since the install began.
fn has_restarted(host: &CaseHost, agent: &Agent) -> bool {
    let versions = host.inquiry.versions::<Agent>(&host.namespace, agent.name());
    let began = versions.iter().rfind(|(_, agent)| !agent.parsed_state().is_installing()).map_or(0, |(seq, _)| *seq);
    !host.instances_since(began).is_empty() || host.boots().iter().any(|(seq, ..)| *seq > began)
}

fn hosted_node<'a>(host: &CaseHost<'a>, agent: &Agent) -> Option<&'a Node> {
    // The shared hosted cluster's Nodes are recorded with an empty namespace, and any other cluster's under that
    // cluster's name.
    let own = agent.spec.cluster_deployment_name.as_ref().map(|cluster| cluster.name.as_str());
    own.into_iter()
        .chain([""])
        .find_map(|place| host.inquiry.get_at(Site::Hosted, place, agent.hostname(), host.inquiry.end))
}

fn node(host: &CaseHost) -> Option<Diagnosis> {
    let node = hosted_node(host, host.agent()?)
        .filter(|node| !node_is_ready(node) && host.inquiry.waited_for(&[Budget::Install, Budget::NodeReady]))?;
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let said: Vec<_> = conditions
        .map(|condition| {
            let words = [&condition.reason, &condition.message].into_iter().flatten().map(|words| format!(" {words}"));
            format!("{}={}{}", condition.type_, condition.status, words.collect::<String>())
        })
        .collect();
    Some(Diagnosis::of(Cause::NodeNotReady, format!("Node {} has {}", node.name(), said.join("; "))))
}

/// The last step of the boot chain that the host completed.
pub(super) fn last_hand_off(host: &CaseHost) -> Option<&'static str> {
    let agent = host.agent();
    let reached = [
        (agent.and_then(|agent| hosted_node(host, agent)).is_some_and(node_is_ready), "is a Ready Node"),
        (agent.is_some_and(|agent| agent.status.conditions.is_true("Installed")), "is installed"),
        (agent.is_some_and(|agent| agent.spec.cluster_deployment_name.is_some()), "is bound to its cluster"),
        (agent.is_some(), "has an Agent"),
        (!host.boots().is_empty(), "has booted"),
        (!host.instances_since(0).is_empty(), "was started"),
        (host.own::<crate::api::bmc::VirtualMachineBmc>().is_some(), "has a BMC"),
        (host.machine().is_some(), "has a VM"),
    ];
    reached.into_iter().find(|(is_reached, _)| *is_reached).map(|(_, hand_off)| hand_off)
}
