//! The Nodes' storage: a folder for each PersistentVolume. Kubernetes' own controller does the binding.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolume, PersistentVolumeClaim, StorageClass};
use bootproof_harness::api::kubevirt::VirtualMachine;
use serde_json::json;

use super::Task;
use crate::Fault;
use crate::options::obstacle::Obstacle;
use crate::runtime::Lab;
use crate::runtime::controller::{Action, Model, done};
use crate::runtime::objects::{emit, ensure, object};

pub(crate) const DEFAULT_CLASS_ANNOTATION: &str = "storageclass.kubernetes.io/is-default-class";
pub(crate) const DEFAULT_VIRT_CLASS_ANNOTATION: &str = "storageclass.kubevirt.io/is-default-virt-class";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const HAS_TIMED_OUT: &str = "model.bootproof.io/timed-out";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// The provisioner's name. With two Nodes the storage is a model of kind's, whose volumes are also node-local folders.
pub(crate) fn provisioner(lab: &Lab) -> &'static str {
    if lab.has_obstacle(Obstacle::SecondNode) { "rancher.io/local-path" } else { "bootproof.io/lab" }
}

pub(crate) async fn run(task: Task) -> Result<()> {
    tokio::try_join!(Model::new(&task).run(task.clone(), provision), Model::new(&task).run(task.clone(), reclaim))
        .map(drop)
}

/// Selects the Node for a claim, as the scheduler does. On `WaitForFirstConsumer` storage, that starts provisioning.
pub(crate) async fn consume(lab: &Lab, claim: &PersistentVolumeClaim, node: &str) -> Result<()> {
    if !has_consumer(claim) {
        lab.kube
            .patch::<PersistentVolumeClaim>(
                claim.namespace(),
                claim.name(),
                json!({"metadata": {"annotations": {SELECTED_NODE: node}}}),
            )
            .await?;
    }
    Ok(())
}

fn has_consumer(claim: &PersistentVolumeClaim) -> bool {
    node_of(claim).is_some()
}

/// The Node that has, or is to have, the claim's volume.
pub(crate) fn node_of(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.annotation(SELECTED_NODE)
}

pub(crate) fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

/// The disk image in a claim's volume.
pub(crate) fn disk_image(lab: &Lab, claim: &PersistentVolumeClaim) -> PathBuf {
    folder(lab, &volume_name(claim)).join("disk.img")
}

fn volume_name(claim: &PersistentVolumeClaim) -> String {
    format!("pvc-{}", claim.uid())
}

fn folder(lab: &Lab, volume: &str) -> PathBuf {
    lab.options.data.join("volumes").join(volume)
}

async fn provision(task: Task, claim: PersistentVolumeClaim) -> Result<Action> {
    let spec = claim.spec.as_ref().context("the claim has no spec")?;
    if claim.is_deleting() || spec.volume_name.is_some() {
        return done();
    }
    let class = task.kube.get::<StorageClass>("", spec.storage_class_name.as_deref().unwrap_or_default()).await?;
    let Some(class) = class.filter(|class| class.provisioner == provisioner(&task)) else { return done() };
    // The claim of inserted virtual media has the name of its VM.
    let is_media = task.has(Fault::MediaNeverBinds)
        && task.kube.get::<VirtualMachine>(claim.namespace(), claim.name()).await?.is_some();
    if class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer") && (!has_consumer(&claim) || is_media) {
        return done();
    }
    // As on Azure NetApp Files, the first attempt to provision a ReadWriteMany volume times out.
    if spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteMany")
        && claim.annotation(HAS_TIMED_OUT).is_none()
    {
        let message = format!(
            "failed to provision volume with StorageClass {:?}: rpc error: code = DeadlineExceeded \
             desc = context deadline exceeded",
            class.name()
        );
        emit(&task.kube, &claim, "Warning", "ProvisioningFailed", &message).await;
        task.kube
            .patch::<PersistentVolumeClaim>(
                claim.namespace(),
                claim.name(),
                json!({"metadata": {"annotations": {HAS_TIMED_OUT: ""}}}),
            )
            .await?;
        return done();
    }
    let (name, requests) = (volume_name(&claim), spec.resources.as_ref().map(|resources| &resources.requests));
    std::fs::create_dir_all(folder(&task, &name))?;
    let volume = json!({
        "metadata": {"annotations": {PROVISIONED_BY: provisioner(&task)}},
        "spec": {
            "capacity": requests,
            "accessModes": spec.access_modes,
            "volumeMode": spec.volume_mode,
            "storageClassName": class.name(),
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace(),
                "name": claim.name(),
                "uid": claim.uid(),
            },
            "hostPath": {"path": folder(&task, &name)},
        },
    });
    ensure::<PersistentVolume>(&task.kube, object::<PersistentVolume>("", &name, volume)).await?;
    done()
}

async fn reclaim(task: Task, volume: PersistentVolume) -> Result<Action> {
    let is_released = volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Released"));
    if is_released
        && !volume.is_deleting()
        && volume.annotation(PROVISIONED_BY) == Some(provisioner(&task))
        && !task.has(Fault::LeakedVolume)
    {
        let _ = std::fs::remove_dir_all(folder(&task, volume.name()));
        task.kube.delete::<PersistentVolume>("", volume.name()).await?;
    }
    done()
}
