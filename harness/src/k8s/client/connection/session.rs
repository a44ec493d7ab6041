//! Sends requests with the current credentials, and renews the credentials when they expire or are refused.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::client::Body;
use parking_lot::Mutex;
use tower::{BoxError, ServiceExt};

use super::credentials::Credentials;
use super::proxy;
use super::transport::{self, Transport};
use crate::kubeconfig::{ApiServer, Login};
use crate::redact::Redactor;

/// The sessions of one connection, one after another.
pub(in crate::k8s::client) struct Sessions {
    login: Mutex<Login>,
    /// The session in use. The lock is held during a renewal, so that one credential plugin runs at a time.
    current: tokio::sync::Mutex<Option<Arc<Session>>>,
    secrets: Mutex<BTreeSet<String>>,
    redactor: Redactor,
}

/// One set of credentials. It has connections of its own, since a client certificate belongs to a connection.
pub(super) struct Session {
    transport: Transport,
    authorization: Option<HeaderValue>,
    expires: Option<Timestamp>,
    is_refused: AtomicBool,
}

impl Sessions {
    pub(super) fn new(login: Login, redactor: Redactor) -> Self {
        Self { login: Mutex::new(login), current: Default::default(), secrets: Mutex::default(), redactor }
    }

    pub(super) fn login(&self) -> Login {
        self.login.lock().clone()
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        self.secrets.lock().iter().cloned().collect()
    }

    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        tracing::debug!("requesting {} {path}?{query}", request.method());
        let session = self.current().await?;
        request.headers_mut().extend(session.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let response = session.transport.clone().oneshot(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            session.is_refused.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    pub(super) async fn current(&self) -> Result<Arc<Session>, String> {
        let mut current = self.current.lock().await;
        match &*current {
            Some(session) if session.is_valid() => return Ok(session.clone()),
            Some(_) => self.take_new_login(),
            None => {}
        }
        Ok(current.insert(Arc::new(self.begin().await?)).clone())
    }

    /// Reads the kubeconfig again, in case the user has logged in anew. Ignores it if it now names another cluster.
    fn take_new_login(&self) {
        let mut login = self.login.lock();
        if let Some(Ok(new)) = login.origin.as_ref().map(|origin| origin.read())
            && ApiServer::of(&login.cluster).is_ok_and(|server| new.reaches(&server))
        {
            *login = new;
        }
    }

    async fn begin(&self) -> Result<Session, String> {
        let login = self.login();
        let proxy = proxy::choose(&login.cluster, |name| std::env::var(name).ok())?;
        let credentials = Credentials::of(&login).await?;
        let proxy_password =
            proxy.as_ref().and_then(super::credentials::user_and_password).map(|(_, password)| password);
        for secret in credentials.secrets.iter().cloned().chain(proxy_password) {
            if self.secrets.lock().insert(secret.clone()) {
                self.redactor.hide_with_decoded(&secret);
            }
        }
        Ok(Session {
            transport: transport::build(&login.cluster, proxy.as_ref(), credentials.certificate.as_ref())?,
            authorization: credentials.authorization,
            expires: credentials.expires,
            is_refused: AtomicBool::new(false),
        })
    }
}

impl Session {
    fn is_valid(&self) -> bool {
        !self.is_refused.load(Ordering::Relaxed) && self.expires.is_none_or(|expires| Timestamp::now() < expires)
    }
}
