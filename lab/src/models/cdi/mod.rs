//! A model of CDI.
//!
//! Follows kubevirt/containerized-data-importer `c07cdb6fb`, `pkg/controller/datavolume`. On `WaitForFirstConsumer`
//! storage nothing is imported until a VM starts, and a broken import restarts for ever without reaching `Failed`.

pub(super) mod importer;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, StorageClass, container_statuses, pod_phase};
use bootproof_harness::api::cdi::DataVolume;
use serde_json::json;

use super::Program;
use crate::controller::{Action, Model, always, done, owns};
use crate::node::Task;
use crate::node::storage::{self, DEFAULT_CLASS_ANNOTATION, DEFAULT_VIRT_CLASS_ANNOTATION};
use crate::objects::{apply, conditions, ensure, env, object, owned_by, pod, set_status};
use crate::webhook::{self, Denial};

/// Only its presence counts, even with the value "false".
pub(super) const BIND_AT_ONCE: &str = "cdi.kubevirt.io/storage.bind.immediate.requested";

pub(super) async fn run(task: Task) -> Result<()> {
    let model = Model::new(&task).also::<PersistentVolumeClaim>(owns).also::<Pod>(owns).also::<StorageClass>(always);
    let _webhook = webhook::register(&task, "datavolume-validate.cdi.kubevirt.io", review).await?;
    task.set_ready();
    model.run(task.clone(), reconcile).await
}

async fn review(_: Task, volume: DataVolume, old: Option<DataVolume>) -> Result<Denial> {
    let claim = volume.spec.pvc.as_ref().xor(volume.spec.storage.as_ref());
    Ok(match claim.map(|claim| claim.resources.requests.get("storage").and_then(|size| size.bytes())) {
        _ if old.is_some_and(|old| old.json["spec"] != volume.json["spec"]) => {
            Some("Cannot update DataVolume Spec".into())
        }
        None => Some("Exactly one of spec.pvc and spec.storage must be given".into()),
        Some(size) if size < Some(1 << 20) => Some("storage size can't be less than 1MiB".into()),
        Some(_) => None,
    })
}

/// What a DataVolume's status says.
#[derive(Default)]
struct Progress {
    phase: &'static str,
    bound: (&'static str, String),
    running: (&'static str, String),
    restarts: i32,
}

async fn reconcile(task: Task, volume: DataVolume) -> Result<Action> {
    let importer = format!("importer-{}", volume.name());
    if volume.is_deleting() || volume.status.phase == "Succeeded" {
        if task.kube.get::<Pod>(volume.namespace(), &importer).await?.is_some_and(|pod| !pod.is_deleting()) {
            task.kube.delete::<Pod>(volume.namespace(), &importer).await?;
        }
        return done();
    }
    let Progress { phase, bound, running, restarts } = advance(&task, &volume, &importer).await?;
    let is_done = phase == "Succeeded";
    let states = [
        ("Bound", bound.0 == "Bound", bound.0, &*bound.1),
        ("Running", running.0 == "Pod is running", running.0, &*running.1),
        ("Ready", is_done, if is_done { "" } else { "TransferRunning" }, ""),
    ];
    let progress = if is_done { "100.0%" } else { "N/A" };
    let status = json!({"phase": phase, "progress": progress, "claimName": volume.name(), "restartCount": restarts, "conditions": conditions(&volume.status.conditions, states)});
    set_status(&task.kube, &volume, status).await?;
    done()
}

async fn advance(task: &Task, volume: &DataVolume, importer: &str) -> Result<Progress> {
    let (kube, namespace, name) = (&task.kube, volume.namespace(), volume.name());
    let pending = |phase, reason, message: &str| {
        Ok(Progress { phase, bound: (reason, message.to_owned()), ..Progress::default() })
    };
    let claim = match kube.get::<PersistentVolumeClaim>(namespace, name).await? {
        Some(claim) => claim,
        None => {
            let Some(class) = class(task, volume).await? else {
                return pending(
                    "",
                    "ErrClaimNotValid",
                    "PVC spec is missing accessMode and no storageClass to choose profile",
                );
            };
            let wanted = volume.json["spec"].get("pvc").unwrap_or(&volume.json["spec"]["storage"]);
            let modes = wanted.get("accessModes").cloned().unwrap_or(json!(["ReadWriteOnce"]));
            let spec = json!({"accessModes": modes, "resources": wanted["resources"], "storageClassName": class});
            apply(kube, owned_by(volume, object::<PersistentVolumeClaim>(namespace, name, json!({"spec": spec}))))
                .await?
        }
    };
    if claim.is_deleting() || !claim.metadata.owner_references.iter().flatten().any(|owner| owner.uid == volume.uid()) {
        anyhow::bail!("the claim {name} of an earlier DataVolume is still there");
    }
    if !storage::is_bound(&claim) {
        let is_wanted = volume.annotation(BIND_AT_ONCE).is_some() || storage::has_consumer(&claim);
        if is_wanted {
            storage::consume(task, &claim).await?;
        }
        return pending(
            if is_wanted { "Pending" } else { "WaitForFirstConsumer" },
            "Pending",
            &format!("PVC {name} Pending"),
        );
    }

    let mut wanted = pod(
        namespace,
        importer,
        Program::CdiImporter,
        task.version(),
        json!({"name": "importer", "env": env([("DATA_VOLUME", name)])}),
    );
    wanted["metadata"]["labels"] = json!({"app": "containerized-data-importer"});
    wanted["spec"]["restartPolicy"] = "OnFailure".into();
    let importer: Pod = ensure(kube, owned_by(volume, wanted)).await?;
    anyhow::ensure!(
        importer.metadata.owner_references.iter().flatten().any(|owner| owner.uid == volume.uid()),
        "an earlier importer is still there"
    );
    let container = container_statuses(&importer).next();
    let is_waiting = container.and_then(|status| status.state.as_ref()).is_some_and(|state| state.waiting.is_some());
    let last_error = container.and_then(|status| status.last_state.as_ref()?.terminated.as_ref()?.message.clone());
    let (phase, running) = match pod_phase(&importer) {
        "Succeeded" => ("Succeeded", ("Completed", "Import Complete".into())),
        "Running" if is_waiting => ("ImportInProgress", ("Error", last_error.unwrap_or_default())),
        "Running" => ("ImportInProgress", ("Pod is running", String::new())),
        _ => ("ImportScheduled", ("", String::new())),
    };
    Ok(Progress {
        phase,
        bound: ("Bound", format!("PVC {name} Bound")),
        running,
        restarts: container.map_or(0, |status| status.restart_count),
    })
}

/// The default for virtualization outranks the cluster's, but only for `spec.storage`.
async fn class(task: &Task, volume: &DataVolume) -> Result<Option<String>> {
    if let Some(named) =
        volume.spec.pvc.iter().chain(&volume.spec.storage).find_map(|claim| claim.storage_class_name.clone())
    {
        return Ok(Some(named));
    }
    let classes = task.kube.select::<StorageClass>("", |_| true).await?;
    let marked = |annotation| classes.iter().find(|class| class.annotation(annotation) == Some("true"));
    Ok(marked(DEFAULT_VIRT_CLASS_ANNOTATION)
        .filter(|_| volume.spec.storage.is_some())
        .or(marked(DEFAULT_CLASS_ANNOTATION))
        .map(|class| class.name().to_owned()))
}
