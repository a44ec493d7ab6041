//! The error that ends a command.

use crate::config::ConfigError;
use crate::types::Exit;

/// Why a command could not do its work. The message has the cause, and then the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The flags or the config are wrong, and nothing was touched.
    #[error(transparent)]
    Usage(#[from] ConfigError),
    /// The machine or the cluster failed, as with a full disk.
    #[error("{0}")]
    Environment(String),
}

impl Error {
    /// The error for reports that could not be written to `folder` once the work was done.
    pub fn unwritable(folder: &std::path::Path, cause: &std::io::Error) -> Self {
        let folder = folder.display();
        Self::Environment(format!("cannot write reports to {folder}: {cause}; choose another folder with `--out`"))
    }

    /// The exit code that the process ends with.
    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) => Exit::Usage,
            Self::Environment(_) => Exit::Environment,
        }
    }
}
