//! Writes evidence files. All of them go through here, so that secrets are masked.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::files::{Access, write_with};
use crate::redact::Redactor;

/// The endings of archives and compressed files, which a mask would break.
const ARCHIVES: &[&str] = &["tar", "gz", "tgz", "bz2", "xz", "zst", "zip"];

/// Writes `content` masked. An archive, known by its name alone, is written unchanged and for its owner only.
pub(crate) fn store(path: &Path, mut content: impl Read, redactor: &Redactor) -> io::Result<()> {
    if path.extension().is_some_and(|ending| ARCHIVES.iter().any(|archive| ending.eq_ignore_ascii_case(archive))) {
        return write_with(path, Access::Owner, |file| io::copy(&mut content, file).map(drop));
    }
    write_with(path, Access::Everyone, |file| {
        let mut file = BufWriter::new(file);
        redactor.copy(content, &mut file)?;
        file.flush()
    })
}
