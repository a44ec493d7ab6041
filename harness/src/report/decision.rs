//! Decides a run's verdict and exit code. Every report uses this decision, so that they cannot disagree.

use serde::{Deserialize, Serialize};

use super::{Case, Summary, Verdict};
use crate::timeline::CaseKind;
use crate::types::Exit;
use crate::{CaseResult, Suite};

/// Whether a run is green, and if it is not, why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// How far the run can be trusted.
    pub verdict: Verdict,
    /// How the process ends. Unless this is [`Exit::Passed`], there is a red case or an objection.
    pub exit: Exit,
    /// The reasons to fail the run as a whole, apart from its cases.
    pub objections: Vec<Objection>,
}

/// A reason why a run is not green that belongs to none of its cases. JUnit shows each as a red case.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Objection {
    /// The claim that does not hold, in words that are the same in every run.
    pub name: String,
    /// `failed` or `error`.
    pub result: CaseResult,
    /// What happened.
    pub message: String,
}

impl Objection {
    fn new(name: &str, result: CaseResult, message: impl Into<String>) -> Self {
        Self { name: name.into(), result, message: message.into() }
    }

    /// The objection to a run in which nothing went wrong, and whose verdict is still too low.
    pub(crate) fn to_verdict(verdict: Verdict, required: Option<Verdict>) -> Option<Self> {
        let required = required.filter(|required| (Verdict::Rehearsal..*required).contains(&verdict))?;
        let message = format!("the verdict {verdict} is lower than the required {required}");
        Some(Self::new("the required verdict is reached", CaseResult::Failed, message))
    }
}

impl Summary {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.decision().verdict
    }

    /// The verdict, the exit code and the reasons for them.
    pub fn decision(&self) -> Decision {
        let mut objections = self.objections();
        let red_cases = self.cases.iter().filter(|case| case.is_red()).map(Case::result);
        let results: Vec<_> = red_cases.chain(objections.iter().map(|objection| objection.result)).collect();
        let verdict = if results.contains(&CaseResult::Failed) {
            Verdict::Failed
        } else if !results.is_empty() {
            Verdict::Error
        } else if self.is_rehearsal() {
            Verdict::Rehearsal
        } else if self.is_whole_proof() {
            Verdict::Conformant
        } else {
            Verdict::Partial
        };
        objections.extend(Objection::to_verdict(verdict, self.required));
        Decision { verdict, exit: self.signal.map_or(Exit::of(verdict, self.required), Exit::from), objections }
    }

    fn objections(&self) -> Vec<Objection> {
        let mut objections = Vec::new();
        let cut = self.interrupted.as_ref().map(|cause| format!("the run was interrupted by {cause}"));
        if let Some(cut) = &cut {
            objections.push(Objection::new("the run is not interrupted", CaseResult::Error, cut));
        }
        if self.is_unfinished {
            let message = "the run has not finished its clean-up, so it is still running or it was killed; after a \
                           kill, `bootproof down` removes what it made and `bootproof report` shows how far it got";
            objections.push(Objection::new("the run finishes its clean-up", CaseResult::Error, message));
        }
        if !self.leftovers.is_empty() {
            // If the clean-up was cut short or had an error, leftovers are not the product's fault.
            let is_hindered =
                cut.is_some() || self.cases_of(CaseKind::Cleanup).any(|case| case.result() == CaseResult::Error);
            let result = if is_hindered { CaseResult::Error } else { CaseResult::Failed };
            let lines: Vec<_> = self.leftovers.iter().map(|what| format!("left behind: {what}")).collect();
            objections.push(Objection::new("nothing is left behind", result, lines.join("\n")));
        }
        if let Some(cause) = &self.unwritten {
            objections.push(Objection::new("the reports are written", CaseResult::Error, cause));
        }
        // A known failure can stop other scenarios, and then no red case accounts for them.
        let not_run = self.cases.iter().filter(|case| case.result() == CaseResult::NotRun);
        let not_run: Vec<_> = not_run.map(|case| case.name.as_str()).collect();
        if !not_run.is_empty() && objections.is_empty() && !self.cases.iter().any(Case::is_red) {
            let message = format!("these were not run: {}", not_run.join(", "));
            objections.push(Objection::new("every selected scenario runs", CaseResult::Error, message));
        }
        objections
    }

    /// Whether every core scenario passed, and no failure had to be excused.
    fn is_whole_proof(&self) -> bool {
        let passed = |name: &str| {
            self.cases_of(CaseKind::Scenario).any(|case| case.name == name && case.result() == CaseResult::Passed)
        };
        let mut core = self.info.scenarios.iter().filter(|planned| planned.suite == Suite::Core).peekable();
        core.peek().is_some() && core.all(|planned| passed(&planned.name)) && !self.cases.iter().any(Case::is_excused)
    }
}

impl Exit {
    /// The exit code for a verdict. Prints a message if the verdict is lower than required.
    pub fn judge(verdict: Verdict, required: Option<Verdict>) -> Self {
        if let Some(objection) = Objection::to_verdict(verdict, required) {
            super::progress::say(&objection.message);
        }
        Self::of(verdict, required)
    }
}
