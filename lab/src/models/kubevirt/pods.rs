//! The pods that virt-controller makes for a VMI. Their names come from its UID, where upstream's are random.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Pod, pod_node};
use bootproof_harness::api::kubevirt::{
    CONSOLE_CONTAINER, CREATED_BY_LABEL, DOMAIN_ANNOTATION, VirtualMachineInstance, Volume,
};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{ATTACHMENT_POD, TEMPORARY_POD_ANNOTATION};
use crate::runtime::controller::owns;
use crate::runtime::objects::{owned_by, pod};
use crate::runtime::{Program, Task, leave_to_scheduler};

pub(super) fn launcher_name(vmi: &VirtualMachineInstance) -> String {
    format!("virt-launcher-{}-{}", vmi.name(), &vmi.uid()[..5])
}

pub(super) fn temporary_name(vmi: &VirtualMachineInstance) -> String {
    format!("virt-launcher-{}-t{}", vmi.name(), &vmi.uid()[..4])
}

pub(super) fn attachment_name(vmi: &VirtualMachineInstance, volume: &str) -> String {
    format!("{}{volume}", attachment_prefix(vmi.uid()))
}

fn attachment_prefix(vmi_uid: &str) -> String {
    format!("hp-volume-{}-", &vmi_uid[..8])
}

/// Whether a pod is one of the VMI's.
pub(super) fn belongs_to(vmi: &DynamicObject, pod: &DynamicObject) -> bool {
    let (uid, name) = (vmi.metadata.uid.as_deref(), pod.metadata.name.as_deref().unwrap_or_default());
    owns(vmi, pod) || uid.is_some_and(|uid| name.starts_with(&attachment_prefix(uid)))
}

pub(super) fn launcher(task: &Task, vmi: &VirtualMachineInstance) -> Value {
    let container = json!({"name": "compute"});
    let mut launcher = pod(vmi.namespace(), &launcher_name(vmi), Program::VirtLauncher, task.version(), container);
    launcher["metadata"]["labels"] = json!(vmi.labels());
    launcher["metadata"]["labels"]["kubevirt.io"] = "virt-launcher".into();
    launcher["metadata"]["labels"][CREATED_BY_LABEL] = vmi.uid().into();
    launcher["metadata"]["annotations"] = json!({DOMAIN_ANNOTATION: vmi.name()});
    launcher["spec"]["restartPolicy"] = "Never".into();
    launcher["spec"]["volumes"] = claims(vmi.spec.volumes.iter().filter(|volume| !volume.is_hotpluggable()));
    if vmi.spec.domain.devices.log_serial_console != Some(false) {
        let image = Program::VirtLauncher.image(task.version());
        launcher["spec"]["initContainers"] =
            json!([{"name": CONSOLE_CONTAINER, "image": image, "restartPolicy": "Always"}]);
    }
    leave_to_scheduler(task, owned_by(vmi, launcher), None)
}

/// A copy of the launcher pod that runs no guest, and is the first consumer of the VMI's volumes.
pub(super) fn temporary(task: &Task, vmi: &VirtualMachineInstance) -> Value {
    let mut pod = launcher(task, vmi);
    pod["metadata"]["name"] = temporary_name(vmi).into();
    pod["metadata"]["annotations"][TEMPORARY_POD_ANNOTATION] = "true".into();
    pod
}

/// The pod that holds a hotplugged volume on the launcher's node.
pub(super) fn attachment(task: &Task, vmi: &VirtualMachineInstance, launcher: &Pod, volume: &Volume) -> Value {
    let (name, container) = (attachment_name(vmi, &volume.name), json!({"name": ATTACHMENT_POD}));
    let mut attachment = pod(vmi.namespace(), &name, Program::VirtLauncher, task.version(), container);
    attachment["metadata"]["labels"] = json!({"kubevirt.io": ATTACHMENT_POD});
    attachment["spec"]["volumes"] = claims([volume]);
    leave_to_scheduler(task, owned_by(launcher, attachment), Some(pod_node(launcher)))
}

fn claims<'a>(volumes: impl IntoIterator<Item = &'a Volume>) -> Value {
    let claim =
        |volume: &Volume| Some(json!({"name": volume.name, "persistentVolumeClaim": {"claimName": volume.claim()?}}));
    volumes.into_iter().filter_map(claim).collect()
}
