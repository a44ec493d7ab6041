//! Runs this program as bootproof, and takes its time and memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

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

    /// What does not pass has no time.
    pub fn run(&self, arguments: &str, variables: &[(&str, &str)]) -> Result<Measured> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env("TMPDIR", self.0.path())
            .env(AS_BOOTPROOF, "1")
            .envs(variables.iter().copied());
        command.stdout(std::fs::File::create(self.path("stdout"))?).stderr(std::fs::File::create(self.path("stderr"))?);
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

pub fn row(figure: &str, measured: &str, baseline: &str, target: &str, is_met: bool) {
    println!("| {figure} | {measured} | {baseline} | {target} | {} |", if is_met { "yes" } else { "**no**" });
}
