//! Certificates that last as long as one lab.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootproof_harness::files::{Access, write_atomically};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, SanType,
};

/// A certificate authority. Its key is never written to disk.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let mut params = named(name, None);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn save(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        save(folder, &format!("{name}.crt"), &self.pem())
    }

    /// An identity for a user in `group`, or for a server at `addresses`.
    pub(crate) fn issue(&self, name: &str, group: Option<&str>, addresses: &[IpAddr]) -> Result<Identity> {
        let mut params = named(name, group);
        params.subject_alt_names = addresses.iter().copied().map(SanType::IpAddress).collect();
        self.sign(params)
    }

    /// An identity for a server that is known by its address and by host names, which may be wildcards.
    pub(crate) fn issue_for_hosts(&self, name: &str, address: IpAddr, hosts: &[&str]) -> Result<Identity> {
        let mut params = named(name, None);
        params.subject_alt_names.push(SanType::IpAddress(address));
        for host in hosts {
            params.subject_alt_names.push(SanType::DnsName((*host).try_into()?));
        }
        self.sign(params)
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Identity> {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Identity { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

impl Identity {
    /// Returns the paths of the certificate and of the key.
    pub(crate) fn save(&self, folder: &Path, name: &str) -> Result<(PathBuf, PathBuf)> {
        Ok((save(folder, &format!("{name}.crt"), &self.certificate)?, save(folder, &format!("{name}.key"), &self.key)?))
    }
}

/// Makes the key pair for service account tokens. Returns the paths of the private and of the public key.
pub(super) fn save_signing_key(folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let key = new_key()?;
    Ok((save(folder, "tokens.key", &key.serialize_pem())?, save(folder, "tokens.pub", &key.public_key_pem())?))
}

/// Makes a P-256 key. The API server verifies a client's certificate on every request, and on rcgen's default curve
/// that is a third of its work.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn named(name: &str, group: Option<&str>) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params
}

fn save(folder: &Path, name: &str, pem: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    write_atomically(&path, pem, Access::Owner)?;
    Ok(path)
}
