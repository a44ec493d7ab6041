//! Fills in `{namespace}` and `{run}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// What the placeholders stand for in one scenario of one run.
///
/// Both values have only letters, digits and dashes, so neither can end a string of CEL or of a shell.
pub(crate) struct Placeholders {
    pub(crate) namespace: String,
    run: String,
}

impl Placeholders {
    pub(crate) fn new(run: &str, scenario: &str) -> Self {
        Self { namespace: format!("{run}-file-{scenario}"), run: run.to_owned() }
    }

    /// Values of the right form, for use before there is a run.
    pub(crate) fn example(scenario: &str) -> Self {
        Self::new("bp-000000", scenario)
    }

    /// Any other braces stay as they are, and so do a shell's `${run}` and a template's `{{run}}`.
    pub(crate) fn fill(&self, text: &str) -> String {
        static BRACES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[$\{]?\{(?:namespace|run)\}").expect("the pattern is valid"));
        let value = |found: &Captures| match &found[0] {
            "{namespace}" => self.namespace.clone(),
            "{run}" => self.run.clone(),
            other => other.to_owned(),
        };
        BRACES.replace_all(text, value).into_owned()
    }

    /// Fills in each key and each string. The structure cannot change, since the YAML has been read already.
    pub(crate) fn fill_object(&self, json: &Value) -> Value {
        match json {
            Value::String(text) => self.fill(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fill_object(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (self.fill(key), self.fill_object(value))).collect()
            }
            other => other.clone(),
        }
    }
}
