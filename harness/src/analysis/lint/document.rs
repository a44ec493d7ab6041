//! A manifest's object, with the line of each field and the places where a template may add more.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::place::Places;
use super::variable::{has_variable, is_variable, is_variable_text};
use crate::yaml::Node;

#[derive(Clone)]
pub(super) struct Document {
    pub(super) file: String,
    pub(super) places: Places,
    pub(super) value: Value,
    pub(super) lines: Node,
    /// The line at which the next object of the file begins.
    pub(super) end: u64,
    /// The lines of the file, in order, at which a template may insert more YAML.
    pub(super) gaps: Arc<[u64]>,
    pub(super) is_from_kustomization: bool,
    /// The folder of the kustomization that made the object differ from its file.
    pub(super) changed_by: Option<String>,
}

impl Document {
    pub(super) fn at(&self, pointer: &str) -> &Value {
        self.value.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The members of a list, each with its pointer.
    pub(super) fn items(&self, pointer: &str) -> Vec<(String, &Value)> {
        self.at(pointer)
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, item)| (format!("{pointer}/{index}"), item))
            .collect()
    }

    pub(super) fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    pub(super) fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> &str {
        self.value["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    /// The namespace, unless it is left out or is a variable, and so could be any.
    pub(super) fn known_namespace(&self) -> Option<&str> {
        Some(self.namespace()).filter(|name| !name.is_empty() && !is_variable_text(name))
    }

    /// The line of a field or, if it is missing, of its nearest parent.
    pub(super) fn line(&self, pointer: &str) -> u64 {
        let mut node = &self.lines;
        for name in names_in(pointer) {
            let Some(inner) = node.get(&name) else { break };
            node = inner;
        }
        node.line
    }

    /// Whether a field is written in the file, as opposed to absent or added by a kustomization.
    pub(super) fn is_written(&self, pointer: &str) -> bool {
        names_in(pointer).try_fold(&self.lines, |node, name| node.get(&name)).is_some()
    }

    /// Whether a field's whole value is certain, or the field is certainly absent.
    pub(super) fn is_known(&self, pointer: &str) -> bool {
        self.is_complete(pointer) && !has_variable(self.at(pointer))
    }

    /// Whether no template can add to a field, or supply it if it is missing. Its values may still be variables.
    pub(super) fn is_complete(&self, pointer: &str) -> bool {
        let (mut value, mut node, mut end) = (&self.value, Some(&self.lines), self.end);
        let mut start = self.lines.line;
        for name in names_in(pointer) {
            let inner = value.get(&name).or_else(|| value.get(name.parse::<usize>().ok()?));
            let Some(inner) = inner else { break };
            let inner_node = node.and_then(|node| node.get(&name));
            if let Some((outer, inner_node)) = node.zip(inner_node).filter(|_| !self.gaps.is_empty()) {
                start = inner_node.line;
                end = lines_within(value, outer).filter(|line| *line > start).fold(end, u64::min);
            }
            (value, node) = (inner, inner_node);
        }
        let has_variable_key = value.as_object().is_some_and(|fields| fields.keys().any(|key| is_variable_text(key)));
        // A gap after a scalar adds to the enclosing mapping or list, and not to the scalar.
        let may_grow = value.is_object() || value.is_array() || value.is_null();
        !(is_variable(value) || has_variable_key || (may_grow && self.has_gap_in(start..end)))
    }

    fn has_gap_in(&self, lines: Range<u64>) -> bool {
        self.gaps.get(self.gaps.partition_point(|gap| *gap < lines.start)).is_some_and(|gap| lines.contains(gap))
    }
}

fn names_in(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|name| name.replace("~1", "/").replace("~0", "~"))
}

/// The line of each field or item of a value.
fn lines_within(value: &Value, node: &Node) -> impl Iterator<Item = u64> {
    let keys = value.as_object().into_iter().flat_map(|fields| fields.keys().cloned());
    let positions = (0..value.as_array().map_or(0, Vec::len)).map(|position| position.to_string());
    keys.chain(positions).filter_map(|name| Some(node.get(&name)?.line))
}
