//! Runs combinations of versions, each in a folder of its own, and sums them up.

mod inputs;
mod plan;

use std::path::{Path, PathBuf};
use std::time::Instant;

use futures::FutureExt;
use sha2::{Digest, Sha256};

use self::plan::Cell;
pub use self::plan::Matrix;
use crate::cluster::StateFolder;
use crate::config::{Config, ConfigError, Span};
use crate::files::{Access, read_text, write_atomically};
use crate::redact::{Redactor, mask};
use crate::report::{Case, ReportData, Summary, Table, append, junit};
use crate::runner::{Interrupts, Providers, Runner, say};
use crate::timeline::{CaseKind, JOURNAL, RunInfo};
use crate::types::{Exit, Verdict};
use crate::{Error, Failure, Scenario};

/// Written into a cell's folder once it has a result that a later call can keep.
const DONE: &str = "cell.json";
const FORMAT: u32 = 1;

/// What the cells have in common.
pub struct Sweep<'a> {
    /// The config that each cell starts from. Its `out` is the matrix's folder.
    pub config: Config,
    /// Every scenario.
    pub catalog: &'a [Scenario],
    /// The scenarios that each cell runs.
    pub selected: Vec<Scenario>,
    /// The command that repeats the matrix.
    pub command: String,
    /// Where the clusters come from.
    pub providers: Providers,
    /// Whether to rerun the cells that already have a result.
    pub is_fresh: bool,
}

impl Sweep<'_> {
    /// Runs each cell that has no result yet. Returns the grid, and the worst exit.
    pub async fn run(&self, matrix: &Matrix) -> Result<(String, Exit), ConfigError> {
        let out = self
            .config
            .out
            .as_deref()
            .ok_or_else(|| ConfigError("a matrix needs a folder in which to resume: give `--out DIR`".into()))?;
        let (cells, mut summaries, mut signal) = (matrix.cells(&self.config)?, Vec::new(), None);
        let _folder = crate::out::OutFolder::for_matrix(out)?;
        let mut interrupts = Interrupts::listen()?;
        let started = Instant::now();
        for (number, cell) in (1..).zip(&cells) {
            // The receipt is taken before the run, so that a file which changes during the run counts as changed.
            let receipt = self.receipt(cell);
            let time_left = self.config.deadline.map(|deadline| Span(deadline.0.saturating_sub(started.elapsed())));
            signal = signal.or_else(|| interrupts.next().now_or_never().map(Exit::from));
            let (folder, label) = (out.join(cell.folder()), cell.label());
            let summary = if let Some(summary) = self.kept(&folder, &receipt) {
                say(&format!("cell {number} of {}, {label}: kept from an earlier call", cells.len()));
                summary
            } else if signal.is_some() {
                not_set_up("the matrix was interrupted before this cell")
            } else if time_left.is_some_and(|left| left.0.is_zero()) {
                not_set_up("the deadline passed before this cell")
            } else {
                say(&format!("cell {number} of {}, {label}", cells.len()));
                let ran = self.run_cell(cell, &folder, &receipt, time_left).await;
                signal = ran
                    .as_ref()
                    .ok()
                    .map(|(exit, _)| *exit)
                    .filter(|exit| matches!(exit, Exit::Interrupted | Exit::Terminated));
                ran.inspect_err(|error| say(&format!("error: {error}"))).map_or_else(not_set_up, |(_, summary)| summary)
            };
            let cluster = Some(summary.info.cluster.clone()).filter(|cluster| !cluster.is_empty());
            let cluster = cluster.unwrap_or_else(|| cell.config.cluster.unwrap_or_default().to_string());
            let info = RunInfo { cluster, junit_suite: self.config.junit_suite_name(), ..summary.info };
            summaries.push(Summary { info, required: self.config.require, ..summary });
        }

        let (grid, labels): (_, Vec<_>) = (self.grid(&cells, &summaries), cells.iter().map(Cell::label).collect());
        let has_models = summaries.iter().any(|summary| !summary.models().is_empty());
        let note = if has_models { "\n\nSome components were models, not the real operators." } else { "" };
        let (markdown, runs): (_, Vec<_>) =
            (mask(&grid.markdown()) + note + "\n", labels.iter().map(String::as_str).zip(&summaries).collect());
        let written = junit::render(&runs, &Redactor::default())
            .and_then(|xml| write_atomically(&out.join(junit::FILE), &xml, Access::Everyone));
        let written = written.and_then(|()| write_atomically(&out.join("matrix.md"), &markdown, Access::Everyone));
        // The cells have run, so the grid is still returned.
        let unwritten = written.err().map(|cause| Error::unwritable(out, &cause));
        unwritten.iter().for_each(|error| say(&format!("error: {error}")));
        self.config.step_summary.iter().for_each(|path| append(path, &markdown));
        // A failure of the product says more than a cell that could not be set up.
        let worst =
            summaries.iter().map(Summary::verdict).min_by_key(|verdict| (*verdict != Verdict::Failed, *verdict));
        let judged = Exit::judge(worst.unwrap_or(Verdict::Error), self.config.require);
        Ok((grid.plain() + note, signal.or(unwritten.map(|error| error.exit())).unwrap_or(judged)))
    }

    async fn run_cell(
        &self,
        cell: &Cell,
        folder: &Path,
        receipt: &str,
        deadline: Option<Span>,
    ) -> Result<(Exit, Summary), Error> {
        // On a cluster that is up, a cell would report settings that it never ran with.
        if let Some(state) = &self.config.state
            && StateFolder::new(state).read()?.is_some()
        {
            return Err(ConfigError(format!(
                "{} names a cluster, and each cell needs its own: remove it with `bootproof down`, or drop `--state`",
                state.display()
            ))
            .into());
        }
        let _ = std::fs::remove_file(folder.join(DONE));
        let config = Config {
            out: Some(folder.to_owned()),
            step_summary: None,
            require: None,
            // Sippy would join the cells' files, so only the matrix's own file has the suite that it imports.
            junit_suite: None,
            deadline,
            ..cell.config.clone()
        };
        let exit = Runner::new(config, self.catalog, self.selected.clone(), self.command.clone(), self.providers)?
            .run()
            .await?;
        // Read the summary from the journal, in which the secrets are masked.
        let summary = ReportData::read(folder)?.summary;
        if summary.verdict() != Verdict::Error && summary.interrupted.is_none() {
            let unwritable =
                |cause| Error::Environment(format!("cannot write to {}: {cause}; free some space", folder.display()));
            write_atomically(&folder.join(DONE), receipt, Access::Everyone).map_err(unwritable)?;
        }
        Ok((exit, summary))
    }

    fn kept(&self, folder: &Path, receipt: &str) -> Option<Summary> {
        let is_done =
            !self.is_fresh && folder.join(JOURNAL).exists() && read_text(&folder.join(DONE), 1 << 20).ok()? == receipt;
        is_done.then(|| Some(ReportData::read(folder).ok()?.summary))?
    }

    /// What must be unchanged for a cell's result to be kept: the settings, the scenarios and the input files.
    fn receipt(&self, cell: &Cell) -> String {
        let config = Config {
            out: None,
            reports: PathBuf::new(),
            state: None,
            step_summary: None,
            require: None,
            junit_suite: None,
            deadline: None,
            pause_on_failure: false,
            pause_before: Vec::new(),
            ..cell.config.clone()
        };
        let names: Vec<_> = self.selected.iter().map(|scenario| scenario.name).collect();
        let written: Vec<_> =
            [&self.config.out, &self.config.state].into_iter().flatten().map(PathBuf::as_path).collect();
        let files = inputs::digest(&config, &written);
        let settings = format!("{} {config:?} {names:?} {files}", env!("CARGO_PKG_VERSION"));
        let settings = hex::encode(Sha256::digest(settings));
        let receipt = serde_json::json!({"format": FORMAT, "values": cell.values, "settings": settings});
        Redactor::default().apply(&format!("{receipt:#}\n"))
    }

    fn grid(&self, cells: &[Cell], summaries: &[Summary]) -> Table {
        let names = || self.selected.iter().map(|scenario| scenario.name);
        let axes =
            cells.iter().take(1).flat_map(|cell| cell.values.keys()).map(|key| {
                key.trim_start_matches("install.").trim_start_matches("versions.").trim_start_matches("local.")
            });
        let row = |(cell, summary): (&Cell, &Summary)| {
            let result = |name| {
                summary.cases_of(CaseKind::Scenario).find(|case| case.name == name).map_or("not-run".into(), |case| {
                    match case {
                        _ if case.is_flaky() => "flaky".into(),
                        _ if case.is_excused() => "known".into(),
                        _ => case.result().to_string(),
                    }
                })
            };
            let why = summary
                .cases
                .iter()
                .find(|case| case.went_wrong())
                .map(|case| case.diagnosis.as_ref().map_or_else(|| case.name.clone(), |found| found.id.to_owned()));
            cell.values
                .values()
                .cloned()
                .chain([format!("{}{}", summary.verdict(), summary.shortfall())])
                .chain(names().map(result))
                .chain([why.unwrap_or_default()])
                .collect()
        };
        Table::new(axes.chain(["verdict"]).chain(names()).chain(["why"]), cells.iter().zip(summaries).map(row))
    }
}

impl Cell {
    fn label(&self) -> String {
        self.values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// The name of the cell's folder. It ends in a digest, since shortening the values can make two cells look alike.
    fn folder(&self) -> String {
        let words =
            self.values.values().map(|value| value.rsplit('/').next().unwrap_or(value)).collect::<Vec<_>>().join("_");
        let safe: String = words
            .replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "-")
            .chars()
            .take(80)
            .collect();
        format!("{safe}-{}", &hex::encode(Sha256::digest(self.label()))[..6])
    }
}

fn not_set_up(cause: impl std::fmt::Display) -> Summary {
    Summary {
        cases: vec![Case::unfinished("set up cell", CaseKind::Setup, 0.0, Failure::error(cause))],
        ..Summary::default()
    }
}
