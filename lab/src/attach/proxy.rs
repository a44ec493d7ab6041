//! An HTTP proxy through which an attached process reaches Services by their names in the cluster, and nothing else.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use crate::node::Task;
use crate::serve::Server;

const BODY_LIMIT: usize = 16 << 20;

pub(super) async fn serve(task: &Task) -> Result<Server> {
    let client =
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]).build()?;
    let handle = |State((task, client)): State<(Task, reqwest::Client)>, request: Request| async move {
        let refuse = |error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response();
        forward(&task, &client, request).await.unwrap_or_else(refuse)
    };
    Server::http(task, Router::new().fallback(handle).with_state((task.clone(), client))).await
}

/// The variables that Go, Python and curl read.
pub(super) fn environment(task: &Task, proxy: &Server) -> BTreeMap<String, String> {
    let direct = format!("localhost,127.0.0.1,{}", task.address);
    let variables =
        [("http_proxy", &proxy.url), ("HTTP_PROXY", &proxy.url), ("no_proxy", &direct), ("NO_PROXY", &direct)];
    variables.map(|(name, value)| (name.to_owned(), value.clone())).into()
}

async fn forward(task: &Task, client: &reqwest::Client, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let host = parts.uri.host().unwrap_or_default();
    let address = task.resolve_service(host, parts.uri.port_u16().unwrap_or(80)).await?;
    let address =
        address.with_context(|| format!("{host:?} is not a Service, and the lab's proxy reaches nothing else"))?;
    let url = format!("http://{address}{}", parts.uri.path_and_query().map_or("/", |path| path.as_str()));
    parts.headers.remove(header::CONNECTION);
    let body = axum::body::to_bytes(body, BODY_LIMIT).await?;
    let answer = client.request(parts.method, url).headers(parts.headers).body(body).send().await?;
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    Ok((status, headers, answer.bytes().await?).into_response())
}
