//! A folder that is being linted: it reads a file, and shows its path as the user would type it.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::place::Places;
use super::read::{Role, looks_like_manifest, read};
use super::{Manifests, SIZE_LIMIT, SkipReason};
use crate::files::read_text;

/// How much of an unreadable file is searched for the signs of a manifest.
const HEAD_BYTES: u64 = 64 << 10;

/// A folder that the user has named. Paths are canonical, except where they are shown.
pub(super) struct Folder<'a> {
    pub(super) named: &'a Path,
    pub(super) root: PathBuf,
}

impl<'a> Folder<'a> {
    pub(super) fn at(named: &'a Path) -> Result<Self, String> {
        Ok(Self { named, root: named.canonicalize().map_err(|cause| unreadable(named, cause))? })
    }

    /// Reads one file. If it is too large or is not text, that is an error only for a manifest.
    pub(super) fn read(&self, file: &Path, role: Role) -> Result<Manifests, String> {
        let name = self.show(file);
        match read_text(file, SIZE_LIMIT) {
            Ok(text) => Ok(read(&name, &text, &Places::found(file), role)),
            Err(_) if role == Role::Found && head_of(file).is_ok_and(|head| !looks_like_manifest(&head)) => {
                let mut nothing = Manifests::default();
                nothing.skip(&name, SkipReason::NoObject);
                Ok(nothing)
            }
            Err(error) => Err(error),
        }
    }

    /// A path as the user would reach it.
    pub(super) fn show(&self, path: &Path) -> String {
        self.named.join(relative(path, &self.root)).display().to_string()
    }
}

/// The relative path from `from` to `path`, both of which are canonical.
pub(super) fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}

pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot read {}: {cause}; check the path", path.display())
}

/// The start of a file as text, with a replacement character for each byte that is not valid.
pub(super) fn head_of(file: &Path) -> std::io::Result<String> {
    let mut head = Vec::new();
    File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(encoding_rs::UTF_8.decode(&head).0.into_owned())
}
