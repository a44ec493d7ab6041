//! A model of KubeVirt. Its guests are real.
//!
//! Follows kubevirt/kubevirt `d923fdb815`: `pkg/virt-controller/watch/{vm,vmi}`, `pkg/virt-api/rest/lifecycle.go` and
//! the admitters. Every start is a new VMI, a guest's reboot keeps its VMI and that VMI's boot order, and start, stop
//! and restart are not idempotent.

mod admission;
pub(super) mod api;
pub(super) mod launcher;
mod vm;
mod vmi;

use anyhow::Result;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::VirtualMachineInstance;
use kube::api::DynamicObject;

use crate::controller::{Model, owns, same_name, same_namespace};
use crate::node::Task;

pub(super) async fn run_controllers(task: Task) -> Result<()> {
    let vms = Model::new(&task).also::<VirtualMachineInstance>(same_name).also::<DataVolume>(uses);
    let vmis = Model::new(&task).also::<Pod>(owns).also::<DataVolume>(uses).also::<PersistentVolumeClaim>(uses);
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
