//! A stand-in for cluster DNS and the pod network: it finds the real address behind a pod's port or a Service.

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Pod;
use parking_lot::Mutex;
use url::Url;

#[derive(Default)]
pub(crate) struct Network {
    /// For each pod's UID and container port: where its model listens.
    pods: Mutex<HashMap<(String, i32), SocketAddr>>,
    /// For a host name and a port: the server that stands in for it.
    hosts: Mutex<HashMap<(String, u16), SocketAddr>>,
}

impl Network {
    pub(crate) fn publish(&self, pod: &Pod, port: i32, address: SocketAddr) {
        self.pods.lock().insert((pod.uid().to_owned(), port), address);
    }

    pub(crate) fn withdraw(&self, pod: &Pod) {
        self.pods.lock().retain(|(uid, _), _| uid != pod.uid());
    }

    pub(crate) fn address_of(&self, pod: &Pod, port: i32) -> Option<SocketAddr> {
        self.pods.lock().get(&(pod.uid().to_owned(), port)).copied()
    }

    pub(crate) fn registered(&self, host: &str, port: u16) -> Option<SocketAddr> {
        self.hosts.lock().get(&(host.to_owned(), port)).copied()
    }

    /// Makes a host name resolve to a server of the lab, for the models and for the proxy of real programs.
    pub(crate) fn register_host(&self, host: &str, port: u16, address: SocketAddr) {
        self.hosts.lock().insert((host.to_owned(), port), address);
    }
}

/// How a model's HTTP client judges a server's certificate.
pub(crate) enum Trust<'a> {
    /// The system's roots, and these certificates in PEM.
    System(&'a str),
    Anything,
}

/// An HTTP client for `url`, which [`Lab::reachable`] gave.
pub(crate) fn http_client(url: &Url, trust: Trust) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder();
    // Loading the system's roots takes longer than a local download, and they cannot vouch for an address.
    let is_local =
        matches!(url.host(), Some(url::Host::Ipv4(address)) if address.is_loopback() || address.is_private());
    if is_local {
        builder = builder.no_proxy();
    }
    Ok(match trust {
        Trust::Anything => builder.tls_danger_accept_invalid_certs(true),
        Trust::System(pem) if is_local => {
            builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?)
        }
        Trust::System(pem) => builder.tls_certs_merge(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?),
    }
    .build()?)
}

/// A failed request, with the words that Go uses for an untrusted certificate, since people search for those.
pub(crate) fn describe_http_error(error: reqwest::Error) -> anyhow::Error {
    let text = bootproof_harness::client::error_chain(&error.without_url());
    if text.contains("UnknownIssuer") {
        anyhow::anyhow!("x509: certificate signed by unknown authority")
    } else {
        anyhow::anyhow!(text)
    }
}
