//! The firmware obeys `bootOrder`.
//!
//! The probe itself reports what booted, from the drive that the firmware started it on. A VM's YAML shows only intent,
//! and a `Running` VMI only that QEMU is up.

use bootproof_fixtures::probe::Source;
use bootproof_harness::assert::{Because, condition, equal, exists};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::vm::{Disk, Instance, Vm};
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "iso-boot",
    Suite::Core,
    "The firmware obeys bootOrder, a blank disk falls through to the ISO, and an edited order applies only to a \
     new VMI.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe]);

async fn run(cx: &Context) -> Outcome {
    let blank_disk = check_first_boot(cx, "blank-disk", Disk::Blank, Source::Disk, Source::Cd);
    // The control: with both devices bootable, no lucky default can pass both orders.
    let cd_first = check_first_boot(cx, "cd-first", Disk::Bootable, Source::Cd, Source::Cd);
    let disk_first = async {
        let vm = check_first_boot(cx, "disk-first", Disk::Bootable, Source::Disk, Source::Disk).await?;
        check_that_edited_order_needs_new_vmi(cx, &vm).await.map(|()| vm)
    };
    // `disk_first` takes the longest, so it starts first.
    let vms = futures::try_join!(disk_first, blank_disk, cd_first)?;
    futures::try_join!(vms.0.discard(cx), vms.1.discard(cx), vms.2.discard(cx)).map(drop)
}

async fn check_first_boot(cx: &Context, name: &str, disk: Disk, first: Source, expected: Source) -> Outcome<Vm> {
    let vm = Vm::disposable_probe(cx, name, disk, first).await?;
    let mark = cx.mark().await?;
    vm.start(cx).await?;
    vm.wait_until_imported(cx).await?;
    vm.wait_for_boot(cx, mark, expected, Instance::New).await?;
    Ok(vm)
}

async fn check_that_edited_order_needs_new_vmi(cx: &Context, vm: &Vm) -> Outcome {
    let mark = cx.mark().await?;
    vm.set_first(cx, Source::Cd).await?;
    cx.eventually(mark, "disk-first asks for a restart, and its VMI keeps the old order", Budget::Api, |view| {
        let machine = vm.object(view)?;
        condition(machine, &machine.status.conditions, "RestartRequired", true).because(Cause::RestartNotRequested)?;
        equal("the VMI's order", "disk, cd", &exists(vm.instance(view), &vm.name)?.spec.boot_disks().join(", "))
    })
    .await?;

    let mark = cx.mark().await?;
    vm.reset(cx).await?;
    vm.wait_for_boot(cx, mark, Source::Disk, Instance::Same).await?;

    let mark = cx.mark().await?;
    vm.restart(cx).await?;
    vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await.map(drop)
}
