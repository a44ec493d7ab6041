//! The HTTP client to an API server: direct, or through an HTTP, HTTPS or SOCKS5 proxy.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use url::{Position, Url};

use super::{credentials, tls};
use crate::kubeconfig::Cluster;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const SOCKS_PORT: u16 = 1080;

pub(super) type Transport = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

/// As in kubectl, the cluster's TLS settings also hold for an HTTPS proxy.
struct Tls {
    config: Arc<ClientConfig>,
    names: Arc<dyn ResolveServerName + Send + Sync>,
}

pub(super) fn build(
    cluster: &Cluster,
    proxy: Option<&Url>,
    certificate: Option<&[Vec<u8>; 2]>,
) -> Result<Transport, String> {
    let is_used = cluster.url()?.scheme() == "https" || proxy.is_some_and(|proxy| proxy.scheme() == "https");
    let names: Arc<dyn ResolveServerName + Send + Sync> = match cluster.tls_server_name.given() {
        Some(name) => Arc::new(FixedServerNameResolver::new(
            ServerName::try_from(name.to_owned())
                .map_err(|_| "its `tls-server-name` is not a host name: correct it")?,
        )),
        None => Arc::new(DefaultServerNameResolver::default()),
    };
    let tls = Tls { config: Arc::new(tls::config(cluster, certificate, is_used)?), names };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxy else { return Ok(tls.client(tcp)) };
    if proxy.scheme().starts_with("socks") {
        let mut address = proxy.clone();
        // This fails only for a URL with no host.
        let _ = address.set_port(proxy.port().or(Some(SOCKS_PORT)));
        let socks = SocksV5::new(without_password(&address)?, tcp);
        return Ok(tls.client(match credentials::user_and_password(proxy) {
            Some((user, password)) => socks.with_auth(user, password),
            None => socks,
        }));
    }
    let tunnel = Tunnel::new(without_password(proxy)?, tls.around(tcp));
    Ok(tls.client(match credentials::user_and_password(proxy) {
        Some((user, password)) => tunnel.with_auth(credentials::basic(&user, &password)?),
        None => tunnel,
    }))
}

impl Tls {
    /// Adds TLS for URLs that ask for it.
    fn around<C>(&self, connector: C) -> HttpsConnector<C> {
        HttpsConnector::new(connector, self.config.clone(), false, self.names.clone())
    }

    fn client<C>(&self, connector: C) -> Transport
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let mut connector = TimeoutConnector::new(self.around(connector));
        connector.set_connect_timeout(Some(CONNECT_LIMIT));
        let client: Client<_, Body> =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        BoxCloneSyncService::new(ServiceExt::<Request<Body>>::map_err(client, BoxError::from))
    }
}

pub(super) fn without_password(url: &Url) -> Result<Uri, String> {
    let plain = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
    plain.parse().map_err(|cause| format!("{plain} is not a URL ({cause}): correct it"))
}
