//! Finds what blocks the deletion of an object.

use serde_json::Value;

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis};
use crate::api::Kind;
use crate::api::bmc::VirtualMachineBmc;
use crate::api::capi::{AgentMachine, Machine};
use crate::api::metal3::BareMetalHost;
use crate::timeline::{Event, Key};
use crate::trace::components::named_by;
use crate::{Budget, Component};

pub(super) fn obstacle(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.waited_for(&[Budget::Removal]).then_some(())?;
    bmc_deleted_first(inquiry)
        .or_else(|| hook(inquiry))
        .or_else(|| agent_machine(inquiry))
        .or_else(|| finalizer(inquiry))
}

fn bmc_deleted_first(inquiry: &Inquiry) -> Option<Diagnosis> {
    let has_lost_its_bmc = |host: &&BareMetalHost| {
        let (namespace, name) = (host.namespace(), host.name());
        host.is_deleting()
            && inquiry.get::<VirtualMachineBmc>(namespace, name).is_none()
            && !inquiry.versions::<VirtualMachineBmc>(namespace, name).is_empty()
    };
    let host = inquiry.all::<BareMetalHost>().into_iter().find(has_lost_its_bmc)?;
    let status = &host.status;
    Some(Diagnosis::of(
        Cause::BmcDeletedFirst,
        format!(
            "BareMetalHost {} is {} and its VirtualMachineBMC is gone: \"{}\"",
            host.name(),
            status.provisioning.state,
            status.error_message
        ),
    ))
}

fn hook(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.all::<Machine>().into_iter().find_map(|machine| {
        let deleting = machine
            .status
            .conditions
            .get("Deleting")
            .filter(|deleting| deleting.reason == "WaitingForPreTerminateHook")?;
        let hook = machine
            .metadata
            .annotations
            .iter()
            .flatten()
            .map(|(key, _)| key)
            .find(|key| key.starts_with("pre-terminate."))?;
        Some(Diagnosis::of(Cause::MachineHookStuck, format!("Machine {} has {deleting}, for {hook}", machine.name())))
    })
}

/// Finds a finalizer on an awaited Machine's AgentMachine. Cluster API keeps the Machine until that is gone.
fn agent_machine(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.all::<Machine>().into_iter().filter(|machine| inquiry.awaits(*machine)).find_map(|machine| {
        let infra = inquiry.get::<AgentMachine>(machine.namespace(), &machine.spec.infrastructure_ref.name)?;
        let finalizer = infra.finalizers().first().filter(|_| infra.is_deleting())?;
        let evidence = format!("Machine {} waits for its AgentMachine, which is held by {finalizer}", machine.name());
        Some(Diagnosis::of(Cause::FinalizerStuck, evidence).blaming(named_by(finalizer).unwrap_or(Component::Unknown)))
    })
}

/// Finds the finalizer that blocks a deletion. One that no known operator owns is blamed first, even if it is on
/// another object in the awaited namespace.
fn finalizer(inquiry: &Inquiry) -> Option<Diagnosis> {
    let mut held = Vec::new();
    for entry in inquiry.history.all_live(inquiry.end) {
        let Event::Object { key, object, .. } = &entry.event else { continue };
        let object = object.parse();
        if object["metadata"]["deletionTimestamp"].is_string() {
            let is_awaited = inquiry.awaits_key(key);
            held.extend(
                finalizers(&object).map(|finalizer| (named_by(finalizer), is_awaited, key, finalizer.to_owned())),
            );
        }
    }
    let awaited = inquiry.failure.origin().map_or(&[][..], |origin| &origin.awaited);
    let is_near = |key: &Key| {
        let is_beside = |other: &Key| key == other || [&other.namespace, &other.name].contains(&&key.namespace);
        let is_reached = inquiry.trace().is_some_and(|trace| trace.states.iter().any(|(other, _)| other == key));
        awaited.is_empty() || is_reached || awaited.iter().any(is_beside)
    };
    let foreign = held.iter().filter(|(_, _, key, _)| is_near(key)).find(|(owner, .., finalizer)| {
        owner.is_none() && !finalizer.contains("kubernetes.io/") && finalizer != "foregroundDeletion"
    });
    let (owner, _, key, finalizer) = foreign.or_else(|| held.iter().find(|(_, is_awaited, ..)| *is_awaited))?;
    Some(
        Diagnosis::of(
            Cause::FinalizerStuck,
            format!("{} {} is being deleted, and is held by {finalizer}", key.kind, key.name),
        )
        .blaming(owner.unwrap_or(Component::Unknown)),
    )
}

/// An object's finalizers. For a Namespace these include the finalizers of its contents, which a condition lists.
fn finalizers(object: &Value) -> impl Iterator<Item = &str> {
    let own = object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let remaining = conditions
        .filter(|condition| condition["type"] == "NamespaceFinalizersRemaining" && condition["status"] == "True");
    own.chain(remaining.filter_map(|condition| Some(condition["message"].as_str()?.rsplit_once("remaining: ")?.1)))
}
