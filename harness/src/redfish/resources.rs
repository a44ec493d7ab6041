//! The Redfish resources and values that the client uses.

use serde_json::Value;

use super::Error;

/// A power action, by its Redfish name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Reset {
    On,
    ForceOff,
    GracefulShutdown,
    ForceRestart,
    GracefulRestart,
}

/// A boot device, by its Redfish name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BootTarget {
    Cd,
    Hdd,
    Pxe,
}

/// How long a boot override holds, by its Redfish name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[allow(missing_docs)]
pub enum BootOverride {
    Once,
    Continuous,
    Disabled,
}

/// A `ComputerSystem`, as it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct System {
    /// Where it was read.
    pub path: String,
    /// `On`, `Off`, or a transition.
    pub power_state: String,
    /// `BootSourceOverrideTarget`.
    pub boot_target: String,
    /// `BootSourceOverrideEnabled`.
    pub boot_override: String,
    /// `BootSourceOverrideMode`.
    pub boot_mode: String,
    pub(super) reset_target: Option<String>,
    pub(super) virtual_media: Option<String>,
    pub(super) managers: Vec<String>,
}

impl System {
    pub(super) fn read(path: &str, json: &Value) -> Self {
        Self {
            path: path.to_owned(),
            power_state: text(&json["PowerState"]).unwrap_or_default(),
            boot_target: text(&json["Boot"]["BootSourceOverrideTarget"]).unwrap_or_default(),
            boot_override: text(&json["Boot"]["BootSourceOverrideEnabled"]).unwrap_or_default(),
            boot_mode: text(&json["Boot"]["BootSourceOverrideMode"]).unwrap_or_default(),
            reset_target: text(&json["Actions"]["#ComputerSystem.Reset"]["target"]),
            virtual_media: link(&json["VirtualMedia"]),
            managers: json["Links"]["ManagedBy"].as_array().into_iter().flatten().filter_map(link).collect(),
        }
    }
}

/// A `VirtualMedia` that takes CDs, as it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tray {
    /// Where it was read.
    pub path: String,
    /// Whether the BMC says that there is a medium.
    pub inserted: bool,
    /// The medium's URL.
    pub image: Option<String>,
    insert: Option<String>,
    eject: Option<String>,
}

impl Tray {
    pub(super) fn read(path: &str, json: &Value) -> Option<Self> {
        let takes_cds = json["MediaTypes"].as_array()?.iter().any(|media| media == "CD" || media == "DVD");
        takes_cds.then(|| Self {
            path: path.to_owned(),
            inserted: json["Inserted"] == true,
            image: text(&json["Image"]),
            insert: text(&json["Actions"]["#VirtualMedia.InsertMedia"]["target"]),
            eject: text(&json["Actions"]["#VirtualMedia.EjectMedia"]["target"]),
        })
    }

    /// Where an insert is posted. Ironic cannot use a tray that does not say.
    pub fn insert_target(&self) -> Result<&str, Error> {
        self.insert.as_deref().ok_or_else(|| Error::missing(&self.path, "a target for VirtualMedia.InsertMedia"))
    }

    /// Where an eject is posted.
    pub fn eject_target(&self) -> Result<&str, Error> {
        self.eject.as_deref().ok_or_else(|| Error::missing(&self.path, "a target for VirtualMedia.EjectMedia"))
    }
}

fn text(json: &Value) -> Option<String> {
    json.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn link(json: &Value) -> Option<String> {
    text(&json["@odata.id"])
}

/// The members of a collection. Its count is not read, since KubeVirtBMC gives 0 for one member.
pub(super) fn members(collection: &Value) -> impl Iterator<Item = String> + use<> {
    collection["Members"].as_array().into_iter().flatten().filter_map(link).collect::<Vec<_>>().into_iter()
}
