//! Reads one value of a scenario file as the type that its key calls for, and words the mistake if it is not.

use crate::yaml::{Error, Node};

/// A value with its key. In `node`, every scalar is the text that was typed.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
}

impl<'a> Field<'a> {
    pub(super) fn mistake(self, reason: impl Into<String>) -> Error {
        Error::malformed(self.node.line, reason)
    }

    /// The value of a key. A key with no value counts as left out.
    pub(super) fn optional(self, key: &'a str) -> Option<Self> {
        self.node.get(key).filter(|node| !node.is_null()).map(|node| Self { key, node })
    }

    pub(super) fn required(self, key: &'a str) -> Result<Self, Error> {
        self.optional(key).ok_or_else(|| match self.node.get(key) {
            Some(empty) => Error::malformed(empty.line, format!("`{key}` is empty: give it a value")),
            None => self.mistake(format!("`{}` has no `{key}`: add one", self.key)),
        })
    }

    /// Checks that this is a mapping with no keys but `known`.
    pub(super) fn check_keys(self, known: &[&str]) -> Result<(), Error> {
        let Some(fields) = self.node.fields() else {
            return Err(self.mistake(format!("`{}` must be a mapping with the keys {}", self.key, known.join(", "))));
        };
        let unknown = fields.iter().filter(|(key, _)| !known.contains(&&**key)).min_by_key(|(_, node)| node.line);
        let Some((key, node)) = unknown else { return Ok(()) };
        // A missing space after the colon makes the value, which may be a secret, a part of its key.
        let key = key.split([':', ' ']).next().unwrap_or_default();
        Err(Error::malformed(node.line, unknown_word("key", key, known)))
    }

    pub(super) fn text(self) -> Result<&'a str, Error> {
        self.node
            .text()
            .ok_or_else(|| self.mistake(format!("a value of `{}` must be text: put it in quotes", self.key)))
    }

    /// The text on one line, as a report shows it.
    pub(super) fn sentence(self) -> Result<String, Error> {
        Some(one_line(self.text()?))
            .filter(|line| !line.is_empty())
            .ok_or_else(|| self.mistake(format!("`{}` is empty: give it a value", self.key)))
    }

    /// The items of a list, or else this one value.
    pub(super) fn one_or_more(self) -> Vec<Self> {
        let nodes = self.node.items().unwrap_or(std::slice::from_ref(self.node));
        nodes.iter().map(|node| Self { node, ..self }).collect()
    }

    /// The value that this text names in a table.
    pub(super) fn choice<T: Copy>(self, what: &str, table: &[(&str, T)]) -> Result<T, Error> {
        let (word, known) = (self.text()?, Vec::from_iter(table.iter().map(|(name, _)| *name)));
        let found = table.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        found.ok_or_else(|| self.mistake(unknown_word(what, word, &known)))
    }
}

pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn unknown_word(what: &str, word: &str, known: &[&str]) -> String {
    format!("unknown {what} `{}`: use one of {}", word.escape_debug(), known.join(", "))
}
