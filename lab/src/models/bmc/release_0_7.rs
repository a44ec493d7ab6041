//! Where KubeVirtBMC 0.7 differs: power actions and boot overrides edit the VM directly, and an override is remembered
//! only in memory.
//!
//! Follows starbops/kubevirtbmc `e86956a`, `pkg/resourcemanager` and `pkg/redfish/handler.go`.

use anyhow::{Context, Result, bail};
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use super::state::{Bmc, edit_template};

/// Performs a reset. The forced and the graceful form of an action do the same thing.
pub(super) async fn reset(bmc: &Bmc, reset: &str) -> Result<()> {
    let (kube, namespace, is_on) = (&bmc.task.kube, bmc.task.namespace(), reset == "On");
    if reset.ends_with("Restart") {
        bmc.instance().await?.with_context(|| format!("virtualmachineinstances.kubevirt.io {:?} not found", bmc.vm))?;
        return Ok(kube.delete::<VirtualMachineInstance>(namespace, &bmc.vm).await?);
    }
    let spec = match bmc.machine().await?.spec.running {
        Some(_) => json!({"running": is_on}),
        None => json!({"runStrategy": if is_on { "RerunOnFailure" } else { "Halted" }}),
    };
    Ok(kube.patch::<VirtualMachine>(namespace, &bmc.vm, json!({"spec": spec})).await.map(drop)?)
}

pub(super) fn describe_boot(bmc: &Bmc) -> Value {
    let target = bmc.remembered_target.lock().clone();
    json!({
        "BootSourceOverrideEnabled": if target.is_some() { "Continuous" } else { "Disabled" },
        "BootSourceOverrideTarget": target.unwrap_or("Hdd".into()),
        "BootSourceOverrideMode": "Legacy",
    })
}

/// Gives `bootOrder` only to the first disk or the first interface, even if that disk is the CD-ROM.
pub(super) async fn patch_boot(bmc: &Bmc, boot: &Value) -> Result<()> {
    let (target, list) = match boot["BootSourceOverrideTarget"].as_str() {
        _ if boot["BootSourceOverrideEnabled"] == "Disabled" => return Ok(()),
        Some(target @ "Hdd") => (target, "disks"),
        Some(target @ "Pxe") => (target, "interfaces"),
        _ => return Ok(()),
    };
    edit_template(&bmc.task, bmc.task.namespace(), &bmc.vm, |spec| {
        for (_, device) in super::boot::devices(spec) {
            json_patch::merge(device, &json!({"bootOrder": null}));
        }
        let Some(first) = spec.pointer_mut(&format!("/domain/devices/{list}/0")) else { bail!("no {list} found") };
        first["bootOrder"] = 1.into();
        Ok(())
    })
    .await?;
    *bmc.remembered_target.lock() = Some(target.to_owned());
    Ok(())
}
