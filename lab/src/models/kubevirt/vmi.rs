//! The VirtualMachineInstance controller. It takes a VMI as far as `Scheduled`, and the node takes it from there.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Pod, pod_is_ready, pod_node, pod_phase};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use super::status::{retain_conditions, set_condition, set_phase};
use super::volumes::{self, State};
use super::{VM_CONTROLLER_FINALIZER, VMI_FINALIZER, pods};
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, patch_if_changed, remove_finalizer};

pub(super) async fn reconcile(task: Task, vmi: VirtualMachineInstance) -> Result<Action> {
    let (kube, namespace) = (&task.kube, vmi.namespace());
    if !vmi.status.has_ended() && add_finalizer(kube, &vmi, VMI_FINALIZER).await? {
        return done();
    }
    let launcher = kube.get::<Pod>(namespace, &pods::launcher_name(&vmi)).await?;
    let temporary = kube.get::<Pod>(namespace, &pods::temporary_name(&vmi)).await?;
    if vmi.is_deleting() {
        for pod in launcher.iter().chain(&temporary).filter(|pod| !pod.is_deleting()) {
            kube.delete::<Pod>(namespace, pod.name()).await?;
        }
    }
    if vmi.status.has_ended() && launcher.is_none() && temporary.is_none() {
        return release(&task, &vmi).await.and_then(|()| done());
    }

    let mut status = vmi.json["status"].clone();
    let data_volumes = volumes::data_volumes(&task, namespace, &vmi.spec).await?;
    describe_readiness(&mut status, &vmi, launcher.as_ref(), &data_volumes);
    let phase = next_phase(&vmi, launcher.as_ref());
    if phase != "Pending" {
        retain_conditions(&mut status, |name| name != "Synchronized");
    }
    match (phase, &launcher) {
        ("Pending", _) if prepare(&task, &vmi, temporary.as_ref(), &mut status).await? => {
            // The new pod triggers the next reconcile, which writes the status.
            return kube.create(&pods::launcher(&task, &vmi)).await.map_err(Into::into).and_then(|()| done());
        }
        ("Scheduled" | "Running", Some(launcher)) => {
            status["nodeName"] = pod_node(launcher).into();
            status["volumeStatus"] = volumes::attach_all(&task, &vmi, launcher).await?.into();
        }
        _ => {}
    }
    if phase == "Pending" && data_volumes.iter().any(|volume| volume.status.phase == "WaitForFirstConsumer") {
        set_condition(&mut status, "Provisioning", true, "", "");
    } else if vmi.status.phase == "Scheduling" {
        retain_conditions(&mut status, |name| name != "Provisioning");
    }
    set_phase(&mut status, phase);
    // A VMI has no status subresource.
    patch_if_changed(kube, &vmi, json!({"status": status})).await?;
    done()
}

fn is_going_down(pod: &Pod) -> bool {
    pod.is_deleting() || matches!(pod_phase(pod), "Succeeded" | "Failed")
}

fn next_phase<'a>(vmi: &'a VirtualMachineInstance, launcher: Option<&Pod>) -> &'a str {
    match (vmi.status.phase.as_str(), launcher) {
        ("" | "Pending", Some(_)) => "Scheduling",
        ("" | "Pending", None) if vmi.is_deleting() => "Failed",
        ("" | "Pending", None) => "Pending",
        ("Scheduling", Some(pod)) if is_going_down(pod) => "Failed",
        ("Scheduling", Some(pod)) if pod_is_ready(pod) && !vmi.is_deleting() => "Scheduled",
        ("Scheduling" | "Scheduled" | "Running", None) => "Failed",
        (phase, _) => phase,
    }
}

/// Gets the volumes bound through a temporary pod. Returns whether they are ready, so that the launcher pod can be
/// created.
async fn prepare(
    task: &Task,
    vmi: &VirtualMachineInstance,
    temporary: Option<&Pod>,
    status: &mut Value,
) -> Result<bool> {
    let mut states = Vec::new();
    for volume in vmi.spec.volumes.iter().filter(|volume| !volume.is_hotpluggable()) {
        states.push((volumes::state(task, vmi.namespace(), volume).await?, volume.claim().unwrap_or_default()));
    }
    let needs_consumer = states.iter().any(|(state, _)| *state == State::WaitsForConsumer);
    match (states.into_iter().min().unwrap_or((State::Ready, "")), temporary) {
        ((State::Missing, claim), _) => {
            let message = format!("PVC {}/{claim} does not exist, waiting for it to appear", vmi.namespace());
            set_condition(status, "Synchronized", false, "FailedPvcNotFound", &message);
            return Ok(false);
        }
        (_, Some(pod)) if !needs_consumer && is_going_down(pod) => {
            volumes::delete_at_once(task, vmi.namespace(), pod.name()).await?
        }
        ((State::WaitsForConsumer, _), None) => task.kube.create(&pods::temporary(task, vmi)).await?,
        ((State::Ready, _), None) => return Ok(true),
        _ => {}
    }
    retain_conditions(status, |name| name != "Synchronized");
    Ok(false)
}

fn describe_readiness(
    status: &mut Value,
    vmi: &VirtualMachineInstance,
    launcher: Option<&Pod>,
    data_volumes: &[DataVolume],
) {
    let (reason, message) = match launcher {
        None => ("PodNotExists", "virt-launcher pod has not yet been scheduled"),
        Some(pod) if is_going_down(pod) => ("PodTerminating", "virt-launcher pod is terminating"),
        Some(_) if vmi.status.phase != "Running" => ("GuestNotRunning", "Guest VM is not reported as running"),
        Some(_) => ("", ""),
    };
    set_condition(status, "Ready", reason.is_empty(), reason, message);
    if !data_volumes.is_empty() {
        let are_ready = data_volumes.iter().all(|volume| volume.status.conditions.is_true("Ready"));
        let (reason, message) = match are_ready {
            true => ("AllDVsReady", "All of the VMI's DVs are bound and ready"),
            false => ("NotAllDVsReady", "Not all of the VMI's DVs are ready"),
        };
        set_condition(status, "DataVolumesReady", are_ready, reason, message);
    }
}

/// Removes the finalizer of a VMI that has ended and has no pods, and the VM controller's finalizer if the VM is gone.
async fn release(task: &Task, vmi: &VirtualMachineInstance) -> Result<()> {
    if vmi.finalizers().iter().any(|finalizer| finalizer == VMI_FINALIZER) {
        return remove_finalizer(&task.kube, vmi, VMI_FINALIZER).await;
    }
    match task.kube.get::<VirtualMachine>(vmi.namespace(), vmi.name()).await? {
        Some(_) => Ok(()),
        None => remove_finalizer(&task.kube, vmi, VM_CONTROLLER_FINALIZER).await,
    }
}
