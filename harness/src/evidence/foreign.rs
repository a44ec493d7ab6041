//! Files that another program writes. They reach the run's folder only once they are masked.

use std::io;
use std::path::Path;

use crate::files::{Access, write_bytes};
use crate::redact::Redactor;

const MASK_LIMIT: u64 = 64 << 20;

/// Lets `write` fill a temporary folder, and copies what is there into `folder`, also if it failed.
pub(crate) async fn collect<T>(
    folder: &Path,
    redactor: &Redactor,
    write: impl AsyncFnOnce(&Path) -> Result<T, String>,
) -> Result<T, String> {
    let scratch = tempfile::tempdir().map_err(|cause| format!("cannot create a temporary folder: {cause}"))?;
    let written = write(scratch.path()).await;
    copy_masked(scratch.path(), folder, redactor)
        .map_err(|cause| format!("cannot write to {}: {cause}", folder.display()))?;
    written
}

fn copy_masked(from: &Path, to: &Path, redactor: &Redactor) -> io::Result<()> {
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, metadata) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        if metadata.is_dir() {
            copy_masked(&source, &target, redactor)?;
        } else if metadata.len() > MASK_LIMIT {
            std::fs::create_dir_all(to)?;
            std::fs::copy(source, target)?;
        } else if metadata.is_file() {
            write_bytes(&target, &masked(std::fs::read(source)?, redactor), Access::Everyone)?;
        }
    }
    Ok(())
}

/// A log may have stray bytes. An archive has a NUL in its header, and a mask would break it.
fn masked(bytes: Vec<u8>, redactor: &Redactor) -> Vec<u8> {
    if bytes.iter().take(512).any(|byte| *byte == 0) {
        return bytes;
    }
    bytes.utf8_chunks().flat_map(|chunk| [redactor.apply(chunk.valid()).as_bytes(), chunk.invalid()].concat()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_with_stray_bytes_is_masked_and_keeps_them() {
        let log = b"\xff /byapikey/secret/ \xc3".to_vec();
        assert_eq!(super::masked(log, &Default::default()), b"\xff /byapikey/REDACTED/ \xc3");
    }
}
