//! The releases that this build installs unless config names others.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Failure, Outcome};

/// One entry of `kind/versions.yaml`.
pub(crate) fn pinned<T: serde::de::DeserializeOwned + Default>(name: &str) -> Outcome<T> {
    let mut entries: BTreeMap<String, Value> =
        serde_saphyr::from_str(bootproof_fixtures::VERSIONS).map_err(Failure::error)?;
    entries.remove(name).map_or_else(|| Ok(T::default()), serde_json::from_value).map_err(Failure::error)
}
