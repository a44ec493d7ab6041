//! The BMC's two kinds of login. Tokens live in memory and never expire.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::{Value, json};

use super::answer::{Answer, parse};
use super::state::Bmc;

pub(super) const COLLECTION: &str = "/redfish/v1/SessionService/Sessions";

fn unauthorized() -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"Redfish\"")], "Unauthorized").into_response()
}

/// Checks a request's Basic header if it has one, and otherwise its session token.
pub(super) async fn authenticate(State(bmc): State<Arc<Bmc>>, request: Request, next: Next) -> Response {
    let is_allowed = {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        match header("authorization").and_then(|value| value.strip_prefix("Basic ")) {
            Some(encoded) => bmc.sessions.accepts_basic(encoded),
            None => bmc.sessions.tokens.lock().values().any(|token| Some(token.as_str()) == header("x-auth-token")),
        }
    };
    if is_allowed { next.run(request).await } else { unauthorized() }
}

pub(super) async fn open(State(bmc): State<Arc<Bmc>>, body: Bytes) -> Answer<Response> {
    let account = parse(&body)?;
    if !bmc
        .sessions
        .accepts(account["UserName"].as_str().unwrap_or_default(), account["Password"].as_str().unwrap_or_default())
    {
        return Ok(unauthorized());
    }
    let random = || uuid::Uuid::new_v4().simple().to_string();
    let (id, token) = (random(), random() + &random());
    bmc.sessions.tokens.lock().insert(id.clone(), token.clone());
    Ok((
        StatusCode::CREATED,
        [("x-auth-token", token), ("location", format!("{COLLECTION}/{id}"))],
        describe(&bmc, &id),
    )
        .into_response())
}

pub(super) async fn read(State(bmc): State<Arc<Bmc>>, Path(id): Path<String>) -> Result<Json<Value>, StatusCode> {
    bmc.sessions.tokens.lock().contains_key(&id).then(|| describe(&bmc, &id)).ok_or(StatusCode::NOT_FOUND)
}

pub(super) async fn close(State(bmc): State<Arc<Bmc>>, Path(id): Path<String>) -> StatusCode {
    // Release 0.7 looks the session up by the wrong key, and so never deletes it.
    if !bmc.is_0_7() {
        bmc.sessions.tokens.lock().remove(&id);
    }
    StatusCode::NO_CONTENT
}

fn describe(bmc: &Bmc, id: &str) -> Json<Value> {
    Json(json!({
        "@odata.id": format!("{COLLECTION}/{id}"),
        "@odata.type": "#Session.v1_7_1.Session",
        "Id": id,
        "Name": "User Session",
        "UserName": bmc.sessions.username,
    }))
}
