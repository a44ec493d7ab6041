//! Takes each figure of `docs/performance.md` beside its baseline, and prints the table.

mod bare;
mod build;
mod chain;
mod history;
mod lint;
mod measure;
mod report;
mod scenarios;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use bootproof::harness::Scenario;
use bootproof_lab::assets::Programs;
use serde_json::{Value, json};

use self::measure::{AS_BOOTPROOF, Baseline, Bench, Measured, median, row};

const PARTS: [&str; 11] =
    ["latency", "fleeting", "runs", "core", "all", "hosts", "idle", "report", "signals", "lint", "history"];
/// The parts that run only when they are named, since they need the real programs or take long.
const NAMED_PARTS: [&str; 4] = ["all-in-turn", "real", "first-verdict", "build"];

fn main() -> ExitCode {
    if std::env::var_os(AS_BOOTPROOF).is_some() {
        // The benchmark's own scenarios are added only by name, so that `--suite all` is what a user runs.
        let is_named = |scenario: &&Scenario| std::env::args().any(|argument| argument == scenario.name);
        return bootproof::main(&Vec::from_iter(scenarios::SCENARIOS.iter().filter(is_named).copied()));
    }
    benchmark().inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn benchmark() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let rounds = arguments
        .first()
        .map_or(Ok(5), |rounds| rounds.parse().map(std::num::NonZeroU32::get))
        .context("usage: benchmark [ROUNDS [PART...]]")?;
    let parts: Vec<_> = arguments.iter().skip(1).map(String::as_str).collect();
    println!("| Figure | Measured | Baseline | Baseline's figure | Ratio | Target | Met |\n|{}", " --- |".repeat(7));
    for part in if parts.is_empty() { &PARTS } else { &parts[..] } {
        let bench = Bench::new()?;
        match *part {
            "latency" | "fleeting" => print!("{}", bench.run(&format!("run --out out --scenario {part}"), &[])?.stdout),
            "runs" => whole_runs(&bench, rounds)?,
            "core" => chain::slowed(&bench, "--suite core", 1.3)?,
            "all" => chain::slowed(&bench, "--suite all --host-sets 4", 3.0)?,
            "all-in-turn" => chain::slowed(&bench, "--suite all", 3.0)?,
            "real" => chain::with_real_programs(&bench)?,
            "first-verdict" => build::first_verdict(&bench)?,
            "build" => build::release(&bench)?,
            "hosts" => many_hosts(&bench)?,
            "idle" => idle_requests(&bench)?,
            "report" => report::long_journal(&bench, rounds)?,
            "signals" => signals(&bench)?,
            "lint" => lint::many_hosts(&bench, rounds)?,
            "history" => history::many_runs(&bench, rounds)?,
            _ => bail!("there is no part {part}: choose from {}", [&PARTS[..], &NAMED_PARTS].concat().join(", ")),
        }
    }
    Ok(())
}

fn whole_runs(bench: &Bench, rounds: u32) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let programs = runtime.block_on(Programs::obtain())?;
    let (mut bare, mut iso_boot, mut core) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        bare.push(runtime.block_on(bare::start(&programs))?);
        iso_boot.push(bench.run("run --out out --scenario iso-boot", &[])?);
        core.push(bench.run("run --out out", &[])?);
    }
    bench.run("up --state state", &[])?;
    let mut warm = Vec::new();
    for _ in 0..rounds {
        bare.push(runtime.block_on(bare::start(&programs))?);
        warm.push(bench.run("run --state state --out out --scenario iso-boot", &[])?);
    }
    let baseline = median(bare);
    for (figure, runs, target) in [
        ("`iso-boot`, start to exit", iso_boot, 2.0),
        ("Core suite, start to exit", core, 5.0),
        ("`iso-boot` on a lab that is up", warm, 0.7),
    ] {
        let seconds = median(runs.iter().map(|run| run.seconds));
        row(
            figure,
            &format!("{seconds:.2} s"),
            Baseline {
                name: "Starting bare etcd and kube-apiserver",
                measured: format!("{baseline:.2} s"),
                ratio: Some(seconds / baseline),
            },
            &format!("A ratio of {target}"),
            seconds <= target * baseline,
        );
    }
    Ok(())
}

fn many_hosts(bench: &Bench) -> Result<()> {
    let join = |count: u32| -> Result<(f64, usize, Measured)> {
        let hosts: Vec<_> = (0..count)
            .map(|index| json!({"name": format!("worker-{index}"), "role": "compute", "zone": "a"}))
            .collect();
        std::fs::write(bench.path("config.json"), json!({"hosts": hosts, "budgetScale": 10}).to_string())?;
        let run = bench.run("run --config config.json --out out --scenario nodepool-any", &[])?;
        let report: Value = serde_json::from_str(&std::fs::read_to_string(bench.path("out/run.json"))?)?;
        let watches = std::fs::read_to_string(bench.path("out/events.jsonl"))?.matches(r#""type":"watching""#).count();
        Ok((
            report["scenarios"][0]["seconds"].as_f64().context("the run has no time")? / f64::from(count),
            watches,
            run,
        ))
    };
    let describe = |(each, watches, run): &(f64, usize, Measured)| {
        format!("{each:.2} s a host, {watches} watches, {} MB (the lab: {} MB)", run.runner, run.lab)
    };
    let few = join(3)?;
    for count in [30, 100] {
        let many = join(count)?;
        row(
            &format!("{count} hosts, from power-off to Ready"),
            &describe(&many),
            Baseline { name: "3 hosts", measured: describe(&few), ratio: Some(many.0 / few.0) },
            "No more time a host, as many watches, under 200 MB",
            many.0 <= few.0 && many.1 == few.1 && many.2.runner < 200,
        );
    }
    Ok(())
}

/// The client logs each request that it sends.
fn idle_requests(bench: &Bench) -> Result<()> {
    let log = bench.run("run --out out --scenario idle", &[("BOOTPROOF_LOG", "bootproof_harness=debug")])?.stderr;
    let requests = log
        .split(scenarios::IDLE_MARK)
        .nth(1)
        .context("the run did not wait")?
        .lines()
        .filter(|line| line.contains("requesting"));
    let (renewals, others): (Vec<_>, Vec<_>) = requests.partition(|line| line.contains("watch=true"));
    let (leases, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|line| line.contains("/leases/bootproof-"));
    // Watches are renewed within a minute, so a count of 0 means that the log does not show requests.
    row(
        "API requests while waiting 60 s",
        &format!("{}, and renewals: {} of watches, {} of the run's Lease", others.len(), renewals.len(), leases.len()),
        Baseline::default(),
        "None but renewals",
        others.is_empty() && !renewals.is_empty(),
    );
    Ok(())
}

fn signals(bench: &Bench) -> Result<()> {
    let moments = [
        "boot cluster: started",
        "install virtualization: started",
        "disk-boot: started",
        "the BareMetalHosts are gone",
    ];
    let times = moments.iter().map(|moment| bench.interrupt(moment)).collect::<Result<Vec<_>>>()?;
    let longest = times.into_iter().fold(0.0, f64::max);
    row(
        "From SIGTERM to whole reports",
        &format!("{longest:.2} s at most"),
        Baseline::default(),
        "2 s",
        longest <= 2.0,
    );
    Ok(())
}
