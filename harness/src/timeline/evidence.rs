//! Where in a run's folder the evidence is kept.

use std::path::{Path, PathBuf};

pub(crate) const FOLDER: &str = "evidence";

/// A case's evidence folder, relative to the run's.
pub(crate) fn folder_of(case: &str) -> PathBuf {
    Path::new(FOLDER).join(case.replace([' ', '/'], "-"))
}

/// The folder to which a try's evidence moves when the case is retried.
pub(crate) fn folder_of_try(case: &str, attempt: usize) -> PathBuf {
    folder_of(&format!("{case}.try-{attempt}"))
}
