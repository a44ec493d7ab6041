//! `bootproof console`.

use std::path::PathBuf;

use bootproof_harness::Error;
use bootproof_harness::config::ConfigError;
use bootproof_harness::files::resolve;
use bootproof_harness::runner::{Exit, follow_console};
use clap::Args;

use crate::options::{path_in, working_folder};
use crate::runtime::{block_on, provider};

#[derive(Args)]
pub(crate) struct Options {
    /// The folder that `up` or `run` was given [default: SHARED_DIR]
    #[arg(long, env = "BOOTPROOF_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// The VM, as NAME or NAMESPACE/NAME
    host: String,
}

pub(crate) fn run(options: Options) -> Result<Exit, Error> {
    let state = options
        .state
        .or_else(|| path_in("SHARED_DIR"))
        .ok_or_else(|| ConfigError("`console` needs the folder that names the cluster: give `--state DIR`".into()))?;
    block_on(follow_console(&resolve(&state, &working_folder(false)), &options.host, provider))
}
