//! Checks of the machine that bootproof runs on.

use std::path::Path;

use tokio::process::Command;

use super::{Demand, gibibytes};
use crate::program::output;
use crate::types::Finding;

/// The inotify limits that kind's documentation asks for. With less, pods fail with "too many open files".
const INOTIFY_LIMITS: [(&str, u64); 2] = [("max_user_watches", 524_288), ("max_user_instances", 512)];

/// Whether a program is on the `PATH`.
pub fn program(name: &str, remedy: &str) -> Finding {
    match which::which(name) {
        Ok(path) => Finding::ok(name, path.display()),
        Err(_) => Finding::error(name, "it is not on the PATH", remedy),
    }
}

/// Whether there is a KVM device. It is not opened, since that hangs in some nested machines.
pub fn kvm() -> Finding {
    if Path::new("/dev/kvm").exists() {
        return Finding::ok("KVM", "/dev/kvm exists");
    }
    Finding::warning(
        "KVM",
        "there is no /dev/kvm, so VMs are emulated and only the boot and BMC scenarios are practical",
        "turn on (nested) virtualization",
    )
}

/// Whether the inotify limits leave room for a cluster's pods.
pub fn inotify() -> Finding {
    let limit = |name| std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}")).ok()?.trim().parse::<u64>().ok();
    let low = INOTIFY_LIMITS.iter().filter(|(name, wanted)| limit(name).is_some_and(|limit| limit < *wanted));
    match low.map(|(name, wanted)| format!("fs.inotify.{name}={wanted}")).collect::<Vec<_>>().join(" ") {
        settings if settings.is_empty() => Finding::ok("inotify limits", "high enough"),
        settings => Finding::warning(
            "inotify limits",
            "they are low, so pods may fail with \"too many open files\"",
            format!("sudo sysctl {settings}"),
        ),
    }
}

/// Whether VMs can run on a machine of this architecture, as Go or `uname` names it.
pub(crate) fn architecture(name: &str, demand: &Demand) -> Finding {
    match name {
        "amd64" | "x86_64" => Finding::ok("architecture", name),
        _ => demand.shortage(
            "architecture",
            format!("it is {name}, and the probe and the hosts are x86-64 guests"),
            "use an x86-64 machine",
        ),
    }
}

/// Whether a VM can run VMs of its own, going by KVM's parameters under `sys`. The KVM device is not opened.
pub(crate) fn nested_virtualization(sys: &Path, demand: &Demand) -> Finding {
    const SUBJECT: &str = "nested virtualization";
    let setting = |module: &'static str| {
        Some((module, std::fs::read_to_string(sys.join("module").join(module).join("parameters/nested")).ok()?))
    };
    match ["kvm_intel", "kvm_amd"].into_iter().find_map(setting) {
        Some((module, value)) if matches!(value.trim(), "Y" | "1") => {
            Finding::ok(SUBJECT, format!("{module} has it on"))
        }
        Some((module, _)) => demand.shortage(
            SUBJECT,
            format!("{module} has it off, so the nodes cannot run VMs"),
            format!("put `options {module} nested=1` in a file in /etc/modprobe.d, and load the module again"),
        ),
        None => demand.shortage(
            SUBJECT,
            "neither kvm_intel nor kvm_amd is loaded",
            "turn on virtualization in the firmware, and load the module",
        ),
    }
}

/// Whether `sudo` works with no password, also once a cached one has expired. `user` says what needs it.
pub(crate) async fn sudo(user: &str, remedy: &str) -> Finding {
    match output(Command::new("sudo").args(["-n", "-k", "true"])).await {
        Ok(_) => Finding::ok("sudo", "it asks for no password"),
        Err(cause) => Finding::error("sudo", format!("{user}, and {cause}"), remedy),
    }
}

/// Checks that `place`, which has `free` bytes free, has room for `wanted` bytes.
pub(crate) fn disk(place: &str, free: u64, wanted: u64, demand: &Demand) -> Finding {
    let sums = format!("the run needs about {}, and {place} has {} free", gibibytes(wanted), gibibytes(free));
    if free < wanted { demand.shortage("disk", sums, "free some space there") } else { Finding::ok("disk", sums) }
}

/// The free bytes of the file system that holds `folder`, if that is on this machine.
pub(crate) fn free_space(folder: &Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|found| found.f_bavail * found.f_frsize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Level;

    #[test]
    fn nested_virtualization_is_read_from_either_vendors_module() {
        let level = |module: &str, value: &str| {
            let sys = tempfile::tempdir().unwrap();
            let folder = sys.path().join("module").join(module).join("parameters");
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("nested"), value).unwrap();
            nested_virtualization(sys.path(), &Demand::of_needs(&[crate::Need::Probe], "")).level
        };
        assert_eq!([level("kvm_intel", "Y\n"), level("kvm_amd", "1\n")], [Level::Ok; 2]);
        assert_eq!([level("kvm_intel", "N\n"), level("kvm_amd", "0\n"), level("other", "1\n")], [Level::Error; 3]);
    }
}
