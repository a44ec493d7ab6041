//! virt-api: the aggregated API that starts, stops, restarts and resets.

use std::net::SocketAddr;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use bootproof_harness::api::builtin::Service;
use bootproof_harness::api::kubevirt::{SUBRESOURCES, VirtualMachine, VirtualMachineInstance};
use bootproof_harness::api::{Kind, Resource, Scope, StatusWrite};
use bootproof_harness::client::ApiError;
use http::StatusCode;
use serde_json::{Value, json};

use super::{RESET_ANNOTATION, admission};
use crate::runtime::objects::object;
use crate::runtime::serve::{Clients, Server};
use crate::runtime::{Task, webhook};

const GROUP: &str = "subresources.kubevirt.io";
pub(in crate::models) const API_SERVICE: &str = "v1.subresources.kubevirt.io";
pub(in crate::models) const API_SERVICES: &Resource = &Resource {
    group: "apiregistration.k8s.io",
    version: "v1",
    kind: "APIService",
    plural: "apiservices",
    scope: Scope::Cluster,
    status: StatusWrite::Subresource,
};
const ACTIONS: [&str; 4] =
    ["virtualmachines/start", "virtualmachines/stop", "virtualmachines/restart", "virtualmachineinstances/reset"];

pub(crate) async fn run(task: Task) -> Result<()> {
    let resources =
        ACTIONS.map(|name| json!({"name": name, "singularName": "", "namespaced": true, "kind": "", "verbs": []}));
    let version = format!("{GROUP}/v1");
    let discovery =
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": resources});
    let routes = Router::new()
        .route(SUBRESOURCES, get(Json(discovery)))
        .route(&format!("{SUBRESOURCES}/namespaces/{{namespace}}/{{plural}}/{{name}}/{{action}}"), put(handle))
        .with_state(task.clone());
    let server = Server::https(&task, &task.authority, Clients::ApiServer, routes)?;
    let (webhook, ()) = tokio::try_join!(
        webhook::register(&task, "virtualmachine-validator.kubevirt.io", admission::review),
        aggregate(&task, server.address)
    )?;
    let _webhook = (!task.has(crate::Fault::WebhookDown)).then_some(webhook);
    task.set_ready();
    std::future::pending().await
}

/// Registers the API, and waits until the API server forwards to it.
pub(crate) async fn aggregate(task: &Task, server: SocketAddr) -> Result<()> {
    let service = json!({"spec": {"type": "ExternalName", "externalName": server.ip().to_string()}});
    task.kube.apply(&object::<Service>(task.namespace(), "virt-api", service)).await?;
    let spec = json!({
        "group": GROUP,
        "version": "v1",
        "groupPriorityMinimum": 1000,
        "versionPriority": 15,
        // Otherwise the API server would require a certificate for the Service's name.
        "insecureSkipTLSVerify": true,
        "service": {"namespace": task.namespace(), "name": "virt-api", "port": server.port()},
    });
    let (version, kind, metadata) = (API_SERVICES.api_version(), API_SERVICES.kind, json!({"name": API_SERVICE}));
    task.kube.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})).await?;
    while task.kube.call_once(http::Method::GET, SUBRESOURCES, None).await.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    Ok(())
}

enum Refusal {
    Conflict(&'static str),
    NotFound,
    Api(ApiError),
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

async fn handle(
    State(task): State<Task>,
    Path((namespace, plural, name, action)): Path<(String, String, String, String)>,
    body: Bytes,
) -> Response {
    let options: Value = serde_json::from_slice(&body).unwrap_or_default();
    let outcome = loop {
        match act(&task, &namespace, &name, &format!("{plural}/{action}"), &options).await {
            // Upstream's patches test only the fields that they change, so another client's write does not fail them.
            Err(Refusal::Api(error)) if error.is_conflict() => {}
            outcome => break outcome,
        }
    };
    let (code, message) = match outcome {
        Ok(()) => return StatusCode::ACCEPTED.into_response(),
        Err(Refusal::Conflict(why)) => (
            StatusCode::CONFLICT,
            format!("Operation cannot be fulfilled on virtualmachine.kubevirt.io {name:?}: {why}"),
        ),
        Err(Refusal::NotFound) => (StatusCode::NOT_FOUND, format!("{plural}.kubevirt.io {name:?} not found")),
        Err(Refusal::Api(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.message),
    };
    task.log(format_args!("{action} {namespace}/{name}: {message}"));
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status = json!({
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    });
    (code, Json(status)).into_response()
}

/// Tells the launcher's stand-in to reset a VMI's guest.
pub(crate) async fn order_reset(task: &Task, namespace: &str, name: &str) -> Result<(), ApiError> {
    let order = json!({"metadata": {"annotations": {RESET_ANNOTATION: uuid::Uuid::new_v4().to_string()}}});
    task.kube.patch::<VirtualMachineInstance>(namespace, name, order).await.map(drop)
}

async fn act(task: &Task, namespace: &str, name: &str, action: &str, options: &Value) -> Result<(), Refusal> {
    let kube = &task.kube;
    let (vm, vmi) = tokio::try_join!(
        kube.get::<VirtualMachine>(namespace, name),
        kube.get::<VirtualMachineInstance>(namespace, name)
    )?;
    let live = vmi.as_ref().filter(|vmi| !vmi.status.has_ended());
    if action == "virtualmachineinstances/reset" {
        vmi.as_ref().ok_or(Refusal::NotFound)?;
        live.filter(|vmi| vmi.status.phase == "Running").ok_or(Refusal::Conflict("VMI is not running"))?;
        return Ok(order_reset(task, namespace, name).await?);
    }
    let vm = vm.ok_or(Refusal::NotFound)?;
    // Upstream gives a forced restart a grace period of one second, so the guest's power button is pressed. A forced
    // stop gets no grace period.
    let grace = options["gracePeriod"].as_u64().or(options["gracePeriodSeconds"].as_u64().map(|_| 1));
    let old_grace = live.and_then(|vmi| vmi.spec.termination_grace_period_seconds);
    let shorten_grace = async || match (live, grace) {
        (Some(_), Some(grace)) => match kube
            .patch::<VirtualMachineInstance>(namespace, name, json!({"spec": {"terminationGracePeriodSeconds": grace}}))
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        },
        _ => Ok(()),
    };
    let set_running = async |is_running: bool| {
        let spec = match vm.spec.running {
            Some(_) => json!({"running": is_running}),
            None => json!({"runStrategy": if is_running { "Always" } else { "Halted" }}),
        };
        Ok(kube.update(&vm, json!({"spec": spec})).await.map(drop)?)
    };
    let enqueue = async |requests: Value| {
        let is_lone_stop =
            requests.as_array().is_some_and(|requests| requests.len() == 1 && requests[0]["action"] == "Stop");
        if !vm.status.state_change_requests.is_empty() && !is_lone_stop {
            return Err(Refusal::Conflict("stop/start already underway"));
        }
        shorten_grace().await?;
        Ok(kube.update_status(&vm, json!({"stateChangeRequests": requests})).await.map(drop)?)
    };
    let (start, stop) = (json!({"action": "Start"}), json!({"action": "Stop", "uid": vmi.as_ref().map(Kind::uid)}));
    match (action.trim_start_matches("virtualmachines/"), vm.spec.strategy()) {
        ("start", _) if live.is_some() => Err(Refusal::Conflict("VM is already running")),
        ("start", "Halted") => set_running(true).await,
        ("start", "Always" | "Once") => {
            Err(Refusal::Conflict("its run strategy does not support manual start requests"))
        }
        ("start", _) => enqueue(json!([start])).await,
        ("stop", "Halted") if live.is_some() => match grace {
            Some(grace) if old_grace.is_none_or(|old| grace < old) => enqueue(json!([stop])).await,
            _ => Err(Refusal::Conflict("Halted only supports manual stop requests with a shorter graceperiod")),
        },
        ("stop", "Always" | "Once") => {
            shorten_grace().await?;
            set_running(false).await
        }
        ("stop", _) if live.is_none() => Err(Refusal::Conflict("VM is not running")),
        ("stop", _) => enqueue(json!([stop])).await,
        ("restart", "Halted" | "Once") => {
            Err(Refusal::Conflict("its run strategy does not support manual restart requests"))
        }
        ("restart", _) if vmi.is_none() => Err(Refusal::Conflict("VM is not running")),
        ("restart", _) => enqueue(json!([stop, start])).await,
        _ => Err(Refusal::NotFound),
    }
}
