//! Steps that became slower than noise explains, or came near their budget.

use std::collections::HashMap;

use super::{Difference, Kind};
use crate::report::Step;
use crate::report::run_json::RunFile;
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
        let now = format!("{} of {}", brief_seconds(step.seconds), brief_seconds(step.budget_seconds));
        Some(Difference::new(
            kind,
            format!("{}: {}", place.0, place.1),
            usual.map_or("none".into(), brief_seconds),
            now,
        ))
    };
    timed_steps(candidate).into_iter().filter_map(judge).collect()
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

/// How much slower a step may be by chance: three standard deviations, but at least half the median and a twentieth of
/// the budget. The floors are needed because one run shows no spread and short steps vary widely.
fn noise(times: &[f64], median: f64, budget: f64) -> f64 {
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (times.len().max(2) - 1) as f64;
    (3.0 * variance.sqrt()).max(median / 2.0).max(budget / 20.0)
}
