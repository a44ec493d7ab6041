//! How virt-controller handles a VMI's volumes: whether each is ready, and the attachment pods of hotplugged volumes.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, pod_is_ready, pod_node};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::kubevirt::{VirtualMachineInstance, VmiSpec, Volume};
use serde_json::{Value, json};

use super::pods;
use super::status::{is_mounted, volume_status, volume_statuses};
use crate::runtime::{Task, storage};

/// How far a volume is from being usable. The worst state comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// There is no claim, and nothing is about to make one.
    Missing,
    Filling,
    WaitsForConsumer,
    Ready,
}

pub(super) async fn state(task: &Task, namespace: &str, volume: &Volume) -> Result<State> {
    let Some(name) = volume.claim() else { return Ok(State::Ready) };
    let has_claim = task.kube.get::<PersistentVolumeClaim>(namespace, name).await?.is_some();
    let status = task.kube.get::<DataVolume>(namespace, name).await?.map(|volume| volume.status);
    Ok(match status {
        None if has_claim && volume.data_volume.is_none() => State::Ready,
        None => State::Missing,
        Some(status) if status.conditions.reason("Bound") == "ErrClaimNotValid" => State::Missing,
        Some(status) if has_claim && status.phase == "Succeeded" => State::Ready,
        Some(status) if has_claim && status.phase == "WaitForFirstConsumer" => State::WaitsForConsumer,
        Some(_) => State::Filling,
    })
}

/// The DataVolumes that a spec names, except any that do not exist.
pub(super) async fn data_volumes(task: &Task, namespace: &str, spec: &VmiSpec) -> Result<Vec<DataVolume>> {
    let mut found = Vec::new();
    for name in spec.data_volumes() {
        found.extend(task.kube.get::<DataVolume>(namespace, name).await?);
    }
    Ok(found)
}

/// Makes and deletes the pods of hotplugged volumes, and returns the VMI's `volumeStatus`.
pub(super) async fn attach_all(task: &Task, vmi: &VirtualMachineInstance, launcher: &Pod) -> Result<Vec<Value>> {
    let mut statuses = Vec::new();
    for volume in &vmi.spec.volumes {
        let old = volume_status(vmi, &volume.name).cloned();
        let mut status = old.unwrap_or_else(|| json!({"name": volume.name, "target": ""}));
        if volume.is_hotpluggable() {
            attach(task, vmi, launcher, volume, &mut status).await?;
        }
        statuses.push(status);
    }
    for status in volume_statuses(vmi) {
        let name = status["name"].as_str().unwrap_or_default();
        match vmi.spec.volume(name) {
            Some(_) => {}
            // The pod of a removed volume stays until the node has unmounted it.
            None if is_mounted(status) => statuses.push(status.clone()),
            None => delete_at_once(task, vmi.namespace(), &pods::attachment_name(vmi, name)).await?,
        }
    }
    Ok(statuses)
}

async fn attach(
    task: &Task,
    vmi: &VirtualMachineInstance,
    launcher: &Pod,
    volume: &Volume,
    status: &mut Value,
) -> Result<()> {
    let namespace = vmi.namespace();
    if let Some(pod) = task.kube.get::<Pod>(namespace, &pods::attachment_name(vmi, &volume.name)).await? {
        status["hotplugVolume"] = json!({"attachPodName": pod.name()});
        if pod_is_ready(&pod) {
            status["hotplugVolume"]["attachPodUID"] = pod.uid().into();
        }
        if matches!(status["phase"].as_str(), None | Some("Pending" | "Bound")) {
            status["phase"] = "AttachedToNode".into();
        }
        return Ok(());
    }
    let claim = task.kube.get::<PersistentVolumeClaim>(namespace, volume.claim().unwrap_or_default()).await?;
    match (state(task, namespace, volume).await?, &claim) {
        _ if launcher.is_deleting() || vmi.is_deleting() => {}
        (State::Ready, _) => task.kube.create(&pods::attachment(task, vmi, launcher, volume)).await?,
        // Upstream schedules another temporary pod to be this claim's first consumer.
        (State::WaitsForConsumer, Some(claim)) => storage::consume(task, claim, pod_node(launcher)).await?,
        _ => {}
    }
    if !is_mounted(status) {
        status["hotplugVolume"] = json!({});
        status["phase"] = if claim.as_ref().is_some_and(storage::is_bound) { "Bound" } else { "Pending" }.into();
    }
    Ok(())
}

/// Deletes a pod that has nothing to shut down.
pub(super) async fn delete_at_once(task: &Task, namespace: &str, pod: &str) -> Result<()> {
    Ok(task.kube.delete_with(Pod::RESOURCE, namespace, pod, json!({"gracePeriodSeconds": 0})).await?)
}
