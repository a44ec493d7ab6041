//! Scenarios that are written in YAML, as they have been read and checked. `docs/scenario-files.md` has the format.

mod expression;
mod field;
mod placeholders;
mod read;
mod shown;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use serde_json::Value;

pub(crate) use self::expression::{Answer, Expression};
pub(crate) use self::placeholders::Placeholders;
pub(crate) use self::read::{hide_if_secret, read_all};
use super::Name;
use crate::{Budget, Need};

/// One scenario of a file. Its texts still have their placeholders.
#[derive(Clone, Debug)]
pub(crate) struct FileScenario {
    /// The absolute path of its file.
    pub(crate) file: PathBuf,
    pub(crate) name: Name,
    pub(crate) claim: String,
    pub(crate) needs: Vec<Need>,
    /// Whether the run's hosts join the hosted cluster before the first step.
    pub(crate) needs_joined_hosts: bool,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) goal: String,
    pub(crate) action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Apply(Value),
    Run { command: Vec<String>, budget: Budget },
    Eventually(Wait),
    Never(Wait),
}

/// What `eventually` and `never` have in common.
#[derive(Clone, Debug)]
pub(crate) struct Wait {
    /// The `apiVersion`, `kind` and `metadata` of the object, as in a manifest.
    pub(crate) object: Value,
    pub(crate) that: String,
    pub(crate) hopeless: Option<String>,
    pub(crate) budget: Budget,
}

impl FileScenario {
    /// The command of each `run` step.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &[String]> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Run { command, .. } => Some(command.as_slice()),
            _ => None,
        })
    }

    /// The folder in which the commands run.
    pub(crate) fn folder(&self) -> PathBuf {
        self.file.parent().map(Into::into).unwrap_or_default()
    }
}
