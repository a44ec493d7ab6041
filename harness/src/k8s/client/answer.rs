//! Reads an HTTP response up to a size limit, and tells the API server's responses from a gateway's.

use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use serde_json::Value;

use super::ApiError;

/// Room for the Deployments of a large cluster, which is the longest list that a run asks for.
pub(crate) const ANSWER_LIMIT: usize = 128 << 20;
const LONGEST_REFUSAL: usize = 4096;

/// Sends a request, and returns the body of a successful answer before it is read.
pub(super) async fn open(
    client: &kube::Client,
    request: http::Request<Vec<u8>>,
    action: &str,
) -> Result<Body, ApiError> {
    let response = client.send(request.map(Into::into)).await.map_err(|cause| ApiError::from_kube(action, cause))?;
    let (head, body) = response.into_parts();
    let is_page = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if head.status.is_success() && !is_page {
        return Ok(body);
    }
    let (code, text) = (head.status.as_u16(), read(body, action).await?);
    let refusal: Value = serde_json::from_str(&text).unwrap_or_default();
    let words = refusal["message"].as_str().map_or_else(|| excerpt(&text), str::to_owned);
    // For a path that it does not serve, the API server sends no Status object. It still sets its audit header.
    Err(match head.status.as_u16() >= 400 && (refusal["kind"] == "Status" || head.headers.contains_key("audit-id")) {
        true => ApiError::refused(action, code, words),
        false => ApiError::from_gateway(action, code, words),
    })
}

pub(super) async fn read(body: Body, action: &str) -> Result<String, ApiError> {
    let body = Limited::new(body, ANSWER_LIMIT).collect().await.map_err(|cause| {
        if cause.is::<LengthLimitError>() {
            return ApiError::other(action, &std::io::Error::other(too_long()));
        }
        ApiError::from_kube(action, cause.downcast().map_or_else(kube::Error::Service, |cause| *cause))
    })?;
    Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
}

/// The JSON of a successful answer to `path`. Every answer under `/api` and `/apis` has a kind or metadata.
pub(super) fn json(text: &str, path: &str, action: &str) -> Result<Value, ApiError> {
    let is_kubernetes = |json: &Value| !path.starts_with("/api") || json.get("kind").or(json.get("metadata")).is_some();
    serde_json::from_str(text).ok().filter(is_kubernetes).ok_or_else(|| {
        // Part of a Secret may be in the text, so it is not quoted.
        ApiError::from_gateway(action, 200, "the answer is cut short, or is not from an API server".into())
    })
}

fn excerpt(text: &str) -> String {
    text.trim().chars().take(LONGEST_REFUSAL).collect()
}

pub(crate) fn too_long() -> String {
    format!(
        "the answer is larger than the limit of {} MiB: check that the kubeconfig leads to an API server",
        ANSWER_LIMIT >> 20
    )
}
