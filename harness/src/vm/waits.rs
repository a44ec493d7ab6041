//! Waiting for a VM's imports and boots.

use bootproof_fixtures::probe::{Boot, Report, Source};

use super::{Instance, Vm};
use crate::api::Kind;
use crate::api::builtin::{PersistentVolumeClaim, claim_lacks_class};
use crate::api::cdi::DataVolume;
use crate::api::kubevirt::{VM_ERRORS, VirtualMachineInstance};
use crate::assert::{Check, all, equal, exists, gone, hopeless, not_yet, stuck};
use crate::diagnosis::NO_NEW_BOOT;
use crate::timeline::{Event, Mark, View, WatchId};
use crate::types::Cause;
use crate::{Budget, Context, Failure, Outcome};

/// A broken import never reaches `Failed`, so this many restarts of its importer end the wait.
const IMPORT_RESTARTS: u32 = 3;

impl Vm {
    /// Waits for a moment after `mark` at which the VM has no VMI.
    pub async fn wait_until_stopped(&self, cx: &Context, mark: Mark) -> Outcome {
        cx.eventually(mark, &format!("the VMI of {} is gone", self.label(cx)), Budget::Power, |view| {
            gone(self.instance(view))
        })
        .await
    }

    /// Waits until the timeline has all of the VM's console output. It is an error if lines since `mark` may be lost.
    ///
    /// Call this before asserting that a line is absent.
    pub async fn wait_for_whole_console(&self, cx: &Context, mark: Mark) -> Outcome {
        let console = WatchId::console(&self.namespace, &self.name);
        let confirmed = cx.timeline().confirm(cx.run.budgets.limit(Budget::Api), |watch| *watch == console).await;
        let gap = cx.timeline().history().entries()[mark.0..].iter().find_map(|entry| match &entry.event {
            Event::Gap { watch, cause } if *watch == console => Some(cause.clone()),
            _ => None,
        });
        confirmed.err().or(gap).map_or(Ok(()), |cause| {
            let summary = format!("lines of the console of {} may be missing: {cause}", self.label(cx));
            Err(Failure::error(summary).because(Cause::LostSight))
        })
    }

    /// The VM's latest boot so far.
    pub fn last_boot(&self, view: &View) -> Check<Boot> {
        self.boots(view).pop().map(|(_, boot)| boot).ok_or_else(|| not_yet("a boot", "none"))
    }

    /// What the probe has reported on its console, each with the UID of the VMI.
    pub fn reports<'a>(&self, view: &View<'a>) -> Vec<(&'a str, Report)> {
        view.console(&self.namespace, &self.name)
            .into_iter()
            .filter_map(|line| Some((line.vmi.as_str(), Report::parse(&line.line)?)))
            .collect()
    }

    /// The probe's boots, each with the UID of the VMI.
    pub fn boots<'a>(&self, view: &View<'a>) -> Vec<(&'a str, Boot)> {
        let boot = |(vmi, report)| if let Report::Boot(boot) = report { Some((vmi, boot)) } else { None };
        self.reports(view).into_iter().filter_map(boot).collect()
    }

    /// Waits for the VM's volumes. Call this after the start: `WaitForFirstConsumer` storage imports nothing before.
    pub async fn wait_until_imported(&self, cx: &Context) -> Outcome {
        cx.until(&format!("the volumes of {} are imported", self.label(cx)), Budget::Import, |view| self.imported(view))
            .await
    }

    /// Met when every DataVolume of the VM has succeeded.
    pub fn imported(&self, view: &View) -> Check {
        let vm = self.object(view)?;
        let volumes = vm.spec.template.spec.data_volumes();
        let failure = vm.status.conditions.get("Failure").filter(|failure| failure.status == "True");
        match all(volumes.map(|name| import_succeeded(view, &self.namespace, name))) {
            // On `WaitForFirstConsumer` storage, no import begins until a pod of the VM is scheduled.
            Err(_) if vm.status.printable_status == "ErrorUnschedulable" => {
                Err(stuck("a node for the VM", "ErrorUnschedulable").because(Cause::VmUnschedulable))
            }
            Err(_) if let Some(failure) = failure => Err(stuck("a VMI", failure).because(Cause::VmNotStarting)),
            imported => imported,
        }
    }

    /// Waits for the first boot after `mark`, which must be from `source` and in the right VMI. Returns the VMI's UID.
    pub async fn wait_for_boot(&self, cx: &Context, mark: Mark, source: Source, instance: Instance) -> Outcome<String> {
        let (earlier_boots, earlier_vmis, vmi_at_mark) = {
            let history = cx.timeline().history();
            let before = history.view_at(mark);
            let uid = |vmi: &VirtualMachineInstance| vmi.uid().to_owned();
            let vmis: Vec<_> = before.versions(&self.namespace, &self.name).into_iter().map(uid).collect();
            (self.boots(&before).len(), vmis, self.instance(&before).map(uid))
        };
        let place = if instance == Instance::New { "a new VMI" } else { "the same VMI" };
        let wanted = format!("a boot from the {source} in {place}");
        let booted = |view: &View| {
            let Some((vmi, boot)) = self.boots(view).into_iter().nth(earlier_boots) else {
                return Err(self.why_no_boot(view, &wanted, &earlier_vmis)?);
            };
            let is_in_place = match instance {
                Instance::New => !earlier_vmis.iter().any(|earlier| earlier == vmi),
                Instance::Same => vmi_at_mark.as_deref() == Some(vmi),
            };
            if boot.source != source || !is_in_place {
                let wrong = hopeless(
                    &wanted,
                    format!("a boot from the {} in {}", boot.source, if is_in_place { place } else { "the wrong VMI" }),
                );
                let ran = view
                    .versions::<VirtualMachineInstance>(&self.namespace, &self.name)
                    .into_iter()
                    .find(|ran| ran.uid() == vmi);
                // The VMI's disks are named after the two boot sources.
                let was_first =
                    ran.is_some_and(|ran| ran.spec.boot_disks().first() == Some(&source.to_string().as_str()));
                return Err(if is_in_place && was_first { wrong.because(Cause::BootOrderIgnored) } else { wrong });
            }
            Ok(vmi.to_owned())
        };
        cx.eventually(
            mark,
            &format!("{} boots from the {source} in {place}", self.label(cx)),
            Budget::FirstBoot,
            booted,
        )
        .await
    }

    fn why_no_boot(&self, view: &View, wanted: &str, earlier_vmis: &[String]) -> Check<crate::assert::Unmet> {
        let vm = self.object(view)?;
        let (status, has_failed) = (&vm.status.printable_status, vm.status.conditions.is_true("Failure"));
        let vmi = match self.instance(view) {
            None => "no new VMI".to_owned(),
            Some(vmi) if earlier_vmis.iter().any(|uid| uid == vmi.uid()) => {
                format!("the old VMI is {}", vmi.status.phase)
            }
            Some(vmi) => format!("a new VMI is {}", vmi.status.phase),
        };
        let saw = format!("{NO_NEW_BOOT}; the VM is {status} and {vmi}");
        Ok(if has_failed || VM_ERRORS.contains(&status.as_str()) { stuck(wanted, saw) } else { not_yet(wanted, saw) })
    }
}

fn import_succeeded(view: &View, namespace: &str, name: &str) -> Check {
    let status = &exists(view.get::<DataVolume>(namespace, name), name)?.status;
    let wanted = format!("DataVolume {name} Succeeded");
    if status.phase != "Succeeded" && (status.phase == "Failed" || status.restart_count >= IMPORT_RESTARTS) {
        let error = view
            .versions::<DataVolume>(namespace, name)
            .iter()
            .rev()
            .find_map(|volume| volume.status.import_error())
            .unwrap_or("no message");
        return Err(hopeless(
            wanted,
            format!("{} after {} restarts of the importer: {error}", status.phase, status.restart_count),
        ));
    }
    if status.phase != "Succeeded" && view.get::<PersistentVolumeClaim>(namespace, name).is_some_and(claim_lacks_class)
    {
        return Err(stuck(wanted, "its claim has no StorageClass"));
    }
    match status.conditions.get("Bound") {
        Some(bound) if matches!(bound.reason.as_str(), "ErrClaimNotValid" | "ErrExceededQuota") => {
            Err(stuck(wanted, bound))
        }
        _ => equal(&format!("DataVolume {name}"), "Succeeded", &status.phase),
    }
}
