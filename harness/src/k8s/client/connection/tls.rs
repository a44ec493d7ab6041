//! A cluster's TLS settings, which accept the certificates that kubectl accepts.

use std::sync::Arc;

use kube::client::ConfigExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::client::error_chain;
use crate::kubeconfig::Cluster;

/// Builds the TLS config for a cluster. `is_used` says whether any connection will speak TLS.
pub(super) fn config(
    cluster: &Cluster,
    certificate: Option<&[Vec<u8>; 2]>,
    is_used: bool,
) -> Result<ClientConfig, String> {
    let mut settings = kube::Config::new(http::Uri::default());
    settings.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    let is_verified = is_used && !settings.accept_invalid_certs;
    let authorities = cluster.authorities()?.filter(|pem| is_verified && !pem.is_empty());
    // Load the system's root certificates only when they are needed, since a machine may have none.
    settings.root_cert = (!is_verified || authorities.is_some()).then(Vec::new);
    let mut config = settings.rustls_client_config().map_err(|cause| error_chain(&cause))?;
    if let Some(pem) = authorities {
        let verifier = Authorities::new(&pem, config.crypto_provider().clone())?;
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some([chain, key]) = certificate {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(key).ok().filter(|_| !chain.is_empty());
        let key = key.ok_or("the client certificate or its key is not unencrypted PEM: check both")?;
        let key = config.crypto_provider().key_provider.load_private_key(key);
        let key = key.map_err(|_| "the client key is of an unknown kind: use RSA, P-256, P-384 or Ed25519")?;
        // rustls' `with_client_auth_cert` refuses X.509 version 1, which `openssl x509 -req` makes and an API server
        // accepts.
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    }
    Ok(config)
}

/// Trusts certificates that a kubeconfig's CAs have signed, and a server certificate that is itself one of those CAs.
#[derive(Debug)]
struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    fn new(pem: &[u8], provider: Arc<CryptoProvider>) -> Result<Self, String> {
        let (certificates, mut roots) =
            (CertificateDer::pem_slice_iter(pem).flatten().collect::<Vec<_>>(), RootCertStore::empty());
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build();
        let chains = chains.map_err(|_| "its certificate authority holds no PEM certificate: copy it again")?;
        Ok(Self { certificates, chains })
    }
}

/// Whether a certificate failed only for lack of a chain. rustls checks its dates before it gives these errors.
fn lacks_only_a_chain(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => format!("{other:?}").contains("CaUsedAsEndEntity"),
        _ => false,
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(error))
                if lacks_only_a_chain(&error) && self.certificates.iter().any(|trusted| trusted[..] == own[..]) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair};

    use super::*;

    /// A self-signed CA certificate, like the one that `openssl req -x509` makes.
    fn self_signed(last_year: i32) -> Certificate {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_servers_own_certificate_is_trusted_only_if_it_is_listed_valid_and_for_that_name() {
        crate::client::use_ring_for_tls();
        let (listed, expired, other) = (self_signed(4000), self_signed(2000), self_signed(4000));
        let provider = config(&Cluster::default(), None, false).unwrap().crypto_provider().clone();
        let authorities = Authorities::new((listed.pem() + &expired.pem()).as_bytes(), provider).unwrap();
        let is_trusted = |certificate: &Certificate, name: &str| {
            let name = ServerName::try_from(name).unwrap();
            authorities.verify_server_cert(certificate.der(), &[], &name, &[], UnixTime::now()).is_ok()
        };
        assert!(is_trusted(&listed, "api.test"));
        assert!(!is_trusted(&listed, "other.test"));
        assert!(!is_trusted(&expired, "api.test"));
        assert!(!is_trusted(&other, "api.test"));
    }
}
