//! Decides whether two failures have the same cause. Known failures and `compare` both use this.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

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
        detail == self.component || self.step.is_some_and(|step| on_any_host(step) == on_any_host(detail))
    }
}

impl PartialEq for Signature<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.component) == (other.id, other.component)
            && self.step.map(on_any_host) == other.step.map(on_any_host)
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.id, self.component)?;
        self.step.map_or(Ok(()), |step| write!(out, " in \"{step}\""))
    }
}

/// A goal without its numbers, since it is chance whether `worker-0`, `worker-1` or the copy `worker-1-2` fails first.
fn on_any_host(goal: &str) -> Cow<'_, str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"-?[0-9]+").expect("it is valid"));
    NUMBER.replace_all(goal, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_the_same_on_each_host_and_its_copies() {
        let at = |step| Signature { id: "over-budget", component: "assisted", step: Some(step) };
        assert_eq!(at("worker-0 installs and joins"), at("worker-1-2 installs and joins"));
        assert!(at("the Agent of db-4 is gone").has("the Agent of db is gone"));
        assert_ne!(at("worker-0-disk is gone"), at("worker-0-cd is gone"));
        assert_ne!(at("node-b installs and joins"), at("node-c installs and joins"));
    }
}
