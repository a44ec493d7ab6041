//! Reads the fields of an object of any kind.

use serde_json::Value;

use crate::timeline::{Key, Site};

/// The key of an object of the management cluster.
pub(crate) fn key(kind: &str, namespace: &str, name: &str) -> Key {
    Key { site: Site::Management, kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
}

/// The text at a JSON pointer, which is empty if there is none.
pub(crate) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The members of the list at a JSON pointer.
pub(crate) fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
