//! The claim that CDI makes for a DataVolume.

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, StorageClass};
use bootproof_harness::api::cdi::{DataVolume, StorageProfile};
use serde_json::{Value, json};

use super::{FILESYSTEM_OVERHEAD, MIB};
use crate::runtime::Task;
use crate::runtime::objects::{object, owned_by};
use crate::runtime::storage::{DEFAULT_CLASS_ANNOTATION, DEFAULT_VIRT_CLASS_ANNOTATION};

/// The claim to create, or the reason why CDI cannot complete it.
pub(super) async fn render(task: &Task, volume: &DataVolume) -> Result<Result<Value, String>> {
    let wanted = volume.spec.pvc.as_ref().or(volume.spec.storage.as_ref()).context("the DataVolume has no size")?;
    let mut size = wanted.resources.requests.get("storage").and_then(|size| size.bytes()).unwrap_or(MIB);
    if volume.spec.storage.is_some() {
        size = (size.next_multiple_of(MIB) as f64 * (1.0 + FILESYSTEM_OVERHEAD)).ceil() as u64;
    }
    let class = match &wanted.storage_class_name {
        Some(named) => Some(named.clone()),
        None => default_class(task, volume).await?,
    };
    let mut modes = wanted.access_modes.clone();
    if modes.is_empty() {
        let Some(class) = &class else {
            return Ok(Err("PVC spec is missing accessMode and no storageClass to choose profile".into()));
        };
        let profile = task.kube.get::<StorageProfile>("", class).await?.unwrap_or_default();
        match profile.status.claim_property_sets.into_iter().next() {
            Some(set) => modes = set.access_modes,
            None => return Ok(Err(format!("no accessMode specified in StorageProfile {class}"))),
        }
    }
    let mut labels = volume.labels().clone();
    labels.insert("app".into(), "containerized-data-importer".into());
    let body = json!({
        "metadata": {"labels": labels, "annotations": volume.metadata.annotations},
        "spec": {
            "accessModes": modes,
            "resources": {"requests": {"storage": size.to_string()}},
            "storageClassName": class,
        },
    });
    Ok(Ok(owned_by(volume, object::<PersistentVolumeClaim>(volume.namespace(), volume.name(), body))))
}

/// The default StorageClass. The default for virtualization outranks the cluster's, but only for `spec.storage`.
async fn default_class(task: &Task, volume: &DataVolume) -> Result<Option<String>> {
    let classes = task.kube.select::<StorageClass>("", |_| true).await?;
    let marked = |annotation| classes.iter().find(|class| class.annotation(annotation) == Some("true"));
    Ok(marked(DEFAULT_VIRT_CLASS_ANNOTATION)
        .filter(|_| volume.spec.storage.is_some())
        .or(marked(DEFAULT_CLASS_ANNOTATION))
        .map(|class| class.name().to_owned()))
}

/// Whether the claim's class provisions nothing until a pod needs the claim.
pub(super) async fn waits_for_consumer(task: &Task, claim: &PersistentVolumeClaim) -> Result<bool> {
    let name = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or_default();
    let class = task.kube.get::<StorageClass>("", name).await?;
    Ok(class.is_some_and(|class| class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")))
}
