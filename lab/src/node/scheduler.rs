//! The scheduler's job: choose a pod's Node, get its claims bound there, and then bind the pod.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{PersistentVolumeClaim, Pod, pod_node};
use futures::StreamExt;
use serde_json::json;

use crate::runtime::{HOSTNAME_LABEL, Program, Task, node_names, storage};

const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Returns once the pod can start. A pod that names its Node itself still waits here for its claims.
pub(super) async fn schedule(task: &Task) {
    let mut changes = None;
    while !try_to_schedule(task).await.unwrap_or(false) {
        // The stream begins with the claims that there are now, so no change is missed.
        let changes = changes.get_or_insert_with(|| task.kube.follow(PersistentVolumeClaim::RESOURCE).1.boxed());
        let _ = tokio::time::timeout(RETRY_AFTER, changes.next()).await;
    }
}

async fn try_to_schedule(task: &Task) -> Result<bool> {
    let pod = &*task.pod;
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let names: Vec<_> =
        volumes.filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name)).collect();
    let mut claims = Vec::new();
    for name in &names {
        claims.extend(task.kube.get::<PersistentVolumeClaim>(pod.namespace(), name).await?);
    }
    let Some(node) = choose(task, &claims) else {
        let message = "no node is available: each fails the pod's node selector or has a volume node affinity conflict";
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        task.kube.patch_status(pod, json!({"conditions": [condition]})).await?;
        return Ok(false);
    };
    for claim in claims.iter().filter(|claim| !storage::is_bound(claim)) {
        storage::consume(task, claim, node).await?;
    }
    let are_bound = claims.len() == names.len() && claims.iter().all(storage::is_bound);
    if are_bound && pod_node(pod).is_empty() {
        let path = format!("{}/{}/binding", Pod::RESOURCE.path(pod.namespace()), pod.name());
        let (metadata, target) = (json!({"name": pod.name(), "uid": pod.uid()}), json!({"name": node}));
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target});
        match task.kube.call_once(http::Method::POST, &path, Some(("application/json", &binding))).await {
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(are_bound)
}

/// Chooses the pod's Node. A real scheduler may pick any Node that fits; the lab picks the last for an importer and the
/// first for any other pod.
fn choose<'a>(task: &'a Task, claims: &[PersistentVolumeClaim]) -> Option<&'a str> {
    let pod = &*task.pod;
    if !pod_node(pod).is_empty() {
        return Some(pod_node(pod));
    }
    let selected = pod.spec.as_ref().and_then(|spec| spec.node_selector.as_ref()?.get(HOSTNAME_LABEL));
    let required: Vec<_> =
        selected.map(String::as_str).into_iter().chain(claims.iter().filter_map(storage::node_of)).collect();
    let mut fitting = node_names(task).iter().copied().filter(|node| required.iter().all(|wanted| wanted == node));
    if Program::of(pod) == Some(Program::CdiImporter) { fitting.next_back() } else { fitting.next() }
}
