//! Metal3 manages a host's power, until the host is detached.
//!
//! It does so only for a provisioned host, which a discovery host in the converged flow is not. So this one is
//! provisioned with the probe as a live ISO.

use bootproof_fixtures::probe::Source;
use bootproof_harness::api::Kind;
use bootproof_harness::api::metal3::{BareMetalHost, DETACHED_ANNOTATION, REBOOT_ANNOTATION};
use bootproof_harness::assert::{Because, Check, equal, exists, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::live_iso_host;
use bootproof_harness::install::probe;
use bootproof_harness::timeline::{Mark, View};
use bootproof_harness::vm::{Instance, Vm};
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};
use serde_json::{Value, json};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "host-power",
    Suite::Extended,
    "A BareMetalHost's online and reboot annotation reach the VM, and a detached host ignores them.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe, Need::Metal3]);

async fn run(cx: &Context) -> Outcome {
    let vm = &live_iso_host(cx, "managed", &probe::iso_url(cx.config())).await?;
    let provisioned = |view: &View| equal("BareMetalHost", "provisioned", &host(view, vm)?.status.provisioning.state);
    cx.until("Metal3 provisions managed", Budget::Discovery, |view| {
        provisioned(view).and(vm.last_boot(view).map(drop))
    })
    .await?;
    reports_power(cx, vm, true).await?;

    let (mark, vmi) = edit(cx, vm, "set managed offline", json!({"spec": {"online": false}})).await?;
    leaves(cx, mark, vm, &vmi, "managed goes off").await?;
    reports_power(cx, vm, false).await?;

    let (mark, _) = edit(cx, vm, "set managed online", json!({"spec": {"online": true}})).await?;
    vm.boots_from(cx, mark, Source::Cd, Instance::New).await?;
    reports_power(cx, vm, true).await?;

    let (mark, vmi) = edit(cx, vm, "ask managed to reboot", annotation(REBOOT_ANNOTATION, "".into())).await?;
    leaves(cx, mark, vm, &vmi, "managed goes down for its reboot").await?;
    vm.boots_from(cx, mark, Source::Cd, Instance::New).await?;
    reports_power(cx, vm, true).await?;

    a_detached_host_ignores_both(cx, vm).await
}

async fn a_detached_host_ignores_both(cx: &Context, vm: &Vm) -> Outcome {
    edit(cx, vm, "detach managed", annotation(DETACHED_ANNOTATION, "".into())).await?;
    cx.until("managed is detached", Budget::Power, |view| {
        equal("BareMetalHost", "detached", &host(view, vm)?.status.operational_status)
    })
    .await?;
    let mut both = annotation(REBOOT_ANNOTATION, "".into());
    both["spec"] = json!({"online": false});
    let (mark, vmi) = edit(cx, vm, "set managed offline and ask it to reboot", both).await?;
    cx.never(mark, "managed runs on while it is detached", |view| {
        runs(view, vm, &vmi).because(Cause::DetachedHostManaged)
    })
    .await?;

    // The control: attaching is the only change, and now the same settings take effect.
    let (mark, _) = edit(cx, vm, "attach managed", annotation(DETACHED_ANNOTATION, Value::Null)).await?;
    leaves(cx, mark, vm, &vmi, "managed goes off once it is attached").await
}

fn annotation(key: &str, value: Value) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Returns a mark from before the edit, and the UID of the VMI at that time.
async fn edit(cx: &Context, vm: &Vm, goal: &str, patch: Value) -> Outcome<(Mark, String)> {
    let mark = cx.mark().await?;
    let vmi = cx.look(|view| vm.instance(view).map(|vmi| vmi.uid().to_owned())).unwrap_or_default();
    cx.act(goal, Budget::Api, cx.kube().patch::<BareMetalHost>(&vm.namespace, &vm.name, patch)).await?;
    Ok((mark, vmi))
}

fn host<'a>(view: &View<'a>, vm: &Vm) -> Check<&'a BareMetalHost> {
    let host = exists(view.get::<BareMetalHost>(&vm.namespace, &vm.name), &vm.name)?;
    if host.status.error_type.is_empty() {
        Ok(host)
    } else {
        Err(stuck("a BareMetalHost with no error", &host.status.error_message))
    }
}

fn runs(view: &View, vm: &Vm, vmi: &str) -> Check {
    equal("the same VMI running:", true, vm.instance(view).is_some_and(|now| now.uid() == vmi && !now.is_deleting()))
}

async fn leaves(cx: &Context, mark: Mark, vm: &Vm, vmi: &str, goal: &str) -> Outcome {
    cx.eventually(mark, goal, Budget::Power, |view| match (runs(view, vm, vmi), host(view, vm)?) {
        (Ok(()), _) => Err(not_yet("that VMI ending", "it still runs, and the BareMetalHost has no error")
            .because(Cause::HostPowerIgnored)),
        (Err(_), _) => Ok(()),
    })
    .await
}

async fn reports_power(cx: &Context, vm: &Vm, is_on: bool) -> Outcome {
    let goal = format!("the BareMetalHost of managed reports {}", if is_on { "on" } else { "off" });
    cx.until(&goal, Budget::Power, |view| equal("poweredOn", is_on, host(view, vm)?.status.powered_on)).await
}
