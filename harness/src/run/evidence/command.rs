//! Runs the user's `evidenceCommand`, such as must-gather.

use std::path::Path;

use crate::{Budget, Context, program};

/// Runs `evidenceCommand`, if there is one, and puts its files in `folder`. Returns what it printed, or why it failed.
pub(super) async fn run(cx: &Context, folder: &Path) -> Option<String> {
    let (program, arguments) = cx.config().evidence_command.split_first()?;
    let attempt = async |scratch: &Path| {
        let kubeconfig = cx.kube().kubeconfig_file().map_err(|cause| cause.to_string())?;
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .current_dir(scratch)
            .env("KUBECONFIG", kubeconfig.path())
            .env("BOOTPROOF_CASE", cx.name());
        let ended = tokio::time::timeout(cx.run.budgets.limit(Budget::Evidence), program::output(&mut command)).await;
        ended.unwrap_or_else(|_| Err("it took too long (budget evidence)".into()))
    };
    let output = super::foreign::collect(folder, &cx.run.redactor, attempt).await;
    Some(output.unwrap_or_else(|cause| {
        tracing::warn!("`evidenceCommand`: {}", cx.run.redactor.apply(&cause));
        cause
    }))
}
