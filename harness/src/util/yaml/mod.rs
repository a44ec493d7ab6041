//! Reads YAML and JSON with the meaning that kubectl gives them. `docs/configuration.md` states the limits.
//!
//! No error quotes the input, since the text around a mistake may be a secret.

mod limits;
mod node;
mod reader;
mod scalar;
mod settings;

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

pub(crate) use self::node::Node;
use self::reader::{Merge, Reader};
pub(crate) use self::settings::parse_settings;

/// One document of a file.
pub(crate) struct Document {
    pub(crate) root: Node,
    /// The keys that a mapping has more than once, each with the line of the repetition. The last value counts.
    pub(crate) repeated_keys: Vec<(u64, String)>,
}

/// Why a document was not read.
#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) line: u64,
    pub(crate) reason: String,
    /// Whether the input is past a limit. Otherwise it is malformed.
    pub(crate) is_limit: bool,
}

impl Error {
    pub(crate) fn malformed(line: u64, reason: impl Into<String>) -> Self {
        Self { line, reason: reason.into(), is_limit: false }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.reason)
    }
}

/// Reads each document of a file by itself, so that a malformed one does not hide the others. A limit ends the reading.
pub(crate) fn documents(text: &str) -> Vec<Result<Document, Error>> {
    read_with(Reader::new(Merge::LaterWins), text)
}

/// Like [`documents`], but `4.20`, `0700` and `yes` stay the text that was typed, as a command's arguments must.
pub(crate) fn documents_as_text(text: &str) -> Vec<Result<Document, Error>> {
    read_with(Reader::new(Merge::LaterWins).keeping_text(), text)
}

fn read_with(mut reader: Reader, text: &str) -> Vec<Result<Document, Error>> {
    let mut documents = Vec::new();
    for (lines_before, piece) in split_at_separators(text).into_iter().flat_map(split_json_stream) {
        if let Err(error) = reader.read(&piece, lines_before, |document| documents.push(Ok(document))) {
            let is_limit = error.is_limit;
            documents.push(Err(error));
            if is_limit {
                break;
            }
        }
    }
    documents
}

/// A part of a file, after the number of lines that come before it.
type Piece<'a> = (u64, &'a str);

/// Cuts a file at each line that begins with `---`, as kubectl does before it parses anything.
fn split_at_separators(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut start, mut lines_before) = (Vec::new(), 0, 0);
    let (mut offset, mut follows_directive) = (0, false);
    for (index, line) in (0..).zip(text.split_inclusive('\n')) {
        let ends_marker = |rest: &&str| rest.chars().next().is_none_or(|next| " \t\r\n#".contains(next));
        // A directive such as `%YAML 1.1` belongs to the document after it.
        if let Some(rest) = line.strip_prefix("---").filter(ends_marker).filter(|_| !follows_directive) {
            pieces.push((lines_before, &text[start..offset]));
            (start, lines_before) = if is_blank(rest) { (offset + line.len(), index + 1) } else { (offset, index) };
        }
        if !is_blank(line) {
            follows_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
        }
        offset += line.len();
    }
    pieces.push((lines_before, &text[start..]));
    pieces
}

/// Whether a line has only spaces or a comment.
fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// Cuts JSON objects that follow one another, as `jq` prints them, into one piece each. Any rest is the last piece.
fn split_json_stream((mut lines_before, text): Piece<'_>) -> Vec<(u64, Cow<'_, str>)> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    if text.trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        while let Some(Ok(_)) = values.next() {
            let piece = &text[start..values.byte_offset()];
            pieces.push((lines_before, json_as_yaml(piece)));
            lines_before += piece.matches('\n').count() as u64;
            start = values.byte_offset();
        }
    }
    pieces.push((lines_before, text[start..].into()));
    pieces
}

/// Escapes the control characters that a JSON string may hold as they are, and YAML may not.
fn json_as_yaml(json: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\x7f-\x9f\u{fffe}\u{ffff}]").expect("the pattern is valid"));
    CONTROL.replace_all(json, |found: &Captures| {
        found[0].chars().map(|control| format!("\\u{:04x}", u32::from(control))).collect::<String>()
    })
}
