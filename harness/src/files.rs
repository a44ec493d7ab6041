//! Reading the user's files and writing ours.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Reads a text file of at most `limit` bytes, without any byte order mark. The error is ready to show.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    let shown = path.display();
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|cause| format!("cannot read {shown}: {cause}; check the path"))?;
    if bytes.len() as u64 > limit {
        return Err(format!(
            "{shown} is larger than the limit of {} MiB: check that it is the right file",
            limit >> 20
        ));
    }
    let text = String::from_utf8(bytes).map_err(|_| format!("{shown} is not UTF-8 text: save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Expands a leading `~`, and makes a relative path start from `base`.
pub fn resolve(path: &Path, base: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

/// Who may read a file.
#[derive(Clone, Copy)]
pub enum Access {
    /// It holds credentials.
    Owner = 0o600,
    /// It is meant to be published.
    Everyone = 0o644,
}

/// Replaces a file in one step, so that a reader or a crash never meets half of it.
pub fn write_atomically(path: &Path, content: &str, access: Access) -> io::Result<()> {
    write_bytes(path, content.as_bytes(), access)
}

pub(crate) fn write_bytes(path: &Path, content: &[u8], access: Access) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(access as u32)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// A path or argument as it must be typed in a shell.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
}

/// Refuses a file from a later release. The error follows the file's name.
pub(crate) fn check_format(found: Option<u64>, known: u32) -> Result<(), String> {
    match found.filter(|found| *found > known.into()) {
        Some(found) => Err(format!("has format {found}, and this bootproof reads format {known}: upgrade bootproof")),
        None => Ok(()),
    }
}

/// Parses YAML that a person wrote. The format comes first, or a later one's keys would be reported as misspelt.
pub(crate) fn parse_yaml<T: serde::de::DeserializeOwned>(text: &str, known: u32) -> Result<T, String> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    let found = serde_saphyr::from_str(text).ok().map(|Versioned { format }| format);
    if found == Some(0) {
        return Err(format!("there is no format 0: write `format: {known}`"));
    }
    check_format(found, known).map_err(|complaint| format!("it {complaint}, or correct `format`"))?;
    serde_saphyr::from_str(text).map_err(|error| error.to_string().trim_start_matches("error: ").to_owned())
}
