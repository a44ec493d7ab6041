//! Renders a run's summary for the terminal and as Markdown.

use std::io::Write;
use std::path::Path;

use super::{Objection, Summary};
use crate::timeline::CaseKind;
use crate::util::duration::brief_seconds;

impl Summary {
    /// The last lines of a run: its critical path, notes, objections, the verdict, and any stand-ins and models.
    pub fn closing_lines(&self) -> Vec<String> {
        let mut lines = [Vec::from_iter(self.critical_path.line()), self.notes(), self.objection_lines()].concat();
        if !self.tally().is_empty() {
            lines.push(format!("verdict: {}", self.headline()));
        }
        lines.extend(self.programs.iter().map(|(component, real)| format!("real {component}: {}", real.version())));
        lines.extend(self.stand_in_warning());
        lines.extend(model_warning(&self.models()));
        lines
    }

    fn headline(&self) -> String {
        format!("{} ({}){}", self.verdict(), self.tally(), self.shortfall())
    }

    /// The words that follow a verdict which is lower than required, so that the verdict does not look like a pass.
    pub(crate) fn shortfall(&self) -> String {
        let missed = self.required.filter(|_| Objection::to_verdict(self.verdict(), self.required).is_some());
        missed.map(|required| format!(", but {required} is required")).unwrap_or_default()
    }

    pub(super) fn objection_lines(&self) -> Vec<String> {
        self.decision().objections.iter().flat_map(|objection| objection.message.lines().map(str::to_owned)).collect()
    }

    fn stand_in_warning(&self) -> Option<String> {
        let with_stand_ins = self.programs.iter().filter(|(_, real)| !real.stand_ins.is_empty());
        let lists: Vec<_> =
            with_stand_ins.map(|(component, real)| format!("{} ({component})", real.stand_ins.join(", "))).collect();
        (!lists.is_empty()).then(|| format!("stand-ins, not the real programs: {}", lists.join("; ")))
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let gaps =
            self.gaps.iter().map(|gap| format!("known gap of {}: {}: {}", gap.component, gap.name, gap.description));
        let remarks = self.cases.iter().filter_map(|case| Some(format!("{}: {}", case.name, case.remark()?)));
        gaps.chain(remarks).collect()
    }
}

pub(crate) fn model_warning(models: &[impl std::borrow::Borrow<str>]) -> Option<String> {
    (!models.is_empty()).then(|| format!("models, not the real operators: {}", models.join(", ")))
}

/// The summary for a pipeline's page.
pub(crate) fn markdown(summary: &Summary) -> String {
    let mut parts = vec![format!("## bootproof: {}", summary.headline())];
    let warnings = model_warning(&summary.models()).into_iter().chain(summary.stand_in_warning());
    parts.extend(warnings.map(|warning| format!("**{}**", escape(&warning))));
    parts
        .extend([summary.objection_lines(), summary.notes()].concat().iter().map(|note| format!("- {}", escape(note))));
    let shown = summary.cases.iter().filter(|case| case.kind == CaseKind::Scenario || case.went_wrong());
    let cases = shown.map(|case| {
        let cause =
            case.diagnosis.as_ref().map(|found| format!("{} ({}): {}", found.id, found.component, found.message));
        let why = cause.or_else(|| Some(case.failure.as_ref()?.summary.clone())).unwrap_or_default();
        vec![case.name.clone(), case.result().to_string(), brief_seconds(case.seconds), why]
    });
    parts.push(Table::new(["Case", "Result", "Time", "Why"], cases).markdown());
    parts.extend(summary.critical_path.line().map(|line| escape(&line)));
    let components =
        summary.components.iter().map(|one| vec![one.name.clone(), one.source.to_string(), one.version.clone()]);
    parts.push(Table::new(["Component", "Source", "Version"], components).markdown());
    parts.join("\n\n")
}

/// Appends to a file that other steps of a pipeline also write. A failure to write does not fail the run, since the
/// reports hold the same facts.
pub fn append(path: &Path, text: &str) {
    let appended =
        std::fs::File::options().create(true).append(true).open(path).and_then(|mut file| writeln!(file, "{text}\n"));
    if let Err(cause) = appended {
        tracing::warn!("cannot add the summary to {}: {cause}", path.display());
    }
}

/// Rows of text under a header.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn new(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        Self(std::iter::once(header.into_iter().map(Into::into).collect()).chain(rows).collect())
    }

    pub(crate) fn plain(&self) -> String {
        align(&self.0)
    }

    pub(crate) fn markdown(&self) -> String {
        let line =
            |row: &Vec<String>| row.iter().fold("|".to_owned(), |line, cell| format!("{line} {} |", escape(cell)));
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.insert(1, format!("|{}", " --- |".repeat(self.0[0].len())));
        lines.join("\n")
    }
}

/// Rows of equal length as lines, with each column as wide as its longest cell.
pub fn align(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{:1$}  ", cell.replace(char::is_control, " "), width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Escapes Markdown, so that text from a cluster is shown literally.
fn escape(text: &str) -> String {
    let escaped = |letter: char| match letter {
        _ if letter.is_control() => " ".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    text.chars().map(escaped).collect()
}
