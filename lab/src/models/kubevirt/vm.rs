//! The VirtualMachine controller: run strategies, queued starts and stops, and `printableStatus`.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use crate::controller::{Action, done};
use crate::node::Task;
use crate::objects::{amend, conditions, emit, object, owned_by, set_status};

pub(super) async fn reconcile(task: Task, vm: VirtualMachine) -> Result<Action> {
    let vmi = task.kube.get::<VirtualMachineInstance>(vm.namespace(), vm.name()).await?;
    if vm.is_deleting() {
        return done();
    }
    let strategy = vm.spec.strategy();
    let mut queue = vm.json["status"]["stateChangeRequests"].as_array().cloned().unwrap_or_default();
    let (mut should_start, mut should_stop) = (false, false);
    match (vm.status.state_change_requests.first(), &vmi) {
        (Some(stop), Some(vmi)) if stop.action == "Stop" && stop.uid == vmi.uid() => should_stop = true,
        (Some(start), None) if start.action == "Start" => should_start = true,
        (Some(start), Some(vmi)) if start.action == "Start" && (vmi.status.has_ended() || vmi.is_deleting()) => {
            should_stop = true
        }
        (Some(_), _) => drop(queue.remove(0)),
        (None, None) => {
            should_start = strategy == "Always"
                || (matches!(strategy, "RerunOnFailure" | "Once") && vm.status.run_strategy != strategy)
        }
        (None, Some(vmi)) => {
            should_stop =
                strategy == "Halted" || (matches!(strategy, "Always" | "RerunOnFailure") && vmi.status.has_ended());
            if strategy == "RerunOnFailure" && vmi.status.phase == "Failed" {
                queue.push(json!({"action": "Start"}));
            }
        }
    }
    if should_start {
        // The new VMI brings the next reconcile, which writes the status.
        return start(&task, &vm).await.and_then(|()| done());
    }
    if let Some(vmi) = vmi.as_ref().filter(|vmi| !vmi.is_deleting()) {
        if should_stop {
            task.kube
                .delete_with(
                    VirtualMachineInstance::RESOURCE,
                    vm.namespace(),
                    vm.name(),
                    json!({"preconditions": {"uid": vmi.uid()}}),
                )
                .await?;
        } else {
            let (cold, hot) = (volumes(&vmi.json["spec"], false), volumes(&vm.json["spec"]["template"]["spec"], true));
            if hot != volumes(&vmi.json["spec"], true) {
                amend(&task.kube, vmi, json!({"spec": {"volumes": ([cold, hot].concat())}})).await?;
            }
        }
    }
    set_status(&task.kube, &vm, status(&task, &vm, vmi.as_ref(), queue).await?).await?;
    done()
}

async fn start(task: &Task, vm: &VirtualMachine) -> Result<()> {
    // Upstream's mutating webhook adds the finalizer.
    let metadata = json!({"labels": vm.spec.template.metadata.labels, "finalizers": [super::vmi::FINALIZER]});
    let body = json!({"metadata": metadata, "spec": instance_spec(vm)});
    task.kube.create(&owned_by(vm, object::<VirtualMachineInstance>(vm.namespace(), vm.name(), body))).await?;
    emit(
        &task.kube,
        vm,
        "Normal",
        "SuccessfulCreate",
        "Started the virtual machine by creating the new virtual machine instance",
    )
    .await;
    Ok(())
}

fn instance_spec(vm: &VirtualMachine) -> Value {
    let mut spec = vm.json["spec"]["template"]["spec"].clone();
    if vm.spec.template.spec.domain.firmware.uuid.is_empty() {
        spec["domain"]["firmware"]["uuid"] = vm.uid().into();
    }
    spec
}

/// The hotpluggable volumes of a spec, or the others.
fn volumes(spec: &Value, hotpluggable: bool) -> Vec<Value> {
    let is_hotpluggable = |volume: &Value| {
        volume["dataVolume"]["hotpluggable"] == true || volume["persistentVolumeClaim"]["hotpluggable"] == true
    };
    spec["volumes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|volume| is_hotpluggable(volume) == hotpluggable)
        .cloned()
        .collect()
}

async fn status(
    task: &Task,
    vm: &VirtualMachine,
    vmi: Option<&VirtualMachineInstance>,
    queue: Vec<Value>,
) -> Result<Value> {
    let is_ready = vmi.is_some_and(|vmi| vmi.status.conditions.is_true("Ready"));
    let mut states =
        vec![("Ready", is_ready, vmi.map_or("VMINotExists", |vmi| vmi.status.conditions.reason("Ready")), "")];
    let wanted = instance_spec(vm);
    if vmi.is_some_and(|vmi| {
        vmi.json["spec"]["domain"] != wanted["domain"] || volumes(&vmi.json["spec"], false) != volumes(&wanted, false)
    }) {
        states.push(("RestartRequired", true, "", "a non-live-updatable field was changed in the template spec"));
    }
    Ok(json!({
        "created": vmi.is_some(),
        "ready": is_ready,
        "runStrategy": vm.spec.strategy(),
        "printableStatus": printable_status(task, vm, vmi).await?,
        "conditions": conditions(&vm.status.conditions, states),
        "stateChangeRequests": queue,
    }))
}

async fn printable_status(
    task: &Task,
    vm: &VirtualMachine,
    vmi: Option<&VirtualMachineInstance>,
) -> Result<&'static str> {
    match vmi {
        Some(vmi) if vmi.is_deleting() && !vmi.status.has_ended() => return Ok("Stopping"),
        Some(vmi) if vmi.status.phase == "Running" => return Ok("Running"),
        _ => {}
    }
    let is_starting = vmi.is_some_and(|vmi| !vmi.status.has_ended());
    let mut status = if is_starting { "Starting" } else { "Stopped" };
    for name in vm.spec.template.spec.data_volumes() {
        match task.kube.get::<DataVolume>(vm.namespace(), name).await?.map(|volume| volume.status) {
            None if is_starting => return Ok("ErrorPvcNotFound"),
            Some(volume) if volume.phase == "Failed" || volume.conditions.reason("Running") == "Error" => {
                return Ok("DataVolumeError");
            }
            Some(volume) if !matches!(volume.phase.as_str(), "Succeeded" | "WaitForFirstConsumer") => {
                status = "Provisioning"
            }
            _ => {}
        }
    }
    Ok(status)
}
