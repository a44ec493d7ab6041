//! The VirtualMachine controller: run strategies, queued starts and stops, and hotplugged volumes.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use super::status::volume_status;
use super::template::{instance_spec, volumes};
use super::vm_status::Step;
use super::{VM_CONTROLLER_FINALIZER, VMI_FINALIZER, vm_status};
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, emit, object, owned_by, patch_if_changed, remove_finalizer, set_status};

pub(super) async fn reconcile(task: Task, vm: VirtualMachine) -> Result<Action> {
    let kube = &task.kube;
    let vmi = kube.get::<VirtualMachineInstance>(vm.namespace(), vm.name()).await?;
    if vm.is_deleting() && vmi.is_none() {
        return remove_finalizer(kube, &vm, VM_CONTROLLER_FINALIZER).await.and_then(|()| done());
    }
    if add_finalizer(kube, &vm, VM_CONTROLLER_FINALIZER).await? {
        return done();
    }
    let (step, queue) = decide(&vm, vmi.as_ref());
    match (step, vmi.as_ref().filter(|vmi| !vmi.is_deleting())) {
        (Step::Start, _) => start(&task, &vm).await?,
        (Step::Stop, Some(vmi)) => {
            let options = json!({"preconditions": {"uid": vmi.uid()}});
            kube.delete_with(VirtualMachineInstance::RESOURCE, vm.namespace(), vm.name(), options).await?;
        }
        (Step::Stay, Some(vmi)) if vmi.status.phase == "Running" => hotplug(&task, &vm, vmi).await?,
        _ => {}
    }
    let mut status = vm_status::of(&task, &vm, vmi.as_ref(), step).await?;
    status["stateChangeRequests"] = queue.into();
    set_status(kube, &vm, status).await?;
    if let Some(vmi) = vmi.filter(|vmi| vmi.status.has_ended()) {
        remove_finalizer(kube, &vmi, VM_CONTROLLER_FINALIZER).await?;
    }
    done()
}

/// The next step, and the start and stop requests that remain after it.
fn decide(vm: &VirtualMachine, vmi: Option<&VirtualMachineInstance>) -> (Step, Vec<Value>) {
    let strategy = vm.spec.strategy();
    let mut queue = vm.json["status"]["stateChangeRequests"].as_array().cloned().unwrap_or_default();
    let step = match (vm.status.state_change_requests.first(), vmi) {
        _ if vm.is_deleting() => Step::Stop,
        (Some(stop), Some(vmi)) if stop.action == "Stop" && stop.uid == vmi.uid() => Step::Stop,
        (Some(start), None) if start.action == "Start" => Step::Start,
        (Some(start), Some(vmi)) if start.action == "Start" && (vmi.status.has_ended() || vmi.is_deleting()) => {
            Step::Stop
        }
        (Some(_), _) => {
            queue.remove(0);
            if vmi.is_none() && strategy == "Always" { Step::Start } else { Step::Stay }
        }
        (None, None) if strategy == "Always" => Step::Start,
        (None, None) if matches!(strategy, "RerunOnFailure" | "Once") && vm.status.run_strategy != strategy => {
            Step::Start
        }
        (None, Some(_)) if strategy == "Halted" => Step::Stop,
        (None, Some(vmi)) if matches!(strategy, "Always" | "RerunOnFailure") && vmi.status.has_ended() => {
            if strategy == "RerunOnFailure" && vmi.status.phase == "Failed" && !vmi.is_deleting() {
                queue.push(json!({"action": "Start"}));
            }
            Step::Stop
        }
        (None, _) => Step::Stay,
    };
    (step, queue)
}

async fn start(task: &Task, vm: &VirtualMachine) -> Result<()> {
    // Upstream's mutating webhook adds the second finalizer and the phase.
    let finalizers = [VM_CONTROLLER_FINALIZER, VMI_FINALIZER];
    let metadata = json!({"labels": vm.spec.template.metadata.labels, "finalizers": finalizers});
    let body = json!({"metadata": metadata, "spec": instance_spec(vm), "status": {"phase": "Pending"}});
    task.kube.create(&owned_by(vm, object::<VirtualMachineInstance>(vm.namespace(), vm.name(), body))).await?;
    let message = "Started the virtual machine by creating the new virtual machine instance";
    emit(&task.kube, vm, "Normal", "SuccessfulCreate", message).await;
    Ok(())
}

/// Copies the template's hotpluggable volumes to the VMI. A replacement waits until the old volume is unplugged.
async fn hotplug(task: &Task, vm: &VirtualMachine, vmi: &VirtualMachineInstance) -> Result<()> {
    let (plugged, mut wanted) = (volumes(&vmi.json["spec"], true), volumes(&vm.json["spec"]["template"]["spec"], true));
    wanted.retain(|volume| {
        plugged.contains(volume) || volume_status(vmi, volume["name"].as_str().unwrap_or_default()).is_none()
    });
    if wanted != plugged {
        let all = [volumes(&vmi.json["spec"], false), wanted].concat();
        patch_if_changed(&task.kube, vmi, json!({"spec": {"volumes": all}})).await?;
    }
    Ok(())
}
