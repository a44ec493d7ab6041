//! Sends one request to the BMC. It follows redirects, and retries while the BMC is not ready.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::answer::Answer;
use super::pauses::Pauses;
use super::{Credentials, Error, ROOT, messages};
use crate::client::{error_chain, use_ring_for_tls};
use crate::download::read_body;
use crate::redact::Redactor;

const CALL_DEADLINE: Duration = Duration::from_secs(30);
const SHORTEST_DEADLINE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(60);
const ANSWER_LIMIT: u64 = 1 << 20;
const REDIRECT_LIMIT: usize = 5;
/// How many times to try an address that has never answered, and so is probably wrong.
const FIRST_TRIES: u32 = 3;

/// One request and its answer.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Exchange {
    /// The HTTP method.
    pub method: String,
    /// The URL's path.
    pub path: String,
    /// The request's body, unless it holds a password.
    pub request: Option<Value>,
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    /// The error's message, or the `PowerState` that was read.
    pub answer: Option<String>,
}

/// How a request authenticates.
#[derive(Clone)]
pub(super) enum Proof {
    None,
    Basic(Credentials),
    Token(String),
}

#[derive(Clone, Default)]
pub(super) struct Request {
    pub(super) method: Method,
    pub(super) link: String,
    pub(super) body: Option<Value>,
    pub(super) if_match: Option<String>,
    /// Whether the body holds the account's password.
    pub(super) is_login: bool,
    /// Whether the caller has a fallback if this read meets a server error.
    pub(super) is_optional: bool,
}

impl Request {
    pub(super) fn get(link: &str) -> Self {
        Self { method: Method::GET, link: link.to_owned(), ..Self::default() }
    }

    pub(super) fn delete(link: &str) -> Self {
        Self { method: Method::DELETE, ..Self::get(link) }
    }

    pub(super) fn post(link: &str, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(link) }
    }

    pub(super) fn patch(link: &str, etag: Option<&str>, body: Value) -> Self {
        Self { method: Method::PATCH, if_match: etag.map(str::to_owned), ..Self::post(link, body) }
    }

    fn is_safe_to_repeat(&self) -> bool {
        self.method != Method::POST || self.is_login || self.body.as_ref().is_some_and(sets_power_state)
    }
}

/// Whether a request's body asks for `On` or `ForceOff`, which do the same when they arrive twice.
pub(crate) fn sets_power_state(body: &Value) -> bool {
    matches!(body["ResetType"].as_str(), Some("On" | "ForceOn" | "ForceOff"))
}

#[derive(Clone)]
pub(super) struct Wire {
    http: reqwest::Client,
    base: Url,
    has_answered: Arc<AtomicBool>,
    pub(super) observer: Option<Arc<dyn Fn(Exchange) + Send + Sync>>,
    pub(super) redactor: Redactor,
    /// If set, a call that is safe to repeat is sent a second time after it got no answer, or none in this time.
    pub(super) repeats_after: Option<Duration>,
    pub(super) patience: Duration,
    pub(super) is_tolerant: bool,
}

impl Wire {
    pub(super) fn new(base: &Url, is_insecure: bool) -> Result<Self, Error> {
        use_ring_for_tls();
        // Turn off reqwest's redirects, which would carry a token to another host. Drop idle connections early, since
        // an idle port-forward is cut without notice.
        let mut builder = crate::trust::client_builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(is_insecure)
            .redirect(reqwest::redirect::Policy::none())
            .http1_title_case_headers()
            .pool_idle_timeout(Duration::from_secs(5));
        if base.scheme() == "http" {
            // Loading the system's roots takes longer than most calls.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.build().map_err(|cause| Error::unanswered(ROOT, &cause))?,
            base: base.clone(),
            has_answered: Arc::default(),
            observer: None,
            redactor: Redactor::default(),
            repeats_after: None,
            patience: PATIENCE,
            is_tolerant: false,
        })
    }

    /// Returns the last answer, whatever its status.
    pub(super) async fn send(&self, request: &Request, proof: &Proof) -> Result<Answer, Error> {
        let (url, mut pauses, mut silences) = (self.resolve(&request.link)?, Pauses::within(self.patience), 0);
        loop {
            let result = self.follow_redirects(url.clone(), request.clone(), proof).await;
            silences += u32::from(result.is_err());
            let tries_again = match &result {
                Ok(answer) => {
                    let asked = answer.retry_after();
                    self.may_clear(request, answer)
                        && asked.is_none_or(|asked| asked <= pauses.time_left())
                        && pauses.wait(asked).await
                }
                Err(_) if !request.is_safe_to_repeat() => false,
                // A BMC that shares its machine's port loses the link for a while when the power changes.
                Err(_) if self.is_tolerant => {
                    (self.has_answered.load(Ordering::Relaxed) || silences < FIRST_TRIES) && pauses.wait(None).await
                }
                Err(_) => self.repeats_after.is_some() && silences == 1,
            };
            if !tries_again {
                return result;
            }
        }
    }

    fn may_clear(&self, request: &Request, answer: &Answer) -> bool {
        if !self.is_tolerant {
            return matches!(answer.status, 429 | 503) && answer.retry_after().is_some() && answer.is_not_ready();
        }
        let is_needed_read = request.method == Method::GET && !request.is_optional;
        answer.is_not_ready() || (is_needed_read && matches!(answer.status, 500 | 502 | 504))
    }

    /// The URL of a link on this BMC. The link's host is ignored: it is unreachable behind a port-forward, and
    /// credentials must not go to another host.
    fn resolve(&self, link: &str) -> Result<Url, Error> {
        let target = self.base.join(link).map_err(|_| Error::missing(link, "the form of a URL"))?;
        let mut url = self.base.clone();
        url.set_path(target.path());
        url.set_query(target.query());
        Ok(url)
    }

    async fn follow_redirects(&self, mut url: Url, mut request: Request, proof: &Proof) -> Result<Answer, Error> {
        let mut redirects = 0;
        loop {
            let answer = self.exchange(&url, &request, proof).await?;
            let location = answer.header("location").filter(|_| matches!(answer.status, 301..=303 | 307 | 308));
            let Some(next) = location.and_then(|location| url.join(location).ok()) else { return Ok(answer) };
            // A redirect that only adds a slash may name the server's own address instead of the forwarded port.
            let is_about_a_slash =
                next.path() != url.path() && next.path().trim_end_matches('/') == url.path().trim_end_matches('/');
            if next.origin() != url.origin() && !is_about_a_slash {
                let origin = next.origin().ascii_serialization();
                let words = format!("it redirects to {origin}, and the login goes only to the address that was given");
                return Ok(Answer { refusal: Some(words), ..answer });
            }
            redirects += 1;
            if redirects > REDIRECT_LIMIT {
                return Ok(Answer { refusal: Some("its redirects do not end".into()), ..answer });
            }
            if answer.status == 303 {
                request = Request::get(next.as_str());
            }
            url = self.resolve(next.as_str())?;
        }
    }

    async fn exchange(&self, url: &Url, request: &Request, proof: &Proof) -> Result<Answer, Error> {
        let call = format!("{} {}", request.method, url.path());
        let result = receive(self.build(url, request, proof)).await.map(|(status, headers, json)| {
            self.has_answered.store(true, Ordering::Relaxed);
            let mut answer = Answer { call: call.clone(), status, headers, json, refusal: None };
            if let Some(token) = answer.header("x-auth-token") {
                self.redactor.hide(token);
            }
            if status >= 300 || (request.method == Method::PATCH && answer.leaves_a_property_unset()) {
                answer.refusal = Some(messages::quote(&answer.json, &self.redactor));
            }
            answer
        });
        if let Some(observer) = &self.observer {
            observer(Exchange {
                method: request.method.to_string(),
                path: url.path().into(),
                request: request.body.clone().filter(|_| !request.is_login),
                status: result.as_ref().ok().map(|answer| answer.status),
                answer: match &result {
                    Ok(answer) => answer.refusal.as_deref().or(answer.json["PowerState"].as_str()).map(str::to_owned),
                    Err(cause) => Some(cause.clone()),
                },
            });
        }
        result.map_err(|cause| Error::Unanswered { call, cause })
    }

    fn build(&self, url: &Url, request: &Request, proof: &Proof) -> RequestBuilder {
        let mut builder = self.http.request(request.method.clone(), url.clone()).timeout(self.deadline(request));
        builder = builder.header("accept", "application/json").header("odata-version", "4.0");
        if self.is_tolerant {
            // Some firmware stalls on a connection that is used twice.
            builder = builder.header("connection", "close");
        }
        if let Some(etag) = &request.if_match {
            builder = builder.header("if-match", etag);
        }
        builder = match &request.body {
            Some(body) => builder.json(body),
            None if request.method == Method::POST => builder.header("content-length", "0"),
            None => builder,
        };
        match proof {
            Proof::None => builder,
            Proof::Basic(account) => builder.basic_auth(&account.username, Some(&account.password)),
            Proof::Token(token) => builder.header("x-auth-token", token),
        }
    }

    fn deadline(&self, request: &Request) -> Duration {
        match self.repeats_after {
            Some(deadline) if request.is_safe_to_repeat() => deadline,
            // A stalled read must leave time for a retry. An insert may be answered only once the image is fetched.
            _ if self.is_tolerant && request.method == Method::GET => (self.patience / 2).max(SHORTEST_DEADLINE),
            _ if self.is_tolerant => self.patience.max(SHORTEST_DEADLINE),
            _ => CALL_DEADLINE,
        }
    }
}

async fn receive(request: RequestBuilder) -> Result<(u16, HeaderMap, Value), String> {
    let describe = |error: reqwest::Error| error_chain(&error.without_url());
    let mut response = request.send().await.map_err(describe)?;
    let bytes = read_body(&mut response, ANSWER_LIMIT, |_, _| ()).await.map_err(describe)?;
    let bytes = bytes.ok_or_else(|| format!("its answer is larger than {ANSWER_LIMIT} bytes"))?;
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
    let json = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(&*text));
    Ok((response.status().as_u16(), response.headers().clone(), json))
}
