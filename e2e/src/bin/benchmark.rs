//! Times bootproof beside the bare start of etcd and kube-apiserver, in turns, and prints the medians.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bootproof_lab::assets::Programs;

const TOKEN: &str = "benchmark";

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [bootproof, rounds] = &arguments[..] else { anyhow::bail!("usage: benchmark BOOTPROOF ROUNDS") };
    let programs = Programs::obtain().await?;
    let (mut bare, mut iso_boot, mut core) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds.parse::<std::num::NonZeroU32>()?.get() {
        bare.push(bare_start(&programs).await?);
        iso_boot.push(run(bootproof, &["--scenario", "iso-boot"])?);
        core.push(run(bootproof, &[])?);
    }
    let baseline = median(bare.clone());
    println!(
        "| Figure | Median | Range | Times the baseline | Peak memory: runner, lab |\n| --- | --- | --- | --- | --- |"
    );
    println!("| Bare start of etcd and kube-apiserver | {baseline:.2} s | {} | 1 | |", range(&bare));
    for (name, runs) in [("`iso-boot`", iso_boot), ("Core suite", core)] {
        let seconds: Vec<_> = runs.iter().map(|run| run.seconds).collect();
        let peak = |read: fn(&Run) -> u64| runs.iter().map(read).max().unwrap_or(0) * 1024 / 1_000_000;
        let (time, runner, lab) = (median(seconds.clone()), peak(|run| run.runner_kib), peak(|run| run.lab_kib));
        println!(
            "| {name}, start to exit | {time:.2} s | {} | {:.1} | {runner} MB, {lab} MB |",
            range(&seconds),
            time / baseline
        );
    }
    Ok(())
}

struct Run {
    seconds: f64,
    runner_kib: u64,
    lab_kib: u64,
}

fn run(bootproof: &str, arguments: &[&str]) -> Result<Run> {
    let (folder, started) = (tempfile::tempdir()?, Instant::now());
    let mut command = Command::new(bootproof);
    let mut child = command
        .arg("run")
        .args(arguments)
        .arg("--out")
        .arg(folder.path().join("out"))
        .env("TMPDIR", folder.path())
        .stderr(Stdio::null())
        .spawn()?;
    let (mut runner_kib, mut lab_kib) = (0, 0);
    while child.try_wait()?.is_none() {
        let lab = std::fs::read_dir(folder.path())?
            .flatten()
            .find_map(|entry| std::fs::read_to_string(entry.path().join("pid")).ok());
        runner_kib = runner_kib.max(peak_memory(&child.id().to_string()).unwrap_or(0));
        lab_kib = lab_kib.max(lab.and_then(|pid| peak_memory(&pid)).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(20));
    }
    ensure!(child.wait()?.success(), "`bootproof run {}` did not pass, so it has no time", arguments.join(" "));
    Ok(Run { seconds: started.elapsed().as_secs_f64(), runner_kib, lab_kib })
}

/// The most resident memory that a process has had, in KiB.
fn peak_memory(pid: &str) -> Option<u64> {
    let status = std::fs::read_to_string(Path::new("/proc").join(pid).join("status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()
}

/// The seconds until `/readyz` answers, with only the flags that the two cannot start without.
async fn bare_start(programs: &Programs) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let key = rcgen::KeyPair::generate()?;
    for (name, content) in [
        ("key", key.serialize_pem()),
        ("public", key.public_key_pem()),
        ("tokens", format!("{TOKEN},admin,1,system:masters\n")),
    ] {
        std::fs::write(folder.path().join(name), content)?;
    }
    let listeners =
        [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let [etcd, peer, api] = listeners.map(|listener| listener.local_addr().map_or(0, |address| address.port()));
    let start = |program: &Path, flags: String| {
        let child = Command::new(program)
            .args(flags.split_whitespace())
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        child.map(Server).with_context(|| format!("cannot start {}", program.display()))
    };
    bootproof::harness::client::use_ring_for_tls();
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;

    let started = Instant::now();
    let _etcd = start(
        &programs.etcd,
        format!(
            "--listen-client-urls=http://127.0.0.1:{etcd} --advertise-client-urls=http://127.0.0.1:{etcd} --listen-peer-urls=http://127.0.0.1:{peer}"
        ),
    )?;
    let flags = format!(
        "--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api} --endpoint-reconciler-type=none \
         --cert-dir=. --token-auth-file=tokens --authorization-mode=RBAC --service-cluster-ip-range=127.96.0.0/16 \
         --service-account-issuer=benchmark --service-account-key-file=public --service-account-signing-key-file=key"
    );
    let _apiserver = start(&programs.apiserver, flags)?;
    let ready = || client.get(format!("https://127.0.0.1:{api}/readyz")).bearer_auth(TOKEN).send();
    while !ready().await.is_ok_and(|answer| answer.status().is_success()) {
        ensure!(started.elapsed() < Duration::from_secs(60), "the bare API server did not become ready");
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
    Ok(started.elapsed().as_secs_f64())
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn range(values: &[f64]) -> String {
    format!(
        "{:.2} to {:.2} s",
        values.iter().copied().fold(f64::INFINITY, f64::min),
        values.iter().copied().fold(0.0, f64::max)
    )
}
