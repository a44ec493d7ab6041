//! The events of each host, served at the URLs in an Agent's and an InfraEnv's status.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

const PATH: &str = "/api/assisted-install/v2/events";

#[derive(Clone)]
pub(super) struct Events {
    key: String,
    all: Arc<Mutex<Vec<Value>>>,
}

impl Events {
    pub(super) fn new() -> Self {
        Self { key: uuid::Uuid::new_v4().simple().to_string(), all: Arc::default() }
    }

    /// The URL of the events whose `field` has that value.
    pub(super) fn url(&self, base: &str, field: &str, value: &str) -> String {
        format!("{base}{PATH}?api_key={}&{field}={value}", self.key)
    }

    pub(super) fn add(&self, infra_env: &str, host: &str, message: String) {
        let event = json!({
            "event_time": crate::runtime::objects::now(),
            "severity": "info",
            "name": "host_status_updated",
            "infra_env_id": infra_env,
            "host_id": host,
            "message": message,
        });
        self.all.lock().push(event);
    }

    pub(super) fn routes(&self) -> Router {
        let list = |State(events): State<Self>, Query(mut query): Query<HashMap<String, String>>| async move {
            query.remove("api_key").filter(|key| *key == events.key).ok_or(StatusCode::UNAUTHORIZED)?;
            let matching: Vec<_> = events
                .all
                .lock()
                .iter()
                .filter(|event| query.iter().all(|(field, value)| event[field] == *value))
                .cloned()
                .collect();
            Ok::<_, StatusCode>(Json(matching))
        };
        Router::new().route(PATH, get(list)).with_state(self.clone())
    }
}
