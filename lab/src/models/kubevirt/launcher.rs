//! The launcher pod: one QEMU for one VMI.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::{CONSOLE_CONTAINER, DOMAIN_ANNOTATION, VirtualMachineInstance};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::Notify;

use super::vmi::ready_claim;
use crate::Fault;
use crate::node::{Log, Task, storage};
use crate::qemu::{Drive, Machine, Monitor, Qemu};

/// Upstream's default is 30 s. A guest with nothing to boot never answers its power button.
const LONGEST_GRACE: Duration = Duration::from_secs(5);
pub(super) const NO_OVMF: &str =
    "this machine has no UEFI firmware for the lab: install the package ovmf or edk2-ovmf, or set `local.ovmf`";
const LINE_LIMIT: u64 = 4096;
/// virt-api leaves its order to reset the guest here, for want of a virt-handler to call.
pub(super) const RESET_ANNOTATION: &str = "model.bootproof.io/reset";

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    let name = task.pod.annotation(DOMAIN_ANNOTATION).unwrap_or_default();
    let vmi = task.kube.get::<VirtualMachineInstance>(task.namespace(), name).await?.context("the VMI is gone")?;
    if task.has(Fault::SlowBoot)
        && task.stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(9))).await.is_none()
    {
        return Ok(());
    }
    let machine = machine(&task, &vmi).await?;
    let Qemu { mut process, console, link, mut monitor } = machine.start(&task.options).await?;
    task.log(format_args!(
        "QEMU runs with {} CPUs, {} MiB and boot order {:?}",
        machine.cpus,
        machine.memory_mib,
        vmi.spec.boot_disks()
    ));
    task.set_ready();

    let (was_reset, errors) = (Notify::new(), process.stderr.take().context("no pipe from QEMU")?);
    // Each ends when QEMU does, so nothing that the guest printed is lost.
    let output = async {
        tokio::join!(
            copy_lines(console, task.log_of(CONSOLE_CONTAINER)),
            copy_lines(errors, task.log_of("compute")),
            crate::link::connect(&task.wire, link, &was_reset)
        )
    };
    let life = async {
        let status = tokio::select! {
            status = process.wait() => Some(status),
            () = control(&task, &vmi, &machine, &mut monitor, &was_reset) => None,
        };
        match status {
            Some(status) => status.map(|status| status.success()),
            None => process.kill().await.map(|()| true),
        }
    };
    ensure!(tokio::join!(life, output).0?, "QEMU failed");
    Ok(())
}

async fn machine(task: &Task, vmi: &VirtualMachineInstance) -> Result<Machine> {
    let domain = &vmi.spec.domain;
    let ovmf = (vmi.spec.is_uefi() && !task.has(Fault::FirmwareIgnored))
        .then(|| task.options.ovmf.clone().context(NO_OVMF))
        .transpose()?;
    let mut drives = Vec::new();
    for disk in &domain.devices.disks {
        let (is_cdrom, image) = (disk.cdrom.is_some(), image(task, vmi, &disk.name).await?);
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

/// The image behind a disk, if it has a volume and that is ready.
async fn image(task: &Task, vmi: &VirtualMachineInstance, disk: &str) -> Result<Option<PathBuf>> {
    let Some(volume) = vmi.spec.volume(disk).filter(|volume| volume.claim().is_some()) else { return Ok(None) };
    Ok(ready_claim(task, vmi.namespace(), volume).await?.map(|claim| storage::disk_image(task, &claim)))
}

/// Follows the VMI while the guest runs. It returns when QEMU must be killed.
async fn control(
    task: &Task,
    started: &VirtualMachineInstance,
    machine: &Machine,
    monitor: &mut Monitor,
    was_reset: &Notify,
) {
    let mut media: HashMap<_, _> = machine
        .drives
        .iter()
        .filter(|drive| drive.is_cdrom)
        .map(|drive| (drive.name.as_str(), drive.image.clone()))
        .collect();
    let (mut last_reset, mut deadline) = (None, None);
    let mut changes =
        Box::pin(crate::controller::changes_of::<VirtualMachineInstance>(task, started.namespace(), started.name()));
    loop {
        let mut look_again = Duration::from_secs(3600);
        let Ok(Some(vmi)) = task.kube.get::<VirtualMachineInstance>(started.namespace(), started.name()).await else {
            return;
        };
        if task.stop.is_cancelled() {
            let grace =
                vmi.spec.termination_grace_period_seconds.map_or(LONGEST_GRACE, Duration::from_secs).min(LONGEST_GRACE);
            if deadline.is_none() && !grace.is_zero() {
                task.log("pressing the power button");
                let _ = monitor.execute("system_powerdown", json!({})).await;
            }
            look_again = (*deadline.get_or_insert_with(tokio::time::Instant::now) + grace)
                .saturating_duration_since(tokio::time::Instant::now());
            if look_again.is_zero() {
                return task.log("the grace period is over: destroying the guest");
            }
        }
        let reset = vmi.annotation(RESET_ANNOTATION).map(str::to_owned);
        if reset != std::mem::replace(&mut last_reset, reset.clone()) && !task.has(Fault::ResetIgnored) {
            was_reset.notify_one();
            let _ = monitor.execute("system_reset", json!({})).await;
        }
        for (drive, medium) in &mut media {
            let wanted = image(task, &vmi, drive).await.ok().flatten();
            if wanted.is_none() && vmi.spec.volume(drive).is_some() && medium.is_none() {
                look_again = look_again.min(Duration::from_millis(50));
            }
            if wanted != *medium
                && monitor.change_medium(drive, wanted.as_deref()).await.inspect_err(|error| task.log(error)).is_ok()
            {
                *medium = wanted;
            }
        }
        tokio::select! {
            _ = futures::StreamExt::next(&mut changes) => {}
            () = task.stop.cancelled(), if deadline.is_none() => {}
            () = tokio::time::sleep(look_again) => {}
        }
    }
}

async fn copy_lines(stream: impl AsyncRead + Unpin, log: Option<&Log>) {
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    while (&mut reader).take(LINE_LIMIT).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        log.inspect(|log| log.push(line.trim_ascii_end()));
        line.clear();
    }
}
