//! Turns templates and YAML files into objects.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::yaml::{self, Document, Node};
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

/// Reads YAML or JSON documents as kubectl does. Empty ones are dropped, and a `List` gives its items.
pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    let documents: Result<Vec<_>, _> = yaml::documents(text).into_iter().collect();
    let mut objects = Vec::new();
    for document in documents.map_err(|error| error.to_string())? {
        objects.extend(objects_of(&document).map_err(|error| error.to_string())?.into_iter().map(|(object, _)| object));
    }
    Ok(objects)
}

/// The objects that a document stands for, each with the node that has its lines.
pub(crate) fn objects_of(document: &Document) -> Result<Vec<(Value, &Node)>, yaml::Error> {
    let root = &document.root;
    // kubectl would silently drop the first of the two objects.
    if let Some(kind) = root.get("kind")
        && document.repeated_keys.iter().any(|(line, key)| key == "kind" && *line == kind.line)
    {
        return Err(yaml::Error::malformed(kind.line, "a second `kind` begins another object: put `---` between them"));
    }
    let mut value = root.value();
    let items = match value.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        Some(Value::Null) => Vec::new(),
        _ => return Ok(Vec::from_iter((!value.is_null()).then_some((value, root)))),
    };
    let item = |(index, mut item): (usize, Value)| {
        // The API server leaves the type out of the items of a list such as a ConfigMapList.
        let kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
        if let Some(kind) = kind.filter(|_| item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null())
        {
            item["kind"] = kind.into();
            item["apiVersion"] = value["apiVersion"].clone();
        }
        (item, root.get("items").and_then(|items| items.get(&index.to_string())).unwrap_or(root))
    };
    Ok(items.into_iter().enumerate().map(item).collect())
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
pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// The files that `kubectl apply -f` reads for a path: the file itself, or the manifests directly in the folder.
pub fn files_at(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = std::fs::read_dir(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths.filter(|path| is_manifest(path) && !path.is_dir()).collect();
    files.sort();
    Ok(files)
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
