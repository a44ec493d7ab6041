//! What runs inside a hosted cluster: the real scheduler and controllers, and models of its operators and its pods.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::builtin::{Deployment, Pod, pod_node};
use bootproof_harness::api::hypershift::HostedControlPlane;
use bootproof_harness::api::platform::{ClusterOperator, IngressController, MirrorSet};
use bootproof_harness::api::{Kind, Resource, Scope, StatusWrite};
use bootproof_harness::client::Kube;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Container;
use serde_json::json;

use super::{cluster_version, in_place};
use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::infra::control_plane::{start_controller_manager, start_scheduler};
use crate::runtime::objects::{now, object};
use crate::runtime::{Task, crds};

/// The real assisted-service writes these kinds before it reclaims a host, and does not try if they are not served.
const OPENSHIFT_RBAC: [Resource; 2] = [openshift_rbac("Role", "roles"), openshift_rbac("RoleBinding", "rolebindings")];

const fn openshift_rbac(kind: &'static str, plural: &'static str) -> Resource {
    let (scope, status) = (Scope::Namespaced, StatusWrite::Inline);
    Resource { group: "authorization.openshift.io", version: "v1", kind, plural, scope, status }
}

pub(super) async fn run(task: &Task, control_plane: &HostedControlPlane, hosted: Kube, folder: &Path) -> Result<()> {
    let hosted = &Arc::new(CachedClient::new(hosted));
    tokio::try_join!(
        operators(task, control_plane, hosted),
        in_place::run(task, hosted),
        deployments(task, hosted, folder)
    )
    .map(drop)
}

async fn operators(task: &Task, control_plane: &HostedControlPlane, hosted: &Arc<CachedClient>) -> Result<()> {
    let is_wanted = |crd: &serde_json::Value| {
        [ClusterOperator::RESOURCE, IngressController::RESOURCE, MirrorSet::RESOURCE]
            .iter()
            .any(|kind| crd["spec"]["names"]["kind"] == kind.kind)
    };
    let for_reclaim = OPENSHIFT_RBAC.iter().filter(|_| task.is_real(Component::Assisted)).map(crds::without_schema);
    crds::create(hosted, &crds::own().filter(is_wanted).chain(for_reclaim).collect::<Vec<_>>()).await?;
    if let Some(mirrors) = control_plane.json["spec"].get("imageContentSources") {
        hosted.apply(&object::<MirrorSet>("", "cluster", json!({"spec": {"imageDigestMirrors": mirrors}}))).await?;
    }
    cluster_version::run(task, hosted).await
}

/// Starts the controller manager and the scheduler only once there is a Deployment, since most runs create none.
async fn deployments(task: &Task, hosted: &CachedClient, folder: &Path) -> Result<()> {
    Box::pin(hosted.follow(Deployment::RESOURCE).1).next().await;
    let (mut manager, mut scheduler) =
        (start_controller_manager(&task.options, folder)?, start_scheduler(&task.options, folder)?);
    tokio::select! {
        error = manager.wait_for_end() => Err(error),
        error = scheduler.wait_for_end() => Err(error),
        () = run_pods(task, hosted) => Ok(()),
    }
}

/// Reports each scheduled pod as Ready. No container runs.
async fn run_pods(task: &Task, hosted: &CachedClient) {
    let mut changes = Box::pin(hosted.follow(Pod::RESOURCE).1);
    while let Some(changed) = changes.next().await {
        let (namespace, name) =
            (changed.metadata.namespace.clone().unwrap_or_default(), changed.metadata.name.clone().unwrap_or_default());
        let Ok(Some(pod)) = hosted.get::<Pod>(&namespace, &name).await else { continue };
        let is_new =
            !pod_node(&pod).is_empty() && pod.status.as_ref().is_none_or(|status| status.container_statuses.is_none());
        let written = if pod.is_deleting() {
            hosted.delete_with(Pod::RESOURCE, &namespace, &name, json!({"gracePeriodSeconds": 0})).await
        } else if is_new {
            hosted.patch_status(&pod, status(&pod, !task.has(Fault::HostedImagePullFails))).await.map(drop)
        } else {
            Ok(())
        };
        written.unwrap_or_else(|error| task.log(error));
    }
}

fn status(pod: &Pod, runs: bool) -> serde_json::Value {
    let state = if runs {
        json!({"running": {"startedAt": now()}})
    } else {
        json!({"waiting": {"reason": "ImagePullBackOff"}})
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let describe = |Container { name, image, .. }: &Container| {
        json!({
            "name": name,
            "image": image,
            "imageID": "",
            "ready": runs,
            "restartCount": 0,
            "state": state,
        })
    };
    let containers: Vec<_> = containers.map(describe).collect();
    let ready = json!([{"type": "Ready", "status": if runs { "True" } else { "False" }, "lastTransitionTime": now()}]);
    json!({"phase": if runs { "Running" } else { "Pending" }, "conditions": ready, "containerStatuses": containers})
}
