//! Keeps the old values of a changed setting in an annotation on the changed object.
//!
//! One patch changes the setting and adds the annotation, and one patch restores the setting and removes it. So a
//! setting is restored only once, whether by the run, by `down` or by `sweep`. The old values, which may include a
//! secret, never leave their object, and only an account that may patch the object can store them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Undo;
use crate::api::builtin::{Deployment, Namespace};
use crate::api::cdi::StorageProfile;
use crate::api::kubevirt::{HyperConverged, KubeVirt};
use crate::api::metal3::{Ironic, Provisioning};
use crate::api::olm::Subscription;
use crate::api::platform::IngressController;
use crate::api::{Kind, Resource};
use crate::files::check_format;

const FORMAT: u32 = 1;
/// The annotation's key is this, the run's id, a dot and a checksum of the old values.
const PREFIX: &str = "undo.bootproof.io/";

/// Every field that a run may change in an object that is not its own, as a JSON pointer. `sweep` restores no other.
pub(crate) const SETTINGS: &[(&Resource, &[&str])] = &[
    (
        HyperConverged::RESOURCE,
        &["/spec/featureGates/declarativeHotplugVolumes", "/metadata/annotations/kubevirt.kubevirt.io~1jsonpatch"],
    ),
    (
        KubeVirt::RESOURCE,
        &[
            "/spec/configuration/developerConfiguration/featureGates",
            "/spec/configuration/developerConfiguration/useEmulation",
        ],
    ),
    (StorageProfile::RESOURCE, &["/spec/claimPropertySets"]),
    (
        Provisioning::RESOURCE,
        &["/spec/watchAllNamespaces", "/spec/disableVirtualMediaTLS", "/spec/virtualMediaViaExternalNetwork"],
    ),
    (Deployment::RESOURCE, &["/spec/template/spec/containers"]),
    (Ironic::RESOURCE, &["/spec/tls/trustedCA", "/spec/tls/trustedCAName"]),
    (IngressController::RESOURCE, &["/spec/routeAdmission/wildcardPolicy"]),
    (Subscription::RESOURCE, &["/spec/installPlanApproval", "/spec/channel"]),
    (
        Namespace::RESOURCE,
        &[
            "/metadata/annotations/scheduler.alpha.kubernetes.io~1node-selector",
            "/metadata/annotations/scheduler.alpha.kubernetes.io~1defaultTolerations",
        ],
    ),
];

/// The values that some fields of one object had before a run changed them.
#[derive(Clone)]
pub(crate) struct OldValues {
    annotation: String,
    /// The old values, as a merge patch.
    patch: Value,
}

impl OldValues {
    /// The old values of a change by `run` to an object of that kind.
    pub(crate) fn new(run: &str, resource: &Resource, patch: Value) -> Self {
        debug_assert!(sets_only_settings(resource, &patch), "add the fields of this {} to SETTINGS", resource.kind);
        let checksum = hex::encode(&Sha256::digest(patch.to_string())[..4]);
        Self { annotation: format!("{PREFIX}{run}.{checksum}"), patch }
    }

    /// Reads an annotation of an object of that kind. An error is worded to follow the annotation's name.
    pub(crate) fn read(resource: &Resource, annotation: &str, text: &str) -> Result<Self, String> {
        let mut stored: Value = serde_json::from_str(text).map_err(|cause| format!("is damaged ({cause})"))?;
        check_format(stored["format"].as_u64(), FORMAT)?;
        match stored.get_mut("patch").map(Value::take).filter(|patch| sets_only_settings(resource, patch)) {
            Some(patch) => Ok(Self { annotation: annotation.to_owned(), patch }),
            None => Err("does not hold the old values of a setting that a run changes".into()),
        }
    }

    /// `change`, extended so that it also stores these values on the object.
    pub(crate) fn stored_by(&self, change: &Value) -> Value {
        self.annotated(change, json!({"format": FORMAT, "patch": self.patch}).to_string().into())
    }

    /// `change`, extended so that it also removes these values from the object.
    pub(crate) fn removed_by(&self, change: &Value) -> Value {
        self.annotated(change, Value::Null)
    }

    /// The patch that restores these values.
    pub(crate) fn restoring(&self) -> Value {
        self.removed_by(&self.patch)
    }

    /// The entry of a state folder that restores these values in the object at `path`.
    pub(crate) fn undo(&self, path: &str) -> Undo {
        Undo::Restore { path: path.to_owned(), patch: self.restoring() }
    }

    fn annotated(&self, change: &Value, value: Value) -> Value {
        let mut change = change.clone();
        change["metadata"]["annotations"][&self.annotation] = value;
        change
    }

    /// The run whose old values are in the annotation with this key, if it is such a key.
    pub(crate) fn run_of(annotation: &str) -> Option<&str> {
        Some(annotation.strip_prefix(PREFIX)?.split_once('.')?.0)
    }
}

impl Undo {
    /// The key of the annotation that has the old values. Release 0.1 wrote no such annotation.
    pub(crate) fn annotation(&self) -> Option<&str> {
        let Self::Restore { patch, .. } = self else { return None };
        patch["metadata"]["annotations"].as_object()?.keys().map(String::as_str).find(|key| key.starts_with(PREFIX))
    }

    /// The run that made the write, if that is known.
    pub(crate) fn run(&self) -> Option<&str> {
        match self {
            Self::Delete { run, .. } => Some(run),
            Self::Restore { .. } => OldValues::run_of(self.annotation()?),
        }
    }

    /// The URL path of the object.
    pub(crate) fn path(&self) -> &str {
        let (Self::Delete { path, .. } | Self::Restore { path, .. }) = self;
        path
    }
}

fn sets_only_settings(resource: &Resource, patch: &Value) -> bool {
    SETTINGS.iter().any(|(known, fields)| *known == resource && sets_only(fields, "", patch))
}

/// Whether `patch`, merged in at `pointer`, writes nothing outside `fields`.
fn sets_only(fields: &[&str], pointer: &str, patch: &Value) -> bool {
    let is_allowed = |(key, value): (&String, &Value)| {
        sets_only(fields, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), value)
    };
    fields.contains(&pointer) || patch.as_object().is_some_and(|map| !map.is_empty() && map.iter().all(is_allowed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_object_alone_is_enough_to_restore_it() {
        let before = json!({"metadata": {"annotations": {"theirs": "1"}}, "spec": {"channel": "a"}});
        let old = OldValues::new("bp-000001", Subscription::RESOURCE, json!({"spec": {"channel": "a"}}));
        let mut object = before.clone();
        json_patch::merge(&mut object, &old.stored_by(&json!({"spec": {"channel": "b"}})));
        assert_eq!(object["spec"]["channel"], "b");

        let undo = old.undo("/path");
        let key = undo.annotation().unwrap();
        assert_eq!(undo.run(), Some("bp-000001"));
        let text = object["metadata"]["annotations"][key].as_str().unwrap();
        let read = OldValues::read(Subscription::RESOURCE, key, text).unwrap();
        json_patch::merge(&mut object, &read.restoring());
        assert_eq!(object, before);
    }

    #[test]
    fn an_annotation_cannot_reach_a_field_that_no_run_changes() {
        let read = |stored: Value| OldValues::read(Subscription::RESOURCE, "key", &stored.to_string()).map(drop);
        assert_eq!(read(json!({"format": 1, "patch": {"spec": {"channel": null}}})), Ok(()));
        for patch in [
            json!({"spec": {"channel": "a", "source": "b"}}),
            json!({"spec": null}),
            json!({"spec/channel": "a"}),
            json!({"spec": {"watchAllNamespaces": true}}),
            json!({"metadata": {"finalizers": null}}),
            json!({"metadata": {}}),
            json!([]),
        ] {
            assert!(read(json!({"format": 1, "patch": patch})).is_err(), "{patch}");
        }
        assert!(read(json!(7)).is_err());
        assert!(read(json!({"format": 2})).unwrap_err().contains("upgrade bootproof"));
    }
}
