//! Metal3 manages a host's power, until the host is detached.
//!
//! Metal3 does so only for a provisioned host, which a discovery host in the converged flow is not. So this scenario's
//! host is provisioned with the probe as a live ISO.

use bootproof_fixtures::probe::Source;
use bootproof_harness::api::Kind;
use bootproof_harness::api::metal3::{BareMetalHost, DETACHED_ANNOTATION, REBOOT_ANNOTATION};
use bootproof_harness::assert::{Because, Check, equal, exists, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::create_live_iso_host;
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
.needs(&[Need::Probe, Need::Metal3, Need::VirtualMedia]);

async fn run(cx: &Context) -> Outcome {
    let vm = &create_live_iso_host(cx, "managed", &probe::iso_url(cx.config())).await?;
    let provisioned = |view: &View| equal("BareMetalHost", "provisioned", &host(view, vm)?.status.provisioning.state);
    cx.until("Metal3 provisions managed", Budget::Discovery, |view| {
        provisioned(view).and(vm.last_boot(view).map(drop))
    })
    .await?;
    wait_for_power_state(cx, vm, true).await?;

    let (mark, vmi) = edit(cx, vm, "set managed offline", json!({"spec": {"online": false}})).await?;
    wait_until_vmi_ends(cx, mark, vm, &vmi, "managed goes off").await?;
    wait_for_power_state(cx, vm, false).await?;

    let (mark, _) = edit(cx, vm, "set managed online", json!({"spec": {"online": true}})).await?;
    vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await?;
    wait_for_power_state(cx, vm, true).await?;

    let (mark, vmi) = edit(cx, vm, "ask managed to reboot", annotation(REBOOT_ANNOTATION, "".into())).await?;
    wait_until_vmi_ends(cx, mark, vm, &vmi, "managed goes down for its reboot").await?;
    vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await?;
    wait_for_power_state(cx, vm, true).await?;

    check_that_detached_host_is_left_alone(cx, vm).await
}

/// Checks that a detached host ignores `online` and the reboot annotation. The control is that both
/// have just ended a VMI of this host. Reattaching the host cannot be the control: the baremetal-operator then
/// registers it without its live ISO, and Ironic refuses to adopt it.
async fn check_that_detached_host_is_left_alone(cx: &Context, vm: &Vm) -> Outcome {
    edit(cx, vm, "detach managed", annotation(DETACHED_ANNOTATION, "".into())).await?;
    cx.until("managed is detached", Budget::Power, |view| {
        equal("BareMetalHost", "detached", &host(view, vm)?.status.operational_status)
    })
    .await?;
    let mut both = annotation(REBOOT_ANNOTATION, "".into());
    both["spec"] = json!({"online": false});
    let (mark, vmi) = edit(cx, vm, "set managed offline and ask it to reboot", both).await?;
    cx.never(mark, "managed runs on while it is detached", |view| {
        vmi_is_running(view, vm, &vmi).because(Cause::DetachedHostManaged)
    })
    .await
}

fn annotation(key: &str, value: Value) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Patches the BareMetalHost. Returns a mark from before the edit, and the UID of the VMI at that time.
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

fn vmi_is_running(view: &View, vm: &Vm, vmi: &str) -> Check {
    equal("the same VMI running:", true, vm.instance(view).is_some_and(|now| now.uid() == vmi && !now.is_deleting()))
}

async fn wait_until_vmi_ends(cx: &Context, mark: Mark, vm: &Vm, vmi: &str, goal: &str) -> Outcome {
    cx.eventually(mark, goal, Budget::Power, |view| match (vmi_is_running(view, vm, vmi), host(view, vm)?) {
        (Ok(()), _) => Err(not_yet("that VMI ending", "it still runs, and the BareMetalHost has no error")
            .because(Cause::HostPowerIgnored)),
        (Err(_), _) => Ok(()),
    })
    .await
}

async fn wait_for_power_state(cx: &Context, vm: &Vm, is_on: bool) -> Outcome {
    let goal = format!("the BareMetalHost of managed reports {}", if is_on { "on" } else { "off" });
    cx.until(&goal, Budget::Power, |view| equal("poweredOn", is_on, host(view, vm)?.status.powered_on)).await
}
