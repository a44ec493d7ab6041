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
    /// Files or folders of CRDs. They replace the lab's own and those of `--crds`.
    #[serde(default)]
    pub crds: Vec<PathBuf>,
    /// Files to write into the working folder, as a map from a plain file name to its text.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// The component's processes, at least one. Each starts once the one before is ready.
    pub processes: Vec<AttachedProcess>,
}

/// One process of an attached component.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttachedProcess {
    /// The prefix of the process's lines in the log.
    pub name: Name,
    /// A command that must succeed first, such as one that creates a database.
    #[serde(default)]
    pub prepare: Vec<String>,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Environment for `command` and `prepare`, in addition to bootproof's own, `KUBECONFIG` and the proxy's variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// A URL that answers 2xx once the process is ready. Without one, the process is ready when it has started.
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
