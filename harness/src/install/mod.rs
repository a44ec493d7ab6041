//! Installs what the selected scenarios need. Every installer can be run again on its own result.
//!
//! `installers/` has one file for each thing that is installed. The modules beside it are what those files share.

mod bundle;
mod changes;
mod emulation;
mod fetch;
pub(crate) mod ingress_ca;
mod installers;
mod ironic;
mod ledger;
mod olm;
pub(crate) mod os_images;
mod part;
pub(crate) mod pins;
mod plan;
mod prefetch;
mod rollout;
mod site;
mod sources;
mod storage_profile;
pub mod upgrade;

pub(crate) use self::bundle::{bundle_objects, configured_sources};
pub(crate) use self::changes::Change;
pub(crate) use self::fetch::Fetched;
pub(crate) use self::installers::assisted::namespace as assisted_namespace;
pub use self::installers::mirrors::TAG_MIRROR_SET;
pub(crate) use self::installers::mirrors::mirror_list;
pub use self::installers::probe;
pub(crate) use self::installers::virtualization::cannot_hotplug;
pub(crate) use self::installers::{Install, metallb, mirrors};
pub(crate) use self::ledger::{undo_all, undo_one};
pub(crate) use self::site::bypass_proxy_for_cluster;
pub(crate) use self::sources::declare_sources;
use crate::api::Kind;
use crate::client::{ApiError, Kube};

/// Any one object of a kind, in any namespace. There is none if the kind is not served.
async fn any<K: Kind>(kube: &Kube) -> Result<Option<K>, ApiError> {
    match kube.list::<K>("", "").await {
        Err(error) if error.is_not_found() => Ok(None),
        listed => Ok(listed?.pop()),
    }
}
