//! What identifies an object on the timeline.

use serde::{Deserialize, Serialize};

/// Which cluster an object lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Site {
    /// The cluster that runs the operators and the VMs.
    Management,
    /// The cluster that the VMs join.
    Hosted,
}

/// The identity of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[allow(missing_docs)]
pub struct Key {
    pub site: Site,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}
