//! Settings for runs in a pipeline.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How JUnit tells of a scenario that failed and then passed. No one form suits every reader.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::EnumString,
    strum::VariantNames,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum FlakeFormat {
    /// A failing and a passing case of one name.
    #[default]
    Prow,
    /// A passing case with a `flakyFailure`.
    Jenkins,
    /// A passing case with the failures in its output.
    Gitlab,
}

/// One part of a run that is split over machines, written as `2/3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct Shard {
    /// Which part, from 1.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Shard {
    /// Whether the scenario at that place in the selection is this shard's.
    pub(crate) fn has(self, place: usize) -> bool {
        place % self.count + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |(index, count): (&str, &str)| {
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let shard = text.split_once('/').and_then(read).filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or_else(|| format!("{text:?} is not a shard: write I/N with I from 1 to N, as in 2/3"))
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl super::Config {
    /// The name in `junitSuite`. A pipeline passes a variable that has no value as an empty one, which names no suite.
    pub(crate) fn junit_suite_name(&self) -> Option<String> {
        self.junit_suite.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned)
    }
}
