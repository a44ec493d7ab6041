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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::sync::Arc;

    use crate::config::Config;
    use crate::redfish::{Auth, Client, Credentials};

    /// Serves one Redfish system over TLS on loopback. Returns its URL, and its certificate in PEM.
    fn serve() -> (String, String) {
        crate::client::use_ring_for_tls();
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let tls =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/redfish/v1/Systems/1", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), client);
                BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}");
            }
        });
        (url, made.cert.pem())
    }

    #[tokio::test]
    async fn downloads_and_bmcs_trust_the_sites_authority() {
        let ((url, pem), folder, mut config) = (serve(), tempfile::tempdir().unwrap(), Config::default());
        let reaches = async || {
            let account = Credentials { username: "a".into(), password: "b".into() };
            let bmc = Client::new(&url.parse().unwrap(), account, Auth::Basic).unwrap();
            (crate::download::text(&url, 1 << 20).await.is_ok(), bmc.system().await.is_ok())
        };
        assert_eq!(reaches().await, (false, false));
        std::fs::write(config.site.trust_bundle.insert(folder.path().join("ca.pem")), pem).unwrap();
        config.check_files().unwrap();
        assert_eq!(reaches().await, (true, true));
    }
}
