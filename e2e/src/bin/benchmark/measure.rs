//! Runs this program as bootproof, and takes its time and memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Set for the child, which is then bootproof with the benchmark's scenarios.
pub const AS_BOOTPROOF: &str = "BENCHMARK_AS_BOOTPROOF";

pub struct Bench(tempfile::TempDir);

pub struct Measured {
    pub seconds: f64,
    /// Peak resident memory in MB, without children.
    pub runner: u64,
    pub lab: u64,
    pub stdout: String,
    pub stderr: String,
}

impl Bench {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env("TMPDIR", self.0.path())
            .env(AS_BOOTPROOF, "1");
        command.stdout(std::fs::File::create(self.path("stdout"))?).stderr(std::fs::File::create(self.path("stderr"))?);
        Ok(command)
    }

    /// Terminates a core run once it has printed `moment`. Returns the seconds until the last of its reports is there.
    pub fn interrupt(&self, moment: &str) -> Result<f64> {
        let mut child = self.command("run --out out")?.spawn()?;
        let mut wait_until = |is_so: &dyn Fn() -> bool| loop {
            let has_ended = child.try_wait()?.is_some();
            if is_so() {
                return Ok((Pid::from_child(&child), Instant::now()));
            }
            ensure!(!has_ended, "the run ended too soon, around {moment:?}");
            std::thread::sleep(Duration::from_millis(2));
        };
        let (pid, signalled) =
            wait_until(&|| std::fs::read_to_string(self.path("stderr")).is_ok_and(|log| log.contains(moment)))?;
        kill_process(pid, Signal::TERM)?;
        let page = || std::fs::read_to_string(self.path("out/report.html")).unwrap_or_default();
        let (_, written) = wait_until(&|| page().contains("interrupted by SIGTERM"))?;
        ensure!(child.wait()?.code() == Some(143), "the run was not interrupted at {moment:?}");
        Ok((written - signalled).as_secs_f64())
    }

    /// Fails unless the command passed, since the time of a failed run means nothing.
    pub fn run(&self, arguments: &str, variables: &[(&str, &str)]) -> Result<Measured> {
        let mut command = self.command(arguments)?;
        command.envs(variables.iter().copied());
        let started = Instant::now();
        let mut child = command.spawn()?;
        let (pid, (mut runner, mut lab)) = (child.id().to_string(), (0, 0));
        let waiting = std::thread::spawn(move || (child.wait(), started.elapsed()));
        while !waiting.is_finished() {
            let supervisor = std::fs::read_dir(self.0.path())?
                .flatten()
                .find_map(|entry| std::fs::read_to_string(entry.path().join("pid")).ok());
            runner = runner.max(peak_memory(&pid).unwrap_or(0));
            lab = lab.max(supervisor.and_then(|pid| peak_memory(&pid)).unwrap_or(0));
            std::thread::sleep(Duration::from_millis(50));
        }
        let (status, elapsed) = waiting.join().map_err(|_| anyhow::anyhow!("the wait panicked"))?;
        let (stdout, stderr) =
            (std::fs::read_to_string(self.path("stdout"))?, std::fs::read_to_string(self.path("stderr"))?);
        ensure!(status?.success(), "`bootproof {arguments}` did not pass:\n{stderr}");
        Ok(Measured { seconds: elapsed.as_secs_f64(), runner, lab, stdout, stderr })
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if self.path("state").exists() {
            let _ = self.run("down --state state", &[]);
        }
    }
}

fn peak_memory(pid: &str) -> Option<u64> {
    let status = std::fs::read_to_string(Path::new("/proc").join(pid).join("status")).ok()?;
    let kib: u64 =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024 / 1_000_000)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// What a figure is compared with.
#[derive(Default)]
pub struct Baseline {
    pub name: &'static str,
    pub measured: String,
    /// The figure divided by the baseline's, where that has a meaning.
    pub ratio: Option<f64>,
}

pub fn row(figure: &str, measured: &str, baseline: Baseline, target: &str, is_met: bool) {
    let ratio = baseline.ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
    let met = if is_met { "yes" } else { "**no**" };
    println!("| {figure} | {measured} | {} | {} | {ratio} | {target} | {met} |", baseline.name, baseline.measured);
}
