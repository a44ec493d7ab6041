//! The time of a first build, against that of the last release on the same machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::measure::{Baseline, Bench, row};

const RELEASE: &str = "04e98dc";
const TIMINGS: &str = "cargo-timings";

pub fn first_verdict(bench: &Bench) -> Result<()> {
    // This run downloads the lab's programs, so that neither clone has to.
    bench.run("run --out out --scenario iso-boot", &[])?;
    compare(bench, "A fresh clone to its first verdict", "dev", "test --locked --timings -- --scenario iso-boot")
}

pub fn release(bench: &Bench) -> Result<()> {
    compare(bench, "A cold release build", "release", "build --locked --timings --release")
}

/// Times a cargo command in fresh clones of the release and of `HEAD`. The crates are downloaded beforehand.
fn compare(bench: &Bench, figure: &str, profile: &str, arguments: &str) -> Result<()> {
    let (released, current) = (clone(bench, RELEASE)?, clone(bench, "HEAD")?);
    let before = time_from_cold(&released, arguments, &format!("{profile}-{RELEASE}.html"))?;
    let now = time_from_cold(&current, arguments, &format!("{profile}-HEAD.html"))?;
    row(
        figure,
        &format!("{now:.0} s"),
        Baseline { name: "The release `04e98dc`", measured: format!("{before:.0} s"), ratio: Some(now / before) },
        "A ratio of 0.5",
        now <= before / 2.0,
    );
    Ok(())
}

fn clone(bench: &Bench, commit: &str) -> Result<PathBuf> {
    let folder = bench.path(commit);
    run(Command::new("git").args(["clone", "--quiet"]).arg(repository()).arg(&folder))?;
    run(Command::new("git").args(["checkout", "--quiet", commit]).current_dir(&folder))?;
    run(Command::new("cargo").args(["fetch", "--locked"]).current_dir(&folder))?;
    Ok(folder)
}

/// Times a cargo command, and keeps cargo's own profile of it as `page` in this repository's `target/cargo-timings/`.
fn time_from_cold(folder: &Path, arguments: &str, page: &str) -> Result<f64> {
    let (target, started) = (tempfile::tempdir_in(folder)?, Instant::now());
    run(Command::new("cargo").args(arguments.split(' ')).current_dir(folder).env("CARGO_TARGET_DIR", target.path()))?;
    let (seconds, pages) = (started.elapsed().as_secs_f64(), repository().join("target").join(TIMINGS));
    std::fs::create_dir_all(&pages)?;
    std::fs::copy(target.path().join(TIMINGS).join("cargo-timing.html"), pages.join(page))?;
    Ok(seconds)
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
