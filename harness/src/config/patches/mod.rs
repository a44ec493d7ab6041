//! The user's changes to the objects that a run applies.

mod merge;
#[cfg(test)]
mod tests;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::images::override_images;
use super::manifest::{self, describe};
use super::names::{EXAMPLE_ID, INSTALLED_BY_LABEL, RUN_LABEL};

/// The fields by which a run finds an object again, and by which it can remove it.
const FIXED: [&str; 5] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/finalizers"];
const OWN_LABELS: &str = "bootproof.io/";

/// A change to each object that a target selects.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Patch {
    /// The objects to change.
    pub target: Target,
    /// An object is a merge patch, and a list is a JSON patch. Either may also be written as YAML text.
    pub patch: Value,
}

/// Selects objects.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Target {
    /// Their kind.
    pub kind: String,
    /// A regular expression for the whole of their name, as `render` prints it.
    #[serde(default)]
    pub name: Option<Pattern>,
    /// The same for their namespace.
    #[serde(default)]
    pub namespace: Option<Pattern>,
}

/// A regular expression that must match a whole name.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    #[schemars(skip)]
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Regex::new(&format!("^(?:{text})$")) {
            Ok(whole) => Ok(Self { text, whole }),
            Err(_) => Err(format!("{text:?} is not a regular expression: write a name, with .* for any text")),
        }
    }
}

impl Pattern {
    /// The expression as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl Target {
    /// Whether this selects an object of the run `run_id`. A pattern sees the names that `render` prints: the run's id
    /// is the example's, and a copy of a host has the name of its original.
    pub(crate) fn selects(&self, object: &Value, run_id: &str, config: &Config) -> bool {
        let fits = |pattern: &Option<Pattern>, field: &str| {
            let name = object["metadata"][field].as_str().unwrap_or_default();
            let rendered = || config.name_of_original(name).replace(run_id, EXAMPLE_ID);
            pattern.as_ref().is_none_or(|pattern| pattern.whole.is_match(&rendered()))
        };
        object["kind"] == self.kind && fits(&self.name, "name") && fits(&self.namespace, "namespace")
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.kind)?;
        self.name.iter().try_for_each(|name| write!(out, " named {}", name.text))?;
        self.namespace.iter().try_for_each(|namespace| write!(out, " in {}", namespace.text))
    }
}

enum Change {
    Merge(Value),
    Operations(json_patch::Patch),
}

impl Patch {
    pub(super) fn mentions(&self, text: &str) -> bool {
        self.patch.to_string().contains(text)
    }

    /// Refuses a patch that could apply to no object. The error is worded to follow the patch's place.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_mentioned = |label: &&str| self.mentions(label) || self.mentions(&label.replace('/', "~1"));
        match [RUN_LABEL, INSTALLED_BY_LABEL].into_iter().find(is_mentioned) {
            Some(label) => Err(format!("names the label {label}, by which the clean-up finds objects: leave it alone")),
            None => self.change().map(drop),
        }
    }

    fn change(&self) -> Result<Change, String> {
        let written = match &self.patch {
            Value::String(text) => match manifest::parse(text).map_err(|cause| format!("is not YAML: {cause}"))? {
                documents if documents.len() > 1 => return Err("has several documents: give each an entry".into()),
                mut documents => documents.pop().unwrap_or_default(),
            },
            other => other.clone(),
        };
        match written {
            Value::Object(mut fields) if !fields.is_empty() => {
                // kustomize wants a whole object, and ignores its type and name where there is a target.
                if fields.get("kind").is_some_and(|kind| *kind == self.target.kind) {
                    fields.remove("apiVersion");
                    fields.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("name"));
                }
                Ok(Change::Merge(fields.into()))
            }
            Value::Array(operations) if !operations.is_empty() => {
                serde_json::from_value(operations.into()).map(Change::Operations).map_err(|cause| {
                    format!(
                        "is not a JSON patch ({cause}): write each entry as in {{op: add, path: /spec/a, value: 1}}"
                    )
                })
            }
            _ => Err("has no change under `patch`: give an object to merge, or a list of JSON patch operations".into()),
        }
    }

    fn apply(&self, object: &mut Value) -> Result<(), String> {
        let (before, name) = (object.clone(), describe(object));
        match self.change()? {
            Change::Merge(patch) => merge::merge(object, &patch),
            Change::Operations(operations) => json_patch::patch(object, &operations)
                .map_err(|cause| format!("does not fit {name}: {cause}; `bootproof render` shows the object"))?,
        }
        if let Some(field) = FIXED.iter().find(|field| object.pointer(field) != before.pointer(field)) {
            let field = field[1..].replace('/', ".");
            return Err(format!(
                "changes {field} of {name}, so the clean-up could not remove it: leave that field alone"
            ));
        }
        let labels = &object["metadata"]["labels"];
        if !labels.is_null() && !labels.as_object().is_some_and(|labels| labels.values().all(Value::is_string)) {
            return Err(format!("gives {name} labels that are not text: write a map, and quote numbers and booleans"));
        }
        let own = before["metadata"]["labels"].as_object().into_iter().flatten();
        for (key, value) in own.filter(|(key, _)| key.starts_with(OWN_LABELS)) {
            object["metadata"]["labels"][key] = value.clone();
        }
        Ok(())
    }
}

impl Config {
    /// Gives objects of the run `run_id` the images of `install.images`, and then `patches`. Every object that is
    /// applied or rendered passes through here once. Returns the index of each patch that was applied.
    pub(crate) fn customize(&self, objects: &mut [Value], run_id: &str) -> Result<Vec<usize>, String> {
        let mut applied = Vec::new();
        for object in objects {
            // A release has a key of its own, and two releases share one repository.
            if object["kind"] != "HostedCluster" && object["kind"] != "NodePool" {
                override_images(object, &self.install.images);
            }
            for (index, patch) in self.patches.iter().enumerate() {
                if patch.target.selects(object, run_id, self) {
                    patch.apply(object).map_err(|complaint| format!("`patches[{index}]` {complaint}"))?;
                    applied.push(index);
                }
            }
        }
        Ok(applied)
    }
}
