//! Downloads, verifies and unpacks a pinned package.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Error, Result, bail};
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
    let url = channel.join(package.file)?;
    let archive = download(package, &url).await.with_context(|| format!("the download of {url} failed"))?;
    let keep = move || {
        unpack(package, &archive, &writer.content()).with_context(|| format!("cannot unpack {}", package.file))?;
        writer.commit()
    };
    tokio::task::spawn_blocking(keep).await?
}

/// The package at `url`, if it has the pinned digest.
async fn download(package: Package, url: &Url) -> Result<Vec<u8>> {
    let bar = progress_bar(&format!("downloading {}", package.file), 0);
    let progress = |received, length: Option<u64>| {
        bar.set_length(length.unwrap_or(0));
        bar.set_position(received);
    };
    let content = download::bytes(url.as_str(), SIZE_LIMIT, progress).await.map_err(Error::msg)?;
    download::check_sha256(&content, package.sha256).map_err(Error::msg)?;
    Ok(content)
}

/// Writes the package's programs into `folder`. A `.conda` file is a zip archive that has them in `pkg-NAME.tar.zst`.
fn unpack(package: Package, archive: &[u8], folder: &Path) -> Result<()> {
    match package.file.strip_suffix(".conda") {
        Some(name) => {
            let mut outer = zip::ZipArchive::new(Cursor::new(archive))?;
            unpack_tar(package, zstd::Decoder::new(outer.by_name(&format!("pkg-{name}.tar.zst"))?)?, folder)
        }
        None => unpack_tar(package, bzip2::bufread::MultiBzDecoder::new(archive), folder),
    }
}

fn unpack_tar(package: Package, tar: impl Read, folder: &Path) -> Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(program) = package.programs.iter().find(|program| path == Path::new("bin").join(program)) {
            entry.unpack(folder.join(program))?;
            if package.is_in(folder) {
                return Ok(());
            }
        }
    }
    bail!("it lacks one of {}", package.programs.join(", "))
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::cache::assets::ETCD;

    async fn serve_once(answer: Vec<u8>) -> Url {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let channel = Url::parse(&format!("http://{}/", listener.local_addr().unwrap())).unwrap();
        tokio::spawn(async move {
            let (mut connection, _) = listener.accept().await.unwrap();
            assert_ne!(tokio::io::AsyncReadExt::read(&mut connection, &mut [0; 4096]).await.unwrap(), 0);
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

    /// A tar archive of executable files that each hold the word `whole`.
    fn tar_of(paths: &[&str]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for path in paths {
            let mut header = tar::Header::new_gnu();
            header.set_size(5);
            header.set_mode(0o755);
            builder.append_data(&mut header, path, &b"whole"[..]).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn only_the_programs_of_a_conda_file_are_kept_and_a_missing_one_is_an_error() {
        let mut outer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        outer.start_file("pkg-tool-1.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
        zstd::stream::copy_encode(&*tar_of(&["share/tool", "bin/other", "bin/tool"]), &mut outer, 1).unwrap();
        let (archive, folder) = (outer.finish().unwrap().into_inner(), tempfile::tempdir().unwrap());
        let with = |programs| Package { file: "tool-1.conda", sha256: "", programs };

        unpack(with(&["tool"]), &archive, folder.path()).unwrap();
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
        assert!(which::which(folder.path().join("tool")).is_ok(), "it must be executable");
        let error = unpack(with(&["tool", "absent"]), &archive, folder.path()).unwrap_err();
        assert_eq!(error.to_string(), "it lacks one of tool, absent");
    }

    #[tokio::test]
    async fn two_first_runs_share_one_download() {
        let (cache, mut archive) = (tempfile::tempdir().unwrap(), Vec::new());
        let tar = tar_of(&["bin/etcd"]);
        bzip2::read::BzEncoder::new(&*tar, bzip2::Compression::fast()).read_to_end(&mut archive).unwrap();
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
