//! Reads bootproof's own files, a config or a matrix, into their types.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, NonFiniteFloatPolicy};

use super::reader::{Merge, Reader};
use crate::files::check_format;
use crate::redact::Redactor;

/// Returns the settings, in which a text such as `4.20` stays as it was typed, and the whole file as kubectl's JSON.
///
/// The file's secrets are masked in all later output. `format` is the newest format that this release reads.
pub(crate) fn parse_settings<T: DeserializeOwned>(text: &str, format: u32) -> Result<(T, Value), String> {
    // The file is parsed twice. Both must find the same keys, so use the specification's merge rule, as serde-saphyr
    // does.
    let mut json = Value::Null;
    let read = Reader::new(Merge::OwnWins).read(text, 0, |document| {
        json = Some(json.take()).filter(|first| !first.is_null()).unwrap_or_else(|| document.root.value());
    });
    read.map_err(|error| error.to_string())?;
    Redactor::of_process().hide_in(&json);

    // Check the format first, or a later format's keys would be reported as misspelt.
    let found = json["format"].as_u64();
    if found == Some(0) {
        return Err(format!("there is no format 0: write `format: {format}`"));
    }
    check_format(found, format).map_err(|complaint| format!("it {complaint}, or correct `format`"))?;

    // The first parse has enforced our limits, so lift serde-saphyr's lower ones.
    let options = serde_saphyr::options! {
        budget: None,
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: usize::MAX,
            max_replay_stack_depth: usize::MAX,
        },
        emit_comments: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(settings) => Ok((settings, json)),
        Err(error) => Err(without_values(&error.to_string()) + &remedy(&error)),
    }
}

/// What to write instead of a whole number that was refused, since serde-saphyr names only its Rust type.
fn remedy(error: &Error) -> String {
    if error.to_string().contains("expected a nonzero") {
        return ": write a whole number from 1 up".into();
    }
    let Error::InvalidScalar { ty, .. } = error.original_error() else { return String::new() };
    let range = match *ty {
        "u8" => "from 0 to 255",
        "u16" => "from 0 to 65535",
        "u32" => "from 0 to 4294967295",
        "u64" => "from 0 up",
        _ => return String::new(),
    };
    format!(": write a whole number {range}, with no leading zero")
}

/// Removes the value that serde quotes when its type is wrong, or when a missing space has made it part of its key.
fn without_values(message: &str) -> String {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)(invalid (?:type|value): [a-z ]+) ["`].*(, expected)|(unknown field `[\w.-]*).*?(`, )"#)
            .expect("the pattern is valid")
    });
    let shorten = |found: &regex::Captures| match found.extract() {
        (whole, [before, after]) if whole.len() == before.len() + after.len() => whole.to_owned(),
        (_, [before, after]) => format!("{before}...{after}"),
    };
    QUOTED.replace_all(message, shorten).into_owned()
}
