//! Decides whether two failures have the same cause. Known failures and `compare` both use this.

use std::fmt;

use super::{Case, Step};
use crate::types::Cause;

/// What tells one cause of a scenario's failure from another.
#[derive(Debug)]
pub(crate) struct Signature<'a> {
    /// The id of the diagnosis.
    pub(crate) id: &'a str,
    pub(crate) component: &'a str,
    /// The goal of the step that failed, for a diagnosis that could be given of any step.
    pub(crate) step: Option<&'a str>,
}

impl<'a> Signature<'a> {
    /// A failure's signature. `explanation` is the case's, which begins with its name and the failed step's goal.
    pub(crate) fn new(id: &'a str, component: &'a str, explanation: &str, steps: &'a [Step]) -> Self {
        let fits_any_step = matches!(id.parse(), Ok(Cause::Unexplained | Cause::OverBudget));
        let summary = explanation.split_once(": ").map_or("", |(_, summary)| summary);
        let mut goals = steps.iter().map(|step| step.name.as_str());
        Self { id, component, step: goals.find(|goal| fits_any_step && summary.starts_with(&format!("\"{goal}\""))) }
    }

    pub(super) fn of(case: &'a Case) -> Option<Self> {
        case.diagnosis.as_ref().map(|found| Self::new(found.id, found.component, &case.explanation, &case.steps))
    }

    /// Whether `detail` is the component or the step.
    pub(super) fn has(&self, detail: &str) -> bool {
        detail == self.component || self.step.is_some_and(|step| without_digits(step) == without_digits(detail))
    }
}

impl PartialEq for Signature<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.component) == (other.id, other.component)
            && self.step.map(without_digits) == other.step.map(without_digits)
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.id, self.component)?;
        self.step.map_or(Ok(()), |step| write!(out, " in \"{step}\""))
    }
}

/// A goal without its digits, since it is chance whether `worker-0` or `worker-1` fails first.
fn without_digits(goal: &str) -> String {
    goal.replace(|letter: char| letter.is_ascii_digit(), "")
}
