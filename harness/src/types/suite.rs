//! The groups of scenarios.

use serde::{Deserialize, Serialize};

/// A group of scenarios.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Suite {
    /// What `conformant` rests on.
    Core,
    /// Everything else.
    Extended,
}

/// The value of `--suite`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Suites {
    Core,
    Extended,
    All,
}

impl Suites {
    pub(crate) fn includes(self, suite: Suite) -> bool {
        matches!((self, suite), (Self::All, _) | (Self::Core, Suite::Core) | (Self::Extended, Suite::Extended))
    }
}
