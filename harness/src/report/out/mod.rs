//! The folder behind `--out`. One command writes there at a time, and it replaces only what bootproof wrote.

pub(crate) mod evidence;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::config::ConfigError;
use crate::report::{ReportData, junit};
use crate::timeline::{JOURNAL, id_in_journal};

pub(crate) const GRID: &str = "matrix.md";
pub(super) const HISTORY_JSON: &str = "history.json";
pub(super) const HISTORY_PAGE: &str = "history.html";
/// How much of a file is read to tell whether bootproof wrote it.
const HEAD_BYTES: u64 = 64 << 10;

/// A folder that no other bootproof command can write to until this is dropped or the process ends.
pub struct OutFolder {
    path: PathBuf,
    _lock: File,
}

impl OutFolder {
    /// Takes a folder for a run, removes what an earlier run wrote there, and creates the journal.
    pub(crate) fn for_run(path: &Path) -> Result<(Self, File), ConfigError> {
        let folder = Self::lock(path)?;
        let mut earlier = folder.own_files(&ReportData::files())?;
        let evidence = evidence::Found::in_folder(path).map_err(|cause| unusable(path, cause))?;
        if let Some(file) = evidence.in_the_way.first() {
            return Err(not_ours(file));
        }
        // Remove the journal last, since it lists the evidence that bootproof wrote.
        earlier.extend(evidence.ours.iter().cloned().chain(folder.own_files(&[JOURNAL])?));
        folder.remove(&earlier)?;
        evidence.ours.iter().for_each(|file| evidence::remove_empty_folders(path, file));
        Ok((folder, File::create(path.join(JOURNAL)).map_err(|cause| unusable(path, cause))?))
    }

    /// Takes a folder for a matrix, and removes an earlier call's summary files, which must not pass for this call's.
    pub(crate) fn for_matrix(path: &Path) -> Result<Self, ConfigError> {
        let folder = Self::lock(path)?;
        folder.remove(&folder.own_files(&[junit::FILE, GRID])?)?;
        Ok(folder)
    }

    /// Takes a folder for the files of a history.
    pub fn for_history(path: &Path) -> Result<Self, ConfigError> {
        let folder = Self::lock(path)?;
        folder.own_files(&[HISTORY_JSON, HISTORY_PAGE]).map(|_| folder)
    }

    /// Takes a folder for the reports of `data`. In the folder of that same run, damaged reports are replaced too.
    pub fn for_reports(path: &Path, data: &ReportData) -> Result<Self, ConfigError> {
        let folder = Self::lock(path)?;
        match id_in_journal(&path.join(JOURNAL)) {
            Some(id) if id == data.summary.info.id => Ok(folder),
            Some(_) => {
                Err(ConfigError(format!("{} holds a run of its own: give `--out` another folder", path.display())))
            }
            None => folder.own_files(&ReportData::files()).map(|_| folder),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn lock(path: &Path) -> Result<Self, ConfigError> {
        let folder = std::fs::create_dir_all(path).and_then(|()| File::open(path));
        let folder = folder.map_err(|cause| unusable(path, cause))?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(ConfigError(format!(
                    "another bootproof command is writing to {}: wait for it, or choose another folder with `--out`",
                    path.display()
                )));
            }
            // Some network file systems lock no folder, and reports must still be written there.
            Err(TryLockError::Error(cause)) => tracing::warn!("cannot lock {}: {cause}", path.display()),
            Ok(()) => {}
        }
        Ok(Self { path: path.to_owned(), _lock: folder })
    }

    /// The files among `names` that exist. A file that bootproof did not write is an error.
    fn own_files(&self, names: &[&str]) -> Result<Vec<PathBuf>, ConfigError> {
        let mut files = Vec::new();
        for name in names {
            let path = self.path.join(name);
            match path.metadata() {
                Err(_) if !path.is_symlink() => {}
                // A device or a pipe may be written to, since it has no content that could be lost.
                Ok(found) if !found.is_file() && !found.is_dir() => {}
                Ok(found) if found.is_file() && (found.len() == 0 || is_ours(name, &path)) => files.push(path),
                _ => return Err(not_ours(&path)),
            }
        }
        Ok(files)
    }

    fn remove(&self, files: &[PathBuf]) -> Result<(), ConfigError> {
        files.iter().try_for_each(std::fs::remove_file).map_err(|cause| unusable(&self.path, cause))
    }
}

/// Whether a file begins as bootproof's file of that name does, in every release.
fn is_ours(name: &str, path: &Path) -> bool {
    let marks: &[&str] = match name {
        JOURNAL => return id_in_journal(path).is_some(),
        junit::FILE => &["<testsuites name=\"bootproof"],
        crate::report::run_json::FILE => &["\"format\":", "\"cluster\":", "\"id\":", "\"bp-"],
        HISTORY_JSON => &["\"format\":", "\"other_runs\":"],
        HISTORY_PAGE => &["<h1>bootproof history"],
        GRID => &["| verdict |", "| why |"],
        _ => &["<h1>bootproof: <span"],
    };
    let mut head = Vec::new();
    let is_read = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    is_read && marks.iter().all(|mark| head.contains(mark))
}

fn not_ours(file: &Path) -> ConfigError {
    ConfigError(format!(
        "{} is in the way, and is not as bootproof wrote it: move it, or choose another folder with `--out`",
        file.display()
    ))
}

fn unusable(folder: &Path, cause: io::Error) -> ConfigError {
    ConfigError(format!("cannot write reports to {}: {cause}; choose another folder with `--out`", folder.display()))
}
