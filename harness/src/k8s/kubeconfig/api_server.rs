//! Tells one cluster from another by their kubeconfigs, with no request to either.

use std::fmt;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::Cluster;

/// The details that identify a cluster's API server. They include no credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ApiServer {
    /// The server's URL.
    url: String,
    /// The kubeconfig's `proxy-url`.
    proxy: Option<String>,
    /// The SHA-256 of each certificate authority in the kubeconfig, cut to 16 digits.
    authorities: Vec<String>,
}

impl ApiServer {
    pub(crate) fn of(cluster: &Cluster) -> Result<Self, String> {
        let plain = |url: Url| {
            format!("{}://{}", url.scheme(), url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/'))
        };
        let pem = cluster.authorities()?.unwrap_or_default();
        let digests =
            CertificateDer::pem_slice_iter(&pem).flatten().map(|der| hex::encode(&Sha256::digest(&*der)[..8]));
        Ok(Self { url: plain(cluster.url()?), proxy: cluster.proxy(None)?.map(plain), authorities: digests.collect() })
    }

    /// Whether both are the same cluster. The URL is not enough: it can lead to two clusters through different proxies
    /// or tunnels, or after a new install under the old name.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.url == other.url
            && match self.authorities.is_empty() || other.authorities.is_empty() {
                true => self.proxy == other.proxy,
                false => self.authorities.iter().any(|authority| other.authorities.contains(authority)),
            }
    }

    /// Describes this server so that a reader sees how it differs from `other`.
    pub(crate) fn unlike(&self, other: &Self) -> String {
        match self.url == other.url && self.proxy == other.proxy {
            true => format!("{self} with another certificate authority"),
            false => self.to_string(),
        }
    }
}

impl fmt::Display for ApiServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.url)?;
        self.proxy.iter().try_for_each(|proxy| write!(out, " through {proxy}"))
    }
}
