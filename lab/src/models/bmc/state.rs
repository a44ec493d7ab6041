//! One VM's BMC: what it remembers, and how it reads and edits its VM.

use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result};
use bootproof_harness::api::bmc::VirtualMachineBmc;
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::account::Sessions;
use crate::runtime::Task;

/// One VM's BMC.
pub(super) struct Bmc {
    pub(super) task: Task,
    pub(super) name: String,
    pub(super) vm: String,
    pub(super) sessions: Sessions,
    /// The URL of the inserted image. It is kept in memory only, so a restarted pod reports an empty tray.
    pub(super) image: Mutex<Option<String>>,
    /// The first image that was inserted, for [`crate::Fault::BmcStaleMedia`].
    pub(super) first_image: std::sync::OnceLock<String>,
    /// The last boot target that release 0.7 accepted.
    pub(super) remembered_target: Mutex<Option<String>>,
    /// For [`crate::Fault::BmcOffOnLost`]: how often the system has been read since a power-off, if no On has followed.
    pub(super) reads_since_off: Mutex<Option<u32>>,
    /// How many calls have written the VM.
    pub(super) writes: AtomicU32,
}

impl Bmc {
    pub(super) fn is_0_7(&self) -> bool {
        is_release_0_7(&self.task)
    }

    pub(super) async fn machine(&self) -> Result<VirtualMachine> {
        self.task.kube.get(self.task.namespace(), &self.vm).await?.context("the VirtualMachine is gone")
    }

    pub(super) async fn instance(&self) -> Result<Option<VirtualMachineInstance>> {
        Ok(self.task.kube.get(self.task.namespace(), &self.vm).await?)
    }

    pub(super) async fn object(&self) -> Result<VirtualMachineBmc> {
        self.task.kube.get(self.task.namespace(), &self.name).await?.context("the VirtualMachineBMC is gone")
    }
}

/// Edits the VM's template. `edit` gets a copy of its spec, and is called again if the VM changes meanwhile.
///
/// Upstream does not retry. [`super::conflicts`] reproduces its failures deterministically.
pub(super) async fn edit_template(
    task: &Task,
    namespace: &str,
    name: &str,
    edit: impl Fn(&mut Value) -> Result<()>,
) -> Result<()> {
    loop {
        let vm = task.kube.get::<VirtualMachine>(namespace, name).await?.context("the VirtualMachine is gone")?;
        let mut spec = vm.json["spec"]["template"]["spec"].clone();
        edit(&mut spec)?;
        match task.kube.update(&vm, json!({"spec": {"template": {"spec": spec}}})).await {
            Err(error) if error.is_conflict() => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

pub(super) fn is_release_0_7(task: &Task) -> bool {
    task.version().trim_start_matches('v').starts_with("0.7.")
}
