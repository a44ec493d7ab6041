//! The stand-in for the server of virt-handler, which the real virt-api calls to reset a guest.
//!
//! The launcher's stand-in does the rest of virt-handler's work.

use anyhow::Result;
use axum::extract::{Path, State};
use axum::routing::{post, put};
use axum::{Json, Router};
use base64::Engine;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::ConfigMap;
use bootproof_harness::api::kubevirt::KubeVirt;
use bootproof_harness::client::Kube;
use http::StatusCode;
use serde_json::{Value, json};

use crate::models::kubevirt::ATTACHMENT_POD;
use crate::models::kubevirt::api::order_reset;
use crate::runtime::Task;
use crate::runtime::objects::object;
use crate::runtime::serve::{Clients, Server};
use crate::runtime::webhook::{self, Phase};

/// The name that virt-api requires in virt-handler's certificate.
const COMMON_NAME: &str = "kubevirt.io:system:node:virt-handler";

/// The client with which the node writes a VMI's status. The real virt-api must know it as virt-handler.
pub(super) async fn client(task: &Task) -> Result<Kube> {
    if !task.is_real(Component::Kubevirt) {
        return Ok(Kube::clone(&task.kube));
    }
    let kubevirt = task.kube.select::<KubeVirt>("", |_| true).await?.pop().unwrap_or_default();
    let user = format!("system:serviceaccount:{}:kubevirt-handler", kubevirt.namespace());
    Ok(Kube::from_kubeconfig(&task.kubeconfig_as(&user)?).await?)
}

/// Starts the server, and publishes the CA with which virt-api verifies it.
pub(crate) async fn serve(task: &Task) -> Result<Server> {
    let routes = Router::new()
        .route("/v1/namespaces/{namespace}/virtualmachineinstances/{name}/reset", put(reset))
        .route("/add-token-volume", post(add_token_volume))
        .with_state(task.clone());
    let identity = task.authority.issue(COMMON_NAME, None, &[task.address])?;
    let server = Server::https_as(task, &identity, Clients::Anyone, routes)?;
    let bundle = json!({"data": {"ca-bundle": task.authority.pem()}});
    task.kube.apply(&object::<ConfigMap>(task.namespace(), "kubevirt-ca", bundle)).await?;

    let (name, url) = ("token-volume.bootproof.io", format!("{}/add-token-volume", server.url));
    let mut hook = webhook::describe(task, name, &url, webhook::rule("v1", &["CREATE"], &["pods"]));
    hook["objectSelector"] = json!({"matchLabels": {"kubevirt.io": ATTACHMENT_POD}});
    webhook::configure_all(task, Phase::Mutating, name, vec![hook]).await?;
    Ok(server)
}

async fn reset(State(task): State<Task>, Path((namespace, name)): Path<(String, String)>) -> (StatusCode, String) {
    match order_reset(&task, &namespace, &name).await {
        Ok(()) => (StatusCode::ACCEPTED, String::new()),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.message),
    }
}

/// Gives an attachment pod one more volume, in place of the token that the lab's API server mounts in no pod.
///
/// virt-controller counts that pod's volumes, and would replace the pod for ever if the token's volume were missing.
async fn add_token_volume(Json(review): Json<Value>) -> Json<Value> {
    let patch = json!([{"op": "add", "path": "/spec/volumes/-", "value": {"name": "kube-api-access", "emptyDir": {}}}]);
    let patch = base64::engine::general_purpose::STANDARD.encode(patch.to_string());
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
