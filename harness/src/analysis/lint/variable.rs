//! Recognises variables and placeholders, whose real values lint cannot know.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Whether a text has a variable, a template's tag or a placeholder, and so could be anything.
pub(super) fn is_variable_text(text: &str) -> bool {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x)
            [$<{] | \[\[ | \(\( | %[s(]
            | __[A-Za-z0-9_]+__ | @[A-Za-z0-9_]+@ | %[A-Za-z_][A-Za-z0-9_]*%
            | [A-Z]{2}_[A-Z]{2}
            | (?i-u: change[-_]?me | replace[-_]?me | placeholder | ^todo$ | ^tbd$ )";
        Regex::new(pattern).expect("the pattern is valid")
    });
    VARIABLE.is_match(text)
}

/// Whether a value is a text that could be anything.
pub(super) fn is_variable(value: &Value) -> bool {
    value.as_str().is_some_and(is_variable_text)
}

/// Whether any key or text within a value could be anything.
pub(super) fn has_variable(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_variable),
        Value::Object(fields) => fields.iter().any(|(key, field)| is_variable_text(key) || has_variable(field)),
        other => is_variable(other),
    }
}
