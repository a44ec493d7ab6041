//! Builds a program's root file system, and moves into it.
//!
//! The root is a tmpfs into which the entries of an image, or of this machine's `/`, are bound read-only. A folder that
//! must hold a further mount is rebuilt the same way, entry by entry. So neither the image nor the machine is changed,
//! and no overlay file system is needed.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use serde::{Deserialize, Serialize};

/// These folders start empty, which hides `/dev/kvm` and the sockets of the machine's services.
const EMPTY_FOLDERS: [&str; 5] = ["/dev", "/dev/shm", "/run", "/tmp", "/var/tmp"];
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const LINKS: [(&str, &str); 5] = [
    ("/var/run", "/run"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
const NONE: Option<&str> = None;

/// A file or folder of this machine, and the path at which a program sees it. The program may write to it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) source: PathBuf,
    pub(crate) path: PathBuf,
}

impl Mount {
    pub(crate) fn new(source: impl Into<PathBuf>, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let path = path.strip_prefix("/var/run").map_or_else(|_| path.to_owned(), |rest| Path::new("/run").join(rest));
        Self { source: source.into(), path }
    }
}

/// Builds a root at `mount_point` from `base` and `mounts`, without the folder `hidden`, and moves this process
/// into it.
pub(super) fn enter(base: &Path, mounts: &[Mount], hidden: &Path, program: &Path, mount_point: &Path) -> Result<()> {
    make_mounts_private()?;
    mount_tmpfs(mount_point)?;
    let kernel = DEVICES.into_iter().chain(["/proc", "/sys"]).map(|path| Mount::new(path, path));
    let mounts: Vec<_> = kernel.chain(mounts.iter().cloned()).collect();
    let own_paths = EMPTY_FOLDERS.into_iter().chain(LINKS.map(|(link, _)| link)).map(Path::new);
    let replaced: Vec<_> = own_paths.chain(mounts.iter().map(|mount| &*mount.path)).chain([hidden]).collect();
    let root = Root { base, target: mount_point, replaced };

    root.rebuild(Path::new("/"), |_| true)?;
    EMPTY_FOLDERS.iter().try_for_each(|folder| std::fs::create_dir_all(root.target_of(Path::new(folder))))?;
    if base == Path::new("/") {
        // A program that was built in /tmp, or its interpreter, must stay visible.
        ["/tmp", "/var/tmp"].iter().try_for_each(|folder| root.rebuild(Path::new(folder), Path::is_dir))?;
        if !root.target_of(program).exists() {
            bind_read_only(program, &root.target_of(program))?;
        }
    }
    for (link, destination) in LINKS {
        symlink(destination, root.target_of(Path::new(link)))?;
    }
    for Mount { source, path } in &mounts {
        bind(source, &root.target_of(path)).with_context(|| format!("cannot mount {}", path.display()))?;
    }

    std::env::set_current_dir(mount_point)?;
    nix::unistd::pivot_root(".", ".").context("cannot change the root")?;
    umount2(".", MntFlags::MNT_DETACH).context("cannot detach the old root")
}

struct Root<'a> {
    base: &'a Path,
    target: &'a Path,
    /// The paths at which the program must not see what `base` has.
    replaced: Vec<&'a Path>,
}

impl Root<'_> {
    fn target_of(&self, path: &Path) -> PathBuf {
        self.target.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Fills the folder `path` of the new root with the `wanted` entries that it has in the base.
    fn rebuild(&self, path: &Path, wanted: fn(&Path) -> bool) -> Result<()> {
        std::fs::create_dir_all(self.target_of(path))?;
        let entries = std::fs::read_dir(self.base.join(path.strip_prefix("/")?)).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| wanted(&entry.path())) {
            let (path, kind) = (path.join(entry.file_name()), entry.file_type()?);
            let is_above_replaced = self.replaced.iter().any(|replaced| replaced.starts_with(&path));
            let added = match is_above_replaced {
                _ if self.replaced.contains(&&*path) => Ok(()),
                true if kind.is_dir() => self.rebuild(&path, |_| true),
                // A link is left out here, so that no mount can follow it out of the new root.
                true => Ok(()),
                false if kind.is_symlink() => copy_link(&entry.path(), &self.target_of(&path)),
                false => bind_read_only(&entry.path(), &self.target_of(&path)),
            };
            // Another process may have removed the entry meanwhile.
            if entry.path().symlink_metadata().is_ok() {
                added.with_context(|| format!("cannot mount {}", path.display()))?;
            }
        }
        Ok(())
    }
}

fn copy_link(source: &Path, target: &Path) -> Result<()> {
    Ok(symlink(std::fs::read_link(source)?, target)?)
}

pub(super) fn make_mounts_private() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).context("cannot change a mount")
}

pub(super) fn mount_tmpfs(folder: &Path) -> Result<()> {
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some("mode=755")).context("cannot mount a tmpfs")?;
    // An unbindable mount is left out when a folder above it is bound, so the new root is not copied into itself.
    mount(NONE, folder, NONE, MsFlags::MS_UNBINDABLE, NONE).context("cannot change a mount")
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    std::fs::create_dir_all(if source.is_dir() { target } else { target.parent().unwrap_or(target) })?;
    if !target.exists() {
        std::fs::File::create(target)?;
    }
    Ok(mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

fn bind_read_only(source: &Path, target: &Path) -> Result<()> {
    let current = match statvfs(source).map_err(std::io::Error::from) {
        Ok(file_system) => file_system.flags(),
        // The source is another user's FUSE mount or a mount that has lost its server, which no program could read.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotConnected) => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    bind(source, target)?;
    // A user namespace may add restrictions to a mount, and must repeat the restrictions that the mount already has.
    let noexec = if current.contains(FsFlags::ST_NOEXEC) { MsFlags::MS_NOEXEC } else { MsFlags::empty() };
    let restrictions = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | noexec;
    Ok(mount(NONE, target, NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | restrictions, NONE)?)
}
