//! Compares the requests to a BMC, and its answers, with what its VM did.

use super::inquiry::CaseHost;
use super::{Cause, Diagnosis};
use crate::api::Kind;
use crate::api::bmc::VirtualMachineBmc;
use crate::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use crate::api::metal3::BareMetalHost;
use crate::redfish::Exchange;
use crate::timeline::{Event, Site};
use crate::{Budget, Component};

/// A Redfish call that the harness made, with its position on the timeline.
type Call<'a> = (usize, &'a Exchange);

pub(super) fn bmc(host: &CaseHost) -> Option<Diagnosis> {
    let own = host.inquiry.entries(host.inquiry.start).filter_map(|entry| match &entry.event {
        Event::Redfish(call) if call.vm == host.name && call.namespace == host.namespace => {
            Some((entry.seq, &call.exchange))
        }
        _ => None,
    });
    let calls: Vec<_> = own.collect();
    references(host)
        .or_else(|| under_metal3(host))
        .or_else(|| last_answer(host, &calls))
        .or_else(|| last_reset(host, &calls))
        .or_else(|| last_override(host, &calls))
}

fn references(host: &CaseHost) -> Option<Diagnosis> {
    let (name, last) = (&host.name, host.versions::<VirtualMachineBmc>().pop()?.1);
    if host.own::<VirtualMachineBmc>().is_none() {
        return host
            .machine()
            .map(|_| Diagnosis::of(Cause::BmcDeletedFirst, format!("VirtualMachineBMC {name} was deleted")));
    }
    let missing = last.status.conditions.get("SecretAvailable").filter(|available| available.status == "False")?;
    Some(Diagnosis::of(
        Cause::BmcSecretMissing,
        format!("VirtualMachineBMC {name} has {missing}, for Secret {}", last.spec.auth_secret_ref.name),
    ))
}

fn under_metal3(host: &CaseHost) -> Option<Diagnosis> {
    let (name, error) = (&host.name, host.last_host_error()?);
    let says = format!("BareMetalHost {name} says \"{error}\"");
    let bare_metal = host.own::<BareMetalHost>()?;
    let had_bios = host.versions::<VirtualMachine>().first().is_some_and(|(_, vm)| !vm.spec.template.spec.is_uefi());
    let is_about_boot = ["boot mode", "boot device", "BootSourceOverride"].iter().any(|words| error.contains(words));
    Some(if error.contains("secret doesn't exist") || error.contains("Missing BMC connection detail") {
        Diagnosis::of(Cause::BmcSecretMissing, says)
    } else if error.contains("CERTIFICATE_VERIFY_FAILED") && error.contains("image") {
        Diagnosis::of(Cause::IsoUntrusted, says)
    } else if had_bios && is_about_boot && bare_metal.status.provisioning.boot_mode.starts_with("UEFI") {
        Diagnosis::of(Cause::BootModeMismatch, format!("{says}; its boot mode is UEFI, and its VM has a BIOS"))
    } else if error.contains("power on")
        && host.instances_since(host.inquiry.since()).is_empty()
        && host.running_instance().is_none()
    {
        Diagnosis::of(Cause::BmcPowerIgnored, format!("{says}, and its VM got no VMI"))
    } else if let Some(phase) = stalled_start(host).filter(|_| error.contains("power on")) {
        Diagnosis::of(Cause::VmNotStarting, format!("no VMI of {name} got further than {phase}; so {says}"))
    } else {
        // Ignore an error that Metal3 has cleared, if the host is now running.
        (host.running_instance().is_none() || !bare_metal.status.error_message.is_empty()).then_some(())?;
        let is_the_bmcs = host.own::<VirtualMachineBmc>().is_some() && is_about_an_answer(&error);
        Diagnosis::of(Cause::HostError, says).blaming(if is_the_bmcs {
            Component::Kubevirtbmc
        } else {
            Component::Metal3
        })
    })
}

/// Whether Ironic's error says that the BMC's answer was at fault, in the words of its Redfish client.
fn is_about_an_answer(error: &str) -> bool {
    ["is missing from the resource", "is malformed in the resource", "returned code 5"]
        .iter()
        .any(|it| error.contains(it))
}

/// How far the latest VMI got, if the failed step saw VMIs and none of them ran.
fn stalled_start<'a>(host: &CaseHost<'a>) -> Option<&'a str> {
    let versions = host.versions::<VirtualMachineInstance>().into_iter().filter(|(seq, _)| *seq > host.inquiry.since());
    let phases: Vec<_> = versions.map(|(_, vmi)| vmi.status.phase.as_str()).collect();
    let has_run = phases.contains(&"Running") || host.running_instance().is_some();
    phases.into_iter().rfind(|phase| !has_run && !matches!(*phase, "Failed" | "Succeeded"))
}

/// Diagnoses the BMC's last answer, if the failed step was calling the BMC.
fn last_answer(host: &CaseHost, calls: &[Call]) -> Option<Diagnosis> {
    let (_, call) = calls.last().filter(|(seq, _)| *seq > host.inquiry.since())?;
    let (answer, is_ready) = (call.answer.as_deref()?, host.machine()?.status.ready);
    match call.status {
        Some(200) if (answer == "On") != is_ready && host.inquiry.waited_for(&[Budget::Power]) => Some(Diagnosis::of(
            Cause::BmcWrongPowerState,
            format!("the BMC of {} says {answer}, and the VM's status.ready is {is_ready}", host.name),
        )),
        Some(..400) => None,
        status => {
            let status = status.map_or("no answer".into(), |status| status.to_string());
            Some(Diagnosis::of(
                Cause::BmcUnreachable,
                format!("{} {} to the BMC of {} got {status}: \"{answer}\"", call.method, call.path, host.name),
            ))
        }
    }
}

/// The accepted calls that have a value at `pointer`, latest first. Each comes with the timeline position of the call
/// before it, since a call is recorded when it ends and its effect may be recorded sooner.
fn accepted<'a>(calls: &[Call<'a>], pointer: &'a str) -> Vec<(usize, &'a Exchange, &'a str)> {
    let with_value = |pair: &[Call<'a>]| {
        let call = pair[1].1;
        call.status.filter(|status| *status < 300)?;
        Some((pair[0].0, call, call.request.as_ref()?.pointer(pointer)?.as_str()?))
    };
    calls.windows(2).rev().filter_map(with_value).collect()
}

fn last_reset(host: &CaseHost, calls: &[Call]) -> Option<Diagnosis> {
    let (resets, vm) = (accepted(calls, "/ResetType"), host.machine()?);
    let &(before, call, reset) = resets.first().filter(|_| {
        host.inquiry.waited_for(&[
            Budget::Import,
            Budget::FirstBoot,
            Budget::Power,
            Budget::NodeReady,
            Budget::Discovery,
        ])
    })?;
    let is_off = |reset| matches!(reset, "ForceOff" | "GracefulShutdown");
    let old = host
        .inquiry
        .get_at::<VirtualMachineInstance>(Site::Management, &host.namespace, &host.name, before)
        .map(Kind::uid);
    let runs_on = host.running_instance().is_some_and(|vmi| Some(vmi.uid()) == old);
    let strategy = vm.spec.strategy();
    let said = format!(
        "the BMC of {} answered {} to {reset}, and the VM is {} under {strategy}",
        host.name, call.status?, vm.status.printable_status
    );
    if is_off(reset) {
        return (runs_on && strategy != "Halted")
            .then(|| Diagnosis::of(Cause::BmcPowerIgnored, format!("{said} with the same VMI")));
    }
    // With `runStrategy: Always`, a missing VMI is KubeVirt's fault and not the BMC's.
    if !host.instances_since(before).is_empty() || (strategy == "Always" && !runs_on) || (reset == "On" && runs_on) {
        return None;
    }
    let follows_off = resets.get(1).is_some_and(|&(earlier, _, reset)| {
        is_off(reset) && host.inquiry.steps(earlier).filter(|(seq, _)| *seq < before).count() <= 1
    });
    let cause = match strategy {
        "RerunOnFailure" => Cause::BmcRerunOnFailure,
        _ if follows_off => Cause::BmcOffOnLost,
        _ => Cause::BmcPowerIgnored,
    };
    Some(Diagnosis::of(cause, format!("{said} with no new VMI")))
}

fn last_override(host: &CaseHost, calls: &[Call]) -> Option<Diagnosis> {
    let &(before, call, target) = accepted(calls, "/Boot/BootSourceOverrideTarget")
        .first()
        .filter(|_| host.inquiry.waited_for(&[Budget::FirstBoot]))?;
    let span = call.request.as_ref()?["Boot"]["BootSourceOverrideEnabled"].as_str()?;
    let has_target_first = |vmi: &VirtualMachineInstance| {
        let cdrom = vmi.spec.cdrom().map(|disk| disk.name.as_str());
        (vmi.spec.boot_disks().first().copied() == cdrom) == (target == "Cd")
    };
    let instances = host.instances_since(before);
    let (first, last) = (instances.first()?, instances.last()?);
    let said = format!("the BMC of {} answered {} to {target} {span}", host.name, call.status?);
    let order = last.spec.boot_disks().join(", ");
    match instances.len() {
        1 if !has_target_first(first) => {
            Some(Diagnosis::of(Cause::BmcOverrideIgnored, format!("{said}, and the next VMI's order is {order}")))
        }
        count @ 2.. if has_target_first(last) == (span == "Once") => Some(Diagnosis::of(
            Cause::BmcOverrideSpan,
            format!("{said}, and the order of VMI number {count} since then is {order}"),
        )),
        _ => None,
    }
}
