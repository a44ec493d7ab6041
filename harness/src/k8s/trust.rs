//! The authorities that this process trusts beside the system's, for downloads, registries and BMCs.

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;

static EXTRA: Mutex<Vec<CertificateDer<'static>>> = Mutex::new(Vec::new());

/// Trusts these authorities from now on.
pub(crate) fn add(certificates: Vec<CertificateDer<'static>>) {
    let mut extra = EXTRA.lock();
    for certificate in certificates {
        if !extra.contains(&certificate) {
            extra.push(certificate);
        }
    }
}

/// The certificates of the site's trust bundle, in DER.
pub fn certificates() -> Vec<Vec<u8>> {
    EXTRA.lock().iter().map(|certificate| certificate.to_vec()).collect()
}

/// A builder of HTTP clients that trust the system's authorities and the site's.
pub(crate) fn client_builder() -> reqwest::ClientBuilder {
    let extra = certificates().into_iter().filter_map(|der| reqwest::Certificate::from_der(&der).ok());
    reqwest::Client::builder().tls_certs_merge(extra)
}
