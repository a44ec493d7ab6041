//! Finds the config and the layers that an image has for this machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use oci_client::config::Architecture;
use oci_client::manifest::{OciDescriptor, OciImageIndex, OciManifest};
use serde::Deserialize;

use super::SIZE_LIMIT;
use super::registry::Repository;

const CONFIG_LIMIT: u64 = 16 << 20;
const NOT_AN_IMAGE: &str =
    "it is not a container image: name an image, and not a chart, a signature or another artifact";

/// The fields of an image's config that the lab reads. Builders write `null` for any that is empty.
#[derive(Deserialize)]
pub(super) struct ImageConfig {
    os: String,
    architecture: String,
    pub(super) config: Option<ProcessConfig>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ProcessConfig {
    pub(super) env: Option<Vec<String>>,
    pub(super) entrypoint: Option<Vec<String>>,
    pub(super) labels: Option<BTreeMap<String, String>>,
}

/// This machine's architecture as images name it, such as `amd64`.
pub(super) fn architecture() -> String {
    Architecture::default().to_string()
}

pub(super) fn total_size(layers: &[OciDescriptor]) -> u64 {
    layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.size.unsigned_abs()))
}

/// Returns the image's config as it was downloaded, and its layers from the lowest up.
pub(super) async fn for_this_machine(
    repository: &Repository,
    mut manifest: OciManifest,
) -> Result<(Vec<u8>, Vec<OciDescriptor>)> {
    if let OciManifest::ImageIndex(index) = &manifest {
        (manifest, _) = repository.manifest(Some(choose(index)?)).await.context("the manifest in its index")?;
    }
    let OciManifest::Image(manifest) = manifest else {
        bail!("its index holds another index: name the image for linux/{} by its digest", architecture());
    };
    ensure!(manifest.config.size.unsigned_abs() <= CONFIG_LIMIT, NOT_AN_IMAGE);
    let bytes = repository.read(&manifest.config).await.context("its config")?;
    let config: ImageConfig = serde_json::from_slice(&bytes).ok().context(NOT_AN_IMAGE)?;
    if config.os != "linux" || config.architecture != architecture() {
        return Err(wrong_platform(&format!("{}/{}", config.os, config.architecture)));
    }
    ensure!(
        total_size(&manifest.layers) <= SIZE_LIMIT,
        "its layers are larger than the limit of {} GiB: give a folder with the programs instead",
        SIZE_LIMIT >> 30
    );
    Ok((bytes, manifest.layers))
}

/// Returns the digest of the index's manifest for this machine.
fn choose(index: &OciImageIndex) -> Result<&str> {
    let ours = format!("linux/{}", architecture());
    let platforms = || {
        index.manifests.iter().filter_map(|entry| {
            let platform = entry.platform.as_ref()?;
            Some((format!("{}/{}", platform.os, platform.architecture), &platform.variant, entry.digest.as_str()))
        })
    };
    // The lowest variant, such as amd64 without `v3`, runs on every processor of the architecture.
    let matching = platforms().filter(|(platform, ..)| *platform == ours).min_by_key(|(_, variant, _)| *variant);
    // An entry need not state a platform. The config of such an entry is checked later.
    let unstated = || index.manifests.iter().find(|entry| entry.platform.is_none()).map(|entry| entry.digest.as_str());
    matching.map(|(.., digest)| digest).or_else(unstated).ok_or_else(|| {
        // BuildKit lists attestations under the platform unknown/unknown.
        let offered: BTreeSet<_> =
            platforms().map(|(name, ..)| name).filter(|name| name != "unknown/unknown").collect();
        wrong_platform(&if offered.is_empty() { "no platform".into() } else { Vec::from_iter(offered).join(", ") })
    })
}

fn wrong_platform(offered: &str) -> anyhow::Error {
    let ours = architecture();
    anyhow::anyhow!(
        "the image is built for {offered}, and this machine's architecture needs linux/{ours}: build it with \
         `--platform linux/{ours}`, or name another image"
    )
}
