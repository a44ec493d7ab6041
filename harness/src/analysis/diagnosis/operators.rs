//! Whether the pod of a component has crashed.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis};
use crate::Component;
use crate::api::builtin::{Pod, container_statuses, pod_is_ready};
use crate::api::{Kind, bmc};
use crate::trace::components::operator_in;

/// The component of a pod that keeps crashing, and a description with the container's termination message.
pub(crate) fn crashed(pod: &Pod) -> Option<(Component, String)> {
    let component = operator_in(pod.namespace(), pod.name())
        .map(|(component, _)| component)
        // A BMC's pod may crash because of its own VM, so it counts against KubeVirtBMC only if it cannot start at all.
        .or((pod.label(bmc::NAME_LABEL).is_some() && did_not_start(pod)).then_some(Component::Kubevirtbmc))
        .filter(|_| !pod_is_ready(pod) && !pod.is_deleting())?;
    let end = container_statuses(pod)
        .filter(|status| !status.ready)
        .find_map(|status| status.last_state.as_ref()?.terminated.as_ref())?;
    let words = end.message.as_ref().or(end.reason.as_ref()).map_or("", |words| words.trim());
    (end.exit_code != 0).then(|| (component, format!("pod {}/{} crashed: \"{words}\"", pod.namespace(), pod.name())))
}

/// Whether a container of the pod cannot be started at all. A kubelet backs off only after it has tried twice.
pub(crate) fn did_not_start(pod: &Pod) -> bool {
    container_statuses(pod).any(|status| {
        let waits_for = status.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
        let ended_with = status.last_state.as_ref().and_then(|state| state.terminated.as_ref()?.reason.as_deref());
        (waits_for, ended_with) == (Some("CrashLoopBackOff"), Some("StartError"))
    })
}

/// Diagnoses a crash of the pod that the failure is about. Other pods' crashes may be unrelated to this case.
pub(super) fn crash(inquiry: &Inquiry) -> Option<Diagnosis> {
    let is_meant = |pod: &&Pod| inquiry.awaits(*pod) && inquiry.failure.cause() == Some(Cause::OperatorCrash);
    let (component, evidence) = inquiry.all::<Pod>().into_iter().filter(is_meant).find_map(crashed)?;
    Some(Diagnosis::of(Cause::OperatorCrash, evidence).blaming(component))
}
