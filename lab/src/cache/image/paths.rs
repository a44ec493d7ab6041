//! Paths inside an unpacked image.
//!
//! [`resolve`] gives a path the meaning that it has in a container. Safety does not rest on it: every access goes
//! through a `cap_std` [`Dir`], which refuses any path that leaves the folder.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, Metadata};

/// Linux follows no more symlinks than this in one path.
const SYMLINK_LIMIT: usize = 40;

pub(super) fn open(root: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(root, cap_std::ambient_authority())
}

/// Follows the symlinks in `path` as if `root` were `/`. The result is relative to `root`, and need not exist.
pub(super) fn resolve(root: &Dir, path: &Path) -> io::Result<PathBuf> {
    let (mut resolved, mut pending, mut followed) = (PathBuf::new(), names_reversed(path), 0);
    while let Some(name) = pending.pop() {
        if name == ".." {
            resolved.pop();
            continue;
        }
        resolved.push(name);
        if metadata(root, &resolved)?.is_some_and(|found| found.is_symlink()) {
            followed += 1;
            if followed > SYMLINK_LIMIT {
                return Err(io::Error::other("its symlinks form a loop"));
            }
            let target = root.read_link_contents(&resolved)?;
            resolved.pop();
            if target.is_absolute() {
                resolved.clear();
            }
            pending.extend(names_reversed(&target));
        }
    }
    Ok(resolved)
}

/// Describes what is at `path`, if anything, without following a symlink there.
pub(super) fn metadata(root: &Dir, path: &Path) -> io::Result<Option<Metadata>> {
    match root.symlink_metadata(Path::new(".").join(path)) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

fn names_reversed(path: &Path) -> Vec<OsString> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|name| name.as_os_str().to_owned()).collect()
}
