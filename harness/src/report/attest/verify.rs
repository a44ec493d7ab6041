//! Checks a folder against a statement.
//!
//! The names in a statement are only compared with those found in the folder. They are never opened.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::contents::{self, Content, sha256};
use super::{PREDICATE_TYPE, STATEMENT_TYPE, predicate, read_run};
use crate::config::ConfigError;
use crate::files::{check_format, decode, read_bytes};
use crate::report::model_warning;

const SIZE_LIMIT: u64 = 64 << 20;

/// How a folder compares with a statement.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verification {
    /// A line for each file or claim that differs. The folder matches if there is none.
    pub differences: Vec<String>,
    /// What the folder's run came to. It is empty if `run.json` is no longer readable.
    pub summary: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
struct Subject {
    name: PathBuf,
    digest: Digests,
    #[serde(default)]
    annotations: Value,
}

#[derive(Deserialize)]
struct Digests {
    sha256: String,
}

/// Compares the files in `folder`, and what its run came to, with the statement in the file `statement`.
///
/// It checks no signature.
pub fn verify(folder: &Path, statement: &Path) -> Result<Verification, ConfigError> {
    let bytes = read_bytes(statement, SIZE_LIMIT).map_err(ConfigError)?;
    let (stated_files, stated) =
        parse(&bytes).map_err(|cause| ConfigError(format!("{} {cause}", statement.display())))?;
    if !folder.is_dir() {
        return Err(ConfigError(format!("{} is not a folder: give the run's folder first", folder.display())));
    }
    let mut differences = file_differences(&stated_files, &contents::of(folder, None)?, &Content::File(sha256(&bytes)));
    let run = match read_run(folder) {
        Ok(run) => run,
        Err(_) if !differences.is_empty() => return Ok(Verification { differences, summary: String::new() }),
        Err(error) => return Err(error),
    };
    let actual = predicate::of(&run, &contents::digest_of_run(folder)?);
    differences.extend(claim_differences(&stated, &actual));
    let result = actual["result"].as_str().unwrap_or_default();
    let outcome = format!("run {:?} has the verdict {}, and so the result {result}", run.id, run.verdict);
    let lines = [outcome].into_iter().chain(model_warning(&run.models().collect::<Vec<_>>()));
    Ok(Verification { differences, summary: lines.collect::<Vec<_>>().join("\n") })
}

/// A statement's files and its predicate. The error is worded to follow the statement's name.
fn parse(bytes: &[u8]) -> Result<(BTreeMap<PathBuf, Content>, Value), String> {
    let not_ours = |cause: &dyn std::fmt::Display| {
        format!("is not a statement of a run ({cause}): give what `bootproof attest` printed, and not cosign's bundle")
    };
    let statement: Statement = serde_json::from_str(&decode(bytes)?).map_err(|cause| not_ours(&cause))?;
    for (found, wanted) in [(&statement.statement_type, STATEMENT_TYPE), (&statement.predicate_type, PREDICATE_TYPE)] {
        if found != wanted {
            return Err(not_ours(&format!("it has the type {found:?}, and not {wanted}")));
        }
    }
    let mut predicate = statement.predicate;
    // A pipeline may add the address of its job, which the folder cannot know.
    predicate.remove("url");
    let predicate = Value::Object(predicate);
    check_format(
        predicate.pointer(predicate::ANNOTATIONS).and_then(|ours| ours["format"].as_u64()),
        predicate::FORMAT,
    )?;
    let mut files = BTreeMap::new();
    for Subject { name, digest, annotations } in statement.subject {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(not_ours(&format!("the subject {name:?} is not a path inside the folder")));
        }
        let digest = digest.sha256.to_lowercase();
        let content = if annotations["symlink"] == true { Content::Link(digest) } else { Content::File(digest) };
        if files.insert(name.clone(), content).is_some() {
            return Err(not_ours(&format!("it lists {name:?} twice")));
        }
    }
    Ok((files, predicate))
}

/// The files that are changed, missing or added. `itself` is the content of the statement's own file.
fn file_differences(
    stated: &BTreeMap<PathBuf, Content>,
    found: &BTreeMap<PathBuf, Content>,
    itself: &Content,
) -> Vec<String> {
    let empty = Content::File(sha256(b""));
    let difference = |path: &PathBuf| {
        let word = match (stated.get(path), found.get(path)) {
            (then, now) if then == now => return None,
            // The statement may be saved in the folder. With `tee`, its file was already there and empty.
            (then, Some(now)) if now == itself && then.is_none_or(|then| *then == empty) => return None,
            (None, _) => "added",
            (_, None) => "missing",
            _ => "changed",
        };
        Some(format!("{word}: {}", path.display()).replace(char::is_control, " "))
    };
    stated.keys().chain(found.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(difference).collect()
}

/// The places in which the stated predicate is not the one that the folder gives.
fn claim_differences(stated: &Value, actual: &Value) -> Vec<String> {
    let describe = |operation: &json_patch::PatchOperation| {
        let path = operation.path().as_str();
        let [stated, actual] =
            [stated, actual].map(|side| side.pointer(path).map_or("nothing".into(), Value::to_string));
        let name = path.strip_prefix(predicate::ANNOTATIONS).unwrap_or(path).trim_start_matches('/');
        format!("claim {}: the statement has {stated}, and the folder has {actual}", name.escape_debug())
    };
    json_patch::diff(stated, actual).iter().map(describe).collect()
}
