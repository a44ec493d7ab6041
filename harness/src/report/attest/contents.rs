//! The digests of all that a folder holds.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::config::ConfigError;
use crate::report::out::evidence::digest;
use crate::report::run_json;

/// What is at one path.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// A file, with the SHA-256 of its bytes.
    File(String),
    /// A symbolic link, with the SHA-256 of the path in it.
    Link(String),
    /// A pipe, a socket or a device.
    Special,
}

/// Everything below `folder` but subfolders and the file `except`, by its relative path. No link is followed.
pub(super) fn of(folder: &Path, except: Option<&Metadata>) -> Result<BTreeMap<PathBuf, Content>, ConfigError> {
    let identity = |file: &Metadata| (file.dev(), file.ino());
    let mut contents = BTreeMap::new();
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry.map_err(|cause| unreadable(folder, &cause))?;
        let metadata = entry.metadata().map_err(|cause| unreadable(entry.path(), &cause))?;
        if !metadata.is_dir() && except.map(identity) != Some(identity(&metadata)) {
            let content = content(&entry).map_err(|cause| unreadable(entry.path(), &cause))?;
            contents.insert(entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_owned(), content);
        }
    }
    Ok(contents)
}

pub(super) fn digest_of_run(folder: &Path) -> Result<String, ConfigError> {
    let path = folder.join(run_json::FILE);
    digest(&path).map_err(|cause| unreadable(&path, &cause))
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn content(entry: &DirEntry) -> io::Result<Content> {
    Ok(match entry.file_type() {
        kind if kind.is_file() => Content::File(digest(entry.path())?),
        kind if kind.is_symlink() => Content::Link(sha256(entry.path().read_link()?.as_os_str().as_encoded_bytes())),
        _ => Content::Special,
    })
}

fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> ConfigError {
    ConfigError(format!("cannot read {}: {cause}; check the path and its permissions", path.display()))
}
