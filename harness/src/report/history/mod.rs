//! `bootproof history`: how each scenario has fared over many runs.

mod folders;
mod page;
#[cfg(test)]
mod tests;
mod text;
mod trend;

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::folders::Run;
use self::trend::Trend;
use super::out::{HISTORY_JSON, HISTORY_PAGE};
use crate::config::ConfigError;
use crate::files::{Access, write_atomically};

/// The version of the JSON of a history.
const FORMAT: u32 = 1;

/// The rates, times and first bad run of each scenario. It covers real runs or rehearsals, and never both.
#[derive(Serialize)]
pub struct RunHistory {
    format: u32,
    /// How many runs are counted.
    runs: usize,
    /// Whether the counted runs are rehearsals.
    rehearsal: bool,
    /// The components that were models in any counted run.
    models: Vec<String>,
    /// How many runs of the other kind were found, and are not counted.
    other_runs: usize,
    /// The folders that could not be read.
    damaged: Vec<String>,
    scenarios: Vec<Trend>,
    /// For each damaged folder, a line that says why it is left out.
    #[serde(skip)]
    complaints: Vec<String>,
    /// The counted runs, oldest first. There is at least one.
    #[serde(skip)]
    counted: Vec<Run>,
}

impl RunHistory {
    /// Reads the runs in and below `folders`.
    ///
    /// It counts the real runs. It counts the rehearsals instead if `wants_rehearsals`, or if there is no real run.
    pub fn of(folders: &[PathBuf], wants_rehearsals: bool) -> Result<Self, ConfigError> {
        let found = folders::read(folders)?;
        let complaints: Vec<_> = found
            .damaged
            .iter()
            .map(|(folder, cause)| format!("left out {}: {cause}", folder.display()).replace(char::is_control, " "))
            .collect();
        let (rehearsals, real): (Vec<_>, Vec<_>) = found.runs.into_iter().partition(|run| run.file.is_rehearsal());
        let rehearsal = wants_rehearsals || real.is_empty();
        let (counted, others) = if rehearsal { (rehearsals, real) } else { (real, rehearsals) };
        if counted.is_empty() {
            let cause = match others.is_empty() {
                true => "no run could be read: give the folders of runs, or a folder that holds them",
                false => "none of the runs is a rehearsal: drop `--rehearsals`",
            };
            return Err(ConfigError([vec![cause.to_owned()], complaints].concat().join("\n")));
        }
        let models: std::collections::BTreeSet<_> = counted.iter().flat_map(|run| run.file.models()).collect();
        Ok(Self {
            format: FORMAT,
            runs: counted.len(),
            rehearsal,
            models: models.into_iter().map(str::to_owned).collect(),
            other_runs: others.len(),
            damaged: found.damaged.keys().map(|folder| folder.display().to_string()).collect(),
            scenarios: Trend::of_each_scenario(&counted),
            complaints,
            counted,
        })
    }

    /// A line for each damaged folder, and one for the runs of the kind that is not counted.
    pub fn omissions(&self) -> Vec<String> {
        let others = (self.other_runs > 0).then(|| match self.rehearsal {
            true => format!("real runs left out: {}; drop `--rehearsals` to see them", self.other_runs),
            false => format!("rehearsals left out: {}; give `--rehearsals` to see them", self.other_runs),
        });
        self.complaints.iter().cloned().chain(others).collect()
    }

    /// Writes `history.json` and `history.html` into `out`, and returns the path of the page.
    pub fn write(&self, out: &Path) -> io::Result<PathBuf> {
        write_atomically(&out.join(HISTORY_JSON), &(serde_json::to_string_pretty(self)? + "\n"), Access::Everyone)?;
        let page = out.join(HISTORY_PAGE);
        write_atomically(&page, &page::render(self)?, Access::Everyone).map(|()| page)
    }
}
