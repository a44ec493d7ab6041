//! Follows a state through its stages.

use super::{Check, Unmet, hopeless, not_yet};
use crate::types::Cause;

/// One stage of an expected sequence. Its states may follow each other in any order.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    states: &'static [&'static str],
    is_required: bool,
}

impl Stage {
    /// A stage of which at least one state must be seen.
    pub const fn required(states: &'static [&'static str]) -> Self {
        Self { states, is_required: true }
    }

    /// A stage that the operator may skip, or pass through between two status updates. If one of its states is seen,
    /// that must be at this point in the sequence.
    pub const fn optional(states: &'static [&'static str]) -> Self {
        Self { states, is_required: false }
    }
}

pub(super) struct Sequence<'a> {
    stages: &'a [Stage],
    reached: Option<usize>,
    seen: Vec<String>,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(stages: &'a [Stage]) -> Self {
        Self { stages, reached: None, seen: Vec::new() }
    }

    /// Records the next state. A state that belongs to no stage does not move the sequence.
    pub(super) fn advance(&mut self, state: &str) -> Check {
        if self.seen.last().is_none_or(|last| last != state) {
            self.seen.push(state.to_owned());
        }
        let seen = self.seen.join(" > ");
        let Some(stage) = self.stages.iter().position(|stage| stage.states.contains(&state)) else {
            return Err(self.waiting(&seen));
        };
        if self.reached > Some(stage) {
            return Err(hopeless(self.wanted(), format!("{seen}, which goes back")).because(Cause::StatesOutOfOrder));
        }
        let next = self.reached.map_or(0, |reached| reached + 1).min(stage);
        if let Some(skipped) = self.stages[next..stage].iter().find(|stage| stage.is_required) {
            return Err(hopeless(self.wanted(), format!("{seen}, which skips {}", skipped.states.join("|")))
                .because(Cause::StatesOutOfOrder));
        }
        self.reached = Some(stage);
        if self.stages[stage + 1..].iter().any(|stage| stage.is_required) { Err(self.waiting(&seen)) } else { Ok(()) }
    }

    pub(super) fn waiting(&self, saw: &str) -> Unmet {
        not_yet(self.wanted(), saw)
    }

    fn wanted(&self) -> String {
        let describe = |stage: &Stage| {
            if stage.is_required { stage.states.join("|") } else { format!("[{}]", stage.states.join("|")) }
        };
        self.stages.iter().map(describe).collect::<Vec<_>>().join(" > ")
    }
}
