//! `bootproof attest` and `bootproof verify`: a run's folder as an in-toto statement, and the check of one against it.

mod contents;
mod predicate;
#[cfg(test)]
mod tests;
mod verify;

use std::fs::Metadata;
use std::path::Path;

use serde_json::{Value, json};

use self::contents::Content;
pub use self::verify::{Verification, verify};
use super::run_json::{self, RunFile};
use crate::config::ConfigError;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

/// The in-toto statement of the run in `folder`. Its subjects are the folder's files.
///
/// `destination` is the file that the statement will be written to. If it is in the folder, it is left out.
pub fn statement(folder: &Path, destination: Option<&Metadata>) -> Result<Value, ConfigError> {
    // `run.json` is read first, so that a folder which is not a run's is refused before it is hashed.
    let run = read_run(folder)?;
    let subject = |(path, content): (&std::path::PathBuf, &Content)| {
        let refuse = |what| {
            ConfigError(format!("{} {what}, which a statement cannot list: move it out", folder.join(path).display()))
        };
        let name = path.to_str().ok_or_else(|| refuse("has a name that is not UTF-8"))?;
        match content {
            Content::File(digest) => Ok(json!({"name": name, "digest": {"sha256": digest}})),
            Content::Link(digest) => {
                Ok(json!({"name": name, "digest": {"sha256": digest}, "annotations": {"symlink": true}}))
            }
            Content::Special => Err(refuse("is a pipe, a socket or a device")),
        }
    };
    let contents = contents::of(folder, destination)?;
    let subjects = contents.iter().map(subject).collect::<Result<Vec<_>, _>>()?;
    Ok(json!({
        "_type": STATEMENT_TYPE,
        "subject": subjects,
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate::of(&run, &contents::digest_of_run(folder)?),
    }))
}

/// Reads `run.json` as it was written. A link is refused, since the statement would not cover what it points to.
fn read_run(folder: &Path) -> Result<RunFile, ConfigError> {
    let path = folder.join(run_json::FILE);
    if !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        return Err(ConfigError(format!("{} is missing, or is not a plain file: give a run's folder", path.display())));
    }
    RunFile::read(&path)
}
