//! A guest's volumes, and the phases through which virt-handler takes those that are hotplugged.

use std::path::PathBuf;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::PersistentVolumeClaim;
use bootproof_harness::api::kubevirt::{VirtualMachineInstance, Volume};
use serde_json::Value;

use crate::infra::qemu::{Machine, Monitor};
use crate::models::kubevirt::status::{is_mounted, volume_status};
use crate::runtime::{Task, storage};

/// Whether the guest could use the volume now.
fn is_available(vmi: &VirtualMachineInstance, volume: &Volume) -> bool {
    !volume.is_hotpluggable() || volume_status(vmi, &volume.name).is_some_and(is_mounted)
}

pub(super) fn are_mounted(vmi: &VirtualMachineInstance) -> bool {
    vmi.spec.volumes.iter().all(|volume| is_available(vmi, volume))
}

/// The image behind a disk, if the disk has a claim and the guest could use it now.
pub(super) async fn image(task: &Task, vmi: &VirtualMachineInstance, disk: &str) -> Result<Option<PathBuf>> {
    let volume = vmi.spec.volume(disk).filter(|volume| is_available(vmi, volume));
    let Some(name) = volume.and_then(Volume::claim) else { return Ok(None) };
    let claim = task.kube.get::<PersistentVolumeClaim>(vmi.namespace(), name).await?;
    Ok(claim.map(|claim| storage::disk_image(task, &claim)))
}

/// Inserts and ejects media until the running guest's CD-ROM drives match the VMI.
pub(super) async fn change_media(
    task: &Task,
    vmi: &VirtualMachineInstance,
    machine: &mut Machine,
    monitor: &mut Monitor,
) {
    for drive in machine.drives.iter_mut().filter(|drive| drive.is_cdrom) {
        let Ok(wanted) = image(task, vmi, &drive.name).await else { continue };
        if wanted != drive.image {
            match monitor.change_medium(&drive.name, wanted.as_deref()).await {
                Ok(()) => drive.image = wanted,
                Err(error) => task.log(error),
            }
        }
    }
}

/// The VMI's status, with each volume taken one step further. There is no `machine` until the guest runs.
pub(super) fn advanced(vmi: &VirtualMachineInstance, machine: Option<&Machine>) -> Value {
    let mut status = vmi.json["status"].clone();
    // virt-controller makes no attachment pod, and reports no error, until the node has given its SELinux context.
    status["selinuxContext"] = "none".into();
    for volume in status.get_mut("volumeStatus").and_then(Value::as_array_mut).into_iter().flatten() {
        let name = volume["name"].as_str().unwrap_or_default().to_owned();
        let target = machine.and_then(|machine| target(machine, &name));
        if let Some((phase, reason)) = next_phase(volume, vmi.spec.volume(&name).is_some(), target.is_some()) {
            (volume["phase"], volume["reason"]) = (phase.into(), reason.into());
        }
        volume["target"] = target.unwrap_or_default().into();
    }
    status
}

/// The name of the guest's device that holds the volume.
fn target(machine: &Machine, volume: &str) -> Option<String> {
    let drive = machine.drives.iter().find(|drive| drive.name == volume && drive.image.is_some())?;
    let mut on_same_bus = machine.drives.iter().filter(|other| other.is_cdrom == drive.is_cdrom).zip('a'..='z');
    let (_, letter) = on_same_bus.find(|(other, _)| other.name == volume)?;
    Some(format!("{}d{letter}", if drive.is_cdrom { 's' } else { 'v' }))
}

/// The next phase of a hotplugged volume, with its reason.
fn next_phase(volume: &Value, is_wanted: bool, is_in_guest: bool) -> Option<(&'static str, &'static str)> {
    let has_running_pod = volume.get("hotplugVolume")?["attachPodUID"].as_str().is_some_and(|uid| !uid.is_empty());
    match volume["phase"].as_str()? {
        _ if is_in_guest => Some(("Ready", "VolumeReady")),
        "AttachedToNode" if is_wanted && has_running_pod => Some(("MountedToPod", "VolumeMountedToPod")),
        "AttachedToNode" | "MountedToPod" | "Ready" if !is_wanted => {
            Some(("UnMountedFromPod", "VolumeUnMountedFromPod"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_hotplugged_volume_is_mounted_once_its_pod_runs_and_unmounted_once_the_guest_has_let_go() {
        for (phase, pod, is_wanted, is_in_guest, next) in [
            ("AttachedToNode", "", true, false, None),
            ("AttachedToNode", "uid", true, false, Some("MountedToPod")),
            ("MountedToPod", "uid", true, false, None),
            ("MountedToPod", "uid", true, true, Some("Ready")),
            ("Ready", "uid", false, true, Some("Ready")),
            ("Ready", "uid", false, false, Some("UnMountedFromPod")),
            ("Detaching", "uid", false, false, None),
        ] {
            let volume = json!({"phase": phase, "hotplugVolume": {"attachPodUID": pod}});
            assert_eq!(super::next_phase(&volume, is_wanted, is_in_guest).map(|(phase, _)| phase), next, "{volume}");
        }
        assert_eq!(super::next_phase(&json!({"name": "disk"}), true, true), None);
    }
}
