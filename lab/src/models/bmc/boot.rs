//! Boot overrides. They edit the VM's template, so they reach the next VMI and never a running one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bootproof_harness::api::Kind;
use bootproof_harness::api::bmc::VirtualMachineBmc;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use serde_json::{Value, json};

use super::state::{Bmc, edit_template};
use crate::Fault;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};

/// Each device of a template, with its class as `status.bootOverride` names it.
pub(super) fn devices(spec: &mut Value) -> Vec<(&'static str, &mut Value)> {
    let lists = spec["domain"]["devices"].as_object_mut().into_iter().flatten();
    let mut devices = Vec::new();
    for (list, members) in lists {
        for device in members.as_array_mut().into_iter().flatten() {
            match list.as_str() {
                "interfaces" => devices.push(("interface", device)),
                "disks" => devices.push((if device.get("cdrom").is_some() { "cdrom" } else { "disk" }, device)),
                _ => {}
            }
        }
    }
    devices
}

fn key(class: &str, device: &Value) -> String {
    format!("{class}:{}", device["name"].as_str().unwrap_or_default())
}

/// Each device's `bootOrder`, or 0 if it has none.
fn orders(vm: &VirtualMachine) -> BTreeMap<String, u64> {
    let mut spec = vm.json["spec"]["template"]["spec"].clone();
    devices(&mut spec)
        .into_iter()
        .map(|(class, device)| (key(class, device), device["bootOrder"].as_u64().unwrap_or(0)))
        .collect()
}

/// The system's `Boot`. The target is the first device, even while the override is disabled.
pub(super) fn describe(vm: &VirtualMachine, bmc: &VirtualMachineBmc) -> Value {
    let first =
        orders(vm).into_iter().filter(|(_, order)| *order > 0).min_by_key(|(_, order)| *order).unwrap_or_default().0;
    json!({
        "BootSourceOverrideTarget": match first.split(':').next() {
            Some("cdrom") => "Cd",
            Some("interface") => "Pxe",
            _ => "Hdd",
        },
        "BootSourceOverrideEnabled": match bmc.status.boot_override.as_ref().map(|active| active.mode.as_str()) {
            None => "Disabled",
            Some("Oneshot") => "Once",
            Some(_) => "Continuous",
        },
        "BootSourceOverrideMode":
            if vm.spec.template.spec.domain.firmware.bootloader.efi.is_some() { "UEFI" } else { "Legacy" },
    })
}

pub(super) async fn patch(bmc: &Bmc, boot: &Value) -> Result<()> {
    let (task, namespace) = (&bmc.task, bmc.task.namespace());
    let (vm, object, vmi) = tokio::try_join!(bmc.machine(), bmc.object(), bmc.instance())?;
    if let Some(mode) = boot["BootSourceOverrideMode"].as_str().filter(|_| !task.has(Fault::BootModeLost)) {
        let bootloader = if mode == "UEFI" {
            json!({"bios": null, "efi": {"secureBoot": false}})
        } else {
            json!({"bios": {}, "efi": null})
        };
        let patch = json!({"spec": {"template": {"spec": {"domain": {"firmware": {"bootloader": bootloader}}}}}});
        task.kube.patch::<VirtualMachine>(namespace, &bmc.vm, patch).await?;
    }
    let active = describe(&vm, &object)["BootSourceOverrideEnabled"].clone();
    let span = boot.get("BootSourceOverrideEnabled");
    if span.is_some_and(|span| span == "Disabled") {
        return cancel(task, &object).await;
    }
    let span = span.unwrap_or(&active);
    let classes = match boot["BootSourceOverrideTarget"].as_str() {
        _ if span == "Disabled" => return Ok(()),
        Some("Hdd") => ["disk", "interface", "cdrom"],
        Some("Pxe") => ["interface", "disk", "cdrom"],
        Some("Cd") if !task.has(Fault::BmcCdIgnored) => ["cdrom", "disk", "interface"],
        _ => return Ok(()),
    };
    edit_template(task, namespace, &bmc.vm, |spec| {
        let mut devices = devices(spec);
        ensure!(devices.iter().any(|(class, _)| *class == classes[0]), "no {} can be found", classes[0]);
        devices.sort_by_key(|(class, _)| classes.iter().position(|wanted| wanted == class));
        devices.into_iter().zip(1..).for_each(|((_, device), order)| device["bootOrder"] = order.into());
        Ok(())
    })
    .await?;
    let record = match span.as_str().filter(|_| !task.has(Fault::BmcOnceSticks)) {
        // A second Once override keeps the boot order that the first saved.
        Some("Once") if active == "Once" => return Ok(()),
        Some("Once") => json!({"mode": "Oneshot", "vmiUID": vmi.as_ref().map(Kind::uid), "bootOrders": orders(&vm)}),
        _ => json!({"mode": "Persistent", "vmiUID": null, "bootOrders": null}),
    };
    task.kube.patch_status(&object, json!({"bootOverride": record})).await?;
    Ok(())
}

/// Cancels the override, and restores the boot order that a Once saved. A Continuous override saves none.
async fn cancel(task: &Task, bmc: &VirtualMachineBmc) -> Result<()> {
    let Some(active) = &bmc.status.boot_override else { return Ok(()) };
    if active.mode == "Oneshot" {
        edit_template(task, bmc.namespace(), &bmc.spec.virtual_machine_ref.name, |spec| {
            for (class, device) in devices(spec) {
                let saved = active.boot_orders.get(&key(class, device)).filter(|order| **order > 0);
                json_patch::merge(device, &json!({"bootOrder": saved}));
            }
            Ok(())
        })
        .await?;
    }
    task.kube.patch_status(bmc, json!({"bootOverride": null})).await?;
    Ok(())
}

/// Cancels a Once override as soon as the VM has a VMI other than the VMI at the time that the override was set.
pub(super) async fn restore_after_one_boot(task: Task, bmc: VirtualMachineBmc) -> Result<Action> {
    if let Some(once) = bmc.status.boot_override.as_ref().filter(|active| active.mode == "Oneshot")
        && let Some(vmi) =
            task.kube.get::<VirtualMachineInstance>(bmc.namespace(), &bmc.spec.virtual_machine_ref.name).await?
        && vmi.uid() != once.vmi_uid
    {
        cancel(&task, &bmc).await?;
    }
    done()
}
