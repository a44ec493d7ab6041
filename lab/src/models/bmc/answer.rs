//! The answers of a BMC, and the bodies of its requests.

use axum::Json;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use bootproof_harness::client::ApiError;
use http::StatusCode;
use serde_json::{Value, json};

/// A Redfish error response.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) id: &'static str,
    pub(super) message: String,
}

pub(super) type Answer<T = ()> = Result<T, Refusal>;

impl Refusal {
    pub(super) fn general(message: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::INTERNAL_SERVER_ERROR, id: "Base.1.2.GeneralError", message: format!("{message:#}") }
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::general(error.message)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::general(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let details = json!([{"MessageId": self.id, "Message": self.message}]);
        let body = Json(json!({"error": {"code": self.id, "message": self.message, "@Message.ExtendedInfo": details}}));
        (self.status, axum::Extension(self.message), body).into_response()
    }
}

/// Parses a request's body. Every action needs a body, even the eject that has no parameters.
pub(super) fn parse(body: &Bytes) -> Answer<Value> {
    serde_json::from_slice(body).map_err(|error| Refusal {
        status: StatusCode::BAD_REQUEST,
        id: "Base.1.2.MalformedJSON",
        message: error.to_string(),
    })
}
