//! Serving an ISO over HTTP.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

/// The image padded with zeros to at least `size`, or 404.
pub(crate) fn respond(image: Option<Vec<u8>>, size: usize) -> Response {
    let Some(mut bytes) = image else { return StatusCode::NOT_FOUND.into_response() };
    bytes.resize(size.max(bytes.len()), 0);
    ([(header::CONTENT_TYPE, "application/octet-stream")], bytes).into_response()
}
