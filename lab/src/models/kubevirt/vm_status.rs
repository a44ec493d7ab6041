//! A VirtualMachine's status: the conditions that it copies from its VMI, and `printableStatus`.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use super::status::{retain_conditions, set_condition};
use super::template::needs_restart;
use super::volumes::data_volumes;
use crate::runtime::Task;

/// The status after `step`. `vmi` is from before that step, as it is in upstream's cache.
pub(super) async fn of(
    task: &Task,
    vm: &VirtualMachine,
    vmi: Option<&VirtualMachineInstance>,
    step: Step,
) -> Result<Value> {
    let volumes = data_volumes(task, vm.namespace(), &vm.spec.template.spec).await?;
    let mut status = json!({
        "created": vmi.is_some(),
        "ready": vmi.is_some_and(|vmi| vmi.status.conditions.is_true("Ready")),
        "printableStatus": printable(vm, vmi, step, &volumes),
        "conditions": vm.json["status"]["conditions"],
    });
    if vmi.is_some() || !vm.status.run_strategy.is_empty() {
        status["runStrategy"] = vm.spec.strategy().into();
    }
    let Some(vmi) = vmi else {
        // The conditions that were copied from the last VMI stay until there is a new VMI.
        set_condition(&mut status, "Ready", false, "VMINotExists", "VMI does not exist");
        retain_conditions(&mut status, |name| name != "RestartRequired" || step != Step::Start);
        return Ok(status);
    };
    let (copied, is_outdated) = (&vmi.status.conditions, needs_restart(vm, vmi));
    if copied.get("Ready").is_none() {
        set_condition(&mut status, "Ready", false, "VMIConditionMissing", "VMI is missing the Ready condition");
    }
    for condition in &copied.0 {
        let is_true = condition.status == "True";
        set_condition(&mut status, &condition.r#type, is_true, &condition.reason, &condition.message);
    }
    retain_conditions(&mut status, |name| {
        name == "Ready" || copied.get(name).is_some() || (name == "RestartRequired" && is_outdated)
    });
    if is_outdated {
        let message = "a non-live-updatable field was changed in the template spec";
        set_condition(&mut status, "RestartRequired", true, "", message);
    }
    Ok(status)
}

/// The VM's `printableStatus`: the first state that applies, in upstream's order.
fn printable(
    vm: &VirtualMachine,
    vmi: Option<&VirtualMachineInstance>,
    step: Step,
    volumes: &[DataVolume],
) -> &'static str {
    let live = vmi.filter(|vmi| !vmi.status.has_ended());
    let any_volume = |test: fn(&DataVolume) -> bool| volumes.iter().any(test);
    let is_starting = live.is_some() || step == Step::Start;
    let states = [
        ("Terminating", vm.is_deleting()),
        ("Stopping", live.is_some_and(|vmi| vmi.is_deleting() || step == Step::Stop)),
        ("Running", live.is_some_and(|vmi| vmi.status.phase == "Running")),
        ("ErrorPvcNotFound", vmi.is_some_and(|vmi| vmi.status.conditions.is_false("Synchronized"))),
        ("DataVolumeError", any_volume(|volume| volume.status.conditions.reason("Running") == "Error")),
        ("Provisioning", any_volume(|volume| !matches!(&*volume.status.phase, "Succeeded" | "WaitForFirstConsumer"))),
        ("WaitingForVolumeBinding", is_starting && any_volume(|volume| volume.status.phase != "Succeeded")),
        ("Starting", is_starting),
    ];
    states.into_iter().find(|(_, applies)| *applies).map_or("Stopped", |(state, _)| state)
}

/// What one reconcile does to the VM's VMI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Start,
    Stop,
    Stay,
}
