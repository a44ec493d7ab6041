//! A model of KubeVirt's virt-api and virt-controller. The launcher's stand-in runs the guests, which are real.
//!
//! Follows kubevirt/kubevirt v1.9.0: `pkg/virt-controller/watch/{vm,vmi}`, `pkg/virt-api/rest/lifecycle.go` and the
//! admitters. Every start is a new VMI, a guest's reboot keeps its VMI and that VMI's boot order, and start, stop and
//! restart are not idempotent.

mod admission;
pub(crate) mod api;
mod pods;
pub(crate) mod status;
mod template;
mod vm;
mod vm_status;
mod vmi;
mod volumes;

use anyhow::Result;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::VirtualMachineInstance;
use kube::api::DynamicObject;

use crate::runtime::Task;
use crate::runtime::controller::{Model, same_name, same_namespace};

/// Marks a launcher pod that runs no guest, and is scheduled only so that the VMI's volumes get bound.
pub(crate) const TEMPORARY_POD_ANNOTATION: &str = "kubevirt.io/ephemeral-provisioning";
/// The value of the label `kubevirt.io` on a pod that brings a hotplugged volume to the node.
pub(crate) const ATTACHMENT_POD: &str = "hotplug-disk";
/// A new value of this annotation on a VMI tells the launcher's stand-in to reset the guest.
pub(crate) const RESET_ANNOTATION: &str = "model.bootproof.io/reset";
/// The VM controller puts this finalizer on each VM and on each VMI that it starts.
const VM_CONTROLLER_FINALIZER: &str = "kubevirt.io/virtualMachineControllerFinalize";
/// This finalizer keeps a VMI until its pods are gone.
const VMI_FINALIZER: &str = "kubevirt.io/foregroundDeleteVirtualMachine";

pub(crate) async fn run_controllers(task: Task) -> Result<()> {
    let vms = Model::new(&task).watches::<VirtualMachineInstance>(same_name).watches::<DataVolume>(uses);
    let vmis = Model::new(&task)
        .watches::<Pod>(pods::belongs_to)
        .watches::<DataVolume>(uses)
        .watches::<PersistentVolumeClaim>(uses);
    task.set_ready();
    tokio::try_join!(vms.run(task.clone(), vm::reconcile), vmis.run(task.clone(), vmi::reconcile)).map(drop)
}

/// Whether a VM or a VMI has a disk on the DataVolume or claim.
fn uses(machine: &DynamicObject, storage: &DynamicObject) -> bool {
    let volumes = machine.data.pointer("/spec/template/spec/volumes").or(machine.data.pointer("/spec/volumes"));
    let is_it = |name: &serde_json::Value| name.as_str() == storage.metadata.name.as_deref();
    let mut volumes = volumes.and_then(|volumes| volumes.as_array()).into_iter().flatten();
    same_namespace(machine, storage)
        && volumes
            .any(|volume| is_it(&volume["dataVolume"]["name"]) || is_it(&volume["persistentVolumeClaim"]["claimName"]))
}
