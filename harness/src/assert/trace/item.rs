//! What a trace keeps of one object, whatever its kind.

use std::time::Duration;

use serde_json::Value;

use super::complaints::{self, Complaint};
use super::fields::{key, list, text};
use super::{components, links};
use crate::Component;
use crate::timeline::Key;

/// Values of `status.phase` that mean that an object is ready or finished.
const GOOD_PHASES: &[&str] = &["Succeeded", "Bound", "Complete", "Available", "Deployed"];

pub(super) struct Item {
    pub(super) key: Key,
    pub(super) uid: String,
    /// The position and time of the object's entry on the timeline.
    pub(super) recorded: (usize, Duration),
    pub(super) component: Option<Component>,
    pub(super) is_ready: bool,
    /// A summary of the status, which changes when the object makes progress and not when it only retries.
    pub(super) state: String,
    pub(super) complaints: Vec<Complaint>,
    /// The objects that this object refers to.
    pub(super) needs: Vec<Key>,
    /// The objects that this object is a part of, such as its owners.
    pub(super) part_of: Vec<Key>,
    /// For an Event: its object, and that object's UID.
    pub(super) event_about: Option<(Key, String)>,
}

impl Item {
    pub(super) fn new(own: &Key, object: &Value, recorded: (usize, Duration)) -> Self {
        let about = object.get("involvedObject").or(object.get("regarding")).filter(|_| own.kind == "Event");
        let event_about = about.map(|about| {
            (key(text(about, "/kind"), text(about, "/namespace"), text(about, "/name")), text(about, "/uid").to_owned())
        });
        let (needs, part_of) = if about.is_some() { Default::default() } else { links::of(own, object) };
        Self {
            key: own.clone(),
            uid: text(object, "/metadata/uid").to_owned(),
            recorded,
            component: components::of(own, object),
            is_ready: is_ready(&own.kind, object),
            state: state(&own.kind, object),
            complaints: if about.is_some() { complaints::of_event(object) } else { complaints::of(&own.kind, object) },
            needs,
            part_of,
            event_about,
        }
    }
}

/// Whether the status of an object of any kind says that it is ready or finished.
pub(crate) fn is_ready(kind: &str, object: &Value) -> bool {
    let status_of =
        |name| list(object, "/status/conditions").iter().find(|it| it["type"] == name).map(|it| &it["status"]);
    let (spec, status) = (&object["spec"], &object["status"]);
    object["metadata"]["deletionTimestamp"].is_null()
        && match kind {
            "Agent" => status_of("Installed").is_some_and(|status| status == "True"),
            "InfraEnv" => status_of("ImageCreated").is_some_and(|status| status == "True"),
            "VirtualMachineBMC" => {
                status["ready"] == true
                    || ["Ready", "ServiceReady"].into_iter().find_map(status_of) == Some(&"True".into())
            }
            "CatalogSource" => status["connectionState"]["lastObservedState"] == "READY",
            "VirtualMachineInstance" if list(status, "/volumeStatus").iter().any(is_being_plugged) => false,
            "PersistentVolumeClaim" if is_being_filled(object) => false,
            // The conditions of these kinds describe the past or a minimum, and not what they are waiting for now.
            "BareMetalHost" | "Subscription" => false,
            "Deployment" | "StatefulSet" | "ReplicaSet" | "MachineDeployment" | "MachineSet" => {
                let count = |field| status[field].as_u64().unwrap_or(0);
                count("readyReplicas") >= spec["replicas"].as_u64().unwrap_or(1) && count("unavailableReplicas") == 0
            }
            _ => {
                GOOD_PHASES.contains(&text(status, "/phase"))
                    || ["Ready", "Available", "Complete"].into_iter().find_map(status_of).is_some_and(|it| it == "True")
            }
        }
}

fn is_being_plugged(volume: &Value) -> bool {
    volume["hotplugVolume"].is_object() && volume["phase"] != "Ready"
}

/// Whether CDI is still filling a claim. CDI records the phase of its pod in an annotation on the claim.
fn is_being_filled(claim: &Value) -> bool {
    claim["metadata"]["annotations"]["cdi.kubevirt.io/storage.pod.phase"].as_str().is_some_and(|it| it != "Succeeded")
}

fn state(kind: &str, object: &Value) -> String {
    let fields = [
        "phase",
        "printableStatus",
        "state",
        "provisioning/state",
        "debugInfo/state",
        "progress",
        "progress/currentStage",
    ];
    let words = fields.into_iter().map(|field| text(&object["status"], &format!("/{field}")));
    // Ignore a pod's conditions, since a crashing pod cycles through them without making progress.
    let conditions = list(object, "/status/conditions").iter().filter(|it| kind != "Pod" && it["status"] == "True");
    let met =
        conditions.map(|condition| text(condition, "/type")).filter(|name| !name.is_empty() && *name != "Running");
    words.chain(met).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(", ")
}
