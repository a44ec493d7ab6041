//! Reads a folder as it is kept: manifests among templates, kustomizations and unrelated files.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::folder::{Folder, head_of, unreadable};
use super::read::Role;
use super::{Manifests, SkipReason, kustomize};
use crate::manifest::is_manifest;

/// What may follow `.yaml` in the name of a template.
const TEMPLATE_ENDINGS: &[&str] =
    &["envsubst", "erb", "gotmpl", "in", "j2", "jinja", "jinja2", "template", "tftpl", "tmpl", "tpl"];

impl Folder<'_> {
    /// Adds all that is under the folder, and returns the number of files.
    pub(super) fn add_to(&self, manifests: &mut Manifests) -> Result<usize, String> {
        let files = self.files()?;
        let taken = kustomize::add_all(self, &files, manifests)?;
        for file in files.iter().filter(|file| !taken.contains(*file)) {
            let mut found = self.read(file, Role::Found)?;
            if kustomize::is_kustomization(file) {
                // Only the kustomization's syntax is left to check.
                found.documents.clear();
                found.skipped.retain(|skipped| skipped.reason != SkipReason::NoObject);
            } else if is_named_as_patch(file) && !found.documents.is_empty() {
                found.documents.clear();
                found.skip(&self.show(file), SkipReason::Patch);
            }
            manifests.append(found);
        }
        Ok(files.len())
    }

    /// The files to read. Linked folders are skipped since they may loop, and hidden folders since they hold other
    /// things.
    fn files(&self) -> Result<Vec<PathBuf>, String> {
        let is_hidden = |entry: &DirEntry| {
            entry.depth() > 0 && entry.file_type().is_dir() && entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(&self.root).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry)) {
            let path = entry.map_err(|cause| unreadable(self.named, cause))?.into_path();
            if (is_manifest(&path) || is_template(&path) || kustomize::is_kustomization(&path)) && path.is_file() {
                // A link and its target are one file.
                files.push(path.canonicalize().ok().filter(|target| target.starts_with(&self.root)).unwrap_or(path));
            }
        }
        files.sort();
        files.dedup();
        Ok(files)
    }
}

fn is_template(path: &Path) -> bool {
    // A template with no `.yaml` in its name may be a script that embeds a manifest, so check how it begins.
    let begins_as_manifest = |head: String| {
        let mut lines = head.lines().map(str::trim);
        let first = lines.find(|line| !(line.is_empty() || line.starts_with(['#', '{']) || *line == "---"));
        first.is_some_and(|line| line.starts_with("apiVersion:") || line.starts_with("kind:"))
    };
    path.extension().is_some_and(|end| TEMPLATE_ENDINGS.iter().any(|known| end == *known))
        && (is_manifest(&path.with_extension("")) || (path.is_file() && head_of(path).is_ok_and(begins_as_manifest)))
}

/// Whether a file that no kustomization lists is called a patch, as one for `kubectl patch` usually is.
fn is_named_as_patch(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "patch")
        || file.parent().is_some_and(|folder| folder.ends_with("patches"))
}
