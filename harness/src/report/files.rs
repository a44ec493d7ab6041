//! Writes a run's reports into its folder.

use std::io;
use std::path::Path;

use super::run_json::{self, RunFile};
use super::{ReportData, html, junit};
use crate::files::{Access, write_atomically};
use crate::redact::Redactor;

/// Makes the text of one report, with secrets masked.
type Render = fn(&ReportData, &Redactor) -> io::Result<String>;

/// Each report's file name and renderer. A new format needs only a row here.
const REPORTS: [(&str, Render); 3] = [
    (junit::FILE, |data, redactor| junit::render(&[("", &data.summary)], redactor)),
    (run_json::FILE, render_json),
    (html::FILE, html::render),
];

fn render_json(data: &ReportData, redactor: &Redactor) -> io::Result<String> {
    let json = serde_json::to_string_pretty(&RunFile::of(&data.summary))? + "\n";
    Ok(redactor.apply(&json))
}

impl ReportData {
    /// The names of the files that [`ReportData::write`] writes.
    pub(crate) fn files() -> [&'static str; REPORTS.len()] {
        REPORTS.map(|(name, _)| name)
    }

    /// Writes `junit.xml`, `run.json` and `report.html` into `out`.
    pub fn write(&self, out: &Path, redactor: &Redactor) -> io::Result<()> {
        for (name, render) in REPORTS {
            write_atomically(&out.join(name), &render(self, redactor)?, Access::Everyone)?;
        }
        Ok(())
    }
}
