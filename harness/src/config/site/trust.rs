//! Reads the site's trust bundle.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Site;
use crate::files::{decode, read_bytes};

/// A ConfigMap holds no more than this.
const SIZE_LIMIT: u64 = 1 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";

impl Site {
    /// The certificates of `trustBundle`. The error is ready to show.
    pub(crate) fn trusted(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let Some(path) = &self.trust_bundle else { return Ok(Vec::new()) };
        read(path).map_err(|cause| format!("`site.trustBundle`: {cause}"))
    }

    /// The certificates as PEM with nothing around them, since assisted-service refuses any text after the last.
    pub(crate) fn trusted_pem(&self) -> Result<Option<String>, String> {
        let block = |certificate: &CertificateDer| {
            let lines: String = certificate.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
            format!("{BEGIN}\n{lines}-----END CERTIFICATE-----\n")
        };
        Ok(Some(self.trusted()?.iter().map(block).collect::<String>()).filter(|pem| !pem.is_empty()))
    }
}

fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let name = path.display();
    let not_pem = || {
        format!(
            "{name} is not PEM: give a file of `{BEGIN}` blocks; `openssl x509 -inform der` converts a DER certificate"
        )
    };
    let text = decode(&read_bytes(path, SIZE_LIMIT)?).map_err(|_| not_pem())?;
    if text.contains("PRIVATE KEY") {
        return Err(format!(
            "{name} holds a private key, which a run would hand to every host: keep only certificates"
        ));
    }
    // A bundle that was copied out of YAML is indented.
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let mut certificates = Vec::new();
    for (index, _) in lines.iter().enumerate().filter(|(_, line)| line.contains("-----BEGIN")) {
        let block = lines[index..].split_inclusive(|line| line.contains("-----END")).next().unwrap_or_default();
        let certificate = CertificateDer::from_pem_slice(block.join("\n").as_bytes()).ok();
        let is_valid = |certificate: &CertificateDer| RootCertStore::empty().add(certificate.clone()).is_ok();
        certificates.push(certificate.filter(is_valid).ok_or_else(|| {
            format!(
                "{name} has a PEM block at line {} that is not a whole certificate: replace or remove it",
                index + 1
            )
        })?);
    }
    if certificates.is_empty() { Err(not_pem()) } else { Ok(certificates) }
}
