//! Unpacks an image's layers into one folder, without root.

mod layer;
#[cfg(test)]
pub(super) mod tests;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use self::layer::Layer;
use super::failure::Failure;
use super::{SIZE_LIMIT, paths};

/// Each entry counts as at least one disk block, so that the size limit also limits their number.
const BLOCK: u64 = 4096;
/// The most bytes between two entries' contents. `tar` holds long names and extended headers in memory.
const HEADER_LIMIT: u64 = 4 << 20;

/// Unpacks `layers` into the new folder `root`. Once this future is dropped, nothing writes there any more.
pub(super) async fn in_thread(layers: Vec<PathBuf>, root: PathBuf, bar: ProgressBar) -> Result<()> {
    struct StopOnDrop(CancellationToken, Option<JoinHandle<()>>);
    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
            let _ = self.1.take().map(JoinHandle::join);
        }
    }
    let (stop, (sender, outcome)) = (CancellationToken::new(), tokio::sync::oneshot::channel());
    let unpacker = Unpacker { size_limit: SIZE_LIMIT, stop: stop.clone(), bar };
    let thread = std::thread::spawn(move || drop(sender.send(unpacker.unpack(&layers, &root))));
    let _thread = StopOnDrop(stop, Some(thread));
    outcome.await?
}

struct Unpacker {
    size_limit: u64,
    stop: CancellationToken,
    bar: ProgressBar,
}

impl Unpacker {
    /// Applies the layers in order, and removes each one's file when it is done.
    fn unpack(&self, layers: &[PathBuf], root: &Path) -> Result<()> {
        std::fs::create_dir(root).map_err(Failure::Disk)?;
        let (root, mut size) = (paths::open(root)?, 0);
        root.set_permissions(".", layer::permissions(true))?;
        for (index, file) in layers.iter().enumerate() {
            let archive = decompressed(self.bar.wrap_read(File::open(file)?))?;
            self.apply(archive, Layer::new(&root), &mut size)
                .with_context(|| format!("layer {} of {}", index + 1, layers.len()))?;
            std::fs::remove_file(file)?;
        }
        Ok(())
    }

    fn apply(&self, archive: impl Read, mut layer: Layer<'_>, size: &mut u64) -> Result<()> {
        let header_bytes = Cell::new(Some(0));
        let mut archive = tar::Archive::new(Watched { archive, header_bytes: &header_bytes, stop: &self.stop });
        for entry in archive.entries()? {
            let mut entry =
                entry.map_err(|cause| explain("it is not a tar archive, plain or in gzip or zstd", cause))?;
            *size = size.saturating_add(entry.size().max(BLOCK));
            ensure!(
                *size <= self.size_limit,
                "the image unpacks to more than the limit of {} GiB: give a folder with the programs instead",
                self.size_limit >> 30
            );
            header_bytes.set(None);
            let applied = layer.apply(&mut entry).and_then(|()| io::copy(&mut entry, &mut io::sink()));
            applied.map_err(|cause| {
                explain(&format!("its entry {:?} is invalid", String::from_utf8_lossy(&entry.path_bytes())), cause)
            })?;
            header_bytes.set(Some(0));
        }
        Ok(())
    }
}

/// Blames the disk where it is at fault, and otherwise the image.
fn explain(complaint: &str, cause: io::Error) -> anyhow::Error {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
            Failure::Disk(cause).into()
        }
        _ => anyhow!("{complaint} ({}): build and push the image again", cause.to_string().escape_debug()),
    }
}

/// The compression is told from the first bytes, since registries hold layers whose media type is wrong.
fn decompressed<'a>(layer: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut layer = BufReader::with_capacity(1 << 16, layer);
    Ok(match layer.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(layer)),
        // A zstd stream starts with an ordinary frame or with a skippable one.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(layer)?)
        }
        _ => Box::new(layer),
    })
}

/// A tar stream that can be stopped, and whose headers are limited in size.
struct Watched<'a, R> {
    archive: R,
    /// The bytes read since the last entry's content, or `None` within an entry's content.
    header_bytes: &'a Cell<Option<u64>>,
    stop: &'a CancellationToken,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the pull was cancelled"));
        }
        let mut length = self.archive.read(buffer)?;
        if let Some(before) = self.header_bytes.get() {
            if before > HEADER_LIMIT {
                return Err(io::Error::other("a header is too long"));
            }
            // Container engines accept a layer that lacks the zeros after its last file, and umoci writes such layers.
            if length == 0 {
                buffer.fill(0);
                length = buffer.len();
            }
            self.header_bytes.set(Some(before + length as u64));
        }
        Ok(length)
    }
}
