//! The results of a run. Every report renders this summary, and no report works out a verdict of its own.

use serde::{Deserialize, Serialize};

use super::Observed;
use crate::diagnosis::Diagnosis;
use crate::timeline::{CaseKind, Component, RunInfo, Source};
use crate::types::{Signal, Verdict};
use crate::{CaseResult, Failure};

/// A run's results.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The run's settings and planned scenarios.
    pub info: RunInfo,
    /// How long the run has taken.
    pub seconds: f64,
    /// Each component's version, and whether it was real, attached or a model.
    pub components: Vec<Component>,
    /// For each component that a preset ran: its real programs, and its stand-ins.
    pub programs: std::collections::BTreeMap<String, crate::timeline::RealPrograms>,
    /// The known gaps that were found in the components.
    pub gaps: Vec<crate::timeline::KnownGap>,
    /// The set-up, every selected scenario, and the clean-up.
    pub cases: Vec<Case>,
    /// Versions and image digests, as the cluster showed them.
    pub observed: Observed,
    /// What the run could not remove.
    pub leftovers: Vec<String>,
    /// The signal or other cause that cut the run short.
    pub interrupted: Option<String>,
    /// The lowest verdict that exits 0.
    pub required: Option<Verdict>,
    /// What the run was waiting for.
    pub(crate) critical_path: super::critical_path::CriticalPath,
    /// The signal that gives the exit code.
    pub(crate) signal: Option<Signal>,
    /// Whether the run has not ended yet, or was killed before its end.
    pub(crate) is_unfinished: bool,
    /// Why the journal or a report could not be written.
    pub(crate) unwritten: Option<String>,
}

/// A scenario, or a part of the set-up or the clean-up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The case's name.
    pub name: String,
    /// The phase of the run that the case belongs to.
    pub kind: CaseKind,
    /// When the case began, in seconds into the run.
    pub started: f64,
    /// How long the case took.
    pub seconds: f64,
    /// The case's steps, in the order they began.
    pub steps: Vec<Step>,
    /// Why the case did not pass.
    pub failure: Option<Failure>,
    /// The cause, if a rule found it.
    pub diagnosis: Option<Diagnosis>,
    /// The full explanation of a failure or an error, as the terminal prints it.
    pub explanation: String,
    /// The reason in config's `knownFailures` for this scenario. It is `None` for a failure with another cause.
    pub known_failure: Option<String>,
    /// The tries before this one that went wrong.
    pub earlier: Vec<Case>,
    /// Why config's entry for the scenario does not excuse this failure, or that it excuses too much.
    pub(super) caveat: Option<String>,
    /// The component whose model or stand-ins only copied the values that the case checked.
    pub(super) copied_by: Option<String>,
}

/// One timed action or assertion.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The step's goal.
    pub name: String,
    /// How long the step took.
    pub seconds: f64,
    /// The name of the step's budget.
    pub budget: String,
    /// The limit of that budget.
    pub budget_seconds: f64,
    /// Whether the step passed. A step that was abandoned because another failed has not passed.
    pub passed: bool,
    /// The component that the step waited for. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
}

impl Step {
    /// Whether the step's time says something about the product. A "never" assertion always takes its whole window.
    pub(crate) fn is_timed(&self) -> bool {
        self.passed && self.budget != crate::Budget::NeverWindow.to_string()
    }

    /// Whether the step passed with less than a fifth of its budget to spare.
    pub(crate) fn is_near_budget(&self) -> bool {
        self.is_timed() && self.seconds >= 0.8 * self.budget_seconds
    }
}

impl Case {
    pub(crate) fn unfinished(name: &str, kind: CaseKind, started: f64, failure: Failure) -> Self {
        let explanation = format!("{name}: {failure}");
        Self {
            name: name.to_owned(),
            kind,
            started,
            seconds: 0.0,
            steps: Vec::new(),
            failure: Some(failure),
            diagnosis: None,
            explanation,
            known_failure: None,
            earlier: Vec::new(),
            caveat: None,
            copied_by: None,
        }
    }

    /// How the case ended.
    pub fn result(&self) -> CaseResult {
        self.failure.as_ref().map_or(CaseResult::Passed, |failure| failure.result)
    }

    /// Whether the case passed only on a later try.
    pub fn is_flaky(&self) -> bool {
        self.failure.is_none() && !self.earlier.is_empty()
    }

    /// Whether the case failed in the way that `knownFailures` expects.
    pub fn is_excused(&self) -> bool {
        self.known_failure.is_some() && self.result() == CaseResult::Failed
    }

    /// Whether the case went wrong, and is not excused.
    pub(crate) fn is_red(&self) -> bool {
        self.went_wrong() && !self.is_excused()
    }

    pub(crate) fn needs_another_try(&self) -> bool {
        !self.is_excused() && !matches!(self.result(), CaseResult::Passed | CaseResult::Skipped)
    }

    /// A note to show beside the case's result, such as that it is flaky or known to fail.
    pub fn remark(&self) -> Option<String> {
        let simulated = self.copied_by.as_ref().filter(|_| self.failure.is_none()).map(|component| {
            format!("simulated: it read back what a model copied from the input, so it does not test {component}")
        });
        self.remark_on_failures().into_iter().chain(simulated).reduce(|first, second| format!("{first}; {second}"))
    }

    fn remark_on_failures(&self) -> Option<String> {
        match &self.known_failure {
            Some(reason) if self.is_excused() => {
                let caveat = self.caveat.as_ref().map(|caveat| format!("; {caveat}")).unwrap_or_default();
                Some(format!("known failure: {reason}{caveat}"))
            }
            _ if self.is_flaky() => Some(format!("flaky: it passed on try {}", self.earlier.len() + 1)),
            Some(reason) if self.failure.is_none() => {
                Some(format!("it passes now, so take it out of `knownFailures` ({reason})"))
            }
            _ => self.caveat.clone(),
        }
    }

    /// Whether the case failed or had an error.
    pub fn went_wrong(&self) -> bool {
        matches!(self.result(), CaseResult::Failed | CaseResult::Error)
    }
}

impl Summary {
    /// How many scenarios had each result, as in `5 passed, 1 failed`.
    pub fn tally(&self) -> String {
        let results =
            [CaseResult::Passed, CaseResult::Failed, CaseResult::Error, CaseResult::Skipped, CaseResult::NotRun];
        let count =
            |is_it: &dyn Fn(&Case) -> bool| self.cases_of(CaseKind::Scenario).filter(|case| is_it(case)).count();
        let plain = results.map(|result| {
            (count(&|case| case.result() == result && !case.is_excused() && !case.is_flaky()), result.to_string())
        });
        let special = [(count(&Case::is_flaky), "flaky".into()), (count(&Case::is_excused), "known to fail".into())];
        let counts = plain.into_iter().chain(special).filter(|(count, _)| *count > 0);
        counts.map(|(count, result)| format!("{count} {result}")).collect::<Vec<_>>().join(", ")
    }

    /// The cases of one phase.
    pub fn cases_of(&self, kind: CaseKind) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(move |case| case.kind == kind)
    }

    /// The components that were models.
    pub fn models(&self) -> Vec<&str> {
        self.components
            .iter()
            .filter(|component| component.source == Source::Model)
            .map(|component| component.name.as_str())
            .collect()
    }

    /// Whether any component was a model, or real programs that a preset ran beside stand-ins.
    pub fn is_rehearsal(&self) -> bool {
        !self.models().is_empty() || !self.programs.is_empty()
    }
}

/// Whether a run was meant for the lab, and ended before the lab said which components are models.
pub(super) fn is_unbooted_lab(cluster: &str, components: usize) -> bool {
    components == 0 && cluster == crate::config::ClusterKind::Local.to_string()
}
