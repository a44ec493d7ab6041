//! Names the cause of a failure, from the timeline alone.

use serde::Serialize;

use crate::api::assisted::Agent;
use crate::fleet::find_agent;
use crate::report::subjects_of;
use crate::timeline::{History, Mark, View};
use crate::vm::Vm;

/// What broke, and who should look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// A stable name for this kind of cause.
    pub id: &'static str,
    /// The component at fault.
    pub component: &'static str,
    /// The evidence.
    pub message: String,
    /// What to try.
    pub remedy: &'static str,
}

/// The cause of the failure of `case`, which ended at `end`, if a rule fits.
pub fn diagnose(history: &History, case: &str, end: Mark) -> Option<Diagnosis> {
    let view = history.view_at(end);
    let mut vms = subjects_of(history, case).into_iter().map(|subject| Vm {
        namespace: subject.namespace,
        name: subject.vm,
        mac: subject.mac,
    });
    vms.find_map(|vm| boot_loop(&view, &vm))
}

fn boot_loop(view: &View, vm: &Vm) -> Option<Diagnosis> {
    let agent = find_agent(view.watches::<Agent>(&vm.namespace).then_some(view)?, vm).ok()?;
    let info = &agent.status.debug_info.state_info;
    if agent.state() != "installing-pending-user-action" || !info.contains("booted the installation image") {
        return None;
    }
    let boots = vm.boots(view);
    let quoted =
        boots.iter().rev().take(2).rev().map(|(vmi, boot)| format!("; VMI {vmi} booted from the {}", boot.source));
    Some(Diagnosis {
        id: "boot-loop",
        component: "kubevirt",
        message: format!(
            "{} booted the discovery ISO again after its install: \"{info}\"{}",
            vm.name,
            quoted.collect::<String>()
        ),
        remedy: "A guest's reboot keeps the boot order that its VMI started with. Use the converged flow, or KubeVirt 1.8 or later with `install.rebootPolicyGate: true`.",
    })
}
