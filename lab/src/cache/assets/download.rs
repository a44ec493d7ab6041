//! Downloads, verifies and unpacks a pinned package.

use std::path::Path;

use anyhow::{Context, Error, Result};
use bootproof_harness::download;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use url::Url;

use super::{CacheWriter, Package, progress_bar};

const CHANNEL_VARIABLE: &str = "BOOTPROOF_CONDA_CHANNEL";
const SIZE_LIMIT: u64 = 512 << 20;

/// The URL of conda-forge's linux-64 packages, or of the mirror that the environment names.
pub(super) fn channel() -> Result<Url> {
    let name = std::env::var(CHANNEL_VARIABLE).unwrap_or_else(|_| "conda-forge".into());
    let channel = Channel::from_str(&name, &ChannelConfig::default_with_root_dir("/".into()));
    Ok(channel.with_context(|| format!("{CHANNEL_VARIABLE} is not a channel's URL"))?.platform_url(Subdir::Linux64))
}

/// Puts the package's programs into `folder`, whole or not at all.
pub(super) async fn fetch(package: Package, channel: &Url, folder: &Path) -> Result<()> {
    let writer = CacheWriter::lock(folder).await?;
    if package.is_in(folder) {
        return Ok(());
    }
    let (archive, url) = (writer.scratch().join(package.file), channel.join(package.file)?);
    download(package, &url, &archive).await.with_context(|| format!("the download of {url} failed"))?;

    let unpack = move || {
        let (unpacked, kept) = (writer.scratch().join("unpacked"), writer.content());
        rattler_package_streaming::fs::extract(&archive, &unpacked)
            .with_context(|| format!("cannot unpack {}", package.file))?;
        package
            .programs
            .iter()
            .try_for_each(|program| std::fs::rename(unpacked.join("bin").join(program), kept.join(program)))?;
        writer.commit()
    };
    tokio::task::spawn_blocking(unpack).await?
}

/// Writes the package at `url` to `path`, if it has the pinned digest.
async fn download(package: Package, url: &Url, path: &Path) -> Result<()> {
    let bar = progress_bar(&format!("downloading {}", package.file), 0);
    let progress = |received, length: Option<u64>| {
        bar.set_length(length.unwrap_or(0));
        bar.set_position(received);
    };
    let content = download::bytes(url.as_str(), SIZE_LIMIT, progress).await.map_err(Error::msg)?;
    download::check_sha256(&content, package.sha256).map_err(Error::msg)?;
    Ok(std::fs::write(path, content)?)
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::cache::assets::ETCD;

    async fn serve_once(answer: Vec<u8>) -> Url {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let channel = Url::parse(&format!("http://{}/", listener.local_addr().unwrap())).unwrap();
        tokio::spawn(async move {
            let (mut connection, _) = listener.accept().await.unwrap();
            assert_ne!(connection.read(&mut [0; 4096]).await.unwrap(), 0);
            connection.write_all(&answer).await.unwrap();
        });
        channel
    }

    /// Fetches etcd from a server that gives `answer`, and returns the error and what is left in the cache.
    async fn fetch_from(answer: &str) -> (String, Vec<String>) {
        let channel = serve_once(answer.into()).await;
        let cache = tempfile::tempdir().unwrap();
        let error = fetch(ETCD, &channel, &ETCD.folder_in(cache.path())).await.unwrap_err();
        let left =
            std::fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        (format!("{error:#}"), left.filter(|name| !name.ends_with(".lock")).collect())
    }

    #[tokio::test]
    async fn two_first_runs_share_one_download() {
        let (source, cache, mut archive) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Vec::new());
        let program = source.path().join("bin/etcd");
        std::fs::create_dir(source.path().join("bin")).unwrap();
        std::fs::write(&program, "whole").unwrap();
        rattler_package_streaming::write::write_tar_bz2_package(
            &mut archive,
            source.path(),
            &[program],
            Default::default(),
            None,
            None,
        )
        .unwrap();
        let package = Package { sha256: hex::encode(Sha256::digest(&archive)).leak(), ..ETCD };
        let channel = serve_once(
            [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", archive.len()).into_bytes(), archive].concat(),
        )
        .await;
        let folder = package.folder_in(cache.path());
        tokio::try_join!(fetch(package, &channel, &folder), fetch(package, &channel, &folder)).unwrap();
        assert_eq!(std::fs::read_to_string(folder.join("etcd")).unwrap(), "whole");
    }

    #[tokio::test]
    async fn a_wrong_or_missing_download_leaves_nothing_in_the_cache() {
        for (answer, cause) in [
            ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nother", "not the pinned"),
            ("HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n", "404"),
        ] {
            let (error, left) = fetch_from(answer).await;
            assert!(error.contains(cause), "{error}");
            assert_eq!(left, [""; 0]);
        }
    }
}
