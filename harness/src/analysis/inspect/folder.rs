//! Reads the objects of a must-gather, or of any folder of YAML and JSON.

use std::path::Path;

use super::Snapshot;
use crate::files::read_text;
use crate::manifest;

const FILE_LIMIT: u64 = 128 << 20;

impl Snapshot {
    /// Reads a file, or every YAML and JSON file under a folder. A file that cannot be read is skipped, with its reason.
    pub fn from_path(path: &Path) -> Result<Self, String> {
        let mut snapshot = Self::default();
        snapshot.add_path(path)?;
        if snapshot.objects.is_empty() {
            let skipped = snapshot.skipped.first().map(|first| format!(" (skipped {first})")).unwrap_or_default();
            return Err(format!(
                "there is no object in {}{skipped}: check the path, and unpack an archive first",
                path.display()
            ));
        }
        Ok(snapshot)
    }

    fn add_path(&mut self, path: &Path) -> Result<(), String> {
        if !path.is_dir() {
            let objects = manifest::parse(&read_text(path, FILE_LIMIT)?)
                .map_err(|cause| format!("{}: {cause}", path.display()))?;
            objects.into_iter().for_each(|object| self.add(object));
            return Ok(());
        }
        let entries = path.read_dir().map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        // A linked folder may lead back here.
        let is_wanted = |entry: &std::fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                || (manifest::is_manifest(&entry.path()) && entry.path().is_file())
        };
        let mut paths: Vec<_> = entries.flatten().filter(is_wanted).map(|entry| entry.path()).collect();
        paths.sort();
        for path in paths {
            if let Err(cause) = self.add_path(&path) {
                self.skipped.push(cause);
            }
        }
        Ok(())
    }
}
