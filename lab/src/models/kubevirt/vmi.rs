//! The VirtualMachineInstance controller: a launcher pod once the volumes are ready, and a phase that follows it.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, pod_is_ready, pod_phase};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::{
    CONSOLE_CONTAINER, CREATED_BY_LABEL, DOMAIN_ANNOTATION, VirtualMachineInstance, Volume,
};
use serde_json::{Value, json};

use crate::controller::{Action, done};
use crate::lab::Lab;
use crate::models::Program;
use crate::node::{NODE_NAME, Task, storage};
use crate::objects::{amend, conditions, hold, let_go, owned_by, pod};

pub(super) const FINALIZER: &str = "kubevirt.io/foregroundDeleteVirtualMachine";

pub(super) async fn reconcile(task: Task, vmi: VirtualMachineInstance) -> Result<Action> {
    if hold(&task.kube, &vmi, FINALIZER).await? {
        return done();
    }
    let pod_name = format!("virt-launcher-{}-{}", vmi.name(), &vmi.uid()[..5]);
    let launcher = task.kube.get::<Pod>(vmi.namespace(), &pod_name).await?;
    if vmi.is_deleting() {
        match &launcher {
            None => return let_go(&task.kube, &vmi, FINALIZER).await.and_then(|()| done()),
            Some(launcher) if !launcher.is_deleting() => task.kube.delete::<Pod>(vmi.namespace(), &pod_name).await?,
            Some(_) => {}
        }
    }
    let phase = match (&launcher, vmi.status.phase.as_str()) {
        (_, ended @ ("Succeeded" | "Failed")) => ended,
        (Some(launcher), _) if matches!(pod_phase(launcher), "Succeeded" | "Failed") => pod_phase(launcher),
        (Some(launcher), _) if pod_phase(launcher) == "Running" => "Running",
        (Some(_), _) => "Scheduling",
        (None, "Running") => "Failed",
        (None, _) if volumes_are_ready(&task, &vmi).await? => {
            task.kube.create(&launcher_pod(&task, &vmi, &pod_name)).await?;
            return done();
        }
        (None, _) => "Pending",
    };
    let reason = match &launcher {
        None => "PodNotExists",
        Some(launcher) if launcher.is_deleting() => "PodTerminating",
        Some(launcher) if pod_is_ready(launcher) => "",
        Some(_) => "GuestNotRunning",
    };
    let ready = conditions(&vmi.status.conditions, [("Ready", reason.is_empty(), reason, "")]);
    // A VMI has no status subresource.
    amend(&task.kube, &vmi, json!({"status": {"phase": phase, "nodeName": NODE_NAME, "conditions": ready}})).await?;
    done()
}

async fn volumes_are_ready(lab: &Lab, vmi: &VirtualMachineInstance) -> Result<bool> {
    let mut all_are = true;
    for volume in vmi.spec.volumes.iter().filter(|volume| volume.claim().is_some()) {
        all_are &= ready_claim(lab, vmi.namespace(), volume).await?.is_some();
    }
    Ok(all_are)
}

/// The volume's claim, once it is bound and filled. Asking makes the VMI its first consumer.
pub(super) async fn ready_claim(lab: &Lab, namespace: &str, volume: &Volume) -> Result<Option<PersistentVolumeClaim>> {
    let name = volume.claim().unwrap_or_default();
    let Some(claim) = lab.kube.get::<PersistentVolumeClaim>(namespace, name).await? else { return Ok(None) };
    if !storage::is_bound(&claim) {
        return storage::consume(lab, &claim).await.map(|()| None);
    }
    let is_filled = match volume.data_volume {
        Some(_) => {
            lab.kube.get::<DataVolume>(namespace, name).await?.is_some_and(|volume| volume.status.phase == "Succeeded")
        }
        None => true,
    };
    Ok(is_filled.then_some(claim))
}

fn launcher_pod(task: &Task, vmi: &VirtualMachineInstance, name: &str) -> Value {
    let mut launcher = pod(vmi.namespace(), name, Program::VirtLauncher, task.version(), json!({"name": "compute"}));
    launcher["metadata"]["labels"] = json!(vmi.labels());
    launcher["metadata"]["labels"]["kubevirt.io"] = "virt-launcher".into();
    launcher["metadata"]["labels"][CREATED_BY_LABEL] = vmi.uid().into();
    launcher["metadata"]["annotations"] = json!({DOMAIN_ANNOTATION: vmi.name()});
    launcher["spec"]["restartPolicy"] = "Never".into();
    if vmi.spec.domain.devices.log_serial_console != Some(false) {
        let sidecar = json!({"name": CONSOLE_CONTAINER, "image": Program::VirtLauncher.image(task.version()), "restartPolicy": "Always"});
        launcher["spec"]["initContainers"] = json!([sidecar]);
    }
    owned_by(vmi, launcher)
}
