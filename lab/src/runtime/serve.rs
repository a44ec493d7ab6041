//! The lab's HTTP and HTTPS servers.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio_util::task::AbortOnDropHandle;

use crate::infra::control_plane::{Authority, Identity};
use crate::infra::sandbox::{Exposed, expose};
use crate::runtime::Lab;

/// A server on a free port of the lab's address. It stops when dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// The server's scheme, address and port.
    pub(crate) url: String,
    _task: AbortOnDropHandle<()>,
    _exposed: Option<Exposed>,
}

/// Who may connect to an HTTPS server.
pub(crate) enum Clients {
    Anyone,
    /// Only the API server, which has checked the user's permissions.
    ApiServer,
}

impl Server {
    pub(crate) async fn http(lab: &Lab, routes: Router) -> Result<Self> {
        let (listener, exposed) = listen(lab)?;
        Self::serve_http(tokio::net::TcpListener::from_std(listener)?, Some(exposed), routes)
    }

    /// An HTTP server that this machine cannot reach if the lab has a network namespace of its own.
    pub(crate) async fn http_inside(lab: &Lab, routes: Router) -> Result<Self> {
        Self::serve_http(tokio::net::TcpListener::bind((lab.address, 0)).await?, None, routes)
    }

    fn serve_http(listener: tokio::net::TcpListener, exposed: Option<Exposed>, routes: Router) -> Result<Self> {
        let address = listener.local_addr()?;
        let serving = axum::serve(listener.tap_io(|connection| drop(connection.set_nodelay(true))), routes);
        Ok(Self::spawn("http", address, exposed, serving.into_future()))
    }

    pub(crate) fn https(lab: &Lab, signer: &Authority, clients: Clients, routes: Router) -> Result<Self> {
        Self::https_as(lab, &signer.issue("bootproof-lab-server", None, &[lab.address])?, clients, routes)
    }

    /// An HTTPS server for any client. Its certificate, signed by the lab's CA, also covers these host names.
    pub(crate) fn https_named(lab: &Lab, hosts: &[&str], routes: Router) -> Result<Self> {
        let identity = lab.authority.issue_for_hosts("bootproof-lab-server", lab.address, hosts)?;
        Self::https_as(lab, &identity, Clients::Anyone, routes)
    }

    /// An HTTPS server that shows this certificate.
    pub(crate) fn https_as(lab: &Lab, identity: &Identity, clients: Clients, routes: Router) -> Result<Self> {
        let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider is selected")?;
        let builder =
            rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = match clients {
            Clients::Anyone => builder.with_no_client_auth(),
            Clients::ApiServer => {
                let mut roots = rustls::RootCertStore::empty();
                for root in CertificateDer::pem_slice_iter(lab.apiserver_roots.as_bytes()) {
                    roots.add(root?)?;
                }
                builder.with_client_cert_verifier(
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?,
                )
            }
        };
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
        let config = builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
        let acceptor =
            RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(config))).acceptor(NoDelayAcceptor::new());

        let (listener, exposed) = listen(lab)?;
        let address = listener.local_addr()?;
        Ok(Self::spawn(
            "https",
            address,
            Some(exposed),
            axum_server::from_tcp(listener)?.acceptor(acceptor).serve(routes.into_make_service()),
        ))
    }

    fn spawn(
        scheme: &str,
        address: SocketAddr,
        exposed: Option<Exposed>,
        serving: impl Future<Output = std::io::Result<()>> + Send + 'static,
    ) -> Self {
        let task = tokio::spawn(async move {
            if let Err(error) = serving.await {
                eprintln!("the server on {address} ended: {error}");
            }
        });
        Self { address, url: format!("{scheme}://{address}"), _task: AbortOnDropHandle::new(task), _exposed: exposed }
    }
}

/// Listens on a port that is free both in the lab's network namespace and on this machine.
fn listen(lab: &Lab) -> Result<(std::net::TcpListener, Exposed)> {
    loop {
        let listener = std::net::TcpListener::bind((lab.address, 0))?;
        listener.set_nonblocking(true)?;
        match expose(listener.local_addr()?.port()) {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
            exposed => return Ok((listener, exposed?)),
        }
    }
}

/// A free port for a real program to listen on. This machine reaches it for as long as the second value is kept.
pub(crate) fn exposed_port(lab: &Lab) -> Result<(u16, Exposed)> {
    let (listener, exposed) = listen(lab)?;
    Ok((listener.local_addr()?.port(), exposed))
}
