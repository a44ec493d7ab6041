//! Why a host's image did not get into its volume, or that volume into its VM.

use super::inquiry::CaseHost;
use super::{Cause, Diagnosis};
use crate::Budget;
use crate::api::Kind;
use crate::api::builtin::{PersistentVolumeClaim, Pod, StorageClass, claim_lacks_class, pod_phase};
use crate::api::cdi::DataVolume;
use crate::api::kubevirt::DOMAIN_ANNOTATION;
use crate::timeline::{Entry, Event};

/// Finds inserted media on a volume that the VM's node cannot reach. KubeVirt's hotplug pod must run on that node, and
/// may be gone if Metal3 has given up.
pub(super) fn out_of_reach(host: &CaseHost) -> Option<Diagnosis> {
    let is_pod = |entry: &&Entry| matches!(&entry.event, Event::Object { key, .. } if key.kind == Pod::RESOURCE.kind);
    let holds_media = |pod: &&Pod| {
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        pod.namespace() == host.namespace
            && pod.label("kubevirt.io") == Some("hotplug-disk")
            && volumes
                .any(|volume| volume.persistent_volume_claim.as_ref().is_some_and(|it| it.claim_name == host.name))
    };
    let pod = host.inquiry.entries(0).rev().filter(is_pod).filter_map(Entry::object::<Pod>).find(holds_media)?;
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let refusal =
        conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?.message.as_ref()?;
    let evidence = format!("the pod that attaches the media of {} is unschedulable: \"{refusal}\"", host.name);
    refusal.contains("affinity").then(|| Diagnosis::of(Cause::MediaOutOfReach, evidence))
}

pub(super) fn import(host: &CaseHost) -> Option<Diagnosis> {
    // Inserted media have the VM's name, and Metal3 may have just ejected them in order to try again.
    let mut names = host.machine()?.spec.template.spec.data_volumes().chain([host.name.as_str()]);
    names.find_map(|name| unfinished(host, name))
}

pub(super) fn cause_of_import_error(error: &str) -> Cause {
    let known = [
        ("expected status code", Cause::IsoNotFound),
        ("x509:", Cause::IsoUntrusted),
        ("too small", Cause::VolumeTooSmall),
    ];
    known.iter().find(|(words, _)| error.contains(words)).map_or(Cause::ImportFailed, |(_, cause)| *cause)
}

fn has_launcher(host: &CaseHost) -> bool {
    let is_its_own =
        |pod: &Pod| pod.namespace() == host.namespace && pod.annotation(DOMAIN_ANNOTATION) == Some(&host.name);
    host.inquiry.all::<Pod>().into_iter().any(is_its_own)
}

fn unfinished(host: &CaseHost, name: &str) -> Option<Diagnosis> {
    let (inquiry, versions) = (host.inquiry, host.inquiry.versions::<DataVolume>(&host.namespace, name));
    let succeeded = versions.iter().rposition(|(_, volume)| volume.status.phase == "Succeeded");
    let attempts: Vec<_> =
        versions[succeeded.map_or(0, |index| index + 1)..].iter().map(|(_, volume)| &volume.status).collect();
    let latest = attempts.last()?;
    if let Some(error) = attempts.iter().rev().find_map(|status| status.import_error()) {
        let cause = cause_of_import_error(error);
        return Some(Diagnosis::of(cause, format!("the importer of {name} says: \"{error}\"")));
    }
    if let Some(bound) = latest.conditions.get("Bound").filter(|bound| bound.reason == "ErrClaimNotValid") {
        return Some(Diagnosis::of(Cause::NoStorageClass, format!("DataVolume {name} has {bound}")));
    }

    let claim = inquiry.versions::<PersistentVolumeClaim>(&host.namespace, name).pop().map(|(_, claim)| claim);
    if claim.is_some_and(claim_lacks_class) {
        return Some(Diagnosis::of(Cause::NoStorageClass, format!("the claim {name} has no StorageClass")));
    }

    let is_needed = name == host.name || !host.instances_since(0).is_empty();
    let has_worked = succeeded.is_some_and(|index| versions[index].0 > inquiry.since());
    if !is_needed || has_worked || !inquiry.waited_for(&[Budget::Import, Budget::FirstBoot, Budget::Discovery]) {
        return None;
    }
    let consequence =
        host.last_host_error().map(|error| format!("; so the BareMetalHost reported \"{error}\"")).unwrap_or_default();
    let importer = inquiry.versions::<Pod>(&host.namespace, &format!("importer-{name}")).pop();
    if importer.is_some_and(|(seq, pod)| seq > inquiry.since() && pod_phase(pod) == "Succeeded") {
        let evidence = format!("the importer of {name} succeeded, and its DataVolume is {}{consequence}", latest.phase);
        return Some(Diagnosis::of(Cause::ImportNotReconciled, evidence));
    }
    if attempts.iter().any(|status| status.conditions.is_true("Bound")) {
        return Some(Diagnosis::of(
            Cause::SlowImport,
            format!("DataVolume {name} was bound, and its import never ended{consequence}"),
        ));
    }
    let Some(claim) = claim else {
        return Some(Diagnosis::of(Cause::ImportNotReconciled, format!("DataVolume {name} got no claim{consequence}")));
    };
    // The scheduler selects a node for the claim as soon as a pod uses it, and KubeVirt makes that pod for a VM's disk.
    let has_consumer = claim.annotation("volume.kubernetes.io/selected-node").is_some();
    if latest.phase == "WaitForFirstConsumer" && !has_consumer && name != host.name && !has_launcher(host) {
        let evidence = format!("DataVolume {name} waits for its first consumer, and {} got no pod", host.name);
        return Some(Diagnosis::of(Cause::VmNotStarting, evidence));
    }
    let class = claim.spec.as_ref()?.storage_class_name.as_deref().unwrap_or_default();
    let mode = inquiry.get::<StorageClass>("", class).and_then(|class| class.volume_binding_mode.as_deref());
    Some(Diagnosis::of(
        Cause::VolumeUnbound,
        format!(
            "the claim {name} stayed Pending on StorageClass {class}, whose binding mode is {}{consequence}",
            mode.unwrap_or("unknown")
        ),
    ))
}
