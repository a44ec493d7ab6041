//! Sends requests, and decides which are sent again after a network fault.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::Method;
use serde_json::Value;
use tokio::time::Instant;

use super::{ApiError, Kube, NetworkFaults, answer};
use crate::api::drop_nulls;

const LONGEST_CALL: Duration = Duration::from_secs(60);
const SHORTEST_CALL: Duration = Duration::from_secs(3);
const RETRY_OUTAGE_FOR: Duration = Duration::from_secs(30);
/// The retry time for other faults. It is short, since an expired login or a gateway's page rarely clears by itself.
const RETRY_OTHERS_FOR: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";

/// How long a call waits for its answer, and where the calls that were given up are counted.
#[derive(Clone)]
pub(super) struct Patience {
    first_try: Duration,
    faults: NetworkFaults,
}

impl Default for Patience {
    fn default() -> Self {
        Self { first_try: LONGEST_CALL, faults: NetworkFaults::default() }
    }
}

/// One request.
#[derive(Clone, Copy)]
struct Call<'a> {
    method: &'a Method,
    path: &'a str,
    body: Option<(&'a str, &'a Value)>,
}

impl Call<'_> {
    fn action(&self) -> String {
        format!("{} {}", self.method, self.path.split('?').next().unwrap_or(self.path))
    }
}

impl Kube {
    /// This connection, set up for a run: a stalled call times out early enough to be retried within `api_budget`.
    pub(crate) fn for_run(self, faults: &NetworkFaults, api_budget: Duration) -> Self {
        let first_try = (api_budget / 3).clamp(SHORTEST_CALL, LONGEST_CALL);
        Self { patience: Patience { first_try, faults: faults.clone() }, ..self }
    }

    /// One request, with no retry. Returns the body.
    pub async fn call_once(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<String, ApiError> {
        self.counted(self.send(Call { method: &method, path, body }, LONGEST_CALL).await)
    }

    /// One request that is safe to repeat. Returns its JSON.
    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, ApiError> {
        let call = Call { method: &method, path, body };
        let mut json = self.retry(|deadline| self.send_for_json(call, deadline), |_| true).await?;
        drop_nulls(&mut json);
        Ok(json)
    }

    /// Reads text, such as a log.
    pub(super) async fn get_text(&self, path: &str) -> Result<String, ApiError> {
        self.retry(|deadline| self.send(Call { method: &Method::GET, path, body: None }, deadline), |_| true).await
    }

    /// Creates the object at `path`. After a lost response, a conflict counts as success if the object has our labels.
    pub(super) async fn post(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        let collection = path.rsplit_once('/').map_or(path, |(collection, _)| collection);
        let collection = format!("{collection}?fieldValidation=Strict");
        let call = Call { method: &Method::POST, path: &collection, body: Some((JSON, object)) };
        let mut may_exist = false;
        let note = |error: &ApiError| {
            may_exist |= error.may_have_taken_effect();
            true
        };
        let created = self.retry(|deadline| self.send_for_json(call, deadline), note).await;
        match created {
            Err(conflict) if may_exist && conflict.is_conflict() => {
                let stored = self.get_path(path).await?;
                let mut labels = object["metadata"]["labels"].as_object().into_iter().flatten();
                let is_ours = labels.all(|(key, value)| stored["metadata"]["labels"][key] == *value);
                if is_ours { Ok(stored) } else { Err(conflict) }
            }
            other => other,
        }
    }

    /// Calls an action such as KubeVirt's `start`. A request that may have taken effect is not sent again.
    pub async fn act(&self, path: &str, body: Value) -> Result<(), ApiError> {
        let call = Call { method: &Method::PUT, path, body: Some((JSON, &body)) };
        let send = |deadline| async move {
            let text = self.send(call, deadline).await?;
            if text.trim().is_empty() { Ok(()) } else { answer::json(&text, "", &call.action()).map(drop) }
        };
        self.retry(send, |error| !error.may_have_taken_effect()).await
    }

    /// Retries until there is an answer, or network faults have lasted too long. Each try's deadline is twice the one
    /// before.
    async fn retry<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        send: impl Fn(Duration) -> F,
        mut may_repeat: impl FnMut(&ApiError) -> bool,
    ) -> Result<T, ApiError> {
        let policy = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
        let mut pauses = policy.with_max_delay(Duration::from_secs(2)).without_max_times().build();
        let (mut deadline, mut first_fault) = (self.patience.first_try, None);
        loop {
            // A credential plugin may wait for a person, so it runs outside the call's deadline.
            self.counted(self.log_in().await.map_err(|error| ApiError::cut(&error.action, error.message)))?;
            let result = send(deadline).await;
            let is_repeated = result.as_ref().is_err_and(|error| {
                let limit = if error.is_outage() { RETRY_OUTAGE_FOR } else { RETRY_OTHERS_FOR };
                let lasted = first_fault.get_or_insert_with(Instant::now).elapsed();
                error.is_network_fault() && may_repeat(error) && lasted < limit
            });
            if !is_repeated {
                return self.counted(result);
            }
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            deadline = (deadline * 2).min(LONGEST_CALL);
        }
    }

    fn counted<T>(&self, result: Result<T, ApiError>) -> Result<T, ApiError> {
        result.inspect_err(|error| {
            if error.is_of_environment() {
                self.patience.faults.record(error);
            }
        })
    }

    async fn send_for_json(&self, call: Call<'_>, deadline: Duration) -> Result<Value, ApiError> {
        answer::json(&self.send(call, deadline).await?, call.path, &call.action())
    }

    async fn send(&self, call: Call<'_>, deadline: Duration) -> Result<String, ApiError> {
        let exchange = async {
            match self.exchange(call).await {
                // A proxy may have removed the header that marks the API server's own page.
                Err(page) if page.is_unconfirmed_not_found() && self.is_unserved(call.path).await => {
                    Err(ApiError::refused(&page.action, 404, page.message))
                }
                other => other,
            }
        };
        let stalled =
            |_| ApiError::cut(&call.action(), format!("no answer in {}", crate::util::duration::brief(deadline)));
        tokio::time::timeout(deadline, exchange).await.map_err(stalled)?
    }

    async fn exchange(&self, call: Call<'_>) -> Result<String, ApiError> {
        let action = call.action();
        let mut request = http::Request::builder().method(call.method).uri(call.path);
        if let Some((content_type, _)) = call.body {
            request = request.header(http::header::CONTENT_TYPE, content_type);
        }
        let bytes = call.body.map(|(_, json)| json.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(bytes).map_err(|cause| ApiError::other(&action, &cause))?;
        answer::read(answer::open(&self.client, request, &action).await?, &action).await
    }

    /// Whether the API server's discovery shows that it serves nothing at `path`.
    async fn is_unserved(&self, path: &str) -> bool {
        let parts: Vec<_> = path.split('?').next().unwrap_or(path).split('/').collect();
        let (group, version, plural) = match parts[..] {
            ["", "apis", group] => (group, None, None),
            ["", "apis", group, version] => (group, Some(version), None),
            ["", "apis", group, version, "namespaces", _, plural, ..] | ["", "apis", group, version, plural, ..] => {
                (group, Some(version), Some(plural))
            }
            _ => return false,
        };
        let Some(groups) = self.discovery_list("/apis", "groups").await else { return false };
        let Some(served) = groups.iter().find(|served| served["name"] == group) else { return true };
        let Some(version) = version else { return false };
        if served["versions"].as_array().into_iter().flatten().all(|served| served["version"] != version) {
            return true;
        }
        let Some(plural) = plural else { return false };
        let is_other =
            |resource: &Value| resource["name"].as_str().and_then(|name| name.split('/').next()) != Some(plural);
        let resources = self.discovery_list(&format!("/apis/{group}/{version}"), "resources").await;
        resources.is_some_and(|resources| resources.iter().all(is_other))
    }

    async fn discovery_list(&self, path: &str, field: &str) -> Option<Vec<Value>> {
        let text = self.exchange(Call { method: &Method::GET, path, body: None }).await.ok()?;
        serde_json::from_str::<Value>(&text).ok()?[field].as_array().cloned()
    }
}
