//! The firmware obeys `bootOrder`.
//!
//! What booted is the probe's own word, taken from the drive that the firmware started it on. A VM's YAML shows only
//! intent, and a `Running` VMI only that QEMU is up.

use bootproof_fixtures::probe::Source;
use bootproof_harness::assert::{condition, equal, exists};
use bootproof_harness::vm::{Disk, Instance, Vm};
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "iso-boot",
    Suite::Core,
    "The firmware obeys bootOrder, a blank disk falls through to the ISO, and an edited order applies only to a new VMI.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe]);

async fn run(cx: &Context) -> Outcome {
    let blank_disk = first_boot(cx, "blank-disk", Disk::Blank, Source::Disk, Source::Cd);
    // The control: with both devices bootable, no lucky default can pass both orders.
    let cd_first = first_boot(cx, "cd-first", Disk::Bootable, Source::Cd, Source::Cd);
    let disk_first = async {
        let vm = first_boot(cx, "disk-first", Disk::Bootable, Source::Disk, Source::Disk).await?;
        an_edited_order_waits_for_a_new_vmi(cx, &vm).await
    };
    // The longest goes first.
    futures::try_join!(disk_first, blank_disk, cd_first).map(drop)
}

async fn first_boot(cx: &Context, name: &str, disk: Disk, first: Source, expected: Source) -> Outcome<Vm> {
    let vm = Vm::disposable_probe(cx, name, disk, first).await?;
    let mark = cx.mark().await?;
    vm.start(cx).await?;
    vm.imports(cx).await?;
    vm.boots_from(cx, mark, expected, Instance::New).await?;
    Ok(vm)
}

async fn an_edited_order_waits_for_a_new_vmi(cx: &Context, vm: &Vm) -> Outcome {
    let mark = cx.mark().await?;
    vm.set_first(cx, Source::Cd).await?;
    cx.eventually(mark, "disk-first asks for a restart, and its VMI keeps the old order", Budget::Api, |view| {
        let machine = vm.object(view)?;
        condition(machine, &machine.status.conditions, "RestartRequired", true)?;
        equal("the VMI's order", "disk, cd", &exists(vm.instance(view), &vm.name)?.spec.boot_disks().join(", "))
    })
    .await?;

    let mark = cx.mark().await?;
    vm.reset(cx).await?;
    vm.boots_from(cx, mark, Source::Disk, Instance::Same).await?;

    let mark = cx.mark().await?;
    vm.restart(cx).await?;
    vm.boots_from(cx, mark, Source::Cd, Instance::New).await.map(drop)
}
