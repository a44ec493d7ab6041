//! `bootproof diagnose`.

use std::path::PathBuf;

use bootproof_harness::config::{ConfigError, ExistingCluster};
use bootproof_harness::inspect::{MOST_SUBJECTS, Snapshot};
use bootproof_harness::runner::Exit;

use crate::terminal::{complain, print};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The object to explain, such as bmh/worker-0 [default: each one that is not ready]
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,
    /// The namespace of that object, or of those objects [default: all]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Read an unpacked must-gather, or any folder or file of objects, and no cluster
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    must_gather: Option<PathBuf>,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(options: Options) -> Result<Exit, ConfigError> {
    let mut login = ExistingCluster::default();
    (login.kubeconfig, login.context) = (options.kubeconfig, options.context);
    let snapshot = match &options.must_gather {
        Some(path) => Snapshot::from_path(path).map_err(ConfigError)?,
        None => match Snapshot::from_cluster(&login).await {
            Ok(snapshot) => snapshot,
            Err(cause) => {
                complain(&format!("error: {cause}"));
                return Ok(Exit::Environment);
            }
        },
    };
    snapshot.skipped().iter().for_each(|skipped| complain(&format!("skipped: {skipped}")));
    let (answers, left_out) =
        snapshot.diagnose(options.object.as_deref(), options.namespace.as_deref()).map_err(ConfigError)?;
    if options.json {
        print(&format!("{:#}", serde_json::json!(answers)));
    } else {
        for answer in &answers {
            let (found, place) = (&answer.diagnosis, [&*answer.namespace, &answer.name].join("/"));
            let lines = [
                format!("{} {}", answer.kind, place.trim_start_matches('/')),
                format!("  diagnosis: {} ({}): {}", found.id, found.component, found.message),
                format!("  try: {}", found.remedy),
            ];
            lines.iter().for_each(|line| print(&line.replace(char::is_control, " ")));
        }
    }
    if left_out > 0 {
        complain(&format!("{left_out} more are past the limit of {MOST_SUBJECTS}: name one, or give `--namespace`"));
    }
    if answers.is_empty() {
        complain("nothing that was read is waiting");
    }
    Ok(if answers.is_empty() { Exit::Passed } else { Exit::Failed })
}
