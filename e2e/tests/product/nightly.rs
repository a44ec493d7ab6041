//! Retries, known failures, the deadline, a pipeline's variables, and `compare`.

use serde_json::{Value, json};

use crate::support::{Ended, Sandbox};

const ONE_HOST: &str = "hosts: [{name: only, role: a, zone: a}]";

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn a_flake_is_reported_as_each_reader_understands_it() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario reachable").exits(0);
    for (reader, cases, failures, flaky_failures) in [("prow", 2, 1, 0), ("jenkins", 1, 0, 1), ("gitlab", 1, 0, 0)] {
        sandbox.write("fail", "");
        sandbox
            .run(&format!(
                "run --state state --out out --scenario flaky --scenario reachable --retries 2 --flakes {reader}"
            ))
            .exits(0)
            .says("flaky: it passed on try 2")
            .says("(1 passed, 1 flaky)");
        let xml = sandbox.read("out/junit.xml");
        let count = |text| xml.matches(text).count();
        assert_eq!(
            [
                count("<testcase name=\"flaky\""),
                count("<failure"),
                count("<flakyFailure"),
                count("<testcase name=\"reachable\"")
            ],
            [cases, failures, flaky_failures, 1],
            "{xml}"
        );
        assert!(xml.contains("try 1: flaky: it was told to fail"));
        sandbox.assert_junitparser_finds("out", failures == 0);
    }
    sandbox.run("run --state state --out out --scenario panics --retries 2").exits(3);
    assert_eq!(sandbox.report().scenario("panics")["earlier"].as_array().unwrap().len(), 2);
    sandbox.assert_junitparser_finds("out", false);
}

#[test]
fn a_retry_gets_new_hosts_and_keeps_the_first_tries_evidence() {
    let sandbox = Sandbox::new();
    sandbox.write("fail", "");
    sandbox.write("config.yaml", ONE_HOST);
    sandbox.run("run --config config.yaml --out out --scenario flaky-hosts --retries 1").exits(0);
    let report = sandbox.report();
    let hosts: std::collections::HashSet<_> =
        report.objects("BareMetalHost").map(|host| &host["metadata"]["uid"]).collect();
    assert_eq!(hosts.len(), 2);
    assert!(sandbox.path("out/evidence/flaky-hosts.try-1/consoles/only.log").exists());
    assert!(
        report.scenario("flaky-hosts")["earlier"][0]["message"]
            .as_str()
            .unwrap()
            .contains("evidence/flaky-hosts.try-1")
    );
}

#[test]
fn failures_are_rerun_excused_and_compared() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out green --scenario reachable --scenario flaky").exits(0);
    let run_red = |arguments: &str| {
        sandbox.write("fail", "");
        let mut command = sandbox.command(&format!("run --scenario reachable --scenario flaky {arguments}"));
        Ended::from(
            command
                .envs([("SHARED_DIR", "state"), ("ARTIFACT_DIR", "red"), ("GITHUB_STEP_SUMMARY", "summary.md")])
                .output()
                .unwrap(),
        )
    };
    sandbox.write("summary.md", "an earlier step\n");
    run_red("").exits(1);
    assert_eq!(sandbox.report_in("red").results("cleanup"), ["remove objects: passed"]);
    let summary = sandbox.read("summary.md");
    assert!(
        summary.starts_with("an earlier step\n## bootproof: failed (1 passed, 1 failed)\n\n**models, not")
            && summary.contains("| flaky | failed |"),
        "{summary}"
    );

    sandbox.run("run --state state --out out --rerun-failed red").exits(0);
    assert_eq!(sandbox.report().results("scenarios"), ["flaky: passed"]);
    assert!(sandbox.run("run --rerun-failed green").exits(0).stdout.contains("nothing to run"));
    sandbox.run("run --rerun-failed green --require conformant").exits(1).says("lower than the required");
    sandbox.run("run --rerun-failed red --suite all").exits(2).says("drop `--scenario`");

    sandbox.run("run --state state --out gated --scenario reachable --require partial").exits(1);
    assert_eq!(sandbox.report_in("gated").run["exit_code"], 1);
    sandbox.run("run --rerun-failed gated").exits(1).says("lower than the required partial");

    sandbox.write("known.yaml", "knownFailures: {flaky/no-boot: BUG-1}");
    run_red("--config known.yaml --out known").exits(1).says("its known failure is no-boot, and this is unexplained");
    sandbox.write("known.yaml", "knownFailures: {flaky: BUG-1}");
    run_red("--config known.yaml --out known").exits(0).says("known failure: BUG-1").says("`flaky/unexplained`");
    sandbox.write("known.yaml", "knownFailures: {flaky/unexplained: BUG-1}");
    run_red("--config known.yaml --out known").exits(0).says("known failure: BUG-1");
    assert_eq!(sandbox.report_in("known").scenario("flaky")["known_failure"], "BUG-1");
    sandbox.run("run --state state --config known.yaml --out known --scenario flaky").exits(0).says("it passes now");
    assert!(!sandbox.path("known/evidence").exists(), "the evidence of the run before is gone");
    sandbox.write("known.yaml", "knownFailures: {flakey: BUG-1}");
    sandbox.run("run --config known.yaml").exits(2).says("did you mean flaky?");

    let kinds = |arguments: &str, code| {
        let comparison: Value =
            serde_json::from_str(&sandbox.run(&format!("compare --format json {arguments}")).exits(code).stdout)
                .unwrap();
        let findings = comparison["findings"].as_array().unwrap().iter();
        findings
            .map(|found| format!("{} {}", found["kind"].as_str().unwrap(), found["subject"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(kinds("green green", 0), [""; 0]);
    assert_eq!(kinds("green red", 1), ["newly-failing flaky"]);
    assert_eq!(kinds("red red", 0), ["still-failing flaky"]);
    assert_eq!(kinds("red out", 1), ["no-longer-run reachable", "fixed flaky"]);
    assert!(
        sandbox
            .run("compare green red --format markdown")
            .exits(1)
            .stdout
            .contains("| NEWLY-FAILING | flaky | passed | failed: unexplained")
    );
    sandbox.run("compare green nowhere").exits(2).says("cannot read nowhere");

    sandbox.write("broken", &sandbox.read("red/run.json").replace("\"failed\"", "\"error\""));
    assert_eq!(kinds("broken red", 1), ["newly-failing flaky"]);
    sandbox.write("other-cause", &sandbox.read("red/run.json").replace("unexplained", "no-boot"));
    assert_eq!(kinds("red other-cause", 1), ["new-cause flaky"]);
    sandbox.write("shard", &sandbox.read("red/run.json").replace("\"shard\": null", "\"shard\": \"2/2\""));
    sandbox.run("run --state state --out again --rerun-failed shard --shard 2/2").exits(0).says("flaky: passed");

    let edited = |name: &str, seconds: f64, digest: &str, source: &str| {
        let mut run = sandbox.report_in("green").run;
        run["scenarios"][0]["steps"][0]["seconds"] = seconds.into();
        run["observed"]["images"] =
            json!({format!("registry.test:5000/operator:{digest}"): format!("registry.test:5000/operator@{digest}")});
        run["components"][0]["source"] = source.into();
        sandbox.write(name, &run.to_string());
    };
    for (name, seconds) in [("10s", 10.0), ("14s", 14.0), ("20s", 20.0), ("50s", 50.0)] {
        edited(name, seconds, "a", "real");
    }
    edited("other", 10.0, "b", "model");
    assert_eq!(kinds("10s 14s", 0), [""; 0]);
    assert_eq!(kinds("10s 20s", 1), ["slower reachable: read the version"]);
    assert_eq!(kinds("10s 10s 14s 20s 20s", 0), [""; 0]);
    assert_eq!(kinds("50s 50s", 0), ["near-budget reachable: read the version"]);
    assert_eq!(kinds("10s other", 1), ["no-longer-real assisted", "digest registry.test:5000/operator"]);
}

#[test]
fn the_deadline_ends_the_run_with_whole_reports() {
    let sandbox = Sandbox::new();
    sandbox.run("run --out out --scenario patient --deadline 5s").exits(3).says("interrupted by the deadline of 5s");
    assert_eq!(sandbox.report().run["verdict"], "error");
    sandbox.assert_nothing_survives();
}
