//! Notices when something that a wait depends on keeps reporting an error, so that the wait can end early.

use std::time::Duration;

use super::Asserter;
use crate::budget::Budget;
use crate::timeline::Key;
use crate::trace::Span;

/// How many times in each grace period a wait checks its dependencies for errors.
const LOOKS: u32 = 3;

/// Tracks the lasting error, if any, among one wait's dependencies.
pub(super) struct Trouble {
    pub(super) next_look: Duration,
    /// Since when there has been an error while none of the dependencies made progress.
    pub(super) since: Option<Duration>,
    /// The object that reported the error, and the state of every dependency at that time.
    seen: Option<(Key, Vec<(Key, String)>)>,
}

impl Trouble {
    pub(super) fn new(asserter: &Asserter) -> Self {
        let next_look = asserter.timeline.elapsed() + asserter.budgets.limit(Budget::Grace) / LOOKS;
        Self { next_look, since: None, seen: None }
    }

    /// Checks the dependencies as they are now. `step` is the timeline position at which the wait began.
    pub(super) fn look(&mut self, asserter: &Asserter, step: usize, awaited: &[Key]) {
        let (now, grace) = (asserter.timeline.elapsed(), asserter.budgets.limit(Budget::Grace));
        self.next_look = now + grace / LOOKS;
        let history = asserter.timeline.history();
        let span = Span { case: asserter.began.0, step, end: history.entries().len() };
        let trace = asserter.tracer.trace(&history, awaited, span);
        let seen = trace.problem.filter(|it| it.may_end_a_wait(now, grace)).map(|it| (it.object, trace.states));
        if seen != self.seen {
            (self.since, self.seen) = (seen.is_some().then_some(now), seen);
        }
    }
}
