//! Combines a rule's diagnosis with the errors that the cluster's own objects report.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis, media};
use crate::Component;
use crate::trace::{Gravity, Problem, Trace};

/// Causes that say what did not happen, and not why.
const SYMPTOMS: &[Cause] = &[
    Cause::VolumeUnbound,
    Cause::SlowImport,
    Cause::ImportNotReconciled,
    Cause::BmcUnreachable,
    Cause::HostError,
    Cause::HostNotStarted,
    Cause::HostNotProvisioned,
    Cause::VmUnschedulable,
    Cause::VmNotStarting,
    Cause::NoBoot,
    Cause::NoAgent,
    Cause::AgentInsufficient,
    Cause::AgentNotBound,
    Cause::AgentLabelsMismatch,
    Cause::InstallStalled,
    Cause::NodeNeverJoined,
    Cause::PoolNotScaled,
    Cause::PoolNotReady,
    Cause::ControlPlaneUnavailable,
    Cause::IsoNotCreated,
    Cause::VirtUnhealthy,
    Cause::UpgradeStalled,
];

pub(super) fn refine(inquiry: &Inquiry, by_rule: Option<Diagnosis>) -> Option<Diagnosis> {
    let Some(Trace { problem: Some(problem), symptom, .. }) = inquiry.trace() else { return by_rule };
    let is_symptom = by_rule.as_ref().is_some_and(|found| SYMPTOMS.iter().any(|cause| cause.id() == found.id));
    // A step that failed on a wrong value was not waiting, so an error in a dependency may be unrelated.
    if !is_symptom && !inquiry.failure.origin().is_some_and(|origin| origin.timed_out) {
        return by_rule;
    }
    let mut reported = diagnosis(problem);
    reported.message.extend(symptom.iter().map(|symptom| format!("; and {symptom}")));
    let Some(by_rule) = by_rule else {
        // Blame the environment only for a clear error, since that turns a failed case into an errored one.
        let is_evidence = problem.gravity >= Gravity::Error
            || (problem.gravity != Gravity::Doubtful && reported.blame() == super::Blame::Product);
        return is_evidence.then_some(reported);
    };
    let is_quoted = problem.messages.first().is_some_and(|message| by_rule.message.contains(message));
    let (is_error, is_anothers) = (problem.gravity >= Gravity::Error, reported.component != by_rule.component);
    Some(match problem.gravity {
        _ if is_symptom && is_error && is_anothers && problem.names_component && is_quoted => reported,
        _ if is_quoted || !(is_symptom || is_error) => by_rule,
        Gravity::Doubtful | Gravity::Waiting => by_rule,
        _ if is_symptom && is_error && (specific_cause(problem).is_some() || is_anothers) => reported,
        _ if is_symptom && is_error => Diagnosis { message: reported.message, ..by_rule },
        _ => Diagnosis { message: format!("{}; {problem}", by_rule.message), ..by_rule },
    })
}

fn diagnosis(problem: &Problem) -> Diagnosis {
    let path: Vec<_> = problem.path.iter().map(|key| format!("{} {}", key.kind, key.name)).collect();
    let evidence = if path.is_empty() {
        problem.to_string()
    } else {
        format!("{problem}; it holds up {}", path.into_iter().rev().collect::<Vec<_>>().join(" < "))
    };
    let is_environment =
        [Component::Storage, Component::Capacity, Component::Network, Component::Node].contains(&problem.component);
    let unnamed = if is_environment { Cause::EnvironmentReportsError } else { Cause::ComponentReportsError };
    Diagnosis::of(specific_cause(problem).unwrap_or(unnamed), evidence).or_blaming(|| problem.component)
}

/// The specific cause that fits the problem, if there is one. Its remedy is more useful than a generic cause's.
fn specific_cause(problem: &Problem) -> Option<Cause> {
    let is_error = problem.gravity >= Gravity::Error;
    Some(match (problem.object.kind.as_str(), problem.component, problem.reason.as_str()) {
        (_, Component::Hypershift, _) if problem.object.kind == "HostedCluster" => Cause::ControlPlaneUnavailable,
        _ if !is_error => return None,
        _ if problem.messages.iter().any(|message| message.contains("failed calling webhook")) => {
            Cause::WebhookUnreachable
        }
        (.., "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => Cause::ImageNotPulled,
        (.., "CrashLoopBackOff") if problem.is_operator => Cause::OperatorCrash,
        ("Pod", Component::Cdi, "CrashLoopBackOff" | "Error") | ("DataVolume", Component::Cdi, "Error") => {
            media::cause_of_import_error(&problem.messages.concat())
        }
        ("PersistentVolumeClaim", Component::Storage, _) => Cause::VolumeUnbound,
        ("VirtualMachine" | "VirtualMachineInstance", Component::Kubevirt, _) => Cause::VmNotStarting,
        ("BareMetalHost", Component::Metal3, _) => Cause::HostError,
        ("InfraEnv", Component::Assisted, _) => Cause::IsoNotCreated,
        (_, Component::Capacity, "Unschedulable" | "FailedScheduling")
            if problem.object.name.starts_with("virt-launcher-") =>
        {
            Cause::VmUnschedulable
        }
        _ => return None,
    })
}
