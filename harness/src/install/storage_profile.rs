//! CDI's StorageProfiles, from which inserted media take their access mode.
//!
//! CDI fills in the access mode only for provisioners that it knows, and it does not know kind's.

use serde_json::json;

use super::Change;
use crate::api::Kind;
use crate::api::builtin::StorageClass;
use crate::api::cdi::StorageProfile;
use crate::assert::{not_yet, stuck};
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::vm::storage_class::media_classes;
use crate::{Budget, Context, Outcome};

/// The name of each of the [`media_classes`], with its StorageProfile once CDI has filled that in. The list is empty if
/// this user may not read StorageProfiles.
async fn find(kube: &Kube, config: &Config) -> Result<Vec<(String, Option<StorageProfile>)>, ApiError> {
    let classes = kube.list::<StorageClass>("", "").await?;
    let profiles = match kube.list::<StorageProfile>("", "").await {
        Err(error) if error.code == Some(403) || error.is_not_found() => return Ok(Vec::new()),
        listed => listed?,
    };
    let with_profile = |class: &StorageClass| {
        (class.name().to_owned(), profiles.iter().find(|profile| profile.status.storage_class == class.name()).cloned())
    };
    Ok(media_classes(config, &classes).into_iter().map(with_profile).collect())
}

/// Waits for the StorageProfiles. CDI is `Deployed` before its controller has looked at any StorageClass.
pub(super) async fn await_described(cx: &Context) -> Outcome {
    let is_described = || async {
        let found = find(cx.kube(), cx.config()).await.map_err(|error| stuck("the StorageProfiles", error))?;
        match found.into_iter().find(|(_, profile)| profile.is_none()) {
            Some((class, _)) => Err(not_yet(format!("storageprofiles.cdi.kubevirt.io {class}"), "none")),
            None => Ok(()),
        }
    };
    cx.poll("CDI has a profile of the default StorageClass", Budget::OperandReady, is_described).await
}

/// A patch for each profile to which neither CDI nor the administrator has given an access mode.
pub(super) async fn changes(kube: &Kube, config: &Config) -> Result<Vec<Change>, ApiError> {
    let is_empty = |profile: &StorageProfile| {
        profile.status.claim_property_sets.is_empty() && profile.spec.claim_property_sets.is_empty()
    };
    let change = |profile: StorageProfile| {
        let set = json!({"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"});
        Change::new("give a StorageProfile an access mode", &profile, json!({"spec": {"claimPropertySets": [set]}}))
    };
    Ok(find(kube, config).await?.into_iter().filter_map(|(_, profile)| profile.filter(is_empty)).map(change).collect())
}
