//! Real programs that take a model's place in the lab. `docs/attaching.md` lists the `{placeholders}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Name;
use crate::files::resolve;

/// What plays one component.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attachment {
    /// Files or folders of CRDs that it needs.
    #[serde(default)]
    pub crds: Vec<PathBuf>,
    /// Files to write into its working folder, by name.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// Its processes. Each starts once the one before is ready.
    pub processes: Vec<AttachedProcess>,
}

/// One process of an attached component.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttachedProcess {
    /// What its lines begin with in the log.
    pub name: Name,
    /// A command that must succeed first, such as one that creates a database.
    #[serde(default)]
    pub prepare: Vec<String>,
    /// The program, and then its arguments.
    pub command: Vec<String>,
    /// Its environment, beside bootproof's own.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// A URL that answers 200 once it is ready. Without one, it is ready when it has started.
    #[serde(default)]
    pub ready: Option<String>,
}

impl Attachment {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        self.crds.iter_mut().for_each(|path| *path = resolve(path, folder));
        for process in &mut self.processes {
            resolve_program(&mut process.prepare, folder);
            resolve_program(&mut process.command, folder);
        }
    }
}

/// Makes a program's path start from `folder`. A bare name is left to the `PATH`.
pub(super) fn resolve_program(command: &mut [String], folder: &Path) {
    if let Some(program) = command.first_mut().filter(|program| program.contains('/') && !program.starts_with('{')) {
        *program = resolve(Path::new(program), folder).display().to_string();
    }
}
