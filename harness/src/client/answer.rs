//! Reads an answer of the API server, up to a limit.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;

use super::ApiError;

/// Room for the Deployments of a large cluster, which is the longest list that a run asks for.
pub(crate) const ANSWER_LIMIT: usize = 128 << 20;
const LONGEST_REFUSAL: usize = 4096;

pub(super) async fn receive(
    client: &kube::Client,
    request: http::Request<Vec<u8>>,
    action: &str,
) -> Result<String, ApiError> {
    let response = client.send(request.map(Into::into)).await.map_err(|cause| ApiError::from_kube(action, cause))?;
    let status = response.status();
    let body = Limited::new(response.into_body(), ANSWER_LIMIT).collect().await.map_err(|cause| {
        if cause.is::<LengthLimitError>() {
            return ApiError::refused(action, status.as_u16(), too_long());
        }
        ApiError::from_kube(action, cause.downcast().map_or_else(kube::Error::Service, |cause| *cause))
    })?;
    // A log may hold any bytes.
    let text = String::from_utf8(body.to_bytes().into())
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if !status.is_client_error() && !status.is_server_error() {
        return Ok(text);
    }
    // A proxy, or a path that is not served, answers with no Status object.
    let refusal: Value = serde_json::from_str(&text).unwrap_or_default();
    let words =
        refusal["message"].as_str().map_or_else(|| text.trim().chars().take(LONGEST_REFUSAL).collect(), str::to_owned);
    Err(ApiError::refused(action, status.as_u16(), words))
}

pub(crate) fn too_long() -> String {
    format!(
        "the answer is larger than the limit of {} MiB: check that the kubeconfig leads to an API server",
        ANSWER_LIMIT >> 20
    )
}
