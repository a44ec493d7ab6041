//! Timed assertions over the timeline: eventually, never, and in this order.

mod check;
mod order;
mod step;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::check::{Because, Check, Unmet, all, condition, equal, exists, gone, hopeless, not_yet, stuck};
pub use self::order::Stage;
use self::step::Step;
use crate::budget::{Budget, Budgets, brief};
use crate::failure::{Failure, Outcome};
use crate::timeline::{Event, Mark, Timeline, View};

/// Between tries of something that cannot be watched. The pause doubles from the first to the second.
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));

/// Makes the steps of one case. [`crate::Context`] is the way to it for a scenario.
#[derive(Clone)]
pub struct Asserter {
    pub(crate) timeline: Timeline,
    pub(crate) budgets: Budgets,
    pub(crate) case: String,
}

/// Whether what is already true at the mark satisfies a wait.
#[derive(Clone, Copy, PartialEq)]
enum AtMark {
    Counts,
    IsIgnored,
}

impl Asserter {
    /// Steps for `case`, recorded on `timeline`.
    pub fn new(timeline: &Timeline, budgets: Budgets, case: &str) -> Self {
        Self { timeline: timeline.clone(), budgets, case: case.to_owned() }
    }

    /// Waits until the predicate is met, now or later.
    pub async fn until<T>(&self, goal: &str, budget: Budget, predicate: impl Fn(&View) -> Check<T>) -> Outcome<T> {
        self.replay(self.timeline.end(), AtMark::Counts, Step::start(self, goal, budget), predicate).await
    }

    /// Waits until a change after `mark` meets the predicate, however briefly. The state at the mark does not count.
    pub async fn eventually<T>(
        &self,
        mark: Mark,
        goal: &str,
        budget: Budget,
        predicate: impl Fn(&View) -> Check<T>,
    ) -> Outcome<T> {
        self.replay(mark, AtMark::IsIgnored, Step::start(self, goal, budget), predicate).await
    }

    /// Waits until the state that `observe` reports has passed through `stages` after `mark`. Going back, or skipping
    /// a required stage, fails at once.
    pub async fn in_order(
        &self,
        mark: Mark,
        goal: &str,
        budget: Budget,
        stages: &[Stage],
        observe: impl Fn(&View) -> Check<String>,
    ) -> Outcome {
        let mut sequence = order::Sequence::new(stages);
        let mut at_mark = true;
        let advance = move |view: &View| {
            let state = observe(view);
            if std::mem::take(&mut at_mark) { Err(sequence.waiting(&state?)) } else { sequence.advance(&state?) }
        };
        self.replay(mark, AtMark::IsIgnored, Step::start(self, goal, budget), advance).await
    }

    /// Checks that `holds` is true at `mark` and after every change, until the never-window from now has passed.
    ///
    /// `catch_up` must bring the timeline up to date. A gap in a watch that the predicate reads is an error, since
    /// the forbidden state may have come and gone in it.
    pub(crate) async fn holds_throughout(
        &self,
        mark: Mark,
        goal: &str,
        catch_up: impl Future<Output = Outcome<Mark>>,
        holds: impl Fn(&View) -> Check,
    ) -> Outcome {
        let step = Step::start(self, goal, Budget::NeverWindow);
        let violated = |unmet: Unmet| {
            Failure::failed(format!("\"{goal}\" did not hold")).with(unmet.wanted, unmet.saw).because(unmet.cause)
        };
        let (mut cursor, mut reads) = (mark, {
            let history = self.timeline.history();
            let view = history.view_at(mark);
            holds(&view).map_err(violated)?;
            view.into_reads()
        });
        let length = step.limit;
        let mut window = std::pin::pin!(async {
            tokio::time::sleep(length).await;
            catch_up.await
        });
        let mut is_over = false;
        while !is_over {
            tokio::select! {
                () = self.timeline.grown_past(cursor) => {}
                caught_up = &mut window => is_over = caught_up.map(|_| true)?,
            }
            let history = self.timeline.history();
            for entry in &history.entries()[cursor.0..] {
                cursor.0 += 1;
                if !reads.depend_on(&entry.event) {
                    continue;
                }
                if let Event::Gap { watch, cause } = &entry.event {
                    return Err(Failure::error(format!(
                        "\"{goal}\" cannot be proved: the watch on {} had a gap ({cause})",
                        watch.kind
                    )));
                }
                let view = history.view_at(cursor);
                holds(&view).map_err(violated)?;
                reads = view.into_reads();
            }
        }
        step.pass(())
    }

    /// Does something within a budget, as a step of its own.
    pub async fn act<T, E: Into<Failure>>(
        &self,
        goal: &str,
        budget: Budget,
        action: impl Future<Output = Result<T, E>>,
    ) -> Outcome<T> {
        let step = Step::start(self, goal, budget);
        match tokio::time::timeout(step.limit, action).await {
            Ok(Ok(value)) => step.pass(value),
            Ok(Err(error)) => Err(error.into().in_step(goal)),
            Err(_) => Err(step.timed_out()),
        }
    }

    /// Tries until it is met. This is for what cannot be watched, such as a BMC.
    pub async fn poll<T, F: Future<Output = Check<T>>>(
        &self,
        goal: &str,
        budget: Budget,
        attempt: impl Fn() -> F,
    ) -> Outcome<T> {
        let mut step = Step::start(self, goal, budget);
        let mut pause = POLL_PAUSES.0;
        loop {
            let Ok(answer) = tokio::time::timeout(step.time_left(), attempt()).await else {
                return Err(step.timed_out());
            };
            match answer {
                Ok(value) => return step.pass(value),
                Err(unmet) => step.note(unmet, self.timeline.elapsed())?,
            }
            step.publish();
            tokio::time::sleep(pause.min(step.time_left())).await;
            if step.time_left().is_zero() {
                return Err(step.timed_out());
            }
            pause = (pause * 2).min(POLL_PAUSES.1);
        }
    }

    /// Evaluates the predicate at the mark, and again after each entry that can change its answer.
    async fn replay<T>(
        &self,
        mark: Mark,
        at_mark: AtMark,
        step: Step<'_>,
        predicate: impl FnMut(&View) -> Check<T>,
    ) -> Outcome<T> {
        let mut gap = None;
        let outcome = self.follow(mark, at_mark, step, predicate, &mut gap).await;
        // A wait for a change may have missed it in the gap. A wait for a state has seen the state since.
        match gap.filter(|_| at_mark == AtMark::IsIgnored) {
            Some(gap) => outcome.map_err(|failure| failure.in_doubt(gap)),
            None => outcome,
        }
    }

    async fn follow<T>(
        &self,
        mark: Mark,
        at_mark: AtMark,
        mut step: Step<'_>,
        mut predicate: impl FnMut(&View) -> Check<T>,
        gap: &mut Option<String>,
    ) -> Outcome<T> {
        let mut evaluate = |at: Mark| {
            let history = self.timeline.history();
            let view = history.view_at(at);
            (predicate(&view), view.into_reads())
        };
        step.allow_overtime();
        let (answer, mut reads) = evaluate(mark);
        match (answer, at_mark) {
            (Ok(value), AtMark::Counts) => return step.pass(value),
            (Ok(_), AtMark::IsIgnored) => {
                step.note(not_yet("a change after the action", "only the state from before it"), step.started)?
            }
            (Err(unmet), AtMark::Counts) => step.note(unmet, step.started)?,
            (Err(unmet), AtMark::IsIgnored) => step.note(unmet.not_hopeless(), step.started)?,
        }
        let mut cursor = mark;
        loop {
            let entries = self.timeline.history().entries()[cursor.0..].to_vec();
            for entry in entries {
                cursor.0 += 1;
                let at = Duration::from_secs_f64(entry.at);
                if at > step.deadline() {
                    return Err(step.timed_out());
                }
                if !reads.depend_on(&entry.event) {
                    continue;
                }
                if let Event::Gap { watch, cause } = &entry.event {
                    *gap = Some(format!("the watch on {} had a gap ({cause})", watch.kind));
                } else {
                    let answer;
                    (answer, reads) = evaluate(cursor);
                    match answer {
                        Ok(value) => return step.pass_at(at, value),
                        Err(unmet) => step.note(unmet, at)?,
                    }
                }
            }
            step.publish();
            if tokio::time::timeout(step.time_left(), self.timeline.grown_past(cursor)).await.is_err() {
                return Err(step.timed_out());
            }
        }
    }
}

fn within(limit: Duration, budget: Budget) -> String {
    format!("{} (budget {budget})", brief(limit))
}
