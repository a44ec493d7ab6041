//! One attached process, whose output goes to its pod's log.

use std::collections::VecDeque;
use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::runtime::Task;

const LINE_LIMIT: u64 = 16 << 10;
const QUOTED_LINES: usize = 5;
/// The prefixes of the line in which a Go program says why it exits, before a long stack trace or its usage.
const CAUSES: [&str; 5] = ["panic: ", "fatal error: ", "flag provided but not defined", "unknown flag", "Error: "];

/// How a process ended. The lab does not restart it, since that could hide the crash of the program under test.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) message: String,
    /// Whether the process ended before it was ready.
    pub(crate) is_start_error: bool,
}

impl std::fmt::Display for Ended {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Ended {}

/// What to quote when a process ends.
#[derive(Default)]
struct LastLines {
    lines: VecDeque<String>,
    /// The latest line that names a cause and is no longer among the last lines.
    cause: Option<String>,
}

impl LastLines {
    fn push(&mut self, line: &str) {
        self.lines.push_back(line.chars().take(300).collect());
        let dropped = if self.lines.len() > QUOTED_LINES { self.lines.pop_front() } else { None };
        self.cause = dropped.filter(|line| CAUSES.iter().any(|start| line.starts_with(start))).or(self.cause.take());
    }

    fn quote(&self) -> String {
        let cause = self.cause.iter().flat_map(|cause| [cause, "..."]);
        cause.chain(self.lines.iter().map(String::as_str)).collect::<Vec<_>>().join(" | ")
    }
}

/// A running process. Dropping it kills the process and its descendants.
pub(super) struct Running {
    name: String,
    child: Child,
    last_lines: watch::Receiver<LastLines>,
    copier: AbortOnDropHandle<()>,
}

impl Running {
    /// Starts `command`. Its standard output goes to the log too, unless there is a file for it.
    pub(super) fn start(task: &Task, name: &str, mut command: Command, stdout: Option<File>) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        command.stdout(stdout.map_or(Stdio::from(writer.try_clone()?), Stdio::from)).stderr(writer);
        let spawned = command.spawn();
        let child = spawned.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        let mut output = BufReader::new(tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?);
        let (task, prefix, (tail, last_lines)) = (task.clone(), name.to_owned(), watch::channel(LastLines::default()));
        let copier = tokio::spawn(async move {
            let mut bytes = Vec::new();
            while (&mut output).take(LINE_LIMIT).read_until(b'\n', &mut bytes).await.is_ok_and(|length| length > 0) {
                let line = String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned();
                task.log(format_args!("{prefix}: {line}"));
                tail.send_modify(|lines| lines.push(&line));
                bytes.clear();
            }
        });
        Ok(Self { name: name.to_owned(), child, last_lines, copier: AbortOnDropHandle::new(copier) })
    }

    pub(super) async fn succeeds(mut self) -> Result<(), Ended> {
        if self.child.wait().await.is_ok_and(|status| status.success()) {
            Ok(())
        } else {
            Err(self.wait_for_end().await)
        }
    }

    /// Waits for the process to end, and quotes its last lines.
    pub(super) async fn wait_for_end(&mut self) -> Ended {
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        // A child of the process may still hold the pipe open.
        let _ = tokio::time::timeout(Duration::from_millis(500), &mut self.copier).await;
        let last_lines = self.last_lines.borrow().quote();
        Ended { message: format!("{} ended ({status}): {last_lines}", self.name), is_start_error: false }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut family: Vec<_> = self.child.id().into_iter().collect();
        while let Some(pid) = family.pop() {
            family.extend(children_of(pid));
            if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

fn children_of(parent: u32) -> Vec<u32> {
    let child = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let its_parent: u32 = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        entry.file_name().to_str()?.parse().ok().filter(|_| its_parent == parent)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_quoted_although_its_stack_trace_is_long() {
        let mut last = LastLines::default();
        ["starting", "panic: nil map", "a", "b"].iter().for_each(|line| last.push(line));
        assert_eq!(last.quote(), "starting | panic: nil map | a | b");
        ["c", "d", "e", "f"].iter().for_each(|line| last.push(line));
        assert_eq!(last.quote(), "panic: nil map | ... | b | c | d | e | f");
    }
}
