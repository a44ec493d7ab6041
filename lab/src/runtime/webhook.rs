//! An operator's admission webhooks.

use std::sync::Arc;

use anyhow::Result;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use bootproof_harness::api::{Kind, Resource, drop_nulls};
use serde_json::{Value, json};

use crate::runtime::Task;
use crate::runtime::serve::{Clients, Server};

/// The reason for a denial, if there is one.
pub(crate) type Denial = Option<String>;

/// Serves `review` for creates and updates of `K`, and registers the webhook. As upstream, it fails closed.
///
/// `review` gets the new object and, for an update, the old one.
pub(crate) async fn register<K: Kind, F>(task: &Task, name: &str, review: fn(Task, K, Option<K>) -> F) -> Result<Server>
where
    F: Future<Output = Result<Denial>> + Send + 'static,
{
    let reviewer = task.clone();
    let handle = move |Json(mut body): Json<Value>| async move {
        let request = &mut body["request"];
        drop_nulls(request);
        let read = |json: &mut Value| K::from_json(&Arc::new(json.take()));
        let old = request.get_mut("oldObject").map(read).transpose();
        let denial = match (read(&mut request["object"]), old) {
            // Nothing may keep a finalizer from being removed.
            (Ok(new), _) if new.is_deleting() => None,
            (Ok(new), Ok(old)) => review(reviewer, new, old).await.unwrap_or_else(|error| Some(format!("{error:#}"))),
            (Err(error), _) | (_, Err(error)) => Some(error.to_string()),
        };
        let status = denial.map(|message| json!({"code": 422, "message": message}));
        let response = json!({"uid": request["uid"], "allowed": status.is_none(), "status": status});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    let server = Server::https(task, &task.authority, Clients::Anyone, Router::new().route("/", post(handle)))?;
    configure(task, name, K::RESOURCE, &server.url).await.map(|()| server)
}

/// Has the API server ask the webhook at `url` about each create and update of a kind.
pub(crate) async fn configure(task: &Task, name: &str, resource: &Resource, url: &str) -> Result<()> {
    let writes = rule(&resource.api_version(), &["CREATE", "UPDATE"], &[resource.plural]);
    configure_all(task, Phase::Validating, name, vec![describe(task, name, url, writes)]).await
}

/// When the API server calls a webhook.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Phase {
    Mutating,
    Validating,
}

/// The rule that selects the requests that a webhook gets.
pub(crate) fn rule(api_version: &str, operations: &[&str], resources: &[&str]) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"operations": operations, "apiGroups": [group], "apiVersions": [version], "resources": resources})
}

/// One webhook of a configuration. The lab's CA must have signed the certificate of the server at `url`.
pub(crate) fn describe(task: &Task, name: &str, url: &str, rule: Value) -> Value {
    let bundle = base64::engine::general_purpose::STANDARD.encode(task.authority.pem());
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": bundle},
        "rules": [rule],
    })
}

/// Registers webhooks with the API server.
pub(crate) async fn configure_all(task: &Task, phase: Phase, name: &str, webhooks: Vec<Value>) -> Result<()> {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": webhooks,
    });
    Ok(task.kube.apply(&configuration).await.map(drop)?)
}
