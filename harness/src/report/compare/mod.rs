//! What changed between runs, and whether that is a regression.

#[cfg(test)]
mod tests;
mod timing;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::CaseResult;
use crate::config::ConfigError;
use crate::image::ImageReference;
use crate::report::Table;
use crate::report::run_json::{CaseRecord, RunFile};
use crate::timeline::Source;
use crate::types::Verdict;

/// The version of the JSON that a comparison prints.
const FORMAT: u32 = 1;

/// A candidate against its base.
#[derive(Debug, Serialize)]
pub struct Comparison {
    format: u32,
    base: Vec<String>,
    candidate: String,
    /// The candidate's verdict.
    verdict: Verdict,
    /// The candidate's components that were models.
    models: Vec<String>,
    regressions: usize,
    findings: Vec<Difference>,
}

#[derive(Debug, Serialize)]
struct Difference {
    kind: Kind,
    regression: bool,
    subject: String,
    base: String,
    candidate: String,
}

/// The kinds of change, with the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Kind {
    NewlyFailing,
    NewCause,
    CutShort,
    NoLongerRun,
    NoLongerReal,
    Slower,
    SlowerComponent,
    StillFailing,
    Flaky,
    NearBudget,
    Fixed,
    Version,
    Digest,
}

impl Difference {
    fn new(kind: Kind, subject: impl Into<String>, base: impl Into<String>, candidate: impl Into<String>) -> Self {
        Self {
            kind,
            regression: kind <= Kind::Slower,
            subject: subject.into(),
            base: base.into(),
            candidate: candidate.into(),
        }
    }
}

impl Comparison {
    /// Compares run folders. Versions are those of the last base; results and times come from them all.
    pub fn of(bases: &[PathBuf], candidate: &Path) -> Result<Self, ConfigError> {
        let bases = bases.iter().map(|base| RunFile::read(base)).collect::<Result<Vec<_>, _>>()?;
        let candidate = RunFile::read(candidate)?;
        let mut findings = results(&bases, &candidate);
        findings.extend(cut_short(&bases, &candidate));
        findings.extend(timing::findings(&bases, &candidate));
        findings.extend(timing::slower_components(&bases, &candidate));
        findings.extend(bases.last().into_iter().flat_map(|base| versions(base, &candidate)));
        findings.sort_by_key(|finding| finding.kind);
        let models = candidate.components().filter(|component| component.source == Source::Model);
        Ok(Self {
            format: FORMAT,
            base: bases.into_iter().map(|base| base.id).collect(),
            verdict: candidate.verdict,
            models: models.map(|component| component.name.clone()).collect(),
            candidate: candidate.id,
            regressions: findings.iter().filter(|finding| finding.regression).count(),
            findings,
        })
    }

    /// Whether something fails, is slower or is no longer proved.
    pub fn has_regression(&self) -> bool {
        self.regressions > 0
    }

    /// The comparison as plain text, for a terminal.
    pub fn plain(&self) -> String {
        self.text(Table::plain)
    }

    /// The comparison as Markdown, for a pull request or a pipeline's page.
    pub fn markdown(&self) -> String {
        self.text(Table::markdown)
    }

    fn text(&self, render: fn(&Table) -> String) -> String {
        let row = |finding: &Difference| {
            let kind =
                if finding.regression { finding.kind.to_string().to_uppercase() } else { finding.kind.to_string() };
            vec![kind, finding.subject.clone(), finding.base.clone(), finding.candidate.clone()]
        };
        let table = (!self.findings.is_empty())
            .then(|| render(&Table::new(["Change", "Of", "Base", "Candidate"], self.findings.iter().map(row))));
        let outcome = format!(
            "regressions: {} ({} against {}); the candidate's verdict: {}",
            self.regressions,
            self.candidate,
            self.base.join(", "),
            self.verdict
        );
        let models = crate::report::model_warning(&self.models);
        table.into_iter().chain([outcome]).chain(models).collect::<Vec<_>>().join("\n\n")
    }
}

fn results(bases: &[RunFile], candidate: &RunFile) -> Vec<Difference> {
    let mut names: Vec<_> = candidate.cases().map(|case| &case.name).collect();
    let dropped: BTreeSet<_> = bases
        .iter()
        .flat_map(|base| &base.scenarios)
        .map(|case| &case.name)
        .filter(|name| !names.contains(name))
        .collect();
    names.extend(dropped);
    let compare = |name: &String| {
        let before: Vec<_> = bases.iter().flat_map(RunFile::cases).filter(|case| case.name == *name).collect();
        let now = candidate.cases().find(|case| case.name == *name);
        let passes = before.iter().filter(|case| case.result == CaseResult::Passed).count();
        let has_failed = before.iter().any(|case| matches!(case.result, CaseResult::Failed | CaseResult::Error));
        let new_cause = now.and_then(|now| with_new_cause(now, &before));
        let kind = match now.map(|case| (case.result, case.earlier.len())) {
            // An error in the base says nothing about the product, so a failure in the candidate still counts as new.
            Some((result @ (CaseResult::Failed | CaseResult::Error), _))
                if passes == 0 && before.iter().any(|case| case.result == result) =>
            {
                if let Some(attempt) = new_cause {
                    let known: BTreeSet<_> = before.iter().map(|case| outcome(Some(case))).collect();
                    let known = known.into_iter().collect::<Vec<_>>().join("; ");
                    return Some(Difference::new(Kind::NewCause, name, known, outcome(Some(attempt))));
                }
                Kind::StillFailing
            }
            Some((CaseResult::Failed | CaseResult::Error, _)) => Kind::NewlyFailing,
            Some((CaseResult::Passed, 1..)) => Kind::Flaky,
            Some((CaseResult::Passed, _)) if passes == 0 && has_failed => Kind::Fixed,
            None | Some((CaseResult::Skipped | CaseResult::NotRun, _)) if passes > 0 || has_failed => Kind::NoLongerRun,
            _ => return None,
        };
        let base = if before.len() > 1 {
            format!("passed {passes} of {}", before.len())
        } else {
            outcome(before.first().copied())
        };
        Some(Difference::new(kind, name, base, outcome(now)))
    };
    names.into_iter().filter_map(compare).collect()
}

/// The try of a case that failed in a way that no try in the bases did. An error that a retry got past does not count.
fn with_new_cause<'a>(now: &'a CaseRecord, before: &[&CaseRecord]) -> Option<&'a CaseRecord> {
    let is_known = |attempt: &CaseRecord| {
        let mut known = before.iter().flat_map(|case| case.tries());
        known.any(|known| known.result == attempt.result && known.signature() == attempt.signature())
    };
    let failed_tries = now.earlier.iter().filter(|attempt| attempt.result == CaseResult::Failed);
    [now].into_iter().chain(failed_tries).find(|attempt| !is_known(attempt))
}

/// Reports an interrupted candidate, which may have passed every case and then been killed before its clean-up.
fn cut_short(bases: &[RunFile], candidate: &RunFile) -> Option<Difference> {
    let now = format!("interrupted by {}", candidate.cut_short_by()?);
    Some(match bases.iter().any(|base| base.cut_short_by().is_none()) {
        true => Difference::new(Kind::CutShort, "the run", "finished", now),
        false => Difference::new(Kind::StillFailing, "the run", "interrupted", now),
    })
}

fn outcome(case: Option<&CaseRecord>) -> String {
    let Some(case) = case else { return "not selected".into() };
    match case.signature() {
        Some(cause) => format!("{}: {cause}", case.result),
        None if case.earlier.is_empty() => case.result.to_string(),
        None => format!("{} on try {}", case.result, case.earlier.len() + 1),
    }
}

fn versions(base: &RunFile, candidate: &RunFile) -> Vec<Difference> {
    let mut facts = BTreeMap::<(Kind, String), [Vec<String>; 2]>::new();
    for (side, run) in [base, candidate].into_iter().enumerate() {
        let mut note = |kind, subject: &str, value: &str| {
            facts.entry((kind, subject.to_owned())).or_default()[side].push(value.trim().to_owned())
        };
        run.components().for_each(|one| note(Kind::Version, &one.name, &format!("{} {}", one.source, one.version)));
        run.observed
            .csvs
            .iter()
            .for_each(|csv| note(Kind::Version, &format!("CSV {}", csv.split('.').next().unwrap_or(csv)), csv));
        run.observed.hosted_release.iter().for_each(|release| note(Kind::Version, "hosted release", release));
        run.observed.node_os.iter().for_each(|system| note(Kind::Version, "node OS", system));
        run.gaps.iter().for_each(|gap| note(Kind::Version, &format!("known gap {}", gap.name), &gap.component));
        for (image, ran) in &run.observed.images {
            note(
                Kind::Digest,
                ImageReference::split(image).repository,
                ImageReference::split(ran).digest.unwrap_or(ran),
            );
        }
    }
    let show = |values: Vec<String>| if values.is_empty() { "none".into() } else { values.join(", ") };
    let changed =
        facts.into_iter().filter(|(_, [before, now])| before != now).map(|((kind, subject), [before, now])| {
            let source =
                |run: &RunFile| run.components().find(|one| one.name == subject).map(|one| one.source == Source::Model);
            let kind =
                if (source(base), source(candidate)) == (Some(false), Some(true)) { Kind::NoLongerReal } else { kind };
            Difference::new(kind, subject, show(before), show(now))
        });
    changed.collect()
}
