//! Joins what the cluster itself reports to what the rules have found.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis, media};
use crate::Component;
use crate::trace::{Finding, Gravity, Trace};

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

pub(super) fn deepen(inquiry: &Inquiry, by_rule: Option<Diagnosis>) -> Option<Diagnosis> {
    let Some(Trace { finding: Some(finding), symptom, .. }) = inquiry.trace() else { return by_rule };
    let is_symptom = by_rule.as_ref().is_some_and(|found| SYMPTOMS.iter().any(|cause| cause.id() == found.id));
    // A step that saw something wrong was not waiting, so what lies behind its object need not be the reason.
    if !is_symptom && !inquiry.failure.origin().is_some_and(|origin| origin.timed_out) {
        return by_rule;
    }
    let mut reported = diagnosis(finding);
    reported.message.extend(symptom.iter().map(|symptom| format!("; and {symptom}")));
    let Some(by_rule) = by_rule else {
        // A failure becomes an error of the environment only on a plain error.
        let is_evidence = finding.gravity >= Gravity::Error
            || (finding.gravity != Gravity::Doubtful && reported.blame() == super::Blame::Product);
        return is_evidence.then_some(reported);
    };
    let is_quoted = finding.messages.first().is_some_and(|message| by_rule.message.contains(message));
    let (is_error, is_anothers) = (finding.gravity >= Gravity::Error, reported.component != by_rule.component);
    Some(match finding.gravity {
        _ if is_symptom && is_error && is_anothers && finding.names_component && is_quoted => reported,
        _ if is_quoted || !(is_symptom || is_error) => by_rule,
        Gravity::Doubtful | Gravity::Waiting => by_rule,
        _ if is_symptom && is_error && (named(finding).is_some() || is_anothers) => reported,
        _ if is_symptom && is_error => Diagnosis { message: reported.message, ..by_rule },
        _ => Diagnosis { message: format!("{}; {finding}", by_rule.message), ..by_rule },
    })
}

fn diagnosis(finding: &Finding) -> Diagnosis {
    let path: Vec<_> = finding.path.iter().map(|key| format!("{} {}", key.kind, key.name)).collect();
    let evidence = if path.is_empty() {
        finding.to_string()
    } else {
        format!("{finding}; it holds up {}", path.into_iter().rev().collect::<Vec<_>>().join(" < "))
    };
    let is_environment =
        [Component::Storage, Component::Capacity, Component::Network, Component::Node].contains(&finding.component);
    let unnamed = if is_environment { Cause::EnvironmentReportsError } else { Cause::ComponentReportsError };
    Diagnosis::of(named(finding).unwrap_or(unnamed), evidence).or_by(|| finding.component)
}

/// The named cause that fits, which has a better remedy.
fn named(finding: &Finding) -> Option<Cause> {
    let is_error = finding.gravity >= Gravity::Error;
    Some(match (finding.object.kind.as_str(), finding.component, finding.reason.as_str()) {
        (_, Component::Hypershift, _) if finding.object.kind == "HostedCluster" => Cause::ControlPlaneUnavailable,
        _ if !is_error => return None,
        _ if finding.messages.iter().any(|message| message.contains("failed calling webhook")) => {
            Cause::WebhookUnreachable
        }
        (.., "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => Cause::ImageNotPulled,
        (.., "CrashLoopBackOff") if finding.is_operator => Cause::OperatorCrash,
        ("Pod", Component::Cdi, "CrashLoopBackOff" | "Error") | ("DataVolume", Component::Cdi, "Error") => {
            media::cause_of_import_error(&finding.messages.concat())
        }
        ("PersistentVolumeClaim", Component::Storage, _) => Cause::VolumeUnbound,
        ("VirtualMachine" | "VirtualMachineInstance", Component::Kubevirt, _) => Cause::VmNotStarting,
        ("BareMetalHost", Component::Metal3, _) => Cause::HostError,
        ("InfraEnv", Component::Assisted, _) => Cause::IsoNotCreated,
        (_, Component::Capacity, "Unschedulable" | "FailedScheduling")
            if finding.object.name.starts_with("virt-launcher-") =>
        {
            Cause::VmUnschedulable
        }
        _ => return None,
    })
}
