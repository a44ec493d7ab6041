//! The VMI that a VM's template asks for, and how a running VMI differs from it.

use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::Value;

pub(super) fn instance_spec(vm: &VirtualMachine) -> Value {
    let mut spec = vm.json["spec"]["template"]["spec"].clone();
    if vm.spec.template.spec.domain.firmware.uuid.is_empty() {
        spec["domain"]["firmware"]["uuid"] = vm.uid().into();
    }
    spec
}

/// Whether the template differs from the VMI in something that only a new VMI can take up.
pub(super) fn needs_restart(vm: &VirtualMachine, vmi: &VirtualMachineInstance) -> bool {
    let (running, wanted) = (&vmi.json["spec"], instance_spec(vm));
    running["domain"] != wanted["domain"] || volumes(running, false) != volumes(&wanted, false)
}

/// The volumes of a spec that are hotpluggable or, if `hotpluggable` is false, that are not.
pub(super) fn volumes(spec: &Value, hotpluggable: bool) -> Vec<Value> {
    let is_hotpluggable = |volume: &Value| {
        volume["dataVolume"]["hotpluggable"] == true || volume["persistentVolumeClaim"]["hotpluggable"] == true
    };
    spec["volumes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|volume| is_hotpluggable(volume) == hotpluggable)
        .cloned()
        .collect()
}
