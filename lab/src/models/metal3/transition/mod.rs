//! The transitions of a BareMetalHost, as pure functions. `host.rs` gathers their input and carries out their result.

#[cfg(test)]
mod tests;

use bootproof_harness::api::Kind;
use bootproof_harness::api::metal3::{BareMetalHost, DETACHED_ANNOTATION, REBOOT_ANNOTATION};

use super::conditions::POWERING_OFF;
use super::ironic::Operation;
use crate::Fault;

/// The error type of a provisioned host that Ironic refuses to adopt.
pub(super) const NOT_ADOPTED: &str = "provisioned registration error";
/// A step of a deletion is given up after more errors than this.
const MOST_ERRORS_IN_DELETION: u32 = 3;

/// What a transition depends on, apart from the BareMetalHost itself.
#[derive(Default)]
pub(super) struct Facts<'a> {
    /// The operation that Ironic has begun for the host.
    pub(super) operation: Option<Operation>,
    /// Whether assisted-service is about to act on the host.
    pub(super) is_settling: bool,
    pub(super) faults: &'a [Fault],
}

/// What one reconcile does.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Wait,
    /// Enters a state at once.
    Enter(&'static str),
    /// Enters `unmanaged`, since the host has no BMC.
    LeaveUnmanaged,
    /// Registers the host with Ironic, and then enters `preparing`.
    Register,
    /// Enters `available`, on OpenShift once the host's PreprovisioningImage is ready.
    Prepare,
    /// Deploys what the spec asks for, and then enters `provisioned`.
    Deploy,
    /// Undoes the deployment, and then enters the state.
    Undeploy(&'static str),
    /// Changes the power, and keeps the state.
    ChangePower(Operation),
    /// Powers the host off, and then enters `deleting`.
    PowerOffForDeletion,
    Detach,
    Reattach,
    /// Reports [`NOT_ADOPTED`], and keeps the state.
    FailAdoption,
    RemoveFinalizers,
}

/// The URL of the image in the host's spec, or the empty string.
pub(super) fn image_url(host: &BareMetalHost) -> &str {
    host.spec.image.as_ref().map(|image| image.url.as_str()).unwrap_or_default()
}

pub(super) fn next_step(host: &BareMetalHost, facts: &Facts) -> Step {
    let (spec, status, has) = (&host.spec, &host.status, |fault| facts.faults.contains(&fault));
    let (state, image) = (status.provisioning.state.as_str(), image_url(host));
    let is_detached = host.annotation(DETACHED_ANNOTATION).is_some() && matches!(state, "available" | "provisioned");
    let was_detached = status.operational_status == "detached";
    let wants_deployment = !image.is_empty() || spec.custom_deploy.is_some();
    match state {
        "deleting" if has(Fault::FinalizerStuck) => Step::Wait,
        "deleting" => Step::RemoveFinalizers,
        // A host that is detached or not registered is deleted without being powered off.
        _ if host.is_deleting() && (is_detached || matches!(state, "" | "registering" | "unmanaged")) => {
            Step::Enter("deleting")
        }
        "provisioning" | "provisioned" if host.is_deleting() => Step::Enter("deprovisioning"),
        "preparing" | "available" if host.is_deleting() => Step::Enter(POWERING_OFF),
        POWERING_OFF | "deprovisioning" if host.is_deleting() && status.error_count > MOST_ERRORS_IN_DELETION => {
            Step::Enter("deleting")
        }
        POWERING_OFF if has(Fault::BmcDeletedFirst) => Step::Wait,
        POWERING_OFF => Step::PowerOffForDeletion,

        _ if is_detached && was_detached && has(Fault::DetachedHostManaged) => power_step(host, facts),
        _ if is_detached => Step::Detach,
        // The operator registers the host afresh without its live ISO, and Ironic then refuses to adopt it.
        "provisioned" if was_detached && !image.is_empty() => Step::FailAdoption,
        _ if was_detached => Step::Reattach,
        "" | "unmanaged" if spec.bmc.address.is_empty() => Step::LeaveUnmanaged,
        "" | "unmanaged" => Step::Enter("registering"),
        "registering" => Step::Register,
        "preparing" => Step::Prepare,
        // Ironic locks a node while it changes the power.
        "available" if spec.online && wants_deployment && facts.operation.is_none() => Step::Enter("provisioning"),
        "provisioning" | "provisioned" if !wants_deployment => Step::Enter("deprovisioning"),
        "provisioning" => Step::Deploy,
        "provisioned" if image != status.provisioning.image.url => Step::Enter("deprovisioning"),
        "deprovisioning" => Step::Undeploy(if host.is_deleting() { POWERING_OFF } else { "available" }),
        _ if facts.is_settling || status.error_type == NOT_ADOPTED => Step::Wait,
        _ => power_step(host, facts),
    }
}

/// Makes the power follow `spec.online` and the reboot annotations.
fn power_step(host: &BareMetalHost, facts: &Facts) -> Step {
    let is_provisioned = host.status.provisioning.state == "provisioned";
    let mut annotations = host.metadata.annotations.iter().flat_map(|annotations| annotations.keys());
    let is_held_off = is_provisioned && annotations.any(|key| key.starts_with("reboot.metal3.io/"));
    let wants_power = host.spec.online && !is_held_off;
    let wants_reboot =
        host.annotation(REBOOT_ANNOTATION).is_some() && !facts.faults.contains(&Fault::HostRebootIgnored);
    match &facts.operation {
        Some(begun @ (Operation::Power(_) | Operation::Reboot)) => Step::ChangePower(begun.clone()),
        _ if is_provisioned && wants_power && wants_reboot => Step::ChangePower(Operation::Reboot),
        _ if wants_power != host.status.powered_on => Step::ChangePower(Operation::Power(wants_power)),
        _ => Step::Wait,
    }
}
