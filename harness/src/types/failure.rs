//! Why a case did not pass.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cause, Key};
use crate::client::ApiError;

/// The result of a scenario, or of a step in one.
pub type Outcome<T = ()> = Result<T, Failure>;

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CaseResult {
    /// Every assertion held.
    Passed,
    /// The product under test did not do what it should.
    Failed,
    /// The environment or the harness broke, so nothing is known about the product.
    Error,
    /// The cluster cannot support it.
    Skipped,
    /// Something before it failed.
    NotRun,
}

/// A case's end, when it is not a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Failure {
    /// Anything but `Passed`.
    pub result: CaseResult,
    /// One line: the goal and the budget, or the cause.
    pub summary: String,
    /// What an assertion wanted.
    pub wanted: Option<String>,
    /// What it saw instead.
    pub saw: Option<String>,
    /// The id of the cause that the assertion has proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    /// Where it happened. A journal of the first release lacks this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Box<Origin>>,
}

/// Where a failure happened, so that a diagnosis need not read that from its words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Origin {
    /// The `seq` of its step's start.
    pub(crate) step: Option<usize>,
    /// The name of the one host that the step was about.
    pub(crate) host: Option<String>,
    /// The objects that the step was waiting for.
    pub(crate) awaited: Vec<Key>,
    /// Whether the step gave up waiting. Otherwise it saw something wrong.
    pub(crate) timed_out: bool,
}

impl Failure {
    fn new(result: CaseResult, summary: impl fmt::Display) -> Self {
        Self { result, summary: summary.to_string(), wanted: None, saw: None, cause: None, origin: None }
    }

    /// The product did the wrong thing.
    pub fn failed(summary: impl fmt::Display) -> Self {
        Self::new(CaseResult::Failed, summary)
    }

    /// The environment broke.
    pub fn error(cause: impl fmt::Display) -> Self {
        Self::new(CaseResult::Error, cause)
    }

    /// The cluster cannot support the scenario.
    pub fn skipped(reason: impl fmt::Display) -> Self {
        Self::new(CaseResult::Skipped, reason)
    }

    /// Something that the scenario rests on failed first.
    pub fn not_run(reason: impl fmt::Display) -> Self {
        Self::new(CaseResult::NotRun, reason)
    }

    /// Says which cause this failure proves by itself. Leave it out where the host's chain must be followed.
    #[must_use]
    pub fn because(self, cause: impl Into<Option<Cause>>) -> Self {
        Self { cause: cause.into().map(|cause| cause.id().to_owned()), ..self }
    }

    /// The cause that this failure proves, if any.
    pub fn cause(&self) -> Option<Cause> {
        self.cause.as_ref()?.parse().ok()
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    pub(crate) fn at(self, origin: Origin) -> Self {
        Self { origin: Some(Box::new(origin)), ..self }
    }

    /// This failure, with another result.
    #[must_use]
    pub fn as_result(self, result: CaseResult) -> Self {
        Self { result, ..self }
    }

    /// This failure, attributed to the step with that goal.
    pub(crate) fn in_step(self, goal: &str) -> Self {
        Self { summary: format!("\"{goal}\": {}", self.summary), ..self }
    }

    /// Turns this failure into an error, since the harness could not see all that happened.
    pub(crate) fn in_doubt(self, why: impl fmt::Display) -> Self {
        Self { result: CaseResult::Error, summary: format!("{}, but {why}", self.summary), ..self }
            .because(Cause::LostSight)
    }

    /// Turns this failure into an error if one of the step's calls met a network `fault`.
    pub(crate) fn unless_caused_by(self, fault: Option<impl fmt::Display>) -> Self {
        match fault {
            Some(fault) if self.result == CaseResult::Failed => self.in_doubt(fault),
            Some(_) if self.result == CaseResult::Error && self.cause.is_none() => self.because(Cause::LostSight),
            _ => self,
        }
    }

    /// Whether this failure is an error because the harness could not see all that happened.
    pub(crate) fn has_lost_sight(&self) -> bool {
        self.cause() == Some(Cause::LostSight)
    }

    /// Adds the wanted and the observed value.
    #[must_use]
    pub fn with(self, wanted: impl fmt::Display, saw: impl fmt::Display) -> Self {
        Self { wanted: Some(wanted.to_string()), saw: Some(saw.to_string()), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.summary)?;
        if let (Some(wanted), Some(saw)) = (&self.wanted, &self.saw) {
            write!(out, "\n  wanted: {wanted}\n  saw:    {saw}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Failure {}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let cause = error
            .is_webhook_unreachable()
            .then_some(Cause::WebhookUnreachable)
            .or(error.is_network_fault().then_some(Cause::LostSight));
        Self::error(error).because(cause)
    }
}

impl From<crate::redfish::Error> for Failure {
    fn from(error: crate::redfish::Error) -> Self {
        match error {
            // One call without an answer does not show whether the BMC or the network is at fault.
            crate::redfish::Error::Unanswered { .. } => Self::error(error),
            _ => Self::failed(error),
        }
    }
}
