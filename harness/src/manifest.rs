//! Turns templates and YAML files into objects.

use serde_json::Value;

use crate::{Failure, Outcome};

/// Renders a Jinja template of YAML documents. Values are written as JSON, and an undefined one is an error.
pub fn render(template: &str, values: &Value) -> Outcome<Vec<Value>> {
    let mut engine = minijinja::Environment::new();
    engine.set_auto_escape_callback(|_| minijinja::AutoEscape::Json);
    engine.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let text = engine.render_str(template, minijinja::value::Serde(values));
    let text = text.map_err(|cause| Failure::error(format!("a manifest does not render: {cause}")))?;
    parse(&text).map_err(|cause| Failure::error(format!("a rendered manifest is not YAML: {cause}")))
}

/// Reads YAML documents. Empty ones are dropped, and a `List` gives its items.
pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|cause| cause.to_string())?;
    let items = |mut document: Value| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    };
    Ok(documents.into_iter().filter(|document| !document.is_null()).flat_map(items).collect())
}

/// An object's kind and name, for messages.
pub fn describe(object: &Value) -> String {
    format!(
        "{} {}",
        object["kind"].as_str().unwrap_or("object"),
        object["metadata"]["name"].as_str().unwrap_or("without a name")
    )
}

/// Whether a file's name is that of YAML or JSON.
pub fn is_manifest(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_cannot_change_the_structure() {
        let value = "4.20\n---\nkind: Other # \"x\"";
        assert_eq!(render("name: {{ name }}", &json!({"name": value})).unwrap(), [json!({"name": value})]);
    }

    #[test]
    fn a_missing_value_is_an_error() {
        assert!(render("name: {{ name }}", &json!({})).unwrap_err().summary.contains("undefined"));
    }
}
