//! The time of a whole suite against that of one host's chain, from its first boot to its removal.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::measure::{Baseline, Bench, row};

/// One minute of a real cluster lasts two seconds, so that the lab's own seconds are small beside its delays.
const SLOWED: &str = "local: {minute: 2s}";
const ONE_HOST: &str = "hosts: [{name: worker-0, role: database, zone: a}]";
/// Names a folder of real programs. Without it, they come from their images.
const REAL_FOLDER: &str = "BOOTPROOF_TEST_REAL";

/// Runs the scenarios that `selection` chooses, with the models slowed to a real cluster's proportions.
pub fn slowed(bench: &Bench, selection: &str, target: f64) -> Result<()> {
    against_one_host(bench, &format!("`{selection}`, with the models slowed"), SLOWED, "", selection, target)
}

pub fn with_real_programs(bench: &Bench) -> Result<()> {
    let folder = std::env::var(REAL_FOLDER).ok().map(std::path::absolute).transpose()?;
    let flag = folder.map_or("--real all".into(), |folder| format!("--real all={}", folder.display()));
    against_one_host(bench, "Core suite with `--real all`", "", &flag, "--suite core", 1.5)
}

fn against_one_host(
    bench: &Bench,
    figure: &str,
    config: &str,
    flags: &str,
    selection: &str,
    target: f64,
) -> Result<()> {
    std::fs::write(bench.path("one.yaml"), format!("{ONE_HOST}\n{config}"))?;
    std::fs::write(bench.path("suite.yaml"), config)?;
    let scenarios = "--scenario disk-boot --scenario teardown";
    let chain = bench.run(&format!("run --config one.yaml --out out {flags} {scenarios}"), &[])?.seconds;
    let whole = bench.run(&format!("run --config suite.yaml --out out {flags} {selection}"), &[])?.seconds;
    row(
        figure,
        &format!("{whole:.0} s"),
        Baseline { name: "One host's chain", measured: format!("{chain:.0} s"), ratio: Some(whole / chain) },
        &format!("A ratio of {target}"),
        whole <= target * chain,
    );
    print_profile(bench)
}

/// Prints the last run's scenarios and critical path on stderr, apart from the table.
fn print_profile(bench: &Bench) -> Result<()> {
    let run: Value = serde_json::from_str(&std::fs::read_to_string(bench.path("out/run.json"))?)?;
    for (list, name) in [(&run["scenarios"], "name"), (&run["critical_path"]["components"], "component")] {
        let describe = |item: &Value| {
            format!("{} {:.0} s", item[name].as_str().unwrap_or_default(), item["seconds"].as_f64().unwrap_or_default())
        };
        let times: Vec<_> = list.as_array().context("run.json lacks a list")?.iter().map(describe).collect();
        eprintln!("{}", times.join(", "));
    }
    Ok(())
}
