//! The stand-in for KubeVirt's node side: a launcher pod that runs one QEMU, and virt-handler's work for that VMI.
//!
//! It serves the real virt-controller and its model alike. Follows kubevirt/kubevirt v1.9.0, `pkg/virt-handler/vm.go`.

mod hardware;
mod instance;
mod volumes;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::{CONSOLE_CONTAINER, VirtualMachineInstance};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::Notify;
use tokio::time::Instant;

use self::instance::Instance;
use crate::Fault;
use crate::infra::qemu::{Machine, Monitor, Qemu};
use crate::models::kubevirt::{ATTACHMENT_POD, RESET_ANNOTATION, TEMPORARY_POD_ANNOTATION};
use crate::runtime::{Log, Task};

/// The longest grace period. Upstream's default is 30 s, but a guest with nothing to boot never answers its power
/// button.
const LONGEST_GRACE: Duration = Duration::from_secs(5);
const LINE_LIMIT: u64 = 4096;

/// Runs any pod that has the launcher's image.
pub(crate) async fn run(task: Task) -> Result<()> {
    if task.pod.annotation(TEMPORARY_POD_ANNOTATION).is_some() {
        // This pod exists only so that scheduling it binds the VMI's volumes.
        return Ok(());
    }
    task.set_ready();
    if task.pod.label("kubevirt.io") == Some(ATTACHMENT_POD) {
        task.stop.cancelled().await;
        return Ok(());
    }
    let mut instance = Instance::follow(&task).await?;
    let Some(vmi) = task.stop.run_until_cancelled(wait_until_startable(&task, &mut instance)).await else {
        return Ok(());
    };
    let phase = run_guest(&task, &mut instance, &vmi).await;
    instance.end(phase.as_ref().unwrap_or(&"Failed")).await;
    phase.map(drop)
}

/// Waits until virt-controller has handed the VMI over, and its hotplugged volumes are mounted.
async fn wait_until_startable(task: &Task, instance: &mut Instance) -> VirtualMachineInstance {
    if task.has(Fault::SlowBoot) {
        tokio::time::sleep(Duration::from_secs(9)).await;
    }
    loop {
        if let Some(vmi) = instance.read().await.filter(|vmi| vmi.status.phase == "Scheduled" && !vmi.is_deleting()) {
            if volumes::are_mounted(&vmi) {
                return vmi;
            }
            instance.write(&vmi, volumes::advanced(&vmi, None)).await;
        }
        instance.wait_for_change().await;
    }
}

/// Runs QEMU until it ends, and returns the VMI's last phase.
async fn run_guest(task: &Task, instance: &mut Instance, vmi: &VirtualMachineInstance) -> Result<&'static str> {
    let mut machine = hardware::of(task, vmi).await?;
    let Qemu { mut process, console, link, mut monitor } = machine.start(&task.options).await?;
    task.log(format_args!(
        "QEMU runs with {} CPUs, {} MiB and boot order {:?}",
        machine.cpus,
        machine.memory_mib,
        vmi.spec.boot_disks()
    ));
    let (was_reset, errors) = (Notify::new(), process.stderr.take().context("no pipe from QEMU")?);
    // Each stream ends when QEMU does, so nothing that the guest printed is lost.
    let output = async {
        tokio::join!(
            copy_lines(console, task.log_of(CONSOLE_CONTAINER)),
            copy_lines(errors, task.log_of("compute")),
            crate::infra::link::connect(&task.guest_network, link, &was_reset)
        )
    };
    let life = async {
        let phase = tokio::select! {
            status = process.wait() => {
                ensure!(status?.success(), "QEMU failed");
                return Ok("Succeeded");
            }
            phase = control(task, instance, &mut machine, &mut monitor, &was_reset) => phase,
        };
        process.kill().await?;
        Ok(phase)
    };
    tokio::join!(life, output).0
}

/// Follows the VMI while the guest runs. It returns when QEMU must be killed, with the phase that this gives the VMI.
async fn control(
    task: &Task,
    instance: &mut Instance,
    machine: &mut Machine,
    monitor: &mut Monitor,
    was_reset: &Notify,
) -> &'static str {
    let (mut last_reset, mut button_pressed_at) = (None, None);
    loop {
        let Some(vmi) = instance.read().await.filter(|vmi| !vmi.status.has_ended()) else { return "Failed" };
        let grace = vmi.spec.termination_grace_period_seconds.map_or(LONGEST_GRACE, Duration::from_secs);
        let (is_pod_deleted, grace) = (task.stop.is_cancelled(), grace.min(LONGEST_GRACE));
        if is_pod_deleted || vmi.is_deleting() {
            if grace.is_zero() {
                // Upstream counts a kill as a failure only if the guest was given time to shut down.
                task.log("there is no grace period: destroying the guest");
                return "Succeeded";
            }
            if button_pressed_at.is_none() {
                task.log("pressing the power button");
                let _ = monitor.execute("system_powerdown", json!({})).await;
                button_pressed_at = Some(Instant::now());
            }
        }
        let reset = vmi.annotation(RESET_ANNOTATION).map(str::to_owned);
        if reset != std::mem::replace(&mut last_reset, reset.clone()) && !task.has(Fault::ResetIgnored) {
            was_reset.notify_one();
            let _ = monitor.execute("system_reset", json!({})).await;
        }
        volumes::change_media(task, &vmi, machine, monitor).await;
        instance.report_running(&vmi, machine).await;

        let deadline = button_pressed_at.unwrap_or_else(Instant::now) + grace;
        tokio::select! {
            () = instance.wait_for_change() => {}
            () = task.stop.cancelled(), if !is_pod_deleted => {}
            () = tokio::time::sleep_until(deadline), if button_pressed_at.is_some() => {
                task.log("the grace period is over: destroying the guest");
                return "Failed";
            }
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
