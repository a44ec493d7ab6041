//! A value that has been read, with the line of each of its parts.

use std::sync::Arc;

use serde_json::Value;

/// Clones share their content, so an alias costs nothing until [`Node::value`] expands it.
#[derive(Clone)]
pub(crate) struct Node {
    /// The line, counted from 1. A mapping's value has the line of its key.
    pub(crate) line: u64,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Scalar(Arc<Value>),
    List(Arc<[Node]>),
    /// Sorted by key, with each key once.
    Mapping(Arc<[(Arc<str>, Node)]>),
}

impl Node {
    /// The JSON that kubectl would send.
    pub(crate) fn value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => Value::clone(value),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Mapping(fields) => fields.iter().map(|(key, field)| (key.to_string(), field.value())).collect(),
        }
    }

    /// The text of a scalar that is a string.
    pub(crate) fn text(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(value) if value.is_null())
    }

    /// A list's items.
    pub(crate) fn items(&self) -> Option<&[Self]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// A mapping's keys and values, sorted by key.
    pub(crate) fn fields(&self) -> Option<&[(Arc<str>, Self)]> {
        if let Content::Mapping(fields) = &self.content { Some(fields) } else { None }
    }

    /// A mapping's value by its key, or a list's item by its index.
    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.get(name.parse::<usize>().ok()?),
            Content::Mapping(fields) => Some(&fields[fields.binary_search_by(|(key, _)| (**key).cmp(name)).ok()?].1),
        }
    }
}
