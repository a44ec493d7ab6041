//! A model of a hosted cluster's cluster-version operator, and of the operators that it rolls out.
//!
//! The history goes straight to the HostedControlPlane, where upstream's config operator copies it from the
//! ClusterVersion. The first entry stays `Partial` until every operator is available, the console included.

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Namespace, Node, deployment_is_rolled_out, node_is_ready};
use bootproof_harness::api::hypershift::HostedControlPlane;
use bootproof_harness::api::platform::{ClusterOperator, IngressController};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::control_plane::release_image;
use super::{release_version, rollout};
use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{conditions, ensure, now, object, set_status};

/// Each operator, and whether it needs a worker.
const OPERATORS: [(&str, bool); 4] = [("kube-apiserver", false), ("network", true), ("dns", true), ("console", true)];
const INGRESS_NAMESPACE: &str = "openshift-ingress-operator";

pub(super) async fn run(task: &Task, hosted: &Arc<CachedClient>) -> Result<()> {
    hosted.apply(&object::<Namespace>("", INGRESS_NAMESPACE, json!({}))).await?;
    hosted.apply(&object::<IngressController>(INGRESS_NAMESPACE, "default", json!({"spec": {}}))).await?;
    Model::within(task, task.namespace())
        .watches::<Deployment>(owns)
        .on(hosted.follow(Node::RESOURCE).1, |_, _| true)
        .on(hosted.follow(IngressController::RESOURCE).1, |_, _| true)
        .run((task.clone(), hosted.clone()), reconcile)
        .await
}

async fn reconcile((task, hosted): (Task, Arc<CachedClient>), control_plane: HostedControlPlane) -> Result<Action> {
    let stored = &control_plane.json["status"]["versionStatus"];
    if stored.is_null() || control_plane.is_deleting() {
        return done();
    }
    let mut history = stored["history"].as_array().cloned().unwrap_or_default();
    let image = release_image(&control_plane);
    let is_new = |latest: &Value| latest["image"] != resolve(&task, image);
    if history.is_empty() || (is_new(&history[0]) && has_replaced_pods(&task, image).await?) {
        if let Some(abandoned) = history.first_mut().filter(|entry| entry["completionTime"].is_null()) {
            abandoned["completionTime"] = now().into();
        }
        let (image, version) = (resolve(&task, image), release_version(image));
        let entry =
            json!({"state": "Partial", "startedTime": now(), "image": image, "version": version, "verified": false});
        history.insert(0, entry);
    } else if roll_out_operators(&task, &hosted, history[0]["version"].as_str().unwrap_or_default()).await?
        && history[0]["state"] == "Partial"
    {
        (history[0]["state"], history[0]["completionTime"]) = ("Completed".into(), now().into());
    }
    let mut version = stored.clone();
    version["desired"] = json!({"image": history[0]["image"], "version": history[0]["version"]});
    version["history"] = history.into();
    rollout::write_version(&task, &control_plane, ("versionStatus", stored), version).await?;
    done()
}

/// The image as the history names it, which is by digest. The real HyperShift operator looks that name up, and the
/// stand-in for the registry knows releases only by tag, so beside that operator the tag stays.
fn resolve(task: &Task, image: &str) -> String {
    match image.rsplit_once(':') {
        Some((name, _)) if !image.contains('@') && !task.is_real(Component::Hypershift) => {
            format!("{name}@sha256:{}", hex::encode(Sha256::digest(image)))
        }
        _ => image.to_owned(),
    }
}

/// The cluster-version operator learns of a release when its own pod is replaced, which is late in the rollout. The
/// model has no such pod, and goes by the ignition server's.
async fn has_replaced_pods(task: &Task, image: &str) -> Result<bool> {
    let server = task.kube.get::<Deployment>(task.namespace(), "ignition-server").await?;
    Ok(server.is_some_and(|server| rollout::release_of(&server) == Some(image) && deployment_is_rolled_out(&server)))
}

/// Moves each operator that can run to `version`. Returns whether all are there.
async fn roll_out_operators(task: &Task, hosted: &CachedClient, version: &str) -> Result<bool> {
    let has_worker = hosted.select::<Node>("", |_| true).await?.iter().any(node_is_ready);
    // The lab has no DNS. It takes `*.apps` to reach the router once someone has chosen the router's Node.
    let routers = hosted.select::<IngressController>(INGRESS_NAMESPACE, |_| true).await?;
    let reaches_router = routers.iter().any(|router| router.json["spec"]["nodePlacement"].is_object());
    let mut are_all_there = true;
    for (name, needs_worker) in OPERATORS {
        let operator: ClusterOperator =
            ensure(hosted, object::<ClusterOperator>("", name, json!({"spec": {}}))).await?;
        let has_pods = has_worker || !needs_worker || operator.status.conditions.is_true("Available");
        let state = match name {
            "console" if !reaches_router => {
                ("Available", false, "RouteHealth_FailedGet", "RouteHealthAvailable: failed to GET route")
            }
            _ if has_pods && !(name == "dns" && task.has(Fault::HostedOperatorDown)) => {
                ("Available", true, "AsExpected", "")
            }
            _ => ("Available", false, "NoPods", "no pods are available"),
        };
        let mut status = json!({"conditions": conditions(&operator.status.conditions, [state])});
        let kept = operator.version().filter(|_| name == "dns" && task.has(Fault::HostedOperatorNotUpgraded));
        let reached = state.1.then(|| kept.unwrap_or(version));
        if let Some(reached) = reached {
            status["versions"] = json!([{"name": "operator", "version": reached}]);
        }
        are_all_there &= reached == Some(version);
        set_status(hosted, &operator, status).await?;
    }
    Ok(are_all_there)
}
