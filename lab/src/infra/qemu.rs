//! One QEMU process, with real firmware, two serial ports and no network backend.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use bootproof_harness::config::Config;
use command_fds::{CommandFdExt, FdMapping};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::infra::control_plane::command;
use crate::options::Options;

const PROGRAM: &str = "qemu-system-x86_64";
/// Where Red Hat's distributions keep QEMU.
const RED_HAT_PATH: &str = "/usr/libexec/qemu-kvm";

/// The QEMU program that the lab will run.
pub(crate) fn locate(config: &Config) -> Result<PathBuf> {
    match &config.local.qemu {
        Some(path) => which::which(path)
            .map_err(|_| anyhow!("`local.qemu` names {}, which is not a program: correct the path", path.display())),
        None => which::which(PROGRAM).or_else(|_| which::which(RED_HAT_PATH)).map_err(|_| {
            anyhow!(
                "{PROGRAM} is not on the PATH, and the lab boots its guests with it: install it with \
                 `apt install qemu-system-x86`, `dnf install qemu-kvm` or `brew install qemu`"
            )
        }),
    }
}

/// Where Debian, Fedora and Homebrew keep OVMF's code.
const OVMF_PATHS: [&str; 5] = [
    "/usr/share/OVMF/OVMF_CODE_4M.fd",
    "/usr/share/OVMF/OVMF_CODE.fd",
    "/usr/share/edk2/ovmf/OVMF_CODE.fd",
    "/opt/homebrew/share/qemu/edk2-x86_64-code.fd",
    "/usr/local/share/qemu/edk2-x86_64-code.fd",
];

pub(crate) const NO_OVMF: &str =
    "this machine has no UEFI firmware for the lab: install the package ovmf or edk2-ovmf, or set `local.ovmf`";

/// The UEFI firmware, if this machine has any.
pub(crate) fn locate_ovmf(config: &Config) -> Option<PathBuf> {
    config.local.ovmf.clone().or_else(|| OVMF_PATHS.iter().map(PathBuf::from).find(|path| path.is_file()))
}

/// A guest's hardware.
pub(crate) struct Machine {
    pub(crate) cpus: u32,
    pub(crate) memory_mib: u64,
    pub(crate) uuid: String,
    pub(crate) drives: Vec<Drive>,
    /// Each network card's MAC and boot index.
    pub(crate) cards: Vec<(String, Option<u32>)>,
    pub(crate) exits_on_reboot: bool,
    /// UEFI firmware in place of SeaBIOS. Its variables last as long as the process.
    pub(crate) ovmf: Option<PathBuf>,
}

pub(crate) struct Drive {
    pub(crate) name: String,
    pub(crate) is_cdrom: bool,
    pub(crate) is_read_only: bool,
    /// The drive's image, or `None` for an empty tray.
    pub(crate) image: Option<PathBuf>,
    pub(crate) boot_index: Option<u32>,
}

/// A running QEMU, which is killed when `process` is dropped.
pub(crate) struct Qemu {
    pub(crate) process: tokio::process::Child,
    pub(crate) console: UnixStream,
    pub(crate) link: UnixStream,
    pub(crate) monitor: Monitor,
}

/// A connection to QEMU's monitor (QMP).
pub(crate) struct Monitor(BufReader<UnixStream>);

impl Machine {
    pub(crate) async fn start(&self, options: &Options) -> Result<Qemu> {
        // Socket pairs have no path for another user to open, and exist before the guest's first byte.
        let pair = |child_fd| -> Result<(UnixStream, FdMapping)> {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            Ok((UnixStream::from_std(ours)?, FdMapping { parent_fd: OwnedFd::from(theirs), child_fd }))
        };
        let ((console, console_fd), (link, link_fd), (monitor, monitor_fd)) = (pair(3)?, pair(4)?, pair(5)?);
        let mut process = command(&options.qemu)?
            .args(self.arguments(options))
            .fd_mappings(vec![console_fd, link_fd, monitor_fd])?
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", options.qemu.display()))?;
        let mut monitor = Monitor(BufReader::new(monitor));
        if monitor.execute("qmp_capabilities", json!({})).await.is_err() {
            let _ = process.start_kill();
            bail!("QEMU did not start: {}", String::from_utf8_lossy(&process.wait_with_output().await?.stderr).trim());
        }
        Ok(Qemu { process, console, link, monitor })
    }

    fn arguments(&self, options: &Options) -> Vec<String> {
        let mut arguments: Vec<String> = ["-nodefaults", "-no-user-config"].map(String::from).into();
        let mut add = |flag: &str, value: String| arguments.extend([flag.to_owned(), value]);
        add("-display", "none".into());
        add("-accel", options.accelerator.to_string());
        // The memory is not reserved, so that a host of 8 GiB costs only the pages that the probe touches.
        add("-object", format!("memory-backend-ram,id=ram,size={}M,reserve=off", self.memory_mib));
        add("-machine", "q35,memory-backend=ram".into());
        add("-m", self.memory_mib.to_string());
        add("-smp", self.cpus.to_string());
        if let Some(ovmf) = &self.ovmf {
            add("-drive", format!("if=pflash,format=raw,readonly=on,file={}", escaped(ovmf)));
            // Turn off network boot: a card that has no network would stall the boot.
            for switch in ["IPv4Support", "IPv6Support", "IPv4PXESupport", "IPv6PXESupport"] {
                add("-fw_cfg", format!("name=opt/org.tianocore/{switch},string=n"));
            }
        }
        add("-uuid", self.uuid.clone());
        for (id, fd) in [("console", 3), ("link", 4), ("monitor", 5)] {
            add("-chardev", format!("socket,id={id},fd={fd}"));
        }
        add("-serial", "chardev:console".into());
        add("-serial", "chardev:link".into());
        add("-mon", "chardev=monitor,mode=control".into());
        add("-action", format!("reboot={}", if self.exits_on_reboot { "shutdown" } else { "reset" }));

        let boot_index = |index: Option<u32>| index.map(|index| format!(",bootindex={index}")).unwrap_or_default();
        if self.drives.iter().any(|drive| drive.boot_index.is_some()) {
            // As with libvirt, the firmware then skips any device that has no boot index.
            add("-boot", "strict=on".into());
        }
        for (index, drive) in self.drives.iter().enumerate() {
            let file = drive
                .image
                .as_deref()
                .map(|image| format!(",format=raw,cache=unsafe,file={}", escaped(image)))
                .unwrap_or_default();
            let (media, device) = if drive.is_cdrom {
                (",media=cdrom", format!("ide-cd,bus=ide.{index}"))
            } else {
                ("", "virtio-blk-pci".into())
            };
            let read_only = if drive.is_read_only { ",readonly=on" } else { "" };
            add("-drive", format!("if=none,id=drive{index}{media}{read_only}{file}"));
            add(
                "-device",
                format!("{device},id=device-{},drive=drive{index}{}", drive.name, boot_index(drive.boot_index)),
            );
        }
        for (mac, index) in &self.cards {
            add("-device", format!("virtio-net-pci,romfile=,mac={mac}{}", boot_index(*index)));
        }
        arguments
    }
}

fn escaped(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}

impl Monitor {
    pub(crate) async fn execute(&mut self, command: &str, arguments: Value) -> Result<()> {
        self.0.write_all(format!("{}\n", json!({"execute": command, "arguments": arguments})).as_bytes()).await?;
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).await?;
            let answer: Value = serde_json::from_str(&line).context("QEMU has ended")?;
            if let Some(error) = answer.get("error") {
                bail!("QEMU refused {command}: {}", error["desc"]);
            }
            if answer.get("return").is_some() {
                return Ok(());
            }
        }
    }

    /// Changes or removes the medium in a CD-ROM drive.
    pub(crate) async fn change_medium(&mut self, drive: &str, image: Option<&Path>) -> Result<()> {
        let id = format!("device-{drive}");
        match image {
            Some(image) => {
                self.execute("blockdev-change-medium", json!({"id": id, "filename": image, "format": "raw"})).await
            }
            None => self.execute("eject", json!({"id": id, "force": true})).await,
        }
    }
}
