//! Merge patches as kustomize applies them: a list is replaced, except for the keyed lists of Kubernetes' own kinds.

use serde_json::Value;

/// The lists whose items are merged, each with the fields of which one identifies an item.
const KEYED_LISTS: &[(&str, &[&str])] = &[
    ("containers", &["name"]),
    ("initContainers", &["name"]),
    ("env", &["name"]),
    ("volumes", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("volumeMounts", &["mountPath"]),
    ("ports", &["containerPort", "port"]),
    ("hostAliases", &["ip"]),
    ("topologySpreadConstraints", &["topologyKey"]),
];
/// With the value `delete`, this field removes its item or map. With `replace`, that is not merged.
const DIRECTIVE: &str = "$patch";

pub(super) fn merge(object: &mut Value, patch: &Value) {
    let is_built_in = matches!(object["apiVersion"].as_str(), Some("v1" | "apps/v1" | "batch/v1"));
    merge_value(object, patch, if is_built_in { KEYED_LISTS } else { &[] });
}

fn merge_value(value: &mut Value, patch: &Value, keyed_lists: &[(&str, &[&str])]) {
    let Some(changes) = patch.as_object() else { return value.clone_from(patch) };
    let mut fields = match value.take() {
        Value::Object(fields) if patch[DIRECTIVE] != "replace" => fields,
        _ => Default::default(),
    };
    for (name, change) in changes.iter().filter(|(name, _)| *name != DIRECTIVE) {
        if change.is_null() || change[DIRECTIVE] == "delete" {
            fields.remove(name);
            continue;
        }
        let keys = keyed_lists.iter().find(|(list, _)| list == name);
        match (fields.entry(name).or_insert(Value::Null), change, keys) {
            (Value::Array(items), Value::Array(changes), Some((_, keys))) => merge_items(items, changes, keys),
            (field, ..) => merge_value(field, change, keyed_lists),
        }
    }
    *value = fields.into();
}

fn merge_items(items: &mut Vec<Value>, changes: &[Value], keys: &[&str]) {
    for change in changes {
        let is_same = |item: &Value| keys.iter().any(|key| !change[key].is_null() && item[key] == change[key]);
        if change[DIRECTIVE] == "delete" {
            items.retain(|item| !is_same(item));
            continue;
        }
        let index = items.iter().position(is_same).unwrap_or_else(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        merge_value(&mut items[index], change, KEYED_LISTS);
    }
}
