//! An HTTP proxy through which a process reaches Services and stand-ins by their host names, and nothing else.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, header};
use hyper_util::rt::TokioIo;

use crate::runtime::Task;
use crate::runtime::serve::Server;

const BODY_LIMIT: usize = 16 << 20;

pub(super) async fn serve(task: &Task) -> Result<Server> {
    let client =
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]).build()?;
    let handle = |State((task, client)): State<(Task, reqwest::Client)>, request: Request| async move {
        let refuse = |error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response();
        forward(&task, &client, request).await.unwrap_or_else(refuse)
    };
    Server::http_inside(task, Router::new().fallback(handle).with_state((task.clone(), client))).await
}

/// The proxy variables that Go, Python and curl read. An attached process keeps this machine's own proxy for HTTPS.
pub(super) fn environment(task: &Task, proxy: &Server, with_https: bool) -> BTreeMap<String, String> {
    let direct = format!("localhost,127.0.0.1,{}", task.address);
    let variables = [("http_proxy", &proxy.url), ("no_proxy", &direct)].into_iter();
    let variables = variables.chain(with_https.then_some(("https_proxy", &proxy.url)));
    variables
        .flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_uppercase(), value.clone())])
        .collect()
}

async fn forward(task: &Task, client: &reqwest::Client, request: Request) -> Result<Response> {
    let host = request.uri().host().unwrap_or_default();
    let address = task.resolve_service(host, request.uri().port_u16().unwrap_or(80)).await?;
    let address =
        address.with_context(|| format!("{host:?} is not a Service, and the lab's proxy reaches nothing else"))?;
    if request.method() == Method::CONNECT {
        let mut server = tokio::net::TcpStream::connect(address).await?;
        server.set_nodelay(true)?;
        tokio::spawn(async move {
            let mut client = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
        });
        return Ok(StatusCode::OK.into_response());
    }
    let (mut parts, body) = request.into_parts();
    let url = format!("http://{address}{}", parts.uri.path_and_query().map_or("/", |path| path.as_str()));
    parts.headers.remove(header::CONNECTION);
    let body = axum::body::to_bytes(body, BODY_LIMIT).await?;
    let answer = client.request(parts.method, url).headers(parts.headers).body(body).send().await?;
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    Ok((status, headers, answer.bytes().await?).into_response())
}
