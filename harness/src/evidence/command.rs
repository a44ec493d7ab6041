//! Config's own way to gather evidence, such as must-gather.

use std::path::Path;

use crate::{Budget, Context, program};

/// Runs `evidenceCommand` in `folder`, if there is one. Returns what it printed, or why it failed.
pub(super) async fn run(cx: &Context, folder: &Path) -> Option<String> {
    let (program, arguments) = cx.config().evidence_command.split_first()?;
    let attempt = async {
        std::fs::create_dir_all(folder).map_err(|cause| cause.to_string())?;
        let kubeconfig = cx.kube().kubeconfig_file().map_err(|cause| cause.to_string())?;
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .current_dir(folder)
            .env("KUBECONFIG", kubeconfig.path())
            .env("BOOTPROOF_CASE", cx.name());
        program::output(&mut command).await
    };
    let ended = tokio::time::timeout(cx.run.budgets.limit(Budget::Evidence), attempt).await;
    let output = ended.unwrap_or_else(|_| Err("it took too long (budget evidence)".into()));
    Some(output.unwrap_or_else(|cause| {
        tracing::warn!("`evidenceCommand`: {}", cx.run.redactor.apply(&cause));
        cause
    }))
}
