//! `bootproof sweep`.

use std::path::PathBuf;

use bootproof_harness::Error;
use bootproof_harness::report::align;
use bootproof_harness::runner::{Age, Exit, Leftover, SweepOptions, sweep};

use crate::terminal::{complain, print};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Only the runs last seen at least this long ago, such as 6h; needed to remove a run that has no Lease
    #[arg(long, value_name = "DURATION")]
    older_than: Option<Age>,
    /// Remove what is listed, and restore the settings; without this nothing is changed
    #[arg(long)]
    delete: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(options: Options) -> Result<Exit, Error> {
    let mut request = SweepOptions::default();
    (request.login.kubeconfig, request.login.context) = (options.kubeconfig, options.context);
    (request.older_than, request.delete) = (options.older_than, options.delete);
    let (leftovers, exit) = sweep(request).await?;
    if options.json {
        print(&format!("{:#}", serde_json::json!(leftovers)));
    } else if !leftovers.is_empty() {
        let heading = ["RUN", "ACTION", "KIND", "NAMESPACE", "NAME"].map(String::from).to_vec();
        print(&align(&Vec::from_iter([heading].into_iter().chain(leftovers.iter().map(row)))));
    }
    match (leftovers.is_empty(), options.delete) {
        (true, _) if exit == Exit::Passed => complain("there is nothing to remove"),
        (false, false) => complain("nothing was changed: give `--delete` to remove these"),
        _ => {}
    }
    Ok(exit)
}

fn row(leftover: &Leftover) -> Vec<String> {
    [&*leftover.run, leftover.action, &leftover.kind, &leftover.namespace, &leftover.name].map(String::from).to_vec()
}
