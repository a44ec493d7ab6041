//! `bootproof history`.

use std::path::PathBuf;

use bootproof_harness::Error;
use bootproof_harness::history::RunHistory;
use bootproof_harness::out::OutFolder;
use bootproof_harness::runner::Exit;
use clap::Args;

use crate::terminal::{complain, print};

#[derive(Args)]
pub(crate) struct Options {
    /// The folder of a run, or a folder that holds such folders
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Count the rehearsals, and leave out the real runs [default: only if there is no real run]
    #[arg(long)]
    rehearsals: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write history.json and history.html, a page with plots, into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(options: Options) -> Result<Exit, Error> {
    let history = RunHistory::of(&options.folders, options.rehearsals)?;
    let _folder = options.out.as_deref().map(OutFolder::for_history).transpose()?;
    print(&if options.json { format!("{:#}", serde_json::json!(history)) } else { history.plain() });
    history.omissions().iter().for_each(|omission| complain(&format!("warning: {omission}")));
    if let Some(out) = &options.out {
        let page = history.write(out).map_err(|cause| Error::unwritable(out, &cause))?;
        complain(&format!("page: {}", page.display()));
    }
    Ok(Exit::Passed)
}
