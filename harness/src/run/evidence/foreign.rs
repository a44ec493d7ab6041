//! Files that another program writes. They reach the run's folder only once they are masked.

use std::io;
use std::path::{Path, PathBuf};

use super::store::store;
use crate::redact::Redactor;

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
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let names = entry.path().iter().skip(from.iter().count());
            let masked: PathBuf = names.map(|name| redactor.apply(&name.to_string_lossy())).collect();
            store(&to.join(masked), std::fs::File::open(entry.path())?, redactor)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[tokio::test]
    async fn a_file_is_masked_whatever_its_bytes_and_an_archive_is_kept_whole_for_its_owner() {
        let (out, redactor) = (tempfile::tempdir().unwrap(), Redactor::default());
        redactor.hide("planted-secret");
        let with = |secret: &str| [b"\0\xff ", secret.as_bytes(), b" \xc3"].concat();
        let files = [
            ("node.log", "REDACTED", 0o044),
            ("core", "REDACTED", 0o044),
            ("logs.tar", "planted-secret", 0),
            ("logs.TAR.GZ", "planted-secret", 0),
        ];
        let write = async |scratch: &Path| {
            std::fs::create_dir(scratch.join("planted-secret")).unwrap();
            for (name, ..) in files {
                std::fs::write(scratch.join("planted-secret").join(name), with("planted-secret")).unwrap();
            }
            Ok(())
        };
        collect(out.path(), &redactor, write).await.unwrap();
        for (name, secret, most_for_others) in files {
            let path = out.path().join("REDACTED").join(name);
            assert_eq!(std::fs::read(&path).unwrap(), with(secret), "{name}");
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077 & !most_for_others, 0, "{name}");
        }
    }
}
