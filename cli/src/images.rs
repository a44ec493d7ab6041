//! `bootproof images`.

use bootproof_harness::Error;
use bootproof_harness::config::ConfigError;
use bootproof_harness::runner::{Exit, Runner};

use crate::terminal::{complain, print};

/// Prints each reference on standard output, and what the list lacks on standard error.
pub(crate) async fn run(runner: Runner) -> Result<Exit, Error> {
    let images = runner.images().await.map_err(|failure| ConfigError(failure.to_string()))?;
    images.references.iter().for_each(|reference| print(reference));
    images.notes.iter().for_each(|note| complain(&format!("note: {note}")));
    if images.errors.is_empty() { Ok(Exit::Passed) } else { Err(Error::Environment(images.errors.join("\n"))) }
}
