//! The part of the kubelet's API that kube-apiserver forwards to: logs and port-forward.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use futures::StreamExt;
use http::StatusCode;
use serde::Deserialize;

use super::pods::Pods;
use super::port_forward;
use crate::runtime::Lab;
use crate::runtime::serve::{Clients, Server};

pub(super) fn serve(lab: &Lab, pods: Arc<Pods>) -> Result<Server> {
    let routes = Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs))
        .route("/portForward/{namespace}/{pod}", any(forward));
    let unsupported = || async {
        (
            StatusCode::NOT_IMPLEMENTED,
            "the lab's pods are models: they have logs and ports, and nothing to run commands in",
        )
    };
    Server::https(lab, &lab.authority, Clients::ApiServer, routes.fallback(unsupported).with_state(pods))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogOptions {
    #[serde(default)]
    follow: bool,
    tail_lines: Option<usize>,
}

async fn logs(
    State(pods): State<Arc<Pods>>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(options): Query<LogOptions>,
) -> Response {
    match pods.find(&namespace, &pod).as_ref().and_then(|task| task.log_of(&container)) {
        Some(log) => {
            Body::from_stream(log.read(options.tail_lines, options.follow).map(Ok::<_, Infallible>)).into_response()
        }
        None => no_such_pod(&pod),
    }
}

async fn forward(
    State(pods): State<Arc<Pods>>,
    Path((namespace, pod)): Path<(String, String)>,
    request: Request,
) -> Response {
    match pods.find(&namespace, &pod) {
        Some(task) => port_forward::accept(task, request).await,
        None => no_such_pod(&pod),
    }
}

fn no_such_pod(name: &str) -> Response {
    (StatusCode::NOT_FOUND, format!("pod {name:?} does not exist")).into_response()
}
