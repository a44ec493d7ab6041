//! Comparisons of runs that differ in one thing.

use serde_json::{Value, json};

use super::*;

fn failed(id: &str, component: &str, step: &str) -> Value {
    json!({
        "name": "disk-boot",
        "result": "failed",
        "seconds": 1,
        "message": format!("disk-boot: \"{step}\" did not happen"),
        "steps": [{"name": step, "seconds": 1, "budget": "api", "budget_seconds": 60, "passed": false}],
        "diagnosis": {"id": id, "component": component, "message": "", "remedy": ""},
    })
}

/// A `run.json` as the first release wrote it.
fn run(scenario: &Value) -> Value {
    json!({
        "format": 1, "verdict": "failed", "id": "bp-1", "version": "0.1.0", "cluster": "local", "seconds": 1,
        "started": "2026-01-01T00:00:00Z", "components": [], "observed": {"csvs": [], "images": {}},
        "setup": [], "scenarios": [scenario], "cleanup": [], "leftovers": [],
    })
}

fn kinds(bases: &[Value], candidate: Value) -> Vec<(Kind, bool)> {
    let folder = tempfile::tempdir().unwrap();
    let save = |(index, run): (usize, &Value)| {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, run.to_string()).unwrap();
        path
    };
    let mut paths: Vec<_> = bases.iter().chain([&candidate]).enumerate().map(save).collect();
    let candidate = paths.pop().unwrap();
    Comparison::of(&paths, &candidate).unwrap().findings.iter().map(|found| (found.kind, found.regression)).collect()
}

#[test]
fn a_new_cause_behind_an_old_failure_is_a_regression() {
    let (new, old) = ([(Kind::NewCause, true)], [(Kind::StillFailing, false)]);
    let boot_loop = failed("boot-loop", "kubevirt", "worker-0 installs");
    let crash = failed("operator-crash", "metal3", "worker-0 installs");
    let unexplained = failed("unexplained", "unknown", "worker-0 installs");
    let bases = [&boot_loop, &crash, &unexplained].map(run);
    let mut retried = boot_loop.clone();
    retried["earlier"] = json!([failed("no-boot", "kubevirt", "worker-0 installs")]);
    for (candidate, expected) in [
        (failed("boot-loop", "kubevirt", "worker-1 joins"), old),
        (failed("unexplained", "unknown", "worker-1 installs"), old),
        (crash, old),
        (failed("no-boot", "kubevirt", "worker-0 installs"), new),
        (failed("operator-crash", "cdi", "worker-0 installs"), new),
        (failed("unexplained", "unknown", "worker-0 joins"), new),
        (retried, new),
    ] {
        assert_eq!(kinds(&bases, run(&candidate)), expected, "{candidate}");
    }
}

#[test]
fn a_candidate_that_was_killed_after_its_scenarios_is_a_regression() {
    let base = run(&json!({"name": "disk-boot", "result": "passed", "seconds": 1, "steps": []}));
    let mut killed = base.clone();
    killed["unfinished"] = true.into();
    assert_eq!(kinds(&[base], killed), [(Kind::CutShort, true)]);
}

#[test]
fn a_component_is_slower_only_among_runs_that_passed_the_same_scenarios() {
    let waiting = |scenario: &str, assisted: f64| {
        let mut run = run(&json!({"name": scenario, "result": "passed", "seconds": 1, "steps": []}));
        let components = json!([{"component": "assisted", "seconds": assisted}, {"component": "cdi", "seconds": 60}]);
        run["critical_path"] = json!({"components": components, "steps": []});
        run
    };
    let bases = [waiting("disk-boot", 1500.0)];
    assert_eq!(kinds(&bases, waiting("disk-boot", 2400.0)), [(Kind::SlowerComponent, false)]);
    assert_eq!(kinds(&bases, waiting("disk-boot", 1800.0)), []);
    assert_eq!(kinds(&bases, waiting("teardown", 2400.0)), [(Kind::NoLongerRun, true)]);
    let released = run(&bases[0]["scenarios"][0]);
    assert_eq!(kinds(&[released], waiting("disk-boot", 2400.0)), []);
}
