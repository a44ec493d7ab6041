//! Reading the user's files and writing ours.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Reads a text file of at most `limit` bytes, without any byte order mark. The error is ready to show.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    decode(&read_bytes(path, limit)?).map_err(|cause| format!("{} {cause}", path.display()))
}

/// Reads the text of a stream, such as standard input, as [`read_text`] reads a file. Errors call it `name`.
pub fn read_text_from(stream: impl Read, name: &str, limit: u64) -> Result<String, String> {
    decode(&read_up_to(Ok(stream), name, limit)?).map_err(|cause| format!("{name} {cause}"))
}

pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    read_up_to(File::open(path), &path.display().to_string(), limit)
}

fn read_up_to(opened: io::Result<impl Read>, name: &str, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = opened.and_then(|stream| stream.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|cause| format!("cannot read {name}: {cause}; check the path"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("{name} is larger than the limit of {} MiB: check that it is the right file", limit >> 20));
    }
    Ok(bytes)
}

/// Turns input into text as kubectl does: it is UTF-8 unless a byte order mark says UTF-16, and the mark is dropped.
///
/// The error has no subject, so that the caller can put the input's name before it.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(format!("is not UTF-8 text at line {line}: save it as UTF-8"))
        }
    }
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
    /// Only the owner, for a file that holds credentials.
    Owner = 0o600,
    /// Everyone, for a file that is meant to be published.
    Everyone = 0o644,
}

/// Replaces a file in one step, so that a reader or a crash never meets half of it.
pub fn write_atomically(path: &Path, content: &str, access: Access) -> io::Result<()> {
    write_with(path, access, |file| file.write_all(content.as_bytes()))
}

/// Replaces a file in one step with what `fill` writes.
pub(crate) fn write_with(
    path: &Path,
    access: Access,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(access as u32)).tempfile_in(folder)?;
    fill(file.as_file_mut())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// A path or argument as it must be typed in a shell.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
}

/// Refuses a file from a later release. The error has no subject, so that the caller can put the file's name before it.
pub(crate) fn check_format(found: Option<u64>, known: u32) -> Result<(), String> {
    match found.filter(|found| *found > known.into()) {
        Some(found) => Err(format!("has format {found}, and this bootproof reads format {known}: upgrade bootproof")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_windows_saves_it_and_other_bytes_get_their_line() {
        let utf16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["a: é".as_bytes(), "\u{feff}a: é".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "a: é");
        }
        assert!(decode(b"a: 1\nb: \xe9").unwrap_err().contains("at line 2: save it as UTF-8"));
    }
}
