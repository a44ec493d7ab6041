//! Pulls container images into the cache, and unpacks them there.

mod credentials;
mod failure;
mod manifest;
mod mirrors;
mod names;
mod paths;
mod registry;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bootproof_harness::config::Config;
use oci_client::Reference;
use serde::{Deserialize, Serialize};

use self::credentials::Credentials;
use self::manifest::ImageConfig;
use self::registry::Repository;
use crate::cache::assets::{CacheWriter, cache, progress_bar};

/// The most bytes that an image may have, both as it is downloaded and once it is unpacked.
const SIZE_LIMIT: u64 = 16 << 30;
const VERSION_LABELS: [&str; 2] = ["org.opencontainers.image.version", "version"];
/// An image's folder in the cache holds its config and its unpacked files under these names.
const CONFIG_FILE: &str = "config.json";
const ROOT_FOLDER: &str = "root";

/// An image that is unpacked in the cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    /// The reference as the user gave it.
    pub(crate) reference: String,
    /// The digest of the manifest that the reference names, which is the index if the image has several platforms.
    pub(crate) digest: String,
    /// The folder with the image's files. Runs share it, so nothing may write to it.
    pub(crate) root: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) entrypoint: Vec<String>,
    pub(crate) labels: BTreeMap<String, String>,
}

impl Image {
    /// The image's version: a tag that starts with a number, or else the version label, any other tag, or the start of
    /// the digest. The label comes second because an image may inherit it from its base.
    pub(crate) fn version(&self) -> String {
        let label = VERSION_LABELS.iter().filter_map(|name| self.labels.get(*name)).find(|label| !label.is_empty());
        let tag = || Some(names::parse(&self.reference).ok()?.tag()?.to_owned());
        let short_digest = || self.digest.rsplit(':').next().unwrap_or_default().chars().take(12).collect();
        let is_numbered = |tag: &String| tag.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
        tag().filter(is_numbered).or(label.cloned()).or_else(tag).unwrap_or_else(short_digest)
    }

    /// This machine's path of a regular file in the image. Symlinks are followed as if the image's root were `/`.
    pub(crate) fn file(&self, path: &Path) -> Option<PathBuf> {
        let root = paths::open(&self.root).ok()?;
        let path = paths::resolve(&root, path).ok()?;
        root.is_file(&path).then(|| self.root.join(path))
    }
}

/// Checks the syntax of an image reference, without the network.
pub(crate) fn check_reference(reference: &str) -> Result<()> {
    names::parse(reference).map(drop)
}

/// Pulls images with the user's credentials and mirrors.
pub(crate) struct Puller {
    credentials: Credentials,
    mirrors: BTreeMap<String, Vec<String>>,
    cache: PathBuf,
}

/// An image whose layers are downloaded and verified, and not yet unpacked.
struct Download {
    layers: Vec<PathBuf>,
    writer: CacheWriter,
}

impl Puller {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            credentials: Credentials::load(config.pull_secret.as_deref())?,
            mirrors: config.install.mirrors.clone(),
            cache: cache()?.join("images"),
        })
    }

    /// Returns the image from the cache, after pulling it if need be. The registry is asked about a tag every time.
    pub(crate) async fn pull(&self, reference: &str) -> Result<Image> {
        let parsed = names::parse(reference)?;
        if let Some(image) = parsed.digest().and_then(|digest| self.cached(reference, digest)) {
            return Ok(image);
        }
        let mut failures = Vec::new();
        for source in mirrors::sources(&self.mirrors, &parsed)? {
            match self.download(reference, &source).await {
                Ok((digest, download)) => {
                    if let Some(download) = download {
                        download.unpack(reference).await.with_context(|| format!("cannot unpack {reference}"))?;
                    }
                    return self.cached(reference, &digest).with_context(|| {
                        format!("{reference} was removed from {} during the pull: run again", self.cache.display())
                    });
                }
                Err(error) => failures.push((names::repository(&source), error)),
            }
        }
        if let [(_, error)] = &failures[..] {
            bail!("cannot pull {reference}: {error:#}");
        }
        let lines: String = failures.iter().map(|(source, error)| format!("\n  {source}: {error:#}")).collect();
        bail!("cannot pull {reference} from its mirrors or its source:{lines}")
    }

    /// Returns the digest that `source` has for the image, and the image's layers unless the cache has the image.
    async fn download(&self, reference: &str, source: &Reference) -> Result<(String, Option<Download>)> {
        let repository = Repository::connect(source, &self.credentials).await?;
        let (manifest, digest) = repository.manifest(source.digest()).await?;
        if self.cached(reference, &digest).is_some() {
            return Ok((digest, None));
        }
        let (config, layers) = manifest::for_this_machine(&repository, manifest).await?;
        let writer = CacheWriter::lock(&self.folder(&digest)).await?;
        if self.cached(reference, &digest).is_some() {
            return Ok((digest, None));
        }
        std::fs::write(writer.content().join(CONFIG_FILE), config).map_err(failure::Failure::Disk)?;
        let bar = progress_bar(&format!("pulling {source}"), manifest::total_size(&layers));
        let layers = repository.save_layers(&layers, writer.scratch(), &bar).await?;
        Ok((digest, Some(Download { layers, writer })))
    }

    /// An image's folder. Its name has the architecture, because an index has one digest for all architectures and a
    /// cache may be shared.
    fn folder(&self, digest: &str) -> PathBuf {
        self.cache.join(format!("{}-{}", digest.replace(':', "-"), manifest::architecture()))
    }

    fn cached(&self, reference: &str, digest: &str) -> Option<Image> {
        let folder = self.folder(digest);
        let config: ImageConfig = serde_json::from_slice(&std::fs::read(folder.join(CONFIG_FILE)).ok()?).ok()?;
        let process = config.config.unwrap_or_default();
        let variables = process.env.iter().flatten().filter_map(|variable| variable.split_once('='));
        Some(Image {
            reference: reference.to_owned(),
            digest: digest.to_owned(),
            root: Some(folder.join(ROOT_FOLDER)).filter(|root| root.is_dir())?,
            env: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            entrypoint: process.entrypoint.unwrap_or_default(),
            labels: process.labels.unwrap_or_default(),
        })
    }
}

impl Download {
    async fn unpack(self, reference: &str) -> Result<()> {
        let bytes = self.layers.iter().filter_map(|layer| layer.metadata().ok()).map(|file| file.len()).sum();
        let bar = progress_bar(&format!("unpacking {reference}"), bytes);
        unpack::in_thread(self.layers, self.writer.content().join(ROOT_FOLDER), bar).await?;
        self.writer.commit()
    }
}
