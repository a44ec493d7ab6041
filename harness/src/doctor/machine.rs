//! Checks of the machine that bootproof runs on.

use super::Finding;

/// What kind's documentation asks for. With less, pods fail with "too many open files".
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
    if std::path::Path::new("/dev/kvm").exists() {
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
