//! The cache of downloads, whose folders are filled whole or not at all, and the progress bar of a download.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bootproof_harness::report::progress_bars;
use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::TempDir;

const CACHE_VARIABLE: &str = "BOOTPROOF_CACHE";

/// The cache's folder, which may not exist yet.
pub(crate) fn cache() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os(CACHE_VARIABLE).filter(|folder| !folder.is_empty()) {
        return Ok(std::path::absolute(folder)?);
    }
    let home = etcetera::choose_base_strategy()
        .with_context(|| format!("there is no home folder for the cache: set {CACHE_VARIABLE}"))?;
    Ok(home.cache_dir().join("bootproof"))
}

/// The exclusive right to fill one folder of the cache. Dropping it removes whatever was not committed.
pub(crate) struct CacheWriter {
    folder: PathBuf,
    // Fields are dropped in order, so the scratch folder is gone before the next process gets the lock.
    scratch: TempDir,
    _lock: File,
}

impl CacheWriter {
    /// Waits for any other process that is filling `folder`. The caller should then look whether it has been filled.
    pub(crate) async fn lock(folder: &Path) -> Result<Self> {
        let (parent, name) = folder.parent().zip(folder.file_name()).context("the cache has no parent folder")?;
        let unwritable =
            || format!("cannot write to the cache {}: make it writable, or set {CACHE_VARIABLE}", parent.display());
        std::fs::create_dir_all(parent).with_context(unwritable)?;
        let lock = File::create(parent.join(format!("{}.lock", name.display()))).with_context(unwritable)?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(std::fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(error) => return Err(error).with_context(unwritable),
            }
        }
        // The scratch folder's name is fixed, so that the next download clears what a killed download left.
        let scratch_name = format!("{}.partial", name.display());
        let _ = std::fs::remove_dir_all(parent.join(&scratch_name));
        let scratch = tempfile::Builder::new().prefix(&scratch_name).rand_bytes(0).tempdir_in(parent);
        let writer = Self { folder: folder.to_owned(), scratch: scratch.with_context(unwritable)?, _lock: lock };
        std::fs::create_dir(writer.content()).with_context(unwritable)?;
        Ok(writer)
    }

    /// A folder for files that are not kept.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The folder that [`CacheWriter::commit`] moves into the cache.
    pub(crate) fn content(&self) -> PathBuf {
        self.scratch().join("content")
    }

    /// Moves the content into the cache in one step.
    pub(crate) fn commit(self) -> Result<()> {
        let _ = std::fs::remove_dir_all(&self.folder);
        std::fs::rename(self.content(), &self.folder)
            .with_context(|| format!("cannot replace {} in the cache: remove it", self.folder.display()))
    }
}

/// A bar that counts bytes and is cleared when dropped. Without a terminal, one line is printed instead.
pub(crate) fn progress_bar(activity: &str, bytes: u64) -> ProgressBar {
    if progress_bars().is_hidden() {
        let _ = writeln!(std::io::stderr(), "{activity}, once for this machine");
    }
    let style = ProgressStyle::with_template("  {prefix} {bar:30.cyan} {bytes}/{total_bytes} {eta}")
        .expect("the template is valid");
    let bar = ProgressBar::new(bytes).with_style(style).with_prefix(activity.to_owned());
    progress_bars().add(bar.with_finish(ProgressFinish::AndClear))
}
