//! The QEMU machine that a VMI describes.

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::VirtualMachineInstance;

use super::volumes;
use crate::Fault;
use crate::infra::qemu::{Drive, Machine, NO_OVMF};
use crate::runtime::Task;

pub(super) async fn of(task: &Task, vmi: &VirtualMachineInstance) -> Result<Machine> {
    let domain = &vmi.spec.domain;
    let ovmf = (vmi.spec.is_uefi() && !task.has(Fault::FirmwareIgnored))
        .then(|| task.options.ovmf.clone().context(NO_OVMF))
        .transpose()?;
    let mut drives = Vec::new();
    for disk in &domain.devices.disks {
        let (is_cdrom, image) = (disk.cdrom.is_some(), volumes::image(task, vmi, &disk.name).await?);
        let prefers_cd = task.has(Fault::BootOrderIgnored);
        let boot_index = if is_cdrom && prefers_cd { Some(0) } else { disk.boot_order };
        if is_cdrom || image.is_some() {
            drives.push(Drive {
                name: disk.name.clone(),
                is_cdrom,
                is_read_only: is_cdrom || task.has(Fault::InstallFails),
                image,
                boot_index,
            });
        }
    }
    let memory = domain
        .memory
        .guest
        .bytes()
        .or_else(|| domain.resources.requests.get("memory")?.bytes())
        .context("the VMI has no memory")?;
    let cpus = [domain.cpu.cores, domain.cpu.sockets, domain.cpu.threads].iter().map(|count| count.max(&1)).product();
    let random_mac = || format!("02:00:00:{:02x}:{:02x}:{:02x}", fastrand::u8(..), fastrand::u8(..), fastrand::u8(..));
    let cards = domain.devices.interfaces.iter().map(|card| {
        (Some(card.mac_address.clone()).filter(|mac| !mac.is_empty()).unwrap_or_else(random_mac), card.boot_order)
    });
    Ok(Machine {
        cpus: if task.has(Fault::HostShortOfCpu) { 1 } else { cpus },
        memory_mib: (memory >> 20).min(if task.has(Fault::HostShortOfMemory) { 2048 } else { u64::MAX }),
        uuid: Some(domain.firmware.uuid.as_str()).filter(|uuid| !uuid.is_empty()).unwrap_or(vmi.uid()).to_owned(),
        drives,
        cards: cards.collect(),
        ovmf,
        exits_on_reboot: domain.reboot_policy == "Terminate",
    })
}
