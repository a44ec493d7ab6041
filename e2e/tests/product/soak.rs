//! Tests that repeat a run many times. `ci/soak` raises the counts.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{Background, Sandbox, core_suite_passed, wait_until};

pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn objects(sandbox: &Sandbox, kinds: &str) -> String {
    sandbox.kubectl(&format!(
        "get {kinds} --all-namespaces --output custom-columns=K:.kind,N:.metadata.name,U:.metadata.uid"
    ))
}

/// Kills a run once its journal has a number of lines that the seed chooses, each time, and then calls `down`.
fn kill_at_random(sandbox: &Sandbox, arguments: &str, most_lines: usize, check: impl Fn()) {
    let seed = setting("BOOTPROOF_TEST_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    std::fs::create_dir(sandbox.path("killed")).unwrap();
    for round in 0..setting("BOOTPROOF_TEST_KILLS", 2) {
        // The random number is squared, so that enough kills fall in the boot, which writes few lines.
        let (lines, pause) = (1 + (random.f64().powi(2) * most_lines as f64) as usize, random.u64(..200));
        println!("seed {seed}, round {round}: {pause} ms after line {lines}");
        let _ = std::fs::remove_dir_all(sandbox.path("out"));
        let mut run = Background::start(
            sandbox.command(&format!("run --state killed --out out {arguments}")).stderr(Stdio::null()),
        );
        wait_until("the moment has come", || {
            let journal = std::fs::read_to_string(sandbox.path("out/events.jsonl")).unwrap_or_default();
            journal.lines().count() >= lines || journal.contains("\"run-ended\"")
        });
        std::thread::sleep(Duration::from_millis(pause));
        run.0.kill().unwrap();
        run.0.wait().unwrap();
        sandbox.run("down --state killed").exits(0);
        sandbox.run("report out").exits(0);
        check();
    }
}

#[test]
fn down_removes_the_lab_of_a_run_that_was_killed() {
    let sandbox = Sandbox::new();
    kill_at_random(&sandbox, "--scenario iso-boot", 300, || sandbox.assert_nothing_survives());
}

#[test]
fn down_removes_what_a_killed_run_made_on_a_cluster_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "hosts: [{name: worker-0, role: a, zone: a}]\nprobe: {size: 2Mi}\nbudgets: {never-window: 300ms}",
    );
    // Another run's host and a user's Secret have the names that the killed run uses.
    sandbox.run("run --state state --config config.yaml --keep --out other --scenario nodepool-labels").exits(0);
    sandbox.kubectl("create secret generic worker-0-bmc");
    let contents = || objects(&sandbox, "namespaces,pv,secrets,deployments,vm,bmh,agents,hc,managedclusters");
    let before = contents();
    let arguments = "--cluster existing --kubeconfig state/kubeconfig --config config.yaml \
        --scenario iso-boot --scenario nodepool-labels";
    kill_at_random(&sandbox, arguments, 700, || assert_eq!(contents(), before));
}

#[test]
fn down_takes_back_the_installs_of_a_killed_run_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "probe: {size: 2Mi}");
    sandbox.run("run --state state --keep --out other --scenario reachable").exits(0);
    // A user's namespaces have the names that the installs use.
    sandbox.kubectl("create namespace openshift-cnv");
    sandbox.kubectl("create namespace bootproof");
    let contents =
        || objects(&sandbox, "namespaces,subscriptions,csv,operatorgroups,hco,kubevirts,cdis,vm,pv,deployments");
    let before = contents();
    let arguments =
        "--cluster existing --kubeconfig state/kubeconfig --config config.yaml --install --scenario iso-boot";
    kill_at_random(&sandbox, arguments, 120, || wait_until("the garbage is collected", || contents() == before));
}

#[test]
#[ignore = "needs most of an hour: run ci/soak"]
fn core_runs_in_a_row_give_no_false_failure() {
    for round in 0..setting("BOOTPROOF_TEST_RUNS", 100) {
        let busy = |_| Background::start(std::process::Command::new("sh").args(["-c", "while :; do :; done"]));
        let _load: Vec<_> = (0..if round % 10 == 9 { std::thread::available_parallelism().unwrap().get() } else { 0 })
            .map(busy)
            .collect();
        let sandbox = Sandbox::new();
        sandbox.run("run --out out").exits(0).says(&core_suite_passed());
        sandbox.assert_nothing_survives();
        println!("round {round} passed");
    }
}
