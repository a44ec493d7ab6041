//! What a run came to. Every report is a rendering of this, and none works out a verdict of its own.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Observed;
use super::explain::explain;
use crate::diagnosis::{Blame, Diagnosis, diagnose};
use crate::timeline::{CaseKind, Component, Event, History, Mark, RunInfo, Source, Subject};
use crate::{CaseResult, Failure, Suite};

/// How far a run can be trusted, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// The environment broke, or the run was interrupted.
    Error,
    /// A scenario or the clean-up failed.
    Failed,
    /// Nothing failed, but some component was a model.
    Rehearsal,
    /// Nothing failed and nothing was a model, but a core scenario did not run.
    Partial,
    /// Every core scenario passed, and nothing was a model.
    Conformant,
}

/// A run's results.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What it set out to do.
    pub info: RunInfo,
    /// How long it has taken.
    pub seconds: f64,
    /// What played each component.
    pub components: Vec<Component>,
    /// The known gaps that they were found to have.
    pub gaps: Vec<crate::timeline::KnownGap>,
    /// The set-up, every selected scenario, and the clean-up.
    pub cases: Vec<Case>,
    /// Versions and image digests, as the cluster showed them.
    pub observed: Observed,
    /// What it could not remove.
    pub leftovers: Vec<String>,
    /// The signal that cut it short.
    pub interrupted: Option<String>,
}

/// A scenario, or a part of the set-up or the clean-up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Its name.
    pub name: String,
    /// Its phase.
    pub kind: CaseKind,
    /// Seconds into the run at which it began.
    pub started: f64,
    /// How long it took.
    pub seconds: f64,
    /// Its steps, in the order they began.
    pub steps: Vec<Step>,
    /// Why it did not pass.
    pub failure: Option<Failure>,
    /// The cause, if a rule found it.
    pub diagnosis: Option<Diagnosis>,
    /// The whole account of a failure or an error.
    pub explanation: String,
}

/// One timed action or assertion.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Its goal.
    pub name: String,
    /// The time that it used.
    pub seconds: f64,
    /// The name of its budget.
    pub budget: String,
    /// The time that it had.
    pub budget_seconds: f64,
    /// False if it failed, or was abandoned because another did.
    pub passed: bool,
}

impl Case {
    fn unfinished(name: &str, kind: CaseKind, started: f64, failure: Failure) -> Self {
        let explanation = format!("{name}: {failure}");
        Self {
            name: name.to_owned(),
            kind,
            started,
            seconds: 0.0,
            steps: Vec::new(),
            failure: Some(failure),
            diagnosis: None,
            explanation,
        }
    }

    /// How it ended.
    pub fn result(&self) -> CaseResult {
        self.failure.as_ref().map_or(CaseResult::Passed, |failure| failure.result)
    }

    /// Whether it failed or had an error.
    pub fn went_wrong(&self) -> bool {
        matches!(self.result(), CaseResult::Failed | CaseResult::Error)
    }
}

impl Summary {
    /// Sums up a history, finished or not.
    pub fn of(history: &History) -> Self {
        let (mut run, mut steps) = (Self::default(), HashMap::new());
        for entry in history.entries() {
            run.seconds = entry.at;
            match &entry.event {
                Event::RunStarted(info) => run.info = info.clone(),
                Event::Component(component) => {
                    run.components.retain(|known| known.name != component.name);
                    run.components.push(component.clone());
                }
                Event::CaseStarted { case, kind } => {
                    run.cases.push(Case::unfinished(case, *kind, entry.at, Failure::error("it did not finish")))
                }
                Event::StepStarted { case, name, budget, budget_seconds } => {
                    let Some(index) = run.position(case) else { continue };
                    steps.insert(entry.seq, (index, run.cases[index].steps.len(), entry.at));
                    let step = Step {
                        name: name.clone(),
                        seconds: 0.0,
                        budget: budget.clone(),
                        budget_seconds: *budget_seconds,
                        passed: false,
                    };
                    run.cases[index].steps.push(step);
                }
                Event::StepEnded { step, passed } => {
                    let Some((case, step, started)) = steps.remove(step) else { continue };
                    let step = &mut run.cases[case].steps[step];
                    (step.seconds, step.passed) = (to_milliseconds(entry.at - started), *passed);
                }
                Event::CaseEnded { case, failure } => {
                    let Some(index) = run.position(case) else { continue };
                    let (case, end) = (&mut run.cases[index], Mark(entry.seq));
                    (case.seconds, case.failure) = (to_milliseconds(entry.at - case.started), failure.clone());
                    case.diagnosis = case.went_wrong().then(|| diagnose(history, &case.name, end)).flatten();
                    if case.kind == CaseKind::Scenario
                        && case.diagnosis.as_ref().is_some_and(|found| found.blame() == Blame::Environment)
                    {
                        case.failure = case.failure.take().map(|failure| failure.as_result(CaseResult::Error));
                    }
                    case.explanation = explain(history, &run.info, case, end);
                }
                Event::Object { object, .. } => run.observed.take_in(object),
                Event::KnownGap(gap) => run.gaps.push(gap.clone()),
                Event::Leftover { what } => run.leftovers.push(what.clone()),
                Event::Interrupted { signal } => run.interrupted = Some(signal.clone()),
                _ => {}
            }
        }
        run.components.sort_by(|left, right| left.name.cmp(&right.name));
        run.add_scenarios_not_run();
        run
    }

    fn position(&self, case: &str) -> Option<usize> {
        self.cases.iter().rposition(|known| known.name == case)
    }

    fn add_scenarios_not_run(&mut self) {
        let broken_setup = self.cases.iter().find(|case| case.kind == CaseKind::Setup && case.went_wrong());
        let reason = match (&self.interrupted, broken_setup) {
            (Some(signal), _) => format!("the run was interrupted by {signal}"),
            (None, Some(case)) => format!("\"{}\" failed", case.name),
            (None, None) => "the run ended first".to_owned(),
        };
        let diagnosis = broken_setup.and_then(|case| case.diagnosis.clone());
        for planned in self.info.scenarios.iter().filter(|planned| planned.selected) {
            if self.position(&planned.name).is_none() {
                let case = Case::unfinished(&planned.name, CaseKind::Scenario, self.seconds, Failure::not_run(&reason));
                self.cases.push(Case { diagnosis: diagnosis.clone(), ..case });
            }
        }
        let place = |case: &Case| self.info.scenarios.iter().position(|planned| planned.name == case.name);
        self.cases.sort_by_key(|case| (case.kind as u8, place(case)));
    }

    /// The cases of one phase.
    pub fn cases_of(&self, kind: CaseKind) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(move |case| case.kind == kind)
    }

    /// The components that were models.
    pub fn models(&self) -> Vec<&str> {
        self.components
            .iter()
            .filter(|component| component.source == Source::Model)
            .map(|component| component.name.as_str())
            .collect()
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        let any = |result| self.cases.iter().any(|case| case.result() == result);
        let passed = |name: &str| {
            self.cases_of(CaseKind::Scenario).any(|case| case.name == name && case.result() == CaseResult::Passed)
        };
        let mut core = self.info.scenarios.iter().filter(|planned| planned.suite == Suite::Core).peekable();
        if any(CaseResult::Failed) || !self.leftovers.is_empty() {
            Verdict::Failed
        } else if any(CaseResult::Error) || any(CaseResult::NotRun) || self.interrupted.is_some() {
            Verdict::Error
        } else if !self.models().is_empty() {
            Verdict::Rehearsal
        } else if core.peek().is_some() && core.all(|planned| passed(&planned.name)) {
            Verdict::Conformant
        } else {
            Verdict::Partial
        }
    }
}

/// The VMs that a case worked with.
pub(crate) fn subjects_of(history: &History, name: &str) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for entry in history.entries() {
        if let Event::Involves { case, subject } = &entry.event
            && case == name
            && !subjects.contains(subject)
        {
            subjects.push(subject.clone());
        }
    }
    subjects
}

/// Whether a failure names a VM, with the run's id or without.
pub(crate) fn is_named_in(failure: &Failure, subject: &Subject) -> bool {
    let label =
        subject.vm.strip_prefix("bp-").and_then(|rest| rest.split_once('-')).map_or(&*subject.vm, |(_, label)| label);
    let text = failure.to_string();
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '-')
        .any(|word| word == label || word == subject.vm)
}

fn to_milliseconds(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}
