//! A child process of the supervisor.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::process::{Child, Command};

const READY_WITHIN: Duration = Duration::from_secs(120);
const RESTART_AFTER: Duration = Duration::from_secs(1);
const TAIL_LINES: usize = 12;
/// The servers' ports. They lie below the ephemeral range, where an outgoing connection could take a port before its
/// server starts.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

/// A command whose process is killed when dropped, and holds the lab's lock for as long as it lives.
pub(crate) fn command(program: &Path) -> Result<Command> {
    let mut command = Command::new(program);
    // The supervisor's stderr is the locked file.
    command.stdin(std::io::stderr().as_fd().try_clone_to_owned()?).kill_on_drop(true);
    Ok(command)
}

/// A server that logs to a file.
pub(crate) struct Process {
    child: Child,
    program: PathBuf,
    flags: Vec<String>,
    pub(crate) log: PathBuf,
    /// The server's port on this machine's loopback, if the lab has a network namespace of its own.
    pub(super) exposed: Option<crate::infra::sandbox::Exposed>,
}

impl Process {
    pub(super) fn start(program: &Path, flags: &[String], log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        // The user's ETCD_* or proxy variables would reconfigure the server. Less garbage collection makes it start
        // sooner.
        let spawned = command(program)?
            .args(flags)
            .env_clear()
            .env("GOGC", "400")
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn();
        let child = spawned.with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self { child, program: program.to_owned(), flags: flags.to_vec(), log: log.to_owned(), exposed: None })
    }

    /// Waits until `is_ready`, and fails with the end of the log if the process ends or takes too long.
    pub(super) async fn until<F: Future<Output = bool>>(&mut self, is_ready: impl Fn() -> F) -> Result<()> {
        let ready = async {
            while !is_ready().await {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        };
        let in_time = tokio::select! {
            error = self.wait_for_end() => return Err(error),
            in_time = tokio::time::timeout(READY_WITHIN, ready) => in_time,
        };
        in_time.map_err(|_| {
            anyhow!("{} was not ready after {READY_WITHIN:?}:\n{}", self.program.display(), tail(&self.log))
        })
    }

    /// Restarts the process whenever it ends, as a kubelet would. Returns only if a restart fails.
    pub(crate) async fn keep_running(mut self) -> Result<()> {
        loop {
            eprintln!("{:#}", self.wait_for_end().await);
            tokio::time::sleep(RESTART_AFTER).await;
            self.child = Self::start(&self.program, &self.flags, &self.log)?.child;
        }
    }

    /// Waits for the process to end, which is always a failure.
    pub(crate) async fn wait_for_end(&mut self) -> anyhow::Error {
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        anyhow!("{} ended ({status}):\n{}", self.program.display(), tail(&self.log))
    }
}

/// The last lines of a log.
pub(crate) fn tail(log: &Path) -> String {
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> =
        text.lines().map(|line| format!("    | {}", line.chars().take(300).collect::<String>())).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

pub(crate) fn free_port() -> Result<u16> {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(PORTS)).take(1000);
    candidates.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).context("no loopback port is free")
}

/// Calls `start` again if another process took a chosen port before the server could bind it.
pub(super) async fn with_free_ports<T, F: Future<Output = Result<T>>>(start: impl Fn() -> F) -> Result<T> {
    for _ in 0..3 {
        match start().await {
            Err(error) if error.to_string().to_lowercase().contains("address already in use") => {}
            other => return other,
        }
    }
    start().await
}
