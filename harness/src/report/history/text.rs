//! A history as a table for a terminal.

use super::RunHistory;
use super::trend::{FirstBad, Trend};
use crate::report::{Table, align, model_warning};
use crate::util::duration::brief_seconds;

pub(super) const COLUMNS: [&str; 7] = ["Scenario", "Runs", "Passed", "Flaked", "Errors", "Skipped", "Median"];

impl RunHistory {
    /// The history as plain text: a row for each scenario, and then the first bad run of each one that fails.
    pub fn plain(&self) -> String {
        let row = |trend: &Trend| {
            let slowest = trend.steps.iter().max_by(|one, other| one.seconds.median.total_cmp(&other.seconds.median));
            let slowest = slowest.map(|step| format!("{}: {}", brief_seconds(step.seconds.median), step.name));
            trend.cells().into_iter().chain([slowest.unwrap_or_default()]).collect()
        };
        let table = Table::new(COLUMNS.into_iter().chain(["Slowest step"]), self.scenarios.iter().map(row)).plain();
        let failures = self.scenarios.iter().filter_map(|trend| {
            let bad = trend.first_bad.as_ref()?;
            let changes = bad.changed.iter().map(|one| format!("  {}: {} → {}", one.component, one.from, one.to));
            Some(lines([format!("{} {}", trend.name, bad.since()), bad.comparison()].into_iter().chain(changes)))
        });
        let closing = lines([self.span()].into_iter().chain(model_warning(&self.models)));
        [table].into_iter().chain(failures).chain([closing]).collect::<Vec<_>>().join("\n\n")
    }

    /// How many runs are counted, of which kind, and over what time.
    pub(super) fn span(&self) -> String {
        let [first, last] = [0, self.runs - 1].map(|index| minute(self.counted[index].file.started));
        format!("{}: {}, from {first} to {last}", if self.rehearsal { "rehearsals" } else { "runs" }, self.runs)
    }
}

impl Trend {
    /// The scenario's cells under [`COLUMNS`].
    pub(super) fn cells(&self) -> [String; COLUMNS.len()] {
        [
            self.name.clone(),
            self.runs.to_string(),
            share(self.passed, self.runs),
            share(self.flaked, self.runs),
            self.errors.to_string(),
            self.skipped.to_string(),
            self.seconds.as_ref().map(|times| brief_seconds(times.median)).unwrap_or_default(),
        ]
    }
}

impl FirstBad {
    /// The rest of a sentence that begins with the scenario's name.
    pub(super) fn since(&self) -> String {
        let diagnosis = self.diagnosis.as_ref().map(|id| format!(", diagnosis {id}")).unwrap_or_default();
        format!("has failed since {} ({}, in {}{diagnosis})", self.run, minute(self.started), self.folder)
    }

    /// The line that introduces the changes.
    pub(super) fn comparison(&self) -> String {
        match &self.last_good {
            None => "it passed in none of these runs".into(),
            Some(good) if self.changed.is_empty() => format!("no recorded version differs from its last pass, {good}"),
            Some(good) => format!("changed after its last pass, {good}:"),
        }
    }
}

/// Joins lines. Control characters in them become spaces, so that a run's text cannot steer the terminal.
fn lines(lines: impl Iterator<Item = String>) -> String {
    align(&lines.map(|line| vec![line]).collect::<Vec<_>>())
}

/// A count with its percentage. Only none is 0%, and only all is 100%.
pub(super) fn share(part: usize, whole: usize) -> String {
    match part {
        0 => "0".into(),
        _ if part == whole => format!("{part} (100%)"),
        _ => format!("{part} ({:.1}%)", (100.0 * part as f64 / whole as f64).clamp(0.1, 99.9)),
    }
}

pub(super) fn minute(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
