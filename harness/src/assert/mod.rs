//! Timed assertions over the timeline: eventually, never, and in this order.
//!
//! A step blames the product only for what it has observed. When its budget ends, it reads the cluster again. If that
//! read fails, or shows the goal met at an unknown time, the step ends as an error and not as a failure.

mod check;
mod order;
mod step;
#[cfg(test)]
mod tests;
pub(crate) mod trace;
mod trouble;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

pub use self::check::{Because, Check, Unmet, all, condition, equal, exists, gone, hopeless, not_yet, stuck};
pub use self::order::Stage;
use self::step::Step;
use crate::api::Kind;
use crate::budget::{Budget, Budgets};
use crate::timeline::{Event, Key, Mark, Reads, Site, Timeline, View, WatchId};
use crate::trace::Tracer;
use crate::types::{CaseResult, Failure, Outcome};
use crate::util::duration::brief;

/// The shortest and the longest pause between polls. The pause doubles from one to the other.
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));

/// Runs the steps of one case. A scenario reaches it through [`crate::Context`].
#[derive(Clone)]
pub struct Asserter {
    pub(crate) timeline: Timeline,
    pub(crate) budgets: Budgets,
    pub(crate) case: String,
    began: Mark,
    /// The object that the steps are about, if [`Asserter::about`] has named one.
    subject: Option<Key>,
    tracer: Tracer,
    gate: Option<Arc<dyn Gate>>,
}

/// What every step passes before it starts, so that a run can be paused there.
pub(crate) trait Gate: Send + Sync {
    /// Waits until the step of `case` with this goal may start.
    fn wait_for_turn<'a>(&'a self, case: &'a str, goal: &'a str) -> BoxFuture<'a, ()>;
}

/// Whether what is already true at the mark satisfies a wait.
#[derive(Clone, Copy, PartialEq)]
enum AtMark {
    Counts,
    IsIgnored,
}

impl Asserter {
    /// Makes an asserter that records the steps of `case` on `timeline`.
    pub fn new(timeline: &Timeline, budgets: Budgets, case: &str) -> Self {
        let (began, tracer) = (timeline.end(), Tracer::default());
        Self { timeline: timeline.clone(), budgets, case: case.to_owned(), began, subject: None, tracer, gate: None }
    }

    /// Returns an asserter whose steps each wait at `gate` before it starts.
    pub(crate) fn behind(self, gate: Arc<dyn Gate>) -> Self {
        Self { gate: Some(gate), ..self }
    }

    async fn start<'a>(&'a self, goal: &'a str, budget: Budget) -> Step<'a> {
        if let Some(gate) = &self.gate {
            gate.wait_for_turn(&self.case, goal).await;
        }
        Step::start(self, goal, budget)
    }

    /// Returns an asserter whose steps are about one object. A poll or an action reads no objects, so this tells a
    /// diagnosis where to start.
    pub fn about<K: Kind>(&self, namespace: &str, name: &str) -> Self {
        Self { subject: Some(Key::of::<K>(namespace, name)), ..self.clone() }
    }

    /// Waits until the predicate is met, now or later.
    pub async fn until<T>(&self, goal: &str, budget: Budget, predicate: impl Fn(&View) -> Check<T>) -> Outcome<T> {
        let step = self.start(goal, budget).await;
        self.replay(self.timeline.end(), AtMark::Counts, step, predicate).await
    }

    /// Waits until a change after `mark` meets the predicate, however briefly. The state at the mark does not count.
    ///
    /// # Examples
    ///
    /// Take the mark, then act, then wait. The wait replays the timeline from the mark, so it sees the moment without
    /// a VMI even if the next VMI is running already.
    ///
    /// ```
    /// use bootproof_harness::assert::gone;
    /// use bootproof_harness::vm::Vm;
    /// use bootproof_harness::{Budget, Context, Outcome};
    ///
    /// async fn check_that_restart_ends_vmi(cx: &Context, vm: &Vm) -> Outcome {
    ///     let mark = cx.mark().await?;
    ///     vm.restart(cx).await?;
    ///     cx.eventually(mark, "the old VMI is gone", Budget::Power, |view| gone(vm.instance(view))).await
    /// }
    /// ```
    pub async fn eventually<T>(
        &self,
        mark: Mark,
        goal: &str,
        budget: Budget,
        predicate: impl Fn(&View) -> Check<T>,
    ) -> Outcome<T> {
        self.replay(mark, AtMark::IsIgnored, self.start(goal, budget).await, predicate).await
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
        self.replay_in_order(mark, self.start(goal, budget).await, stages, observe).await
    }

    /// Like [`Asserter::in_order`], but the budget counts from `mark` and not from now. Use this to judge what an
    /// earlier scenario has set off.
    pub async fn in_order_since(
        &self,
        mark: Mark,
        goal: &str,
        budget: Budget,
        stages: &[Stage],
        observe: impl Fn(&View) -> Check<String>,
    ) -> Outcome {
        let step = self.start(goal, budget).await;
        // The step's own start is on the timeline, so an entry follows every mark.
        let marked_at = Duration::from_secs_f64(self.timeline.history().entries()[mark.0].at);
        self.replay_in_order(mark, step.counted_from(marked_at), stages, observe).await
    }

    async fn replay_in_order(
        &self,
        mark: Mark,
        step: Step<'_>,
        stages: &[Stage],
        observe: impl Fn(&View) -> Check<String>,
    ) -> Outcome {
        let mut sequence = order::Sequence::new(stages);
        let mut at_mark = true;
        let advance = move |view: &View| {
            let state = observe(view);
            if std::mem::take(&mut at_mark) { Err(sequence.waiting(&state?)) } else { sequence.advance(&state?) }
        };
        self.replay(mark, AtMark::IsIgnored, step, advance).await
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
        let mut step = self.start(goal, Budget::NeverWindow).await;
        let length = step.limit;
        let mut check = |view: View| {
            let answer = holds(&view);
            let reads = view.into_reads();
            step.record_reads(&reads);
            answer.map(|()| reads).map_err(|unmet| step.fail(format!("\"{goal}\" did not hold"), unmet))
        };
        let (mut cursor, mut reads) = (mark, check(self.timeline.history().view_at(mark))?);
        let mut window = std::pin::pin!(async {
            tokio::time::sleep(length).await;
            catch_up.await
        });
        let mut is_over = false;
        while !is_over {
            tokio::select! {
                () = self.timeline.wait_for_entry_after(cursor) => {}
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
                reads = check(history.view_at(cursor))?;
            }
        }
        step.pass(())
    }

    /// Runs an action as a step of its own, within a budget. An action that times out is an error and not a failure,
    /// since nothing was observed.
    pub async fn act<T, E: Into<Failure>>(
        &self,
        goal: &str,
        budget: Budget,
        action: impl Future<Output = Result<T, E>>,
    ) -> Outcome<T> {
        let step = self.start(goal, budget).await;
        match self.timeline.network_faults().during(self.timeline.timeout(step.limit, action)).await {
            (Some(Ok(value)), _) => step.pass(value),
            (Some(Err(error)), fault) => Err(step.set_origin(error.into()).in_step(goal).unless_caused_by(fault)),
            (None, _) if budget == Budget::Api => Err(step.timed_out().in_doubt("it got no answer")),
            (None, _) => Err(step.timed_out().as_result(CaseResult::Error)),
        }
    }

    /// Repeats a check until it is met. Use this for what cannot be watched, such as a BMC.
    ///
    /// The step fails only if a try began after the budget ended and met no network fault. Any other timeout is an
    /// error.
    pub async fn poll<T, F: Future<Output = Check<T>>>(
        &self,
        goal: &str,
        budget: Budget,
        attempt: impl Fn() -> F,
    ) -> Outcome<T> {
        let mut step = self.start(goal, budget).await;
        let mut pause = POLL_PAUSES.0;
        loop {
            let (began, patience) = (self.timeline.elapsed(), step.time_left() + self.budgets.limit(Budget::Api));
            let (answer, fault) =
                self.timeline.network_faults().during(self.timeline.timeout(patience, attempt())).await;
            match answer {
                Some(Ok(value)) => return step.pass_at(self.timeline.elapsed(), value),
                Some(Err(unmet)) => step
                    .note(unmet, self.timeline.elapsed())
                    .map_err(|failure| failure.unless_caused_by(fault.as_ref()))?,
                None => return Err(step.timed_out().in_doubt("its last try got no answer")),
            }
            step.look_for_trouble();
            if began >= step.deadline() {
                return Err(step.timed_out().unless_caused_by(fault));
            }
            step.publish();
            tokio::time::sleep(pause.min(step.time_left())).await;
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
        // A gap in a watch can hide a brief change, so a wait for a change is in doubt. A wait for a state is not,
        // since it has seen the current state.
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
        step.record_reads(&reads);
        match (answer, at_mark) {
            (Ok(value), AtMark::Counts) => return step.pass(value),
            (Ok(_), AtMark::IsIgnored) => {
                step.note(not_yet("a change after the action", "only the state from before it"), step.started)?
            }
            (Err(unmet), AtMark::Counts) => step.note(unmet, step.started)?,
            (Err(unmet), AtMark::IsIgnored) => step.note(unmet.not_hopeless(), step.started)?,
        }
        // `confirmed` is the time up to which the watches are known to have delivered every change.
        let (mut cursor, mut confirmed) = (mark, None);
        loop {
            let entries = self.timeline.history().entries()[cursor.0..].to_vec();
            for entry in entries {
                cursor.0 += 1;
                if !reads.depend_on(&entry.event) {
                    continue;
                }
                if let Event::Gap { watch, cause } = &entry.event {
                    *gap = Some(format!("the watch on {} had a gap ({cause})", watch.kind));
                } else {
                    let (answer, at) = (evaluate(cursor), Duration::from_secs_f64(entry.at));
                    reads = answer.1;
                    step.record_reads(&reads);
                    match answer.0 {
                        Ok(value) => return step.pass_at(at, value),
                        Err(unmet) => step.note(unmet, at)?,
                    }
                }
            }
            step.look_for_trouble();
            if let Some(at) = confirmed.take() {
                step.record_unmet_at(at)?;
            }
            step.publish();
            let (check, look) = (step.next_check(), step.next_look());
            let left = check.min(look).saturating_sub(self.timeline.elapsed());
            let is_due = left.is_zero()
                || self.timeline.timeout(left, self.timeline.wait_for_entry_after(cursor)).await.is_none();
            if is_due && check <= look {
                confirmed = Some(self.confirm(&step, &reads).await?);
            }
        }
    }

    /// Waits until the watches and consoles that a step reads are up to date. Returns the time up to which they are.
    async fn confirm(&self, step: &Step<'_>, reads: &Reads) -> Outcome<Duration> {
        let began = self.timeline.elapsed();
        // An error that is about to end the wait may be on any object of the management cluster, so confirm all of that
        // cluster's watches.
        let has_error = |watch: &WatchId| step.is_in_trouble() && watch.site == Site::Management;
        match self
            .timeline
            .confirm(self.budgets.limit(Budget::Api), |watch| reads.rest_on(watch) || has_error(watch))
            .await
        {
            Err(cause) if began >= step.budget_end().min(step.deadline()) => Err(step.timed_out().in_doubt(cause)),
            // While there is time left, the streams may yet recover.
            _ => Ok(began),
        }
    }
}

fn within(limit: Duration, budget: Budget) -> String {
    format!("{} (budget {budget})", brief(limit))
}
