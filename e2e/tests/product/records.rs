//! What is made of runs afterwards: `history`, `attest` and `verify`, JUnit for Sippy, and openshift-tests' results.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, judge_with};

#[test]
fn the_runs_of_one_lab_are_recorded_attested_and_given_to_openshifts_ci() {
    let sandbox = Sandbox::new();
    let night = |arguments: &str| sandbox.run(&format!("run --state state --scenario flaky {arguments}"));
    night("--out nights/d --keep").exits(0);
    sandbox.write("fail", "");
    night("--out nights/c --retries 1").exits(0);
    sandbox.write("fail", "");
    night("--out nights/b").exits(1);
    let last = "run --state state --scenario flaky,patient --jobs 1 --out nights/a --junit-suite lp-interop--bootproof";
    let mut interrupted = sandbox.start_until(last, "it is staged");
    kill_process(Pid::from_child(&interrupted), Signal::TERM).unwrap();
    assert_eq!(interrupted.wait().unwrap().code(), Some(143));

    sippy_reads_the_interruption_as_an_environment_error(&sandbox);
    the_history_has_rates_and_the_first_bad_run(&sandbox);
    a_statement_holds_until_its_folder_changes(&sandbox);
    the_extension_gives_each_test_its_result(&sandbox);
}

fn sippy_reads_the_interruption_as_an_environment_error(sandbox: &Sandbox) {
    let xml = sandbox.read("nights/a/junit.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let describe = |test: roxmltree::Node| {
        assert_eq!(test.parent().unwrap().attribute("name"), Some("lp-interop--bootproof"));
        let outcome = test
            .children()
            .map(|child| child.tag_name().name())
            .find(|tag| ["failure", "error", "skipped"].contains(tag));
        Some(format!("{} {}", outcome?, test.attribute("name").unwrap()))
    };
    let tests = document.descendants().filter(|node| node.has_tag_name("testcase"));
    assert_eq!(
        tests.filter_map(describe).collect::<Vec<_>>(),
        [
            "skipped bootproof-on-models.scenario: patient",
            "failure bootproof-on-models.environment: the environment works"
        ]
    );
    sandbox.run("report nights/a --out rebuilt").exits(0);
    assert_eq!(sandbox.read("rebuilt/junit.xml"), xml);
}

fn the_history_has_rates_and_the_first_bad_run(sandbox: &Sandbox) {
    // The lab has one version of KubeVirt, so the change between the nights is written in.
    let [_, bad] = [("c", "v1"), ("b", "v2")].map(|(night, version)| {
        let mut run: Value = serde_json::from_str(&sandbox.read(&format!("nights/{night}/run.json"))).unwrap();
        run["components"] = json!([{"name": "kubevirt", "source": "model", "version": version}]);
        sandbox.write(&format!("nights/{night}/run.json"), &run.to_string());
        run["id"].take()
    });
    std::fs::create_dir(sandbox.path("nights/cut")).unwrap();
    sandbox.write("nights/cut/run.json", &sandbox.read("nights/d/run.json")[..200]);

    // The latest night passed `flaky` again.
    let all = sandbox.run("history nights nights/b/ --json --out nights/site").exits(0).says("left out nights/cut");
    let history: Value = serde_json::from_str(&all.stdout).unwrap();
    let fields = |json: &Value, keys: &str| keys.split(' ').map(|key| json[key].clone()).collect::<Value>();
    assert_eq!(fields(&history, "format runs rehearsal damaged"), json!([1, 4, true, ["nights/cut"]]));
    let rows = [0, 1].map(|index| fields(&history["scenarios"][index], "name runs passed flaked errors first_bad"));
    assert_eq!(json!(rows), json!([["flaky", 4, 3, 1, 0, null], ["patient", 0, 0, 0, 1, null]]));
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("nights/site/history.json")).unwrap(), history);

    let table = sandbox.run("history nights/b nights/c nights/d --out nights/site").exits(0).stdout;
    let since = format!("has failed since {}", bad.as_str().unwrap());
    for words in ["2 (66.7%)", "1 (33.3%)", &since, "kubevirt: v1 → v2", "rehearsals: 3"] {
        assert!(table.contains(words), "{words:?} is not in:\n{table}");
    }
    let page = sandbox.read("nights/site/history.html");
    assert!(page.contains(&since) && page.contains("These runs are rehearsals"));

    sandbox.write("nights/site/history.html", "someone else's");
    sandbox.run("history nights --out nights/site").exits(2).says("is in the way");
    sandbox.run("history nowhere").exits(2).says("check the path");
}

fn a_statement_holds_until_its_folder_changes(sandbox: &Sandbox) {
    let attest = |to: File| Ended::from(sandbox.command("attest nights/d").stdout(to).output().unwrap());
    attest(File::create("/dev/full").unwrap()).exits(3).says("cannot write the statement");
    attest(File::create(sandbox.path("nights/d/statement.json")).unwrap()).exits(0);
    let text = sandbox.read("nights/d/statement.json");
    let statement: Value = serde_json::from_str(&text).unwrap();
    let subjects: Vec<_> = statement["subject"].as_array().unwrap().iter().map(|subject| &subject["name"]).collect();
    assert_eq!(subjects, ["events.jsonl", "junit.xml", "report.html", "run.json"]);
    assert_eq!(statement["predicate"]["result"], "WARNED");
    let verify = |code| sandbox.run("verify nights/d nights/d/statement.json").exits(code).stdout;
    assert!(verify(0).contains("models, not the real operators: assisted"));

    sandbox.write("nights/d/statement.json", &text.replace("WARNED", "PASSED"));
    assert!(verify(1).starts_with(r#"claim result: the statement has "PASSED", and the folder has "WARNED""#));
    sandbox.write("nights/d/statement.json", &text[..100]);
    verify(2);
    sandbox.write("nights/d/statement.json", &text);
    sandbox.write("nights/d/junit.xml", "");
    assert!(verify(1).starts_with("changed: junit.xml\n"));
}

/// The binary under the extension's name, with no cluster from the test's own environment.
fn extension(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(arguments);
    command.arg0("/usr/bin/bootproof-tests-ext").env_remove("KUBECONFIG");
    command.env("EXTENSION_ARTIFACT_DIR", sandbox.path("artifacts/bootproof"));
    command
}

fn json_lines(command: &mut Command, code: i32) -> Vec<Value> {
    let ended = Ended::from(command.output().unwrap()).exits(code);
    ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn the_extension_gives_each_test_its_result(sandbox: &Sandbox) {
    let on_lab = |arguments: &str| {
        let mut command = extension(sandbox, arguments);
        command.env("KUBECONFIG", sandbox.path("state/kubeconfig"));
        command
    };
    let listed = json_lines(&mut on_lab("list -o jsonl"), 0);
    let name = |scenario: &str| {
        listed.iter().find(|test| test["tags"]["scenario"] == scenario).unwrap()["name"].as_str().unwrap()
    };
    sandbox.write("fail", "");
    let mut run = on_lab("run-test -o jsonl");
    for test in [name("reachable"), name("flaky"), name("reachable"), "[bootproof] reachable"] {
        run.args(["-n", test]);
    }
    let results = json_lines(&mut run, 1);
    assert_eq!(
        results.iter().map(|result| json!([result["name"], result["result"]])).collect::<Value>(),
        json!([
            ["[bootproof-on-models] reachable", "passed"],
            ["[bootproof-on-models] flaky", "failed"],
            ["[bootproof] reachable", "failed"],
        ])
    );
    assert!(results[1]["error"].as_str().unwrap().starts_with("flaky: it was told to fail"));
    assert!(results[2]["error"].as_str().unwrap().starts_with("environment error: this run was a rehearsal"));
    let keys: Vec<_> = results[0].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["duration", "endTime", "lifecycle", "name", "output", "result", "startTime"]);
    let time = Regex::new(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} UTC$").unwrap();
    assert!(time.is_match(results[0]["startTime"].as_str().unwrap()) && results[0]["duration"].is_u64());
    assert_eq!(sandbox.path("artifacts/bootproof").read_dir().unwrap().count(), 1);
}

#[test]
fn the_extension_describes_itself_with_no_cluster() {
    let sandbox = Sandbox::new();
    // openshift-tests reads both streams as one.
    let answer = |command: &mut Command| {
        let ended = Ended::from(command.output().unwrap()).exits(0);
        assert_eq!(ended.stderr, "");
        serde_json::from_str::<Value>(&ended.stdout).unwrap()
    };
    let info = answer(&mut extension(&sandbox, "info"));
    assert_eq!(info, answer(&mut sandbox.command("ote info --component default")));
    assert_eq!(info["apiVersion"], "v1.1");
    assert_eq!(info["component"], json!({"product": "openshift", "type": "external", "name": "bootproof"}));
    assert_eq!(
        info["suites"][0]["qualifiers"],
        json!([r#"source == "openshift:external:bootproof" && labels.exists(l, l == "core")"#])
    );

    let flags = "--platform=baremetal --network=OVNKubernetes --network-stack=ipv4 --topology=HighlyAvailable \
                 --architecture=amd64 --upgrade=None --version=4.21 --external-connectivity=Direct --api-group=a \
                 --api-group=b --feature-gate=c --optional-capability=d,e --fact=f=g";
    let tests =
        answer(extension(&sandbox, &format!("list --suite bootproof/core {flags}")).env("KUBECONFIG", "absent"));
    let first = json!({
        "name": "[bootproof] iso-boot", "labels": {"core": {}}, "tags": {"scenario": "iso-boot"},
        "resources": {"isolation": {"conflict": ["bootproof"]}}, "source": "openshift:external:bootproof",
        "lifecycle": "blocking", "environmentSelector": {},
    });
    assert_eq!(tests[0], first);
    assert!(tests.as_array().unwrap().iter().all(|test| test["labels"] == first["labels"]));

    sandbox.write("config.yaml", "probe: {image: 'registry.example.test:5000/e2e/busybox:1@sha256:ab'}");
    let images = answer(&mut extension(&sandbox, "images --cluster local --config config.yaml"));
    let probe = images.as_array().unwrap().iter().find(|image| image["registry"] == "registry.example.test:5000/e2e");
    assert_eq!([&probe.unwrap()["name"], &probe.unwrap()["version"]], ["busybox@sha256", "ab"]);

    sandbox.run("ote run-test -n iso_boot").exits(2).says("did you mean iso-boot?");
    sandbox.run("ote run-test").exits(2).says("no test is named");
}

#[test]
fn a_cluster_that_cannot_be_reached_fails_the_extensions_test_as_an_environment_error() {
    let sandbox = Sandbox::new();
    sandbox.write("names", "\u{feff}[bootproof] iso-boot\r\n\r\n");
    let mut run = extension(&sandbox, "run-test -o jsonl");
    let results = json_lines(run.env("KUBECONFIG", "absent").stdin(File::open(sandbox.path("names")).unwrap()), 3);
    assert_eq!([&results[0]["name"], &results[0]["result"]], ["[bootproof] iso-boot", "failed"]);
    let error = results[0]["error"].as_str().unwrap();
    assert!(error.starts_with("environment error: ") && error.contains("absent"), "{error}");
}

#[test]
#[ignore = "needs the Python tools of ci/test"]
fn in_totos_own_package_accepts_a_statement() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "local: {qemu: ./absent}");
    sandbox.run("run --config config.yaml --out out").exits(3);
    let mut run: Value = serde_json::from_str(&sandbox.read("out/run.json")).unwrap();
    run["observed"]["images"] = json!({"example.test/a:1": format!("example.test/a@sha256:{}", "0".repeat(64))});
    sandbox.write("out/run.json", &run.to_string());
    sandbox.write("statement.json", &sandbox.run("attest out").exits(0).stdout);
    judge_with("check_statement.py", &[sandbox.path("statement.json"), sandbox.path("out")]);
}
