//! Reads the objects of a must-gather, or of any folder of YAML and JSON.

use std::path::Path;

use walkdir::WalkDir;

use super::Snapshot;
use crate::files::read_text;
use crate::manifest;

const FILE_LIMIT: u64 = 128 << 20;

impl Snapshot {
    /// Reads a file, or every YAML and JSON file under a folder. An unreadable file is skipped, with the reason.
    pub fn from_path(path: &Path) -> Result<Self, String> {
        let mut snapshot = Self::default();
        if path.is_dir() { snapshot.add_folder(path) } else { snapshot.add_file(path) }?;
        if snapshot.objects.is_empty() {
            let skipped = snapshot.skipped.first().map(|first| format!(" (skipped {first})")).unwrap_or_default();
            return Err(format!(
                "there is no object in {}{skipped}: check the path, and unpack an archive first",
                path.display()
            ));
        }
        Ok(snapshot)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let objects = manifest::parse(&read_text(path, FILE_LIMIT)?);
        objects.map_err(|cause| format!("{}: {cause}", path.display()))?.into_iter().for_each(|it| self.add(it));
        Ok(())
    }

    /// Links to folders are not followed, since they may form a loop.
    fn add_folder(&mut self, folder: &Path) -> Result<(), String> {
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let added = match entry {
                Ok(file) if manifest::is_manifest(file.path()) && file.path().is_file() => self.add_file(file.path()),
                Ok(_) => Ok(()),
                Err(cause) if cause.depth() == 0 => return Err(unreadable(&cause)),
                Err(cause) => Err(unreadable(&cause)),
            };
            self.skipped.extend(added.err());
        }
        Ok(())
    }
}

fn unreadable(error: &walkdir::Error) -> String {
    let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
    format!("cannot read {}: {cause}", error.path().unwrap_or(Path::new("a folder")).display())
}
