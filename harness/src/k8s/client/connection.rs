//! Makes a connection from a kubeconfig.

mod credentials;
mod plugin;
mod proxy;
mod session;
mod tls;
mod transport;

use std::io::Write;
use std::sync::Arc;

use kube::client::ConfigExt;
use kube::config::AuthInfo;
use tower::ServiceBuilder;

pub(super) use self::session::Sessions;
use super::{ApiError, Kube, Tunnel};
use crate::kubeconfig::{Login, Origin};
use crate::redact::Redactor;

/// Selects rustls' cryptography for the process. Anything that speaks TLS calls this first.
#[allow(deprecated, reason = "ring is what kube uses, and aws-lc would add minutes to every cold build")]
pub fn use_ring_for_tls() {
    let mut provider = rustls::crypto::ring::default_provider();
    // Prefer other groups to P-384: it makes a handshake several times as costly, and each watch opens a connection.
    provider.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    // An error only says that a provider is selected already.
    let _ = provider.install_default();
}

impl Kube {
    /// Connects with the current context of a kubeconfig, given as text.
    pub async fn from_kubeconfig(text: &str) -> Result<Self, ApiError> {
        Self::connect(Login::parse(text).map_err(unreadable)?, &Redactor::default()).await
    }

    /// Connects with the current context of a kubeconfig file.
    pub async fn from_file(path: &std::path::Path) -> Result<Self, ApiError> {
        Self::connect(Origin::file(path).read().map_err(unreadable)?, &Redactor::default()).await
    }

    /// Logs in. `redactor` is told of each credential, also of those that later logins bring.
    pub(crate) async fn connect(login: Login, redactor: &Redactor) -> Result<Self, ApiError> {
        use_ring_for_tls();
        let config = addressing(&login).map_err(unreadable)?;
        let impersonation = config.extra_headers_layer().map_err(|cause| unreadable(cause.to_string()))?;
        let sessions = Arc::new(Sessions::new(login, redactor.clone()));
        let shared = sessions.clone();
        let send = tower::service_fn(move |request| shared.clone().send(request));
        let service = ServiceBuilder::new().layer(config.base_uri_layer()).layer(impersonation).service(send);
        let client = kube::Client::new(service, config.default_namespace);
        let kube = Self { client, discovered: Arc::default(), sessions, patience: Default::default(), _tunnel: None };
        kube.log_in().await.map(|()| kube)
    }

    /// Renews the credentials if they have expired or were refused, which may wait for a credential plugin.
    pub(crate) async fn log_in(&self) -> Result<(), ApiError> {
        self.sessions.current().await.map(drop).map_err(|cause| failure("connect to the cluster", cause))
    }

    /// Connects to this cluster through a port-forward to its API server. The certificate must match the original name.
    pub(crate) async fn through(&self, tunnel: Tunnel) -> Result<Self, ApiError> {
        let mut login = self.sessions.login();
        let cluster = &mut login.cluster;
        if cluster.tls_server_name.is_empty() {
            let url = cluster.url().map_err(unreadable)?;
            cluster.tls_server_name.0 = url.host_str().unwrap_or_default().replace(['[', ']'], "");
        }
        cluster.server.0 = format!("https://{}", tunnel.address());
        cluster.proxy_url.0.clear();
        Ok(Self { _tunnel: Some(Arc::new(tunnel)), ..Self::connect(login, &Redactor::default()).await? })
    }

    /// A private file with this connection's kubeconfig, for another program. The file is deleted when dropped.
    pub fn kubeconfig_file(&self) -> std::io::Result<tempfile::NamedTempFile> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(self.sessions.login().to_kubeconfig().as_bytes())?;
        Ok(file)
    }

    /// The keys, tokens and passwords that this connection has used.
    pub(crate) fn secrets(&self) -> Vec<String> {
        self.sessions.secrets()
    }
}

/// The settings that do not depend on credentials: the server's URL, the default namespace and impersonation.
fn addressing(login: &Login) -> Result<kube::Config, String> {
    let (url, user) = (login.cluster.url()?, &login.user);
    let mut config = kube::Config::new(transport::without_password(&url)?);
    config.default_namespace = login.namespace.given().unwrap_or("default").to_owned();
    config.auth_info = AuthInfo {
        impersonate: user.as_user.given().map(Into::into),
        impersonate_uid: user.as_uid.given().map(Into::into),
        impersonate_groups: user.as_groups.clone(),
        impersonate_user_extra: user.as_user_extra.clone().map(|extra| extra.into_iter().collect()),
        ..AuthInfo::default()
    };
    Ok(config)
}

fn unreadable(cause: String) -> ApiError {
    failure("read the kubeconfig", cause)
}

fn failure(action: &str, cause: String) -> ApiError {
    ApiError::other(action, &std::io::Error::other(cause))
}
