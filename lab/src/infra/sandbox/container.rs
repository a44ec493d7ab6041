//! Starts one real program in a mount namespace of its own, as a user with no privileges.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sched::CloneFlags;
use serde::{Deserialize, Serialize};

use super::root::{self, Mount};

pub(crate) const CONTAIN_ARGUMENT: &str = "--contain-bootproof-program";

/// How to start a program. The lab writes this to a file, which a second bootproof process reads before it execs the
/// program.
#[derive(Serialize, Deserialize)]
pub(crate) struct Container {
    /// An unpacked image, or `/` for a program in a folder. The program cannot write to it.
    pub(crate) root: PathBuf,
    pub(crate) mounts: Vec<Mount>,
    /// A folder under `root` that the program must not see, except for what `mounts` puts there.
    pub(crate) hidden: PathBuf,
    pub(crate) working_folder: PathBuf,
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<String>,
    /// The whole environment.
    pub(crate) env: BTreeMap<String, String>,
}

impl Container {
    /// The id of the program's user and group. PostgreSQL refuses to run as 0, and any other id loses its capabilities.
    pub(crate) const USER: u32 = 1001;

    /// Replaces this process with the program that `file` describes. It returns only if that fails.
    pub(crate) fn become_program(file: &Path) -> Result<Infallible> {
        let container: Self = serde_json::from_slice(&std::fs::read(file)?)?;
        // In this machine's IPC namespace, PostgreSQL's shared memory would outlast PostgreSQL.
        super::enter_user_namespace(Self::USER, CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC)?;
        let mount_point = file.with_extension("root");
        std::fs::create_dir_all(&mount_point)?;
        root::enter(&container.root, &container.mounts, &container.hidden, &container.program, &mount_point)
            .with_context(|| format!("cannot give {} its root", container.program.display()))?;
        let error = std::process::Command::new(&container.program)
            .args(&container.arguments)
            .env_clear()
            .envs(&container.env)
            .current_dir(&container.working_folder)
            .exec();
        let hint = match error.kind() {
            std::io::ErrorKind::NotFound => ", since its interpreter or dynamic loader is missing",
            _ => "",
        };
        Err(error).with_context(|| format!("cannot start {}{hint}", container.program.display()))
    }
}
