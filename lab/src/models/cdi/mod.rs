//! A model of CDI's controller. The importer's stand-in fills the volumes.
//!
//! Follows kubevirt/containerized-data-importer v1.66.0, `pkg/controller`. On `WaitForFirstConsumer` storage nothing is
//! imported until a VM starts, and a broken import restarts for ever without reaching `Failed`.

pub(crate) mod admission;
mod claim;
mod data_volume;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, StorageClass};
use bootproof_harness::api::cdi::{Cdi, StorageProfile};
use kube::api::DynamicObject;
use serde_json::json;

use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, always, done, same_name, same_namespace};
use crate::runtime::objects::{ensure, object, owned_by, set_status};

/// The annotation that requests immediate binding. Only its presence counts, even with the value "false".
pub(crate) const BIND_AT_ONCE: &str = "cdi.kubevirt.io/storage.bind.immediate.requested";
/// The name of the volume that an importer pod imports into.
pub(crate) const DATA_VOLUME: &str = "cdi-data-vol";
/// The name of the importer pod's volume with the CA certificates to trust.
pub(crate) const CERTIFICATES_VOLUME: &str = "cdi-cert-vol";
/// CDI rounds each image's size to this.
pub(crate) const MIB: u64 = 1 << 20;
/// The share of an image's size that CDI adds to its claim for the file system.
pub(super) const FILESYSTEM_OVERHEAD: f64 = 0.06;

pub(crate) async fn run(task: Task) -> Result<()> {
    let volumes = Model::new(&task)
        .watches::<PersistentVolumeClaim>(same_name)
        .watches::<Pod>(is_importer)
        .watches::<StorageProfile>(always)
        .watches::<StorageClass>(always);
    let classes = Model::new(&task).watches::<StorageProfile>(same_name).watches::<Cdi>(always);
    let claims = Model::new(&task).watches::<Pod>(is_importer);
    let _webhook = admission::register(&task).await?;
    task.set_ready();
    tokio::try_join!(
        volumes.run(task.clone(), data_volume::reconcile),
        classes.run(task.clone(), profile),
        claims.run(task.clone(), release)
    )
    .map(drop)
}

fn is_importer(volume: &DynamicObject, pod: &DynamicObject) -> bool {
    let imported = pod.metadata.name.as_deref().and_then(|name| name.strip_prefix("importer-"));
    same_namespace(volume, pod) && imported == volume.metadata.name.as_deref()
}

/// Deletes the importer pod of a claim that is being deleted. The pod and the claim would otherwise wait for each
/// other.
async fn release(task: Task, claim: PersistentVolumeClaim) -> Result<Action> {
    let importer = task.kube.get::<Pod>(claim.namespace(), &format!("importer-{}", claim.name())).await?;
    if let Some(importer) = importer.filter(|pod| claim.is_deleting() && !pod.is_deleting()) {
        task.kube.delete::<Pod>(claim.namespace(), importer.name()).await?;
    }
    done()
}

/// Gives each class a StorageProfile. CDI does not know the lab's provisioner, so it suggests no access mode.
async fn profile(task: Task, class: StorageClass) -> Result<Action> {
    let Some(cdi) = task.kube.select::<Cdi>("", |_| true).await?.pop() else { return done() };
    let empty = owned_by(&cdi, object::<StorageProfile>("", class.name(), json!({"spec": {}})));
    let profile: StorageProfile = ensure(&task.kube, empty).await?;
    let sets = &profile.json["spec"]["claimPropertySets"];
    let status = json!({"storageClass": class.name(), "provisioner": class.provisioner, "claimPropertySets": sets});
    set_status(&task.kube, &profile, status).await?;
    done()
}
