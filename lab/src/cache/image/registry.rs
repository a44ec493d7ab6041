//! Downloads manifests and blobs from one repository. `oci-client` checks each against its digest.

use std::fs::File;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bootproof_harness::client::use_ring_for_tls;
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::manifest::{OciDescriptor, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::credentials::Credentials;
use super::failure::Failure;

/// How long a registry may send nothing.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// How long a login or a manifest may take in all.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
/// The pause before each further try of a request that was cut or throttled.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];
const LAYERS_AT_ONCE: usize = 3;

/// One image's repository in a registry or a mirror.
pub(super) struct Repository {
    client: Client,
    image: Reference,
    auth: RegistryAuth,
    login_origin: Option<String>,
}

impl Repository {
    /// Logs in over TLS. A registry on loopback that does not speak TLS is then tried over plain HTTP.
    pub(super) async fn connect(image: &Reference, credentials: &Credentials) -> Result<Self> {
        let (auth, login_origin) =
            credentials.login_for(image)?.map_or((RegistryAuth::Anonymous, None), |it| (it.auth, Some(it.origin)));
        let mut repository = Self { client: client(ClientProtocol::Https)?, image: image.clone(), auth, login_origin };
        match repository.log_in().await {
            Err(Failure::Unreachable(_)) if is_loopback(image.registry()) => {
                repository.client = client(ClientProtocol::Http)?;
                repository.log_in().await?;
            }
            outcome => outcome?,
        }
        Ok(repository)
    }

    async fn log_in(&self) -> Result<(), Failure> {
        let request = || in_time(self.client.auth(&self.image, &self.auth, RegistryOperation::Pull));
        match self.with_retries(request).await? {
            // `oci-client` would panic on such a token.
            Some(token) if http::HeaderValue::from_str(&token).is_err() => {
                Err(Failure::Malformed("its token cannot be sent in a header".into()))
            }
            _ => Ok(()),
        }
    }

    /// Returns the manifest with this digest, or else the one with the image's tag, and its digest.
    pub(super) async fn manifest(&self, digest: Option<&str>) -> Result<(OciManifest, String)> {
        let image = digest.map_or_else(|| self.image.clone(), |digest| self.image.clone_with_digest(digest.into()));
        let (manifest, found) = self.with_retries(|| in_time(self.client.pull_manifest(&image, &self.auth))).await?;
        Ok((manifest, digest.map_or(found, Into::into)))
    }

    /// Returns a blob that is small enough to hold in memory.
    pub(super) async fn read(&self, blob: &OciDescriptor) -> Result<Vec<u8>, Failure> {
        self.with_retries(|| self.copy(blob, Ok(Vec::new()), ProgressBar::hidden())).await
    }

    /// Saves each layer as a file in `folder`, and returns the files in the same order.
    pub(super) async fn save_layers(
        &self,
        layers: &[OciDescriptor],
        folder: &Path,
        bar: &ProgressBar,
    ) -> Result<Vec<PathBuf>> {
        let files: Vec<_> = (1..=layers.len()).map(|number| folder.join(format!("layer-{number}"))).collect();
        let save = |index: usize| {
            let (layer, file) = (&layers[index], &files[index]);
            async move {
                let saved = self.with_retries(|| self.copy(layer, File::create(file), bar.clone())).await;
                saved.map(drop).with_context(|| format!("layer {} of {}", index + 1, layers.len()))
            }
        };
        futures::stream::iter(0..layers.len()).map(save).buffer_unordered(LAYERS_AT_ONCE).try_collect::<()>().await?;
        Ok(files)
    }

    /// Tries once to copy a blob to `out`. A failure takes the copied bytes off the progress bar.
    async fn copy<W: Write>(&self, blob: &OciDescriptor, out: io::Result<W>, bar: ProgressBar) -> Result<W, Failure> {
        let (mut out, size, mut received) = (out.map_err(Failure::Disk)?, blob.size.unsigned_abs(), 0);
        // Only the digest is passed on, so that the `urls` of a manifest cannot send the client elsewhere.
        let mut stream = in_time(self.client.pull_blob_stream(&self.image, blob.digest.as_str())).await?;
        let failure = loop {
            let chunk = match stream.try_next().await.map_err(Failure::of_stream) {
                Ok(Some(chunk)) => chunk,
                Ok(None) => return Ok(out),
                // An answer that states no length ends in the same way whether it is whole or cut.
                Err(Failure::WrongDigest { .. }) if received < size && stream.content_length.is_none() => {
                    break Failure::Cut(format!("it ended after {received} of {size} bytes"));
                }
                Err(failure) => break failure,
            };
            if received + chunk.len() as u64 > size {
                break Failure::WrongSize { digest: blob.digest.clone(), expected: size };
            }
            out.write_all(&chunk).map_err(Failure::Disk)?;
            received += chunk.len() as u64;
            bar.inc(chunk.len() as u64);
        };
        bar.dec(received);
        Err(failure)
    }

    async fn with_retries<T, F>(&self, request: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut pauses = PAUSES.into_iter();
        loop {
            match (request().await, pauses.next()) {
                (Err(failure), Some(pause)) if failure.is_transient() => tokio::time::sleep(pause).await,
                (Err(Failure::Refused(_)), _) => return Err(Failure::Refused(self.login_origin.clone())),
                (outcome, _) => return outcome,
            }
        }
    }
}

async fn in_time<T>(request: impl Future<Output = oci_client::errors::Result<T>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(ANSWER_LIMIT, request).await.map_err(|_| Failure::Silent)??)
}

fn client(protocol: ClientProtocol) -> Result<Client> {
    use_ring_for_tls();
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    let authority = |data| Certificate { encoding: CertificateEncoding::Der, data };
    let config = ClientConfig {
        protocol,
        extra_root_certificates: bootproof_harness::trust::certificates().into_iter().map(authority).collect(),
        connect_timeout: Some(CONNECT_LIMIT),
        read_timeout: Some(SILENCE_LIMIT),
        user_agent: concat!("bootproof/", env!("CARGO_PKG_VERSION")),
        https_proxy: variable("HTTPS_PROXY").or_else(|| variable("ALL_PROXY")),
        http_proxy: variable("HTTP_PROXY").or_else(|| variable("ALL_PROXY")),
        // A proxy cannot reach this machine's loopback.
        no_proxy: Some(format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default())),
        ..ClientConfig::default()
    };
    // The cause is left out, because it may quote a proxy's URL with its password.
    Client::try_from(config).map_err(|_| {
        anyhow!(
            "cannot set up a client for the registry: check that HTTPS_PROXY and HTTP_PROXY are URLs, and that \
             SSL_CERT_FILE or else the system has CA certificates"
        )
    })
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.split(':').next().unwrap_or_default();
    host == "localhost" || host.parse::<Ipv4Addr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_machine_counts_as_loopback() {
        let registries =
            ["localhost", "localhost:5000", "127.0.0.2:80", "localhost.a.test", "127.0.0.1.test", "192.0.2.1"];
        assert_eq!(registries.map(super::is_loopback), [true, true, true, false, false, false]);
    }
}
