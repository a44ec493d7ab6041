//! Applies the entries of one layer to the files of the layers below it.
//!
//! Owners, extended attributes, devices and FIFOs are left out. Modes become 0755 or 0644, so nothing is setuid, a
//! program can read its image as any user, and the cache can be removed without root.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};
use tar::{Entry, EntryType};

use crate::cache::image::paths;

/// An entry whose name has this prefix deletes the rest of that name from the lower layers.
const WHITEOUT: &[u8] = b".wh.";
/// An entry with this name deletes all that the lower layers have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

pub(super) struct Layer<'a> {
    root: &'a Dir,
    /// What this layer has written, and the folders above it. The layer's own whiteouts spare these.
    written: HashSet<PathBuf>,
}

impl<'a> Layer<'a> {
    pub(super) fn new(root: &'a Dir) -> Self {
        Self { root, written: HashSet::new() }
    }

    pub(super) fn apply(&mut self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let Some(path) = self.locate(&entry.path()?)?.filter(|_| !kind.is_pax_global_extensions()) else {
            return Ok(());
        };
        let (folder, name) = (path.parent().unwrap_or(Path::new("")), path.file_name().unwrap_or_default());
        if name == OPAQUE {
            self.create_folders(folder)?;
            return self.remove_lower(folder);
        }
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(b"" | b"." | b"..") => return Err(io::Error::other("a whiteout must name a file")),
            Some(hidden) => return self.remove_lower(&folder.join(OsStr::from_bytes(hidden))),
            None => self.create_folders(folder)?,
        }
        // Old archives mark a folder only by the slash after its name.
        if kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/")) {
            if paths::metadata(self.root, &path)?.is_some_and(|found| !found.is_dir()) {
                self.root.remove_file(&path)?;
            }
            return self.create_folders(&path);
        }
        // Any existing entry is removed first, so that nothing is written through a symlink or a hard link.
        self.remove(&path)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => self.write_file(&path, entry)?,
            EntryType::Symlink => self.root.symlink_contents(target, &path)?,
            EntryType::Link => self.root.hard_link(self.locate(&target)?.unwrap_or_default(), self.root, &path)?,
            _ => {}
        }
        self.written.insert(path);
        Ok(())
    }

    /// Resolves every part of a name but the last. The root itself gives `None`.
    fn locate(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        if name.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::other("a path with `..` could leave the image"));
        }
        let Some((folder, last)) = name.parent().zip(name.file_name()) else { return Ok(None) };
        Ok(Some(paths::resolve(self.root, folder)?.join(last)))
    }

    fn create_folders(&mut self, path: &Path) -> io::Result<()> {
        for folder in Vec::from_iter(path.ancestors()).into_iter().rev() {
            if paths::metadata(self.root, folder)?.is_none() {
                self.root.create_dir(folder)?;
                self.root.set_permissions(folder, permissions(true))?;
            }
            self.written.insert(folder.to_owned());
        }
        Ok(())
    }

    fn write_file(&self, path: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let file = self.root.open_with(path, OpenOptions::new().write(true).create_new(true))?;
        file.set_permissions(permissions(entry.header().mode()? & 0o111 != 0))?;
        let mut file = file.into_std();
        if io::copy(entry, &mut file)? != entry.size() {
            return Err(io::Error::other("the archive ends within it"));
        }
        // Python uses an image's compiled modules only while their sources keep their times.
        let modified = entry.header().mtime().ok().and_then(|time| UNIX_EPOCH.checked_add(Duration::from_secs(time)));
        modified.map_or(Ok(()), |time| file.set_modified(time))
    }

    /// Removes what the lower layers have at and under `path`.
    fn remove_lower(&self, path: &Path) -> io::Result<()> {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            if !self.written.contains(&path) {
                self.remove(&path)?;
            } else if paths::metadata(self.root, &path)?.is_some_and(|found| found.is_dir()) {
                for child in self.root.read_dir(Path::new(".").join(&path))? {
                    pending.push(path.join(child?.file_name()));
                }
            }
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match paths::metadata(self.root, path)? {
            Some(found) if found.is_dir() => self.root.remove_dir_all(path),
            Some(_) => self.root.remove_file(path),
            None => Ok(()),
        }
    }
}

pub(super) fn permissions(is_executable: bool) -> Permissions {
    Permissions::from_mode(if is_executable { 0o755 } else { 0o644 })
}
