//! Keeps the deadlines of one wait, and records its progress on the timeline.

use std::time::Duration;

use super::check::{Outlook, Unmet};
use super::trace::components;
use super::trouble::Trouble;
use super::{Asserter, within};
use crate::budget::Budget;
use crate::timeline::{Entry, Event, Key, Reads, Stored};
use crate::types::{Cause, Component, Failure, Origin, Outcome};
use crate::util::duration::brief;

/// The kinds whose objects have the name of their host.
const NAMED_AFTER_HOST: &[&str] = &["VirtualMachine", "VirtualMachineInstance", "VirtualMachineBMC", "BareMetalHost"];

/// A step in progress. If it is dropped without [`Step::pass`], it is recorded as not passed.
pub(super) struct Step<'a> {
    asserter: &'a Asserter,
    goal: &'a str,
    budget: Budget,
    seq: usize,
    pub(super) limit: Duration,
    pub(super) started: Duration,
    /// The latest reason why the goal is not met, and when that reason was first seen.
    reason: Option<(Unmet, Duration)>,
    is_published: bool,
    stuck_since: Option<Duration>,
    overtime: Duration,
    /// When a fresh read last showed the goal unmet.
    last_unmet: Duration,
    /// The objects that its predicate last read by name.
    read: Vec<Key>,
    trouble: Trouble,
    passed: bool,
}

impl<'a> Step<'a> {
    pub(super) fn start(asserter: &'a Asserter, goal: &'a str, budget: Budget) -> Self {
        let limit = asserter.budgets.limit(budget);
        let seq = asserter.timeline.record(Event::StepStarted {
            case: asserter.case.clone(),
            name: goal.to_owned(),
            budget: budget.to_string(),
            budget_seconds: limit.as_secs_f64(),
        });
        let started = asserter.timeline.elapsed();
        Self {
            asserter,
            goal,
            budget,
            seq,
            limit,
            started,
            reason: None,
            is_published: true,
            stuck_since: None,
            overtime: Duration::ZERO,
            last_unmet: started,
            read: asserter.subject.iter().cloned().collect(),
            trouble: Trouble::new(asserter),
            passed: false,
        }
    }

    /// Counts the step's budget from an earlier time, at which another step began to wait for the same thing.
    pub(super) fn counted_from(mut self, at: Duration) -> Self {
        (self.started, self.last_unmet) = (at, at);
        self
    }

    pub(super) fn record_reads(&mut self, reads: &Reads) {
        self.read = reads.objects().into_iter().chain(self.asserter.subject.clone()).collect();
    }

    fn awaited(&self) -> &[Key] {
        self.reason.as_ref().map(|(reason, _)| &*reason.objects).filter(|named| !named.is_empty()).unwrap_or(&self.read)
    }

    /// The component of the first awaited object that has one, if the step had to wait and its budget names none.
    fn awaited_component(&self) -> Option<Component> {
        if self.reason.is_none() || self.budget.component().is_some() {
            return None;
        }
        let history = self.asserter.timeline.history();
        self.awaited().iter().find_map(|key| {
            let latest = history.versions(key, usize::MAX).next_back().and_then(Entry::stored);
            components::of(key, &latest.map(Stored::parse).unwrap_or_default())
                .or((key.kind == "Namespace").then_some(Component::ApiServer))
        })
    }

    /// Records this step as a failure's origin. A failure from a nested step keeps its host and its objects.
    pub(super) fn set_origin(&self, failure: Failure) -> Failure {
        let host = |keys: &[Key]| {
            let mut names =
                keys.iter().filter(|key| NAMED_AFTER_HOST.contains(&key.kind.as_str())).map(|key| &key.name);
            names.next().filter(|first| names.all(|name| name == *first)).cloned()
        };
        let origin = failure.origin().cloned().unwrap_or_else(|| Origin {
            host: host(self.awaited()).or_else(|| host(&self.read)),
            awaited: self.awaited().to_vec(),
            ..Origin::default()
        });
        failure.at(Origin { step: Some(self.seq), ..origin })
    }

    /// Fails the step because of a state that it has just seen.
    pub(super) fn fail(&mut self, summary: String, unmet: Unmet) -> Failure {
        let failure = Failure::failed(summary).with(&unmet.wanted, &unmet.saw).because(unmet.cause);
        self.reason = Some((unmet, self.started));
        self.set_origin(failure)
    }

    /// Looks for an error in what the awaited objects depend on. This happens at intervals, and once more before such
    /// an error ends the wait.
    pub(super) fn look_for_trouble(&mut self) {
        let now = self.asserter.timeline.elapsed();
        if now >= self.trouble.next_look || (self.is_in_trouble() && now >= self.deadline()) {
            let awaited = self.awaited().to_vec();
            self.trouble.look(self.asserter, self.seq, &awaited);
        }
    }

    pub(super) fn next_look(&self) -> Duration {
        self.trouble.next_look
    }

    pub(super) fn is_in_trouble(&self) -> bool {
        self.trouble.since.is_some()
    }

    pub(super) fn pass<T>(mut self, value: T) -> Outcome<T> {
        self.passed = true;
        Ok(value)
    }

    /// Lets a wait continue for a while past its budget, to tell a slow component from a broken one.
    pub(super) fn allow_overtime(&mut self) {
        self.overtime = self.limit.min(self.asserter.budgets.limit(Budget::Grace));
    }

    /// Passes if the goal was met within the budget. A goal that was met later is a failure only if the step saw it
    /// unmet when the budget ended, and is otherwise an error.
    pub(super) fn pass_at<T>(self, at: Duration, value: T) -> Outcome<T> {
        if at <= self.budget_end() {
            return self.pass(value);
        }
        let (goal, taken, budget) = (self.goal, brief(at - self.started), within(self.limit, self.budget));
        Err(self.set_origin(if self.last_unmet >= self.budget_end() {
            Failure::failed(format!("\"{goal}\" did not happen within {budget}, but after {taken}"))
                .because(Cause::OverBudget)
        } else {
            Failure::error(format!("\"{goal}\" was seen after {taken}"))
                .in_doubt(format!("the run cannot tell whether it happened within {budget}"))
        }))
    }

    /// Records that a fresh read showed the goal unmet at time `at`, and ends the wait if its deadline had passed.
    pub(super) fn record_unmet_at(&mut self, at: Duration) -> Outcome {
        self.last_unmet = at;
        if at >= self.deadline() { Err(self.timed_out()) } else { Ok(()) }
    }

    /// When to read the cluster again: at half of the budget, which leaves time to recover from a stalled watch, at the
    /// end of the budget, and at the deadline.
    pub(super) fn next_check(&self) -> Duration {
        let checks = [self.started + self.limit / 2, self.budget_end()];
        checks.into_iter().filter(|at| *at > self.last_unmet).fold(self.deadline(), Duration::min)
    }

    pub(super) fn budget_end(&self) -> Duration {
        self.started + self.limit
    }

    /// Records why the goal was not met at time `at`, and ends the wait if that reason is hopeless.
    pub(super) fn note(&mut self, unmet: Unmet, at: Duration) -> Outcome {
        match unmet.outlook {
            Outlook::Hopeless => {
                let summary = format!(
                    "\"{}\" cannot happen, so the wait of {} ended early",
                    self.goal,
                    within(self.limit, self.budget)
                );
                return Err(self.fail(summary, unmet));
            }
            Outlook::Stuck => self.stuck_since = self.stuck_since.or(Some(at.max(self.started))),
            Outlook::NotYet => self.stuck_since = None,
        }
        if self.reason.as_ref().is_none_or(|(reason, _)| *reason != unmet) {
            self.reason = Some((unmet, at));
            self.is_published = false;
        }
        Ok(())
    }

    /// Records the reason, if it changed.
    pub(super) fn publish(&mut self) {
        if let Some((reason, _)) = &self.reason
            && !std::mem::replace(&mut self.is_published, true)
        {
            self.asserter.timeline.record(Event::StepWaiting {
                step: self.seq,
                wanted: reason.wanted.clone(),
                saw: reason.saw.clone(),
            });
        }
    }

    /// The end of the budget and any overtime, or of the grace period if that comes first.
    pub(super) fn deadline(&self) -> Duration {
        let end = self.budget_end();
        let since = self.stuck_since.into_iter().chain(self.trouble.since).min();
        since.map_or(end + self.overtime, |since| end.min(since + self.grace()))
    }

    fn grace(&self) -> Duration {
        self.asserter.budgets.limit(Budget::Grace) * self.reason.as_ref().map_or(1, |(reason, _)| reason.grace_periods)
    }

    pub(super) fn time_left(&self) -> Duration {
        self.deadline().saturating_sub(self.asserter.timeline.elapsed())
    }

    pub(super) fn timed_out(&self) -> Failure {
        let (goal, budget) = (self.goal, within(self.limit, self.budget));
        let failure = Failure::failed(if self.deadline() < self.budget_end() {
            let grace = within(self.grace(), Budget::Grace);
            format!("\"{goal}\" was stuck for {grace}, so the wait of {budget} ended early")
        } else {
            format!("\"{goal}\" did not happen within {budget}")
        });
        let failure = self.set_origin(match &self.reason {
            Some((reason, since)) => {
                let lasted = brief(self.deadline().saturating_sub(*since));
                failure.with(&reason.wanted, format!("{}, unchanged for {lasted}", reason.saw)).because(reason.cause)
            }
            None => failure,
        });
        let origin = failure.origin().cloned().unwrap_or_default();
        failure.at(Origin { timed_out: true, ..origin })
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        if let Some(component) = self.awaited_component() {
            self.asserter.timeline.record(Event::WaitedFor { step: self.seq, component: component.to_string() });
        }
        self.asserter.timeline.record(Event::StepEnded { step: self.seq, passed: self.passed });
    }
}
