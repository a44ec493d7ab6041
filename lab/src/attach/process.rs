//! One attached process, whose output goes to its pod's log.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::control_plane::command;
use crate::node::Task;

const LINE_LIMIT: u64 = 16 << 10;
const QUOTED_LINES: usize = 5;

/// Dropping it kills the process and its descendants.
pub(super) struct Running {
    name: String,
    child: Child,
    last_lines: watch::Receiver<VecDeque<String>>,
    copier: AbortOnDropHandle<()>,
}

impl Running {
    pub(super) fn start(
        task: &Task,
        name: &str,
        words: &[String],
        env: &BTreeMap<String, String>,
        folder: &Path,
    ) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = command(Path::new(&words[0]))?
            .args(&words[1..])
            .envs(env)
            .current_dir(folder)
            .stdout(Stdio::from(writer.try_clone()?))
            .stderr(Stdio::from(writer))
            .spawn()
            .with_context(|| format!("cannot start {}", words[0]))?;
        let mut output = BufReader::new(tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?);
        let (task, prefix, (tail, last_lines)) = (task.clone(), name.to_owned(), watch::channel(VecDeque::new()));
        let copier = tokio::spawn(async move {
            let mut bytes = Vec::new();
            while (&mut output).take(LINE_LIMIT).read_until(b'\n', &mut bytes).await.is_ok_and(|length| length > 0) {
                let line = String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned();
                task.log(format_args!("{prefix}: {line}"));
                tail.send_modify(|lines| {
                    lines.push_back(line.chars().take(300).collect());
                    lines.drain(..lines.len().saturating_sub(QUOTED_LINES));
                });
                bytes.clear();
            }
        });
        Ok(Self { name: name.to_owned(), child, last_lines, copier: AbortOnDropHandle::new(copier) })
    }

    pub(super) async fn succeeds(mut self) -> Result<()> {
        if self.child.wait().await?.success() { Ok(()) } else { Err(self.ended().await) }
    }

    /// Waits for its end, and quotes its last lines.
    pub(super) async fn ended(&mut self) -> anyhow::Error {
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        // A child of its own may still hold the pipe.
        let _ = tokio::time::timeout(Duration::from_millis(500), &mut self.copier).await;
        anyhow!("{} ended ({status}): {}", self.name, Vec::from(self.last_lines.borrow().clone()).join(" | "))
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
