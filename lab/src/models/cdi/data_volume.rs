//! The DataVolume controller: a claim, then an importer pod, and a status that follows both.

use anyhow::{Result, ensure};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, container_statuses, pod_phase};
use bootproof_harness::api::cdi::DataVolume;
use serde_json::{Value, json};

use super::{BIND_AT_ONCE, CERTIFICATES_VOLUME, DATA_VOLUME, FILESYSTEM_OVERHEAD, claim};
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{conditions, env, owned_by, pod, set_status};
use crate::runtime::{Program, Task, leave_to_scheduler, storage};

const POD_IS_RUNNING: &str = "Pod is running";

/// What a DataVolume's status says. Each condition is a reason and a message.
#[derive(Default)]
struct Progress {
    phase: &'static str,
    bound: (&'static str, String),
    running: (&'static str, String),
    restarts: i32,
}

pub(super) async fn reconcile(task: Task, volume: DataVolume) -> Result<Action> {
    let (kube, namespace) = (&task.kube, volume.namespace());
    let importer = kube.get::<Pod>(namespace, &format!("importer-{}", volume.name())).await?;
    if volume.is_deleting() || volume.status.phase == "Succeeded" {
        if let Some(importer) = importer.filter(|pod| !pod.is_deleting()) {
            kube.delete::<Pod>(namespace, importer.name()).await?;
        }
        return done();
    }
    let progress = match kube.get::<PersistentVolumeClaim>(namespace, volume.name()).await? {
        Some(claim) => import(&task, &volume, &claim, importer.as_ref()).await?,
        None => match claim::render(&task, &volume).await? {
            Ok(claim) => {
                kube.apply(&claim).await?;
                // Upstream writes the status from its cache, which does not have the new claim yet.
                Progress { phase: "Pending", bound: ("NotFound", "No PVC found".into()), ..Progress::default() }
            }
            Err(why) => Progress { bound: ("ErrClaimNotValid", why), ..Progress::default() },
        },
    };
    set_status(kube, &volume, progress.status(&volume)).await?;
    done()
}

impl Progress {
    fn status(&self, volume: &DataVolume) -> Value {
        let (is_done, is_running) = (self.phase == "Succeeded", self.running.0 == POD_IS_RUNNING);
        let states = [
            ("Bound", self.bound.0 == "Bound", self.bound.0, &*self.bound.1),
            ("Ready", is_done, if is_running { "TransferRunning" } else { "" }, ""),
            ("Running", is_running, self.running.0, &*self.running.1),
        ];
        json!({
            "phase": self.phase,
            "progress": if is_done { "100.0%" } else { "N/A" },
            "claimName": volume.name(),
            "restartCount": self.restarts,
            "conditions": conditions(&volume.status.conditions, states),
        })
    }
}

fn is_owned_by(object: &impl Kind, owner: &impl Kind) -> bool {
    object.meta().owner_references.iter().flatten().any(|reference| reference.uid == owner.uid())
}

async fn import(
    task: &Task,
    volume: &DataVolume,
    claim: &PersistentVolumeClaim,
    importer: Option<&Pod>,
) -> Result<Progress> {
    let (name, is_bound) = (volume.name(), storage::is_bound(claim));
    ensure!(!claim.is_deleting() && is_owned_by(claim, volume), "the claim {name} of an earlier DataVolume is there");
    ensure!(importer.is_none_or(|pod| is_owned_by(pod, claim)), "the importer of an earlier claim {name} is there");
    // An importer pod that is created before its claim is bound is that claim's first consumer.
    if importer.is_none() && (is_bound || claim.annotation(BIND_AT_ONCE).is_some()) {
        task.kube.create(&importer_pod(task, volume, claim)).await?;
    }
    if !is_bound {
        let phase = if claim::waits_for_consumer(task, claim).await? { "WaitForFirstConsumer" } else { "Pending" };
        return Ok(Progress { phase, bound: ("Pending", format!("PVC {name} Pending")), ..Progress::default() });
    }
    let container = importer.and_then(|pod| container_statuses(pod).next());
    let error = container.and_then(|status| status.state.as_ref()?.terminated.as_ref()?.message.clone());
    // Each phase gets its own status write, however quick the importer is.
    let (phase, running) = match (volume.status.phase.as_str(), importer.map(pod_phase), error) {
        ("" | "Pending" | "WaitForFirstConsumer", ..) => ("PVCBound", ("", String::new())),
        ("PVCBound", ..) | (_, None | Some("" | "Pending"), _) => ("ImportScheduled", ("", String::new())),
        (_, Some("Running"), Some(error)) => ("ImportInProgress", ("Error", error)),
        (phase, Some("Succeeded"), _) if phase == "ImportInProgress" || volume.spec.source.http.is_none() => {
            ("Succeeded", ("Completed", "Import Complete".into()))
        }
        _ => ("ImportInProgress", (POD_IS_RUNNING, String::new())),
    };
    let restarts = container.map_or(0, |status| status.restart_count);
    Ok(Progress { phase, bound: ("Bound", format!("PVC {name} Bound")), running, restarts })
}

fn importer_pod(task: &Task, volume: &DataVolume, claim: &PersistentVolumeClaim) -> Value {
    let (source, claim_json) = (&volume.spec.source, json!(claim));
    let http = source.http.clone().unwrap_or_default();
    let kind = match (&source.http, &source.blank) {
        (Some(_), _) => "http",
        (None, Some(_)) => "none",
        (None, None) => "another",
    };
    let variables = env([
        ("IMPORTER_SOURCE", kind),
        ("IMPORTER_ENDPOINT", &http.url),
        ("IMPORTER_IMAGE_SIZE", claim_json["spec"]["resources"]["requests"]["storage"].as_str().unwrap_or_default()),
        ("FILESYSTEM_OVERHEAD", &FILESYSTEM_OVERHEAD.to_string()),
    ]);
    let mut volumes = vec![json!({"name": DATA_VOLUME, "persistentVolumeClaim": {"claimName": claim.name()}})];
    if !http.cert_config_map.is_empty() {
        volumes.push(json!({"name": CERTIFICATES_VOLUME, "configMap": {"name": http.cert_config_map}}));
    }
    let (name, container) = (format!("importer-{}", claim.name()), json!({"name": "importer", "env": variables}));
    let mut importer = pod(claim.namespace(), &name, Program::CdiImporter, task.version(), container);
    importer["metadata"]["labels"] = json!(claim.labels());
    importer["metadata"]["labels"]["cdi.kubevirt.io"] = "importer".into();
    importer["spec"]["restartPolicy"] = "OnFailure".into();
    importer["spec"]["volumes"] = volumes.into();
    leave_to_scheduler(task, owned_by(claim, importer), None)
}
