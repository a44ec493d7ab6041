//! `bootproof attest` and `bootproof verify`.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;

use bootproof_harness::runner::Exit;
use bootproof_harness::{Error, attest};

use crate::terminal::print;

/// Prints the statement of a run.
pub(crate) fn attest(folder: &Path) -> Result<Exit, Error> {
    // Half a statement must not be signed, so this command does not ignore a failed write as the others do.
    let unwritable = |cause| Error::Environment(format!("cannot write the statement: {cause}; save it elsewhere"));
    let mut stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?);
    let statement = attest::statement(folder, stdout.metadata().ok().as_ref())?;
    stdout.write_all(format!("{statement:#}\n").as_bytes()).map_err(unwritable)?;
    Ok(Exit::Passed)
}

/// Prints how a folder differs from a statement, or what its run came to.
pub(crate) fn verify(folder: &Path, statement: &Path) -> Result<Exit, Error> {
    let found = attest::verify(folder, statement)?;
    let (folder, statement) = (folder.display(), statement.display());
    if found.differences.is_empty() {
        print(&format!("{folder} matches {statement}\n{}", found.summary));
        return Ok(Exit::Passed);
    }
    print(&format!("{}\n{folder} differs from {statement}", found.differences.join("\n")));
    Ok(Exit::Failed)
}
