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

use crate::control_plane::Authority;
use crate::lab::Lab;

/// A server on a free port of the lab's address. It stops when dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// Its scheme, address and port.
    pub(crate) url: String,
    _task: AbortOnDropHandle<()>,
}

/// Who may connect to an HTTPS server.
pub(crate) enum Clients {
    Anyone,
    /// Only the API server, which has checked the user's permissions.
    ApiServer,
}

impl Server {
    pub(crate) async fn http(lab: &Lab, routes: Router) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind((lab.address, 0)).await?;
        let address = listener.local_addr()?;
        let serving = axum::serve(listener.tap_io(|connection| drop(connection.set_nodelay(true))), routes);
        Ok(Self::spawn("http", address, serving.into_future()))
    }

    pub(crate) fn https(lab: &Lab, signer: &Authority, clients: Clients, routes: Router) -> Result<Self> {
        let identity = signer.issue("bootproof-lab-server", None, &[lab.address])?;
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

        let listener = std::net::TcpListener::bind((lab.address, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok(Self::spawn(
            "https",
            address,
            axum_server::from_tcp(listener)?.acceptor(acceptor).serve(routes.into_make_service()),
        ))
    }

    fn spawn(
        scheme: &str,
        address: SocketAddr,
        serving: impl Future<Output = std::io::Result<()>> + Send + 'static,
    ) -> Self {
        let task = tokio::spawn(async move {
            if let Err(error) = serving.await {
                eprintln!("the server on {address} ended: {error}");
            }
        });
        Self { address, url: format!("{scheme}://{address}"), _task: AbortOnDropHandle::new(task) }
    }
}
