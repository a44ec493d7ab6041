//! Runs another program to its end.

use std::process::Stdio;

use tokio::process::Command;

use crate::files::shell_word;

const QUOTED_LINES: usize = 15;

/// Returns what the command printed on stdout. The error quotes the end of what it said. Dropping this kills it.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    let (program, arguments) = (command.as_std().get_program(), command.as_std().get_args());
    let typed = std::iter::once(program).chain(arguments).map(shell_word).collect::<Vec<_>>().join(" ");
    tracing::debug!("running {typed}");
    // In a group of its own, Ctrl-C does not cut a clean-up short.
    let ended = command.stdin(Stdio::null()).process_group(0).kill_on_drop(true).output().await;
    let ended = ended.map_err(|cause| format!("cannot run `{typed}`: {cause}; install it, or put it on the PATH"))?;
    let stdout = String::from_utf8_lossy(&ended.stdout).into_owned();
    if ended.status.success() {
        return Ok(stdout);
    }
    let said = String::from_utf8_lossy(&strip_ansi_escapes::strip([ended.stdout, ended.stderr].concat())).into_owned();
    let lines: Vec<_> =
        said.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n    | {line}")).collect();
    Err(format!("`{typed}` failed ({}){}", ended.status, lines[lines.len().saturating_sub(QUOTED_LINES)..].concat()))
}
