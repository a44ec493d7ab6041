//! Redfish virtual media puts the right image in the drive, and takes it out again.
//!
//! The BMC reports `Inserted` before the import has begun, so the evidence is the guest's console. The two images
//! print different tags there.

use bootproof_fixtures::probe::Source;
use bootproof_harness::api::builtin::{PersistentVolume, PersistentVolumeClaim, volume_claim};
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::assert::{Because, Unmet, equal, gone};
use bootproof_harness::bmc::{Bmc, unmet};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::install::probe;
use bootproof_harness::redfish::{BootOverride, BootTarget};
use bootproof_harness::vm::Vm;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "virtual-media",
    Suite::Extended,
    "Insert, boot, eject and insert again through Redfish: the guest boots the inserted image, and no volume is left.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe, Need::Bmc]);

async fn run(cx: &Context) -> Outcome {
    let vm = Vm::with_empty_tray(cx, "media").await?;
    let bmc = Bmc::create(cx, &vm).await?;
    bmc.wait_for_virtual_media(cx).await?;
    cx.watch::<PersistentVolume>("").await?;
    for tag in probe::TAGS {
        insert_and_check_boot(cx, &vm, &bmc, tag).await?;
        bmc.power_off_and_wait(cx).await?;
        eject_and_check_removal(cx, &vm, &bmc, tag).await?;
    }
    Ok(())
}

async fn insert_and_check_boot(cx: &Context, vm: &Vm, bmc: &Bmc, tag: &str) -> Outcome {
    let url = probe::url_of(cx.config(), tag);
    bmc.call(cx, &format!("insert {tag}.iso into media"), async |client, system| {
        client.insert(&client.tray(system).await?, &url).await
    })
    .await?;
    bmc.override_boot(cx, BootTarget::Cd, BootOverride::Continuous).await?;
    wait_for_tray(cx, bmc, true).await?;
    bmc.power_on_and_wait_for_boot(cx, Source::Cd).await?;
    cx.until(&format!("the guest of media is {tag}.iso"), Budget::Api, |view| {
        equal("the image", tag, &vm.last_boot(view)?.tag).map_err(Unmet::into_hopeless).because(Cause::BmcMediaIgnored)
    })
    .await
}

async fn eject_and_check_removal(cx: &Context, vm: &Vm, bmc: &Bmc, tag: &str) -> Outcome {
    bmc.eject(cx, &format!("eject {tag}.iso from media")).await?;
    wait_for_tray(cx, bmc, false).await?;
    cx.mark().await?;
    // KubeVirtBMC names the DataVolume, and so its claim, after the VM.
    cx.until(&format!("no volume of {tag}.iso is left"), Budget::Removal, |view| {
        gone(view.get::<DataVolume>(&vm.namespace, &vm.name))
            .map_err(Unmet::into_stuck)
            .because(Cause::BmcMediaIgnored)?;
        gone(view.get::<PersistentVolumeClaim>(&vm.namespace, &vm.name))?;
        let volumes = view.list::<PersistentVolume>("").into_iter();
        gone(volumes.filter(|volume| volume_claim(volume) == Some((&vm.namespace, &vm.name))))
            .because(Cause::LeakedVolume)
    })
    .await
}

async fn wait_for_tray(cx: &Context, bmc: &Bmc, is_inserted: bool) -> Outcome {
    cx.poll(
        &format!("the tray of media reads {}", if is_inserted { "inserted" } else { "empty" }),
        Budget::Api,
        || async {
            let tray = bmc.client().tray(&bmc.system().await?).await.map_err(|error| unmet("the tray", &error))?;
            equal("Inserted", is_inserted, tray.inserted).because(Cause::BmcMediaIgnored)
        },
    )
    .await
}
