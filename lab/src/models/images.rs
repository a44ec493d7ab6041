//! Serving an ISO over HTTP.

use axum::response::{IntoResponse, Response};
use bootproof_fixtures::probe::{self, Tag};
use http::{StatusCode, header};

/// The ISO's padded size. CDI refuses a volume under 1 MiB, and KubeVirtBMC sizes its volume from the ISO.
const DISCOVERY_ISO_SIZE: usize = 2 << 20;

/// The probe with that tag, in place of a discovery ISO, or 404.
pub(crate) fn discovery_iso(tag: Option<&Tag>) -> Response {
    respond(tag.map(probe::iso), DISCOVERY_ISO_SIZE)
}

/// The image padded with zeros to at least `size`, or 404.
pub(crate) fn respond(image: Option<Vec<u8>>, size: usize) -> Response {
    let Some(image) = image else { return StatusCode::NOT_FOUND.into_response() };
    // Unlike `resize`, this takes no time in a build that is not optimised.
    let mut bytes = vec![0; size.max(image.len())];
    bytes[..image.len()].copy_from_slice(&image);
    ([(header::CONTENT_TYPE, "application/octet-stream")], bytes).into_response()
}
