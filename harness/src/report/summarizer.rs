//! Sums up a timeline entry by entry, so that one of any length can be read as a stream.

use std::collections::BTreeMap;

use super::critical_path::{CriticalPath, Wait, component_of};
use super::explain::explain;
use super::{Case, Step, Summary, known_failures};
use crate::diagnosis::diagnose;
use crate::timeline::evidence::{folder_of, folder_of_try};
use crate::timeline::{CaseKind, Entry, Event, History, Mark};
use crate::types::Blame;
use crate::util::duration::to_milliseconds;
use crate::{CaseResult, Failure};

#[derive(Clone, Default)]
pub(super) struct Summarizer {
    run: Summary,
    /// For each unfinished step, by the `seq` that began it: its case, its index in that case, and its start time.
    open_steps: BTreeMap<usize, (usize, usize, f64)>,
    /// Each step that has ended, with the time of its end.
    waits: Vec<(Wait, f64)>,
    has_ended: bool,
}

impl Summarizer {
    /// Adds one entry to the summary. `history` must reach at least to `entry`.
    pub(super) fn take(&mut self, history: &History, entry: &Entry) {
        let run = &mut self.run;
        run.seconds = entry.at;
        match &entry.event {
            Event::RunStarted(info) => (run.info, run.required) = (info.clone(), info.required()),
            Event::RunEnded => self.has_ended = true,
            Event::Component(component) => {
                run.components.retain(|known| known.name != component.name);
                run.components.push(component.clone());
            }
            Event::Programs { component, programs } => drop(run.programs.insert(component.clone(), programs.clone())),
            Event::CaseStarted { case, kind } => {
                run.cases.push(Case::unfinished(case, *kind, entry.at, Failure::error("it did not finish")));
            }
            Event::StepStarted { case, name, budget, budget_seconds } => {
                let Some(index) = position(run, case) else { return };
                let steps = &mut run.cases[index].steps;
                self.open_steps.insert(entry.seq, (index, steps.len(), entry.at));
                steps.push(Step {
                    name: name.clone(),
                    seconds: 0.0,
                    budget: budget.clone(),
                    budget_seconds: *budget_seconds,
                    passed: false,
                    component: Some(component_of(case, budget).to_string()),
                });
            }
            Event::WaitedFor { step, component } => {
                let Some(&(case, step, _)) = self.open_steps.get(step) else { return };
                run.cases[case].steps[step].component = Some(component.clone());
            }
            Event::StepEnded { step, passed } => self.end_step(*step, entry.at, *passed),
            Event::CaseEnded { case, failure } => {
                let Some(index) = position(run, case) else { return };
                let (case, end) = (&mut run.cases[index], Mark(entry.seq));
                (case.seconds, case.failure) = (to_milliseconds(entry.at - case.started), failure.clone());
                case.diagnosis = case.went_wrong().then(|| diagnose(history, &case.name, end)).flatten();
                if case.kind == CaseKind::Scenario
                    && case.diagnosis.as_ref().is_some_and(|found| found.blame() == Blame::Environment)
                {
                    case.failure = case.failure.take().map(|failure| failure.as_result(CaseResult::Error));
                }
                case.explanation = explain(history, &run.info, case, end);
                known_failures::apply(&run.info.known_failures, case);
            }
            Event::Object { key, object, .. } => run.observed.take_in(&key.kind, object),
            Event::ReadsBack { case, component } => {
                let has_stand_ins = run.programs.get(component).is_some_and(|real| !real.stand_ins.is_empty());
                let is_simulated = has_stand_ins || run.models().contains(&component.as_str());
                let Some(index) = position(run, case).filter(|_| is_simulated) else { return };
                run.cases[index].copied_by = Some(component.clone());
            }
            Event::KnownGap(gap) => run.gaps.push(gap.clone()),
            Event::Leftover { what } => run.leftovers.push(what.clone()),
            Event::Interrupted { signal } => {
                (run.interrupted, run.signal) = (Some(signal.clone()), signal.parse().ok())
            }
            _ => {}
        }
    }

    /// Ends the step that the entry `seq` began.
    fn end_step(&mut self, seq: usize, at: f64, passed: bool) {
        let Some((case, step, started)) = self.open_steps.remove(&seq) else { return };
        let case = &mut self.run.cases[case];
        let step = &mut case.steps[step];
        (step.seconds, step.passed) = (to_milliseconds(at - started), passed);
        let component = step.component.clone().unwrap_or_default();
        let wait = Wait { case: case.name.clone(), step: step.name.clone(), component, started, seconds: step.seconds };
        self.waits.push((wait, at));
    }

    /// The latest try of a case.
    pub(super) fn case(&self, name: &str) -> Option<&Case> {
        position(&self.run, name).map(|index| &self.run.cases[index])
    }

    /// The summary that a report shows, which is never green before the run's end.
    pub(super) fn finish_for_report(self) -> Summary {
        Summary { is_unfinished: !self.has_ended, ..self.finish() }
    }

    pub(super) fn finish(mut self) -> Summary {
        // The oldest step ends last, since the others may be nested in it.
        while let Some(&seq) = self.open_steps.keys().next_back() {
            self.end_step(seq, self.run.seconds, false);
        }
        let mut run = self.run;
        run.critical_path = CriticalPath::of(&self.waits, run.seconds);
        run.components.sort_by(|left, right| left.name.cmp(&right.name));
        fold_tries(&mut run);
        add_scenarios_not_run(&mut run, self.has_ended);
        sort_cases(&mut run);
        run
    }
}

fn position(run: &Summary, case: &str) -> Option<usize> {
    run.cases.iter().rposition(|known| known.name == case)
}

/// Merges the tries of each scenario, with the last try as the result. A try that did not run, or that failed in a
/// known way, does not cancel an earlier failure.
fn fold_tries(run: &mut Summary) {
    for mut case in std::mem::take(&mut run.cases) {
        match position(run, &case.name).filter(|_| case.kind == CaseKind::Scenario).map(|index| &mut run.cases[index]) {
            None => run.cases.push(case),
            Some(before) if !before.went_wrong() => *before = case,
            Some(before) if case.went_wrong() || case.failure.is_none() => {
                case.earlier = std::mem::take(&mut before.earlier);
                if case.is_excused()
                    && case.earlier.iter().chain([&*before]).any(|one| one.result() == CaseResult::Failed)
                {
                    case.known_failure = None;
                    case.caveat = Some("not excused: an earlier try failed for another cause".into());
                }
                let mut replaced = std::mem::replace(before, case);
                let [old, new] = [folder_of(&replaced.name), folder_of_try(&replaced.name, before.earlier.len() + 1)]
                    .map(|folder| format!("{}\n", folder.display()));
                replaced.explanation = replaced.explanation.replace(&old, &new);
                before.earlier.push(replaced);
            }
            Some(_) => {}
        }
    }
}

fn add_scenarios_not_run(run: &mut Summary, has_ended: bool) {
    let broken_setup = run.cases.iter().find(|case| case.kind == CaseKind::Setup && case.went_wrong());
    let reason = match (&run.interrupted, broken_setup) {
        (Some(signal), _) => format!("the run was interrupted by {signal}"),
        (None, Some(case)) => format!("\"{}\" failed", case.name),
        (None, None) if has_ended => "the run ended first".to_owned(),
        (None, None) => "the run had not got to it".to_owned(),
    };
    let diagnosis = broken_setup.and_then(|case| case.diagnosis.clone());
    let missing =
        run.info.scenarios.iter().filter(|planned| planned.selected && position(run, &planned.name).is_none());
    let not_run = |name| Case::unfinished(name, CaseKind::Scenario, run.seconds, Failure::not_run(&reason));
    let cases: Vec<_> =
        missing.map(|planned| Case { diagnosis: diagnosis.clone(), ..not_run(&planned.name) }).collect();
    run.cases.extend(cases);
}

pub(super) fn sort_cases(run: &mut Summary) {
    let place = |case: &Case| run.info.scenarios.iter().position(|planned| planned.name == case.name);
    run.cases.sort_by_key(|case| (case.kind as u8, place(case)));
}

impl Summary {
    /// Sums up a history, finished or not.
    pub fn of(history: &History) -> Self {
        let mut summarizer = Summarizer::default();
        history.entries().iter().for_each(|entry| summarizer.take(history, entry));
        summarizer.finish()
    }
}
