//! A client of assisted-service's REST API.

use std::time::Duration;

use anyhow::Result;
use http::{Method, StatusCode};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    service_url: String,
}

/// An error response from assisted-service.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    body: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "assisted-service answered {}: {}", self.status, self.body.trim())
    }
}

impl std::error::Error for Refusal {}

impl Client {
    pub(super) fn new(service_url: &str) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE).build()?;
        Ok(Self { http, service_url: service_url.to_owned() })
    }

    /// Downloads a file. `path` follows the API's version, and holds the key in its query.
    pub(super) async fn download(&self, path: &str) -> Result<Vec<u8>> {
        send(self.request(Method::GET, path)).await
    }

    /// Calls the API as a host that has `token`. An empty answer is null.
    pub(super) async fn call(&self, token: &str, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let request = self.request(method, path).header("X-Secret-Key", token);
        let answer = send(match body {
            Some(body) => request.json(body),
            None => request,
        });
        let bytes = answer.await?;
        Ok(if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? })
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}/api/assisted-install/v2/{path}", self.service_url))
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Vec<u8>> {
    let answer = request.send().await.map_err(crate::infra::network::describe_http_error)?;
    let (status, bytes) = (answer.status(), answer.bytes().await?);
    if !status.is_success() {
        return Err(Refusal { status, body: String::from_utf8_lossy(&bytes).into_owned() }.into());
    }
    Ok(bytes.into())
}
