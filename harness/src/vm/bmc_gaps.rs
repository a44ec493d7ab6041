//! Finds the known gaps of the cluster's BMCs, by trying each on a VM that is never started.
//!
//! A gap is reported by name and fails nothing by itself. Scenarios work around it, unless it breaks their claim.

use bootproof_fixtures::probe::Source;
use serde_json::json;

pub use super::gap::Gap;
use super::gap::despite_conflicts;
use crate::api::kubevirt::VirtualMachine;
use crate::bmc::{Bmc, has_only_legacy_api};
use crate::config::Size;
use crate::redfish::{BootOverride, BootTarget, System};
use crate::vm::{Shape, Vm};
use crate::{Budget, Context, Failure, Outcome};

/// Finds and records the known gaps. If the BMC cannot be probed, this case is skipped: the scenarios will meet the
/// same problem, and diagnose it better.
pub(crate) async fn probe(cx: &Context) -> Outcome {
    if has_only_legacy_api(cx).await? {
        return Err(Failure::skipped("this KubeVirtBMC has only the v1alpha1 API"));
    }
    let probed = async {
        let blank = (json!({"blank": {}}), Size::mib(1 << 10));
        let shape = Shape {
            disk: blank.clone(),
            cd: Some(blank),
            ..Shape::probe(cx.config(), crate::vm::Disk::Blank, Source::Disk)
        };
        let vm = Vm::small(cx, "gaps", shape).await?;
        let bmc = Bmc::create(cx, &vm).await?;
        cx.act("try each known gap", Budget::Api, find(cx, &vm, &bmc)).await
    };
    // A network fault stays an error: it may have hidden gaps that the scenarios need to work around.
    let skip = |failure: Failure| {
        if failure.has_lost_sight() { failure } else { failure.as_result(crate::CaseResult::Skipped) }
    };
    for gap in probed.await.map_err(skip)? {
        gap.record(cx);
    }
    Ok(())
}

async fn find(cx: &Context, vm: &Vm, bmc: &Bmc) -> Outcome<Vec<Gap>> {
    let (client, system) = (bmc.client(), bmc.client().system().await?);
    let tray = client.tray(&system).await?;
    let first_after = async |system: &System, target, span| {
        despite_conflicts(cx, || client.override_boot(system, target, span)).await?;
        let machine = cx.kube().get::<VirtualMachine>(&vm.namespace, &vm.name).await?.unwrap_or_default();
        Outcome::Ok(machine.spec.template.spec.boot_disks().first().map(ToString::to_string).unwrap_or_default())
    };
    let after_cd = first_after(&system, BootTarget::Cd, BootOverride::Continuous).await?;

    let disks = json!([
        {"name": "cd", "bootOrder": 1, "cdrom": {"bus": "sata"}},
        {"name": "disk", "bootOrder": 2, "disk": {"bus": "virtio"}},
    ]);
    let cd_listed_first = json!({"spec": {"template": {"spec": {"domain": {"devices": {"disks": disks}}}}}});
    cx.kube().patch::<VirtualMachine>(&vm.namespace, &vm.name, cd_listed_first).await?;
    let after_hdd = first_after(&system, BootTarget::Hdd, BootOverride::Once).await?;

    despite_conflicts(cx, || client.set_boot_mode(&system, "UEFI")).await?;
    let read_back = client.system().await?;
    let found = [
        (Gap::NoTrayTargets, tray.insert_target().and(tray.eject_target()).is_err()),
        (Gap::CdOverrideIgnored, after_cd != "cd"),
        (Gap::HddIsFirstDisk, after_hdd != "disk"),
        (Gap::OnceIsContinuous, read_back.boot_override == "Continuous"),
        (Gap::BootModeFixed, read_back.boot_mode != "UEFI"),
        (Gap::SessionNotRevoked, client.session_outlives_logout(&system).await?),
    ];
    Ok(found.into_iter().filter_map(|(gap, is_found)| is_found.then_some(gap)).collect())
}
