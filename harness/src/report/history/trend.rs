//! One scenario over many runs: its rates, its times, and where it began to fail.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::folders::Run;
use crate::CaseResult;
use crate::report::run_json::{CaseRecord, RunFile};
use crate::report::versions::{Version, Versioned};
use crate::timeline::NOT_USED;

/// What one run says of a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Outcome {
    Passed,
    /// It passed after a try in which the product failed.
    Flaked,
    Failed,
    /// The environment broke.
    Error,
    /// It was skipped, or was not run.
    Skipped,
}

impl Outcome {
    fn of(case: &CaseRecord) -> Self {
        match case.result {
            CaseResult::Passed if case.earlier.iter().any(|attempt| attempt.result == CaseResult::Failed) => {
                Self::Flaked
            }
            CaseResult::Passed => Self::Passed,
            CaseResult::Failed => Self::Failed,
            CaseResult::Error => Self::Error,
            CaseResult::Skipped | CaseResult::NotRun => Self::Skipped,
        }
    }
}

/// A scenario's record.
#[derive(Serialize)]
pub(super) struct Trend {
    pub(super) name: String,
    /// The runs that judged the product: those that passed, and those that failed.
    pub(super) runs: usize,
    /// The runs that passed, on any try.
    pub(super) passed: usize,
    /// The runs that passed after a failed try.
    pub(super) flaked: usize,
    failed: usize,
    pub(super) errors: usize,
    pub(super) skipped: usize,
    pass_rate: Option<f64>,
    flake_rate: Option<f64>,
    pub(super) first_bad: Option<FirstBad>,
    /// The time of the whole scenario, in the runs that passed.
    pub(super) seconds: Option<Times>,
    pub(super) steps: Vec<StepTrend>,
    /// The outcome in each run that selected the scenario, with that run's index.
    #[serde(skip)]
    pub(super) outcomes: Vec<(usize, Outcome)>,
}

/// The first of the failures that have lasted until the latest run.
#[derive(Serialize)]
pub(super) struct FirstBad {
    pub(super) run: String,
    pub(super) folder: String,
    pub(super) started: jiff::Timestamp,
    /// The id of that failure's diagnosis.
    pub(super) diagnosis: Option<String>,
    /// The latest run in which the scenario passed.
    pub(super) last_good: Option<String>,
    /// The versions that differ between those two runs.
    pub(super) changed: Vec<Change>,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub(super) component: String,
    pub(super) from: String,
    pub(super) to: String,
}

#[derive(Serialize)]
pub(super) struct StepTrend {
    pub(super) name: String,
    /// The step's limit in the latest run that timed it.
    pub(super) budget_seconds: f64,
    pub(super) seconds: Times,
}

/// The spread of one time over the runs.
#[derive(Serialize)]
pub(super) struct Times {
    pub(super) median: f64,
    pub(super) p90: f64,
    pub(super) max: f64,
    pub(super) latest: f64,
    /// Each time with its run's index.
    #[serde(skip)]
    pub(super) samples: Vec<(usize, f64)>,
}

impl Times {
    fn of(samples: Vec<(usize, f64)>) -> Option<Self> {
        let (_, latest) = *samples.last()?;
        let mut sorted: Vec<_> = samples.iter().map(|(_, seconds)| *seconds).collect();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        Some(Self {
            median: sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
            p90: sorted[(count * 9).div_ceil(10) - 1],
            max: sorted[count - 1],
            latest,
            samples,
        })
    }
}

impl Trend {
    /// The trend of every scenario that any of `runs` selected, in the order of their names.
    pub(super) fn of_each_scenario(runs: &[Run]) -> Vec<Self> {
        let mut cases = BTreeMap::<&str, Vec<(usize, &CaseRecord)>>::new();
        for (index, run) in runs.iter().enumerate() {
            run.file.scenarios.iter().for_each(|case| cases.entry(&case.name).or_default().push((index, case)));
        }
        cases.into_iter().map(|(name, cases)| Self::of(name, &cases, runs)).collect()
    }

    fn of(name: &str, cases: &[(usize, &CaseRecord)], runs: &[Run]) -> Self {
        let outcomes: Vec<_> = cases.iter().map(|(index, case)| (*index, Outcome::of(case))).collect();
        let count = |wanted| outcomes.iter().filter(|(_, outcome)| *outcome == wanted).count();
        let (flaked, failed) = (count(Outcome::Flaked), count(Outcome::Failed));
        let passed = count(Outcome::Passed) + flaked;
        let judged = passed + failed;
        let rate = |part: usize| (judged > 0).then(|| part as f64 / judged as f64);
        let passes = cases.iter().filter(|(_, case)| case.result == CaseResult::Passed);
        Self {
            name: name.to_owned(),
            runs: judged,
            passed,
            flaked,
            failed,
            errors: count(Outcome::Error),
            skipped: count(Outcome::Skipped),
            pass_rate: rate(passed),
            flake_rate: rate(flaked),
            first_bad: first_bad(cases, runs),
            seconds: Times::of(passes.map(|(index, case)| (*index, case.seconds)).collect()),
            steps: step_trends(cases, runs),
            outcomes,
        }
    }
}

/// The first failure since the last pass. An error or a skip neither starts nor ends a row of failures.
fn first_bad(cases: &[(usize, &CaseRecord)], runs: &[Run]) -> Option<FirstBad> {
    let last_pass = cases.iter().rposition(|(_, case)| case.result == CaseResult::Passed);
    let since = &cases[last_pass.map_or(0, |place| place + 1)..];
    let (index, case) = since.iter().find(|(_, case)| case.result == CaseResult::Failed)?;
    let (good, bad) = (last_pass.map(|place| &runs[cases[place].0].file), &runs[*index]);
    Some(FirstBad {
        run: bad.file.id.clone(),
        folder: bad.folder.display().to_string(),
        started: bad.file.started,
        diagnosis: case.diagnosis.as_ref().map(|found| found.id.clone()),
        last_good: good.map(|good| good.id.clone()),
        changed: good.map(|good| changes(&seen_in(good), &seen_in(&bad.file))).unwrap_or_default(),
    })
}

/// The versions of what a run used, bootproof included.
pub(super) fn seen_in(run: &RunFile) -> BTreeMap<Versioned, Version> {
    let mut versions = run.versions();
    versions.retain(|_, version| version.number != NOT_USED);
    versions.insert(Versioned::Release("bootproof".into()), Version { source: None, number: run.version.clone() });
    versions
}

/// The versions that differ. What only one side saw is no change, since a run that fails early sees less.
pub(super) fn changes(before: &BTreeMap<Versioned, Version>, after: &BTreeMap<Versioned, Version>) -> Vec<Change> {
    let change = |(subject, to): (&Versioned, &Version)| {
        let from = before.get(subject).filter(|from| *from != to)?;
        let (Versioned::Release(name) | Versioned::Image(name)) = subject;
        let show =
            |version: &Version| if from.source == to.source { version.number.clone() } else { version.with_source() };
        Some(Change { component: name.clone(), from: show(from), to: show(to) })
    };
    after.iter().filter_map(change).collect()
}

/// The times of each step that passed, in the order in which the steps were first seen.
fn step_trends(cases: &[(usize, &CaseRecord)], runs: &[Run]) -> Vec<StepTrend> {
    let mut places = HashMap::<(String, usize), usize>::new();
    let (mut steps, mut samples) = (Vec::<(String, f64)>::new(), Vec::<Vec<_>>::new());
    for (index, case) in cases {
        for (repeat, step) in case.timed_steps() {
            // A goal can name one of the run's objects, and those names have the run's id.
            let ids = runs[*index].file.id.split('+').filter(|id| !id.is_empty());
            let goal = ids.fold(step.name.clone(), |goal, id| goal.replace(id, "RUN"));
            let place = *places.entry((goal, repeat)).or_insert_with_key(|(goal, _)| {
                steps.push((if repeat == 0 { goal.clone() } else { format!("{goal} ({})", repeat + 1) }, 0.0));
                samples.push(Vec::new());
                steps.len() - 1
            });
            steps[place].1 = step.budget_seconds;
            samples[place].push((*index, step.seconds));
        }
    }
    let trend =
        |((name, budget_seconds), samples)| Some(StepTrend { name, budget_seconds, seconds: Times::of(samples)? });
    steps.into_iter().zip(samples).filter_map(trend).collect()
}
