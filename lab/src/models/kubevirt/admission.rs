//! What KubeVirt's webhook refuses although the schema accepts it.

use anyhow::Result;
use bootproof_harness::api::kubevirt::{KubeVirt, VirtualMachine, VmSpec};

use crate::runtime::Task;
use crate::runtime::webhook::Denial;

pub(super) async fn review(task: Task, vm: VirtualMachine, old: Option<VirtualMachine>) -> Result<Denial> {
    let kubevirt = task.kube.select::<KubeVirt>(task.namespace(), |_| true).await?.pop().unwrap_or_default();
    if vm.spec.template.spec.is_uefi() && task.options.ovmf.is_none() && old.is_none() {
        return Ok(Some(crate::infra::qemu::NO_OVMF.into()));
    }
    let mut gates = kubevirt.spec.configuration.developer_configuration.feature_gates;
    if task.version().starts_with("v1.7.") {
        // KubeVirt 1.7 does not have the RebootPolicy gate.
        gates.retain(|gate| gate != "RebootPolicy");
    }
    Ok(check(&vm.spec, &gates).err())
}

fn check(spec: &VmSpec, gates: &[String]) -> Result<(), String> {
    let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(message.to_owned()) };
    let has_gate = |name: &str| gates.iter().any(|gate| gate == name);
    let (instance, domain) = (&spec.template.spec, &spec.template.spec.domain);
    let (disks, interfaces, bootloader) =
        (&domain.devices.disks, &domain.devices.interfaces, &domain.firmware.bootloader);

    require(spec.running.is_none() || spec.run_strategy.is_empty(), "Running and RunStrategy are mutually exclusive")?;
    require(!spec.strategy().is_empty(), "RunStrategy must be specified")?;
    require(
        domain.reboot_policy.is_empty() || has_gate("RebootPolicy"),
        "RebootPolicy is specified but the RebootPolicy feature gate is not enabled",
    )?;
    let devices = disks
        .iter()
        .map(|disk| (&disk.name, disk.boot_order))
        .chain(interfaces.iter().map(|card| (&card.name, card.boot_order)));
    let mut taken = Vec::new();
    for (name, order) in devices.filter_map(|(name, order)| Some((name, order?))) {
        require(order > 0, &format!("{name} must have a boot order > 0, if supplied"))?;
        require(!taken.contains(&order), &format!("Boot order for {name} already set for a different device."))?;
        taken.push(order);
    }
    for disk in disks {
        let volumes = instance.volumes.iter().filter(|volume| volume.name == disk.name).count();
        require(volumes <= 1, &format!("two volumes must not have the same Name, {}.", disk.name))?;
        match &disk.cdrom {
            None => require(volumes == 1, &format!("'{}' not found.", disk.name))?,
            Some(cdrom) => {
                require(cdrom.bus != "virtio", "Bus type virtio is invalid for CD-ROM device")?;
                let can_be_empty = has_gate("DeclarativeHotplugVolumes") && !has_gate("HotplugVolumes");
                require(
                    volumes == 1 || can_be_empty,
                    "DeclarativeHotplugVolumes feature gate not enabled, cannot define an empty CD-ROM disk",
                )?;
            }
        }
    }
    require(
        bootloader.bios.is_none() || bootloader.efi.is_none(),
        "the bootloader has both EFI and BIOS configured, but they are mutually exclusive.",
    )?;
    let is_secure = bootloader.efi.as_ref().is_some_and(|efi| efi.secure_boot != Some(false));
    require(
        !is_secure || domain.features.smm.is_some(),
        "EFI SecureBoot is enabled. SecureBoot requires SMM, which is currently disabled.",
    )?;
    let is_on_multus =
        |name: &String| instance.networks.iter().any(|network| network.name == *name && network.multus.is_some());
    require(
        !interfaces.iter().any(|card| card.masquerade.is_some() && is_on_multus(&card.name)),
        "Masquerade interface only implemented with pod network",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn check(domain: Value) -> Result<(), String> {
        let spec =
            json!({"runStrategy": "Halted", "template": {"spec": {"domain": domain, "volumes": [{"name": "os"}]}}});
        super::check(&serde_json::from_value(spec).unwrap(), &[])
    }

    #[test]
    fn what_upstream_refuses_is_refused_in_its_words() {
        let disks = |disks| json!({"devices": {"disks": disks, "interfaces": [{"name": "net", "bootOrder": 2}]}});
        assert_eq!(check(disks(json!([{"name": "os", "bootOrder": 1}]))), Ok(()));
        for (domain, words) in [
            (disks(json!([{"name": "os", "bootOrder": 0}])), "boot order > 0"),
            (disks(json!([{"name": "os", "bootOrder": 2}])), "already set for a different device"),
            (disks(json!([{"name": "data"}])), "'data' not found"),
            (disks(json!([{"name": "cd", "cdrom": {"bus": "sata"}}])), "cannot define an empty CD-ROM"),
            (disks(json!([{"name": "os", "cdrom": {"bus": "virtio"}}])), "virtio is invalid"),
            (json!({"firmware": {"bootloader": {"efi": {}}}}), "SecureBoot requires SMM"),
            (json!({"rebootPolicy": "Terminate"}), "feature gate is not enabled"),
        ] {
            assert!(check(domain).unwrap_err().contains(words), "{words}");
        }
    }
}
