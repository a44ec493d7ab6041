//! The ISO-then-disk flow works under UEFI.
//!
//! Only the probe says which firmware started it, and only a discovery ISO installs, so the scenario boots both.

use bootproof_fixtures::probe::{Firmware, Source};
use bootproof_harness::assert::{Because, Unmet, equal};
use bootproof_harness::bmc::Bmc;
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Pool, PoolOf, create_uefi_host};
use bootproof_harness::vm::{Disk, Vm};
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "uefi-boot",
    Suite::Extended,
    "Under UEFI a blank disk falls through to the ISO, a host installs and boots its disk, and the BMC reports \
     the true boot mode.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe, Need::Hosts, Need::ExtraHost, Need::VirtualMedia])
.with_own_hosts();

async fn run(cx: &Context) -> Outcome {
    if let Some(gap) = cx.virtual_media_gap().await? {
        return Err(Failure::skipped(format!("Metal3 cannot boot an ISO through a BMC here: {gap}")));
    }
    check_that_probe_boots_under_uefi(cx).await?;

    let (hosted, host) = futures::try_join!(cx.wait_for_hosted_cluster(), create_uefi_host(cx))?;
    Pool::create(cx, "own", 1, &[], PoolOf::OwnHosts).await?;
    host.wait_until_installed(cx).await?;
    cx.until("Node uefi is Ready", Budget::NodeReady, |view| {
        equal("the VM has UEFI:", true, host.vm.object(view)?.spec.template.spec.is_uefi())?;
        hosted.ready_node(view, host.name()).map(drop)
    })
    .await
}

async fn check_that_probe_boots_under_uefi(cx: &Context) -> Outcome {
    // The control: a BMC that always says UEFI must not pass.
    let (uefi, bios) =
        futures::try_join!(Vm::uefi_probe(cx, "ovmf", Disk::Blank), Vm::probe(cx, "bios", Disk::Blank, Source::Disk))?;
    let (bmc, _) = futures::try_join!(
        create_bmc_and_check_mode(cx, &uefi, "UEFI"),
        create_bmc_and_check_mode(cx, &bios, "Legacy")
    )?;
    bmc.power_on_and_wait_for_boot(cx, Source::Cd).await?;
    cx.until("the guest of ovmf was started by UEFI", Budget::Api, |view| {
        equal("firmware", Firmware::Uefi, uefi.last_boot(view)?.firmware)
            .map_err(Unmet::into_hopeless)
            .because(Cause::WrongFirmware)
    })
    .await?;
    bmc.power_off_and_wait(cx).await
}

async fn create_bmc_and_check_mode(cx: &Context, vm: &Vm, mode: &str) -> Outcome<Bmc> {
    let bmc = Bmc::create(cx, vm).await?;
    let reports = || async {
        equal("boot mode", mode, &bmc.system().await?.boot_mode)
            .map_err(Unmet::into_hopeless)
            .because(Cause::BmcWrongBootMode)
    };
    cx.poll(&format!("the BMC of {} reports {mode}", vm.label(cx)), Budget::Api, reports).await?;
    Ok(bmc)
}
