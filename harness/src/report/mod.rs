//! Turns a timeline into a verdict, and into what people and CI systems read.

pub mod attest;
mod change;
pub mod compare;
mod critical_path;
mod data;
mod decision;
mod explain;
mod files;
pub mod history;
mod html;
pub(crate) mod junit;
pub(crate) mod known_failures;
mod lanes;
mod merge;
mod observed;
pub mod out;
mod progress;
pub(crate) mod run_json;
pub(crate) mod signature;
mod summarizer;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod versions;

pub use self::data::ReportData;
pub use self::decision::{Decision, Objection};
pub use self::merge::{merge, merge_requiring};
pub use self::observed::Observed;
pub use self::progress::progress_bars;
pub(crate) use self::progress::{say, show_end, show_progress};
pub use self::run_json::Unfinished;
pub use self::summary::{Case, Step, Summary};
pub(crate) use self::text::{Table, markdown, model_warning};
pub use self::text::{align, append};
pub use crate::types::Verdict;

/// The former name of [`ReportData`].
#[deprecated = "renamed to `ReportData`"]
pub type Account = ReportData;

/// The JSON Schemas of `run.json`, of a line of `events.jsonl` and of the config, each with its file's name.
pub fn schemas() -> [(&'static str, serde_json::Value); 3] {
    [
        ("run.schema.json", schemars::schema_for!(run_json::RunFile).into()),
        ("events.schema.json", schemars::schema_for!(crate::timeline::Entry).into()),
        ("config.schema.json", schemars::schema_for!(crate::config::Config).into()),
    ]
}
