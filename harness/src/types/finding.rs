//! The result of a check that is made before a run.

use std::fmt;

use super::Cause;

/// The result of one check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// How serious the finding is.
    pub level: Level,
    /// What was checked.
    pub subject: String,
    /// What was found.
    pub message: String,
    /// What to do, unless all is well.
    pub remedy: Option<String>,
    /// The cause to report if a run stops on this finding.
    pub(crate) cause: Option<Cause>,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    /// All is well.
    Ok,
    /// A run goes on, and may be slow, skip scenarios or fail.
    Warning,
    /// A run stops before it installs anything.
    Error,
}

impl Finding {
    /// A finding that all is well.
    pub fn ok(subject: &str, message: impl fmt::Display) -> Self {
        Self { level: Level::Ok, subject: subject.to_owned(), message: message.to_string(), remedy: None, cause: None }
    }

    /// A finding that lets a run go on.
    pub fn warning(subject: &str, message: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self { level: Level::Warning, remedy: Some(remedy.to_string()), ..Self::ok(subject, message) }
    }

    /// A finding that stops a run.
    pub fn error(subject: &str, message: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self { level: Level::Error, ..Self::warning(subject, message, remedy) }
    }

    /// Whether all is well.
    pub fn is_ok(&self) -> bool {
        self.level == Level::Ok
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub(crate) fn at_most_a_warning(self) -> Self {
        Self { level: if self.is_ok() { Level::Ok } else { Level::Warning }, ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.subject, self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(out, "\n  remedy: {remedy}"))
    }
}
