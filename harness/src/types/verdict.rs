//! How far a run can be trusted.

use serde::{Deserialize, Serialize};

/// How far a run can be trusted, from least to most.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// The environment broke, or the run was interrupted.
    Error,
    /// A scenario or the clean-up failed.
    Failed,
    /// Nothing failed, but some component was a model or ran in the lab.
    Rehearsal,
    /// Nothing failed and nothing was a model, but a core scenario did not run.
    Partial,
    /// Every core scenario passed, and nothing was a model.
    Conformant,
}
