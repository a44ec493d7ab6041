//! Steps and components that became slower than noise explains, and steps that came near their budget.

use std::collections::HashMap;

use super::{Difference, Kind};
use crate::CaseResult;
use crate::report::Step;
use crate::report::critical_path::{ComponentTime, CriticalPath};
use crate::report::run_json::{CaseRecord, RunFile};
use crate::util::duration::brief_seconds;

/// Identifies a step by its case, its goal, and the number of earlier steps in that case with the same goal.
type Place<'a> = (&'a str, &'a str, usize);

pub(super) fn findings(bases: &[RunFile], candidate: &RunFile) -> Vec<Difference> {
    let mut earlier = HashMap::<Place, Vec<f64>>::new();
    for (place, step) in bases.iter().flat_map(timed_steps) {
        earlier.entry(place).or_default().push(step.seconds);
    }
    let judge = |(place, step): (Place, &Step)| {
        let times = earlier.get(&place).map_or(&[][..], Vec::as_slice);
        let usual = median(times);
        let kind = match usual {
            Some(usual) if step.seconds > usual + noise(times, usual, step.budget_seconds) => Kind::Slower,
            _ if step.is_near_budget() => Kind::NearBudget,
            _ => return None,
        };
        let mut now = format!("{} of {}", brief_seconds(step.seconds), brief_seconds(step.budget_seconds));
        now.extend(step.component.iter().map(|component| format!(", waiting for {component}")));
        Some(Difference::new(
            kind,
            format!("{}: {}", place.0, place.1),
            usual.map_or("none".into(), brief_seconds),
            now,
        ))
    };
    timed_steps(candidate).into_iter().filter_map(judge).collect()
}

/// The components for which the candidate waited longer than the bases did. A failure or another selection changes what
/// a run waits for, so only runs in which the same scenarios passed at once are compared.
pub(super) fn slower_components(bases: &[RunFile], candidate: &RunFile) -> Vec<Difference> {
    let is_alike = |base: &&RunFile| {
        let passed = passed_at_once(base);
        !base.critical_path.components.is_empty() && passed.is_some() && passed == passed_at_once(candidate)
    };
    let paths: Vec<_> = bases.iter().filter(is_alike).map(|base| &base.critical_path).collect();
    let judge = |now: &ComponentTime| {
        let time_in = |path: &&CriticalPath| {
            path.components.iter().find(|time| time.component == now.component).map_or(0.0, |time| time.seconds)
        };
        let times: Vec<_> = paths.iter().map(time_in).collect();
        let usual = median(&times)?;
        (now.seconds > usual + noise(&times, usual, candidate.critical_path.seconds())).then(|| {
            Difference::new(Kind::SlowerComponent, &now.component, brief_seconds(usual), brief_seconds(now.seconds))
        })
    };
    candidate.critical_path.components.iter().filter_map(judge).collect()
}

/// The scenarios that passed, or `None` if any try of any case went wrong or did not run.
fn passed_at_once(run: &RunFile) -> Option<Vec<&str>> {
    let is_clean =
        |case: &CaseRecord| case.earlier.is_empty() && matches!(case.result, CaseResult::Passed | CaseResult::Skipped);
    let passed = run.scenarios.iter().filter(|case| case.result == CaseResult::Passed).map(|case| &*case.name);
    run.cases().all(is_clean).then(|| passed.collect())
}

fn timed_steps(run: &RunFile) -> Vec<(Place<'_>, &Step)> {
    let steps = run.cases().flat_map(|case| case.timed_steps().map(move |(repeat, step)| (case, repeat, step)));
    steps.map(|(case, repeat, step)| ((case.name.as_str(), step.name.as_str(), repeat), step)).collect()
}

fn median(times: &[f64]) -> Option<f64> {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len().checked_sub(1)? / 2)? + sorted.get(sorted.len() / 2)?) / 2.0)
}

/// How much longer a time may be by chance: three standard deviations, but at least half the median and a twentieth of
/// `whole`, which is a step's budget or the run's time. The floors are needed because one run shows no spread and short
/// times vary widely.
fn noise(times: &[f64], median: f64, whole: f64) -> f64 {
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (times.len().max(2) - 1) as f64;
    (3.0 * variance.sqrt()).max(median / 2.0).max(whole / 20.0)
}
