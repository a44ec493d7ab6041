//! Turns a timeline into a verdict, and into what people and CI systems read.

mod explain;
mod junit;
mod observed;
mod progress;
mod run_json;
mod summary;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

pub use self::observed::Observed;
pub use self::progress::progress_bars;
pub(crate) use self::progress::show_progress;
pub use self::summary::{Case, Step, Summary, Verdict};
pub(crate) use self::summary::{is_named_in, subjects_of};
use crate::files::{Access, write_atomically};
use crate::redact::Redactor;

/// Writes `junit.xml` and `run.json` into `out`.
pub(crate) fn write(summary: &Summary, out: &Path, redactor: &Redactor) -> io::Result<()> {
    for (name, content) in [("junit.xml", junit::render(summary)?), ("run.json", run_json::render(summary)?)] {
        write_atomically(&out.join(name), &redactor.apply(&content), Access::Everyone)?;
    }
    Ok(())
}
