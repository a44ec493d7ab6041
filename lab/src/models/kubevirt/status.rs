//! Edits to the status of a VM or a VMI, of which virt-controller and virt-handler each write a part.

use bootproof_harness::api::kubevirt::VirtualMachineInstance;
use serde_json::{Value, json};

use crate::runtime::objects::now;

fn list<'a>(status: &'a mut Value, field: &str) -> &'a mut Vec<Value> {
    if !status[field].is_array() {
        status[field] = json!([]);
    }
    status[field].as_array_mut().expect("the field was just made a list")
}

/// The member of one of the status's lists that has this name. It is added if there is none.
pub(crate) fn entry<'a>(status: &'a mut Value, field: &str, name: &str) -> &'a mut Value {
    let members = list(status, field);
    let index = members.iter().position(|member| member["name"] == name).unwrap_or_else(|| {
        members.push(json!({"name": name}));
        members.len() - 1
    });
    &mut members[index]
}

/// Sets a VMI's phase. The real virt-controller takes a VMI that has no timestamp for `Running` to have crashed.
pub(crate) fn set_phase(status: &mut Value, phase: &str) {
    if status["phase"] != phase {
        status["phase"] = phase.into();
        list(status, "phaseTransitionTimestamps").push(json!({"phase": phase, "phaseTransitionTimestamp": now()}));
    }
}

/// Sets one condition and leaves the others alone.
///
/// The condition has exactly the fields that Go would write, because the real virt-controller's patches test the whole
/// list.
pub(crate) fn set_condition(status: &mut Value, name: &str, is_true: bool, reason: &str, message: &str) {
    let value = if is_true { "True" } else { "False" };
    let conditions = list(status, "conditions");
    let index = conditions.iter().position(|condition| condition["type"] == name);
    let unchanged = index.map(|index| &conditions[index]).filter(|old| old["status"] == value);
    let since = unchanged.and_then(|old| old["lastTransitionTime"].as_str()).map_or_else(now, str::to_owned);
    let mut condition = json!({"type": name, "status": value, "lastProbeTime": since, "lastTransitionTime": since});
    for (field, text) in [("reason", reason), ("message", message)].into_iter().filter(|(_, text)| !text.is_empty()) {
        condition[field] = text.into();
    }
    match index {
        Some(index) => conditions[index] = condition,
        None => conditions.push(condition),
    }
}

/// Keeps the conditions whose type is `wanted`.
pub(super) fn retain_conditions(status: &mut Value, wanted: impl Fn(&str) -> bool) {
    list(status, "conditions").retain(|condition| condition["type"].as_str().is_some_and(&wanted));
}

pub(super) fn volume_statuses(vmi: &VirtualMachineInstance) -> &[Value] {
    vmi.json["status"]["volumeStatus"].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn volume_status<'a>(vmi: &'a VirtualMachineInstance, name: &str) -> Option<&'a Value> {
    volume_statuses(vmi).iter().find(|status| status["name"] == name)
}

/// Whether a hotplugged volume's status says that it is mounted in the launcher pod.
pub(crate) fn is_mounted(volume: &Value) -> bool {
    volume["phase"] == "MountedToPod" || volume["phase"] == "Ready"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_keeps_its_time_and_its_neighbours_and_has_no_empty_field() {
        let (other, time) = (json!({"type": "Other", "status": "True"}), "2020-01-01T00:00:00Z");
        let old = json!({"type": "Ready", "status": "True", "reason": "Old", "lastTransitionTime": time});
        let mut status = json!({"conditions": [old, other]});
        set_condition(&mut status, "Ready", true, "", "");
        let new = json!({"type": "Ready", "status": "True", "lastProbeTime": time, "lastTransitionTime": time});
        assert_eq!(status, json!({"conditions": [new, other]}));
    }
}
