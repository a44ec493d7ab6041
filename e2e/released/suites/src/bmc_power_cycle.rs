//! Each Redfish power action does what it says.
//!
//! A 204 proves nothing, and `PowerState` is the BMC's own word. So every action must also show in the VMI's UID and
//! on the console. The VM has no BareMetalHost, since Metal3 would undo these changes.

use bootproof_fixtures::probe::{Report, Source};
use bootproof_harness::assert::{Check, equal, gone, hopeless, not_yet};
use bootproof_harness::bmc::Bmc;
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::redfish::{Auth, Credentials, Reset};
use bootproof_harness::timeline::{Mark, View};
use bootproof_harness::vm::{Disk, Instance, Vm};
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "bmc-power-cycle",
    Suite::Core,
    "Redfish On, ForceOff, GracefulShutdown, ForceRestart and a quick off-then-on each do what they say, and wrong credentials change nothing.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe, Need::Bmc]);

async fn run(cx: &Context) -> Outcome {
    let vm = Vm::probe(cx, "powered", Disk::Blank, Source::Disk).await?;
    let bmc = Bmc::create(cx, &vm).await?;
    bmc.reports_power(cx, "Off").await?;
    wrong_credentials_change_nothing(cx, &vm, &bmc).await?;

    // The control for the step above: the same request, with the right credentials, starts the VM.
    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::On).await?;
    vm.imports(cx).await?;
    boots_anew(cx, mark, &vm, &bmc).await?;

    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::ForceRestart).await?;
    boots_anew(cx, mark, &vm, &bmc).await?;

    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::ForceOff).await?;
    is_off(cx, mark, &vm, &bmc).await?;

    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::On).await?;
    boots_anew(cx, mark, &vm, &bmc).await?;

    // This is how Ironic reboots. The On arrives while the old VMI is still going down.
    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::ForceOff).await?;
    bmc.reset(cx, Reset::On).await?;
    let vmi = boots_anew(cx, mark, &vm, &bmc).await?;

    let mark = cx.mark().await?;
    bmc.reset(cx, Reset::GracefulShutdown).await?;
    cx.eventually(mark, "the guest of powered sees its power button", Budget::Power, |view| {
        saw_power_button(view, &vm, &vmi)
    })
    .await?;
    is_off(cx, mark, &vm, &bmc).await
}

async fn wrong_credentials_change_nothing(cx: &Context, vm: &Vm, bmc: &Bmc) -> Outcome {
    let system = cx.poll("read the system of powered", Budget::Api, || bmc.system()).await?;
    let wrong = Credentials { password: "not-the-password".into(), ..bmc.credentials().clone() };
    let mark = cx.mark().await?;
    for (auth, name) in [(Auth::Basic, "Basic auth"), (Auth::Session, "a session")] {
        let intruder = bmc.client_as(wrong.clone(), auth)?;
        let refused = async {
            match intruder.reset(&system, Reset::On).await {
                Err(refusal) if refusal.status() == Some(401) => Ok(()),
                Err(other) => Err(Failure::failed("it gave another answer").with("401", other)),
                Ok(()) => Err(Failure::failed("it accepted the wrong password")
                    .with("401", "On accepted")
                    .because(Cause::BmcAnyPassword)),
            }
        };
        cx.act(&format!("the BMC of powered refuses {name} with a wrong password"), Budget::Api, refused).await?;
    }
    cx.never(mark, "powered stays off after the refused requests", |view| {
        equal("runStrategy", "Halted", vm.object(view)?.spec.strategy())?;
        gone(vm.instance(view))
    })
    .await
}

async fn boots_anew(cx: &Context, mark: Mark, vm: &Vm, bmc: &Bmc) -> Outcome<String> {
    let vmi = vm.boots_from(cx, mark, Source::Cd, Instance::New).await?;
    bmc.reports_power(cx, "On").await?;
    Ok(vmi)
}

async fn is_off(cx: &Context, mark: Mark, vm: &Vm, bmc: &Bmc) -> Outcome {
    cx.eventually(mark, "the VMI of powered is gone", Budget::Power, |view| gone(vm.instance(view))).await?;
    bmc.reports_power(cx, "Off").await
}

fn saw_power_button(view: &View, vm: &Vm, vmi: &str) -> Check {
    const WANTED: &str = "the power button on the console";
    if vm.reports(view).contains(&(vmi, Report::PowerButton)) {
        return Ok(());
    }
    match vm.instance(view) {
        Some(instance) if bootproof_harness::api::Kind::uid(instance) != vmi => Err(hopeless(WANTED, "another VMI")),
        Some(instance) => Err(not_yet(WANTED, format!("no such line; the VMI is {}", instance.status.phase))),
        // The console is not ordered against the VMI, so the line may still be on its way.
        None => {
            Err(not_yet(WANTED, "no such line, and the VMI is gone").into_stuck().because(Cause::BmcShutdownForced))
        }
    }
}
