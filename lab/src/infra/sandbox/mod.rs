//! The namespaces in which real programs run. No step needs root where the kernel allows user namespaces.
//!
//! With `--real`, the supervisor moves the whole lab into one network namespace that has only loopback. Each real
//! program then starts through [`Container`], which gives it a mount namespace and a root of its own.

mod container;
mod network;
mod root;

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

pub(crate) use self::container::{CONTAIN_ARGUMENT, Container};
pub(crate) use self::network::{Exposed, Network, expose, isolate};
pub(crate) use self::root::Mount;

pub(crate) const PROBE_ARGUMENT: &str = "--try-bootproof-namespaces";
/// The path of the running program, valid even after its file has been replaced by a new build.
pub(crate) const OWN_PROGRAM: &str = "/proc/self/exe";

/// Enters a new user namespace as the user and group `id`, and the namespaces in `others`. It needs a single thread.
fn enter_user_namespace(id: u32, others: CloneFlags) -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | others).context("cannot create a user namespace")?;
    let settings = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{id} {user} 1")),
        ("gid_map", format!("{id} {group} 1")),
    ];
    for (file, content) in settings {
        std::fs::write(format!("/proc/self/{file}"), content)
            .with_context(|| format!("cannot write the {file} of a user namespace"))?;
    }
    Ok(())
}

/// Creates each kind of namespace that `--real` needs, in the same order. This process cannot leave them again.
pub(crate) fn probe() -> Result<()> {
    isolate()?;
    // This process has a second thread by now, so it does not enter a second user namespace.
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC).context("cannot create a mount or IPC namespace")?;
    root::make_mounts_private()?;
    root::mount_tmpfs(&std::env::temp_dir())
}

/// Runs [`probe`] in another process, and returns its error.
pub(crate) async fn check() -> Result<()> {
    let mut command = tokio::process::Command::new(OWN_PROGRAM);
    let output = command.arg(PROBE_ARGUMENT).stdin(Stdio::null()).output().await.context("this is not Linux")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
