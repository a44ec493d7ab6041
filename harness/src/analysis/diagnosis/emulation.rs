//! Adds a note to a diagnosis if the guest is emulated. Emulation makes a guest many times slower, but does not prove a
//! cause.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis};
use crate::api::kubevirt::{KubeVirt, VirtualMachineInstance, uses_emulation};

/// The causes that the rules would also find for a guest that is only slow.
const OF_SLOW_GUESTS: &[Cause] = &[
    Cause::NoBoot,
    Cause::NoAgent,
    Cause::NotRediscovered,
    Cause::InstallStalled,
    Cause::NodeNeverJoined,
    Cause::NodeNotReady,
    Cause::OverBudget,
    Cause::Unexplained,
];

pub(super) fn mention(inquiry: &Inquiry, mut found: Diagnosis) -> Diagnosis {
    if OF_SLOW_GUESTS.iter().any(|cause| cause.id() == found.id) {
        let hosts = inquiry.named_hosts();
        let emulated = hosts.iter().find_map(|host| Some((&host.name, evidence(inquiry, host.running_instance()?)?)));
        if let Some((name, evidence)) = emulated {
            found.message += &format!("; {name} runs without KVM, and so many times slower: {evidence}");
        }
    }
    found
}

/// The evidence that a VMI is emulated. KubeVirt sets the VMI's condition only for a guest of another architecture, so
/// `useEmulation` is checked too.
fn evidence(inquiry: &Inquiry, vmi: &VirtualMachineInstance) -> Option<String> {
    match vmi.status.conditions.get("SoftwareEmulation").filter(|condition| condition.status == "True") {
        Some(condition) => Some(format!("its VMI has {condition}")),
        None => inquiry.all::<KubeVirt>().into_iter().any(uses_emulation).then(|| "KubeVirt has useEmulation".into()),
    }
}
