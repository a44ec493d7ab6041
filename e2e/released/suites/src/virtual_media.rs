//! Redfish virtual media puts the right image in the drive, and takes it out again.
//!
//! `Inserted` is true before the import has begun, so it is never believed alone. The two images have different tags.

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
    bmc.offers_virtual_media(cx).await?;
    cx.watch::<PersistentVolume>("").await?;
    for tag in probe::TAGS {
        boots_inserted(cx, &vm, &bmc, tag).await?;
        bmc.power_off(cx).await?;
        eject_leaves_nothing(cx, &vm, &bmc, tag).await?;
    }
    Ok(())
}

async fn boots_inserted(cx: &Context, vm: &Vm, bmc: &Bmc, tag: &str) -> Outcome {
    let url = probe::url_of(cx.config(), tag);
    bmc.call(cx, &format!("insert {tag}.iso into media"), async |client, system| {
        client.insert(&client.tray(system).await?, &url).await?;
        client.override_boot(system, BootTarget::Cd, BootOverride::Continuous).await
    })
    .await?;
    tray_reads(cx, bmc, true).await?;
    bmc.boots_from(cx, Source::Cd).await?;
    cx.until(&format!("the guest of media is {tag}.iso"), Budget::Api, |view| {
        equal("the image", tag, &vm.last_boot(view)?.tag).map_err(Unmet::into_hopeless).because(Cause::BmcMediaIgnored)
    })
    .await
}

async fn eject_leaves_nothing(cx: &Context, vm: &Vm, bmc: &Bmc, tag: &str) -> Outcome {
    bmc.call(cx, &format!("eject {tag}.iso from media"), async |client, system| {
        client.eject(&client.tray(system).await?).await
    })
    .await?;
    tray_reads(cx, bmc, false).await?;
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

async fn tray_reads(cx: &Context, bmc: &Bmc, is_inserted: bool) -> Outcome {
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
