//! Writes a run's reports into its folder.

use std::io;
use std::path::Path;

use super::run_json::{self, RunFile};
use super::{Account, html, junit};
use crate::files::{Access, write_atomically};
use crate::redact::Redactor;

impl Account {
    /// What [`Account::write`] writes.
    pub(crate) const FILES: [&str; 3] = [junit::FILE, run_json::FILE, html::FILE];

    /// Writes `junit.xml`, `run.json` and `report.html` into `out`.
    pub fn write(&self, out: &Path, redactor: &Redactor) -> io::Result<()> {
        let save = |name, content: &str| write_atomically(&out.join(name), content, Access::Everyone);
        save(junit::FILE, &junit::render(&[("", &self.summary)], redactor)?)?;
        save(run_json::FILE, &redactor.apply(&(serde_json::to_string_pretty(&RunFile::of(&self.summary))? + "\n")))?;
        save(html::FILE, &html::render(self, redactor)?)
    }
}
