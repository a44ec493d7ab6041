//! What the BMC's GETs return.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::answer::Answer;
use super::state::Bmc;
use super::{boot, power, sessions};
use crate::Fault;

pub(super) const SYSTEM: &str = "/redfish/v1/Systems/1";
pub(super) const MANAGER: &str = "/redfish/v1/Managers/BMC";
pub(super) const MEDIA: &str = "/redfish/v1/Managers/BMC/VirtualMedia";
pub(super) const TRAY: &str = "/redfish/v1/Managers/BMC/VirtualMedia/CD1";
const NO_UUID: &str = "00000000-0000-0000-0000-000000000000";

fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

pub(super) fn root() -> Value {
    json!({
        "@odata.id": "/redfish/v1",
        "@odata.type": "#ServiceRoot.v1_16_1.ServiceRoot",
        "Id": "RootService",
        "Name": "bootproof's model of KubeVirtBMC",
        "RedfishVersion": "1.16.1",
        "UUID": NO_UUID,
        "Systems": link("/redfish/v1/Systems"),
        "Managers": link("/redfish/v1/Managers"),
        "SessionService": link("/redfish/v1/SessionService"),
        "Links": {"Sessions": link(sessions::COLLECTION)},
    })
}

/// A collection of one member. As upstream, its `Members@odata.count` is 0.
pub(super) fn collection(path: &str, member: &str) -> Value {
    json!({"@odata.id": path, "Name": "Collection", "Members": [link(member)], "Members@odata.count": 0})
}

pub(super) fn manager() -> Value {
    json!({
        "@odata.id": MANAGER,
        "@odata.type": "#Manager.v1_19_2.Manager",
        "Id": "BMC",
        "Name": "Manager",
        "ManagerType": "BMC",
        "UUID": NO_UUID,
        "VirtualMedia": link(MEDIA),
        "Links": {"ManagerForServers": [link(SYSTEM)]},
    })
}

pub(super) async fn system(State(bmc): State<Arc<Bmc>>) -> Answer<Json<Value>> {
    let (vm, object) = tokio::try_join!(bmc.machine(), bmc.object())?;
    bmc.reads_since_off.lock().iter_mut().for_each(|reads| *reads += 1);
    let is_on = vm.status.ready && !bmc.task.has(Fault::BmcWrongPowerState);
    let reset = json!({
        "target": format!("{SYSTEM}/Actions/ComputerSystem.Reset"),
        "ResetType@Redfish.AllowableValues": power::SUPPORTED,
    });
    let mut boot = if bmc.is_0_7() { super::release_0_7::describe_boot(&bmc) } else { boot::describe(&vm, &object) };
    if bmc.task.has(Fault::BmcAlwaysLegacy) {
        boot["BootSourceOverrideMode"] = "Legacy".into();
    }
    Ok(Json(json!({
        "@odata.id": SYSTEM,
        "@odata.type": "#ComputerSystem.v1_22_0.ComputerSystem",
        "Id": "1",
        "Name": format!("{}/{}", bmc.task.namespace(), bmc.vm),
        "Manufacturer": "KubeVirt",
        "Model": "KubeVirt",
        "SystemType": "Virtual",
        "UUID": NO_UUID,
        "PowerState": if is_on { "On" } else { "Off" },
        "Boot": boot,
        "VirtualMedia": link(if bmc.is_0_7() { "/redfish/v1/Systems/1/VirtualMedia" } else { MEDIA }),
        "Links": {"ManagedBy": [link(MANAGER)]},
        "Actions": {"#ComputerSystem.Reset": reset},
    })))
}

pub(super) async fn tray(State(bmc): State<Arc<Bmc>>) -> Json<Value> {
    let image = bmc.image.lock().clone();
    let action = |name| {
        if bmc.is_0_7() || bmc.task.has(Fault::BmcNoTrayTargets) {
            json!({})
        } else {
            json!({"target": format!("{TRAY}/Actions/VirtualMedia.{name}")})
        }
    };
    Json(json!({
        "@odata.id": TRAY,
        "@odata.type": "#VirtualMedia.v1_6_3.VirtualMedia",
        "Id": "CD1",
        "Name": "Virtual Media",
        "MediaTypes": ["CD", "DVD"],
        "Inserted": image.is_some(),
        "ConnectedVia": if image.is_some() { "URI" } else { "NotConnected" },
        "Image": image.unwrap_or_default(),
        "Actions": {
            "#VirtualMedia.InsertMedia": action("InsertMedia"),
            "#VirtualMedia.EjectMedia": action("EjectMedia"),
        },
    }))
}
