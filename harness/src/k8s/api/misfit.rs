//! Reads an object in which a release has changed the type of a field.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Kind;

/// Reads an object without the fields that do not fit `K`. Also returns a description of any dropped fields.
///
/// A dropped field reads as its zero value, so the result is good for deleting the object but not for checking it.
pub(crate) fn read_what_fits<K: Kind>(json: Value) -> serde_json::Result<(K, Option<String>)> {
    let whole = Arc::new(json);
    let error = match K::from_json(&whole) {
        Ok(object) => return Ok((object, None)),
        Err(error) => error,
    };
    let (mut kept, mut left_out) = (json!({}), Vec::new());
    keep_what_fits(&whole, &mut kept, "", &mut left_out, &|json| K::from_json(&Arc::new(json.clone())).is_ok());
    Ok((K::from_json(&Arc::new(kept))?, Some(format!("{}: {error}", left_out.join(", ")))))
}

/// Copies each field of `source` to `pointer` in `kept`, leaving out the fields after which `fits` would be false.
fn keep_what_fits(
    source: &Value,
    kept: &mut Value,
    pointer: &str,
    left_out: &mut Vec<String>,
    fits: &dyn Fn(&Value) -> bool,
) {
    for (key, value) in source.as_object().into_iter().flatten() {
        let mut keeps = |value: Value| {
            let mut candidate = kept.clone();
            candidate.pointer_mut(pointer).into_iter().for_each(|parent| parent[key] = value.clone());
            fits(&candidate).then(|| *kept = candidate).is_some()
        };
        let inner = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        if keeps(value.clone()) {
            continue;
        }
        if value.is_object() && keeps(json!({})) {
            keep_what_fits(value, kept, &inner, left_out, fits);
        } else {
            left_out.push(inner[1..].replace('/', "."));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::builtin::Pod;
    use crate::api::kubevirt::VirtualMachine;

    #[test]
    fn only_the_fields_of_another_type_are_left_out() {
        let status = json!({"ready": "true", "printableStatus": "Running", "conditions": {"Ready": true}});
        let json = json!({"metadata": {"name": "vm", "finalizers": ["a"]}, "status": status});
        let (vm, misfit) = read_what_fits::<VirtualMachine>(json).unwrap();
        assert_eq!((vm.name(), vm.finalizers().len(), &*vm.status.printable_status), ("vm", 1, "Running"));
        let misfit = misfit.unwrap();
        assert!(misfit.contains("status.ready") && misfit.contains("status.conditions"), "{misfit}");

        let json = json!({"metadata": {"name": "pod"}, "status": {"phase": {"name": "Running"}}});
        let (pod, misfit) = read_what_fits::<Pod>(json).unwrap();
        assert_eq!(pod.name(), "pod");
        assert!(misfit.unwrap().starts_with("status.phase: invalid type"));
        assert_eq!(read_what_fits::<Pod>(json!({"metadata": {}})).unwrap().1, None);
    }
}
