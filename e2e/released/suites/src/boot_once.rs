//! A boot override lasts as long as it says.
//!
//! Both devices are bootable, so only the order decides. What the BMC reads back is its own word, and is not asked.

use bootproof_fixtures::probe::Source;
use bootproof_harness::bmc::Bmc;
use bootproof_harness::redfish::{BootOverride, BootTarget};
use bootproof_harness::vm::{Disk, Vm};
use bootproof_harness::{Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "boot-once",
    Suite::Extended,
    "A Once override holds for one boot and Continuous for all, and Hdd boots the disk with media inserted.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe, Need::Bmc]);

async fn run(cx: &Context) -> Outcome {
    let vm = Vm::probe(cx, "overridden", Disk::Bootable, Source::Disk).await?;
    let bmc = Bmc::create(cx, &vm).await?;
    let overrides: [(_, _, &[_]); 3] = [
        (BootTarget::Cd, BootOverride::Once, &[Source::Cd, Source::Disk]),
        (BootTarget::Cd, BootOverride::Continuous, &[Source::Cd, Source::Cd]),
        (BootTarget::Hdd, BootOverride::Continuous, &[Source::Disk]),
    ];
    for (target, span, boots) in overrides {
        bmc.call(cx, &format!("set overridden to {target} {span}"), async |client, system| {
            client.override_boot(system, target, span).await
        })
        .await?;
        for source in boots {
            bmc.boots_from(cx, *source).await?;
            bmc.power_off(cx).await?;
        }
    }
    Ok(())
}
