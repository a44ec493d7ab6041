//! `--pause-before`, `--pause-on-failure` and `bootproof console`.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::scenario_files::{example, install_kubectl};
use crate::support::{Background, Ended, Sandbox, block_on, wait_until};

/// One scenario is in a wait with a short budget when the other is paused.
const SIDE_BY_SIDE: &str = r#"
name: waits
steps:
- eventually:
    goal: the user acts
    object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: acted}
    that: object != null
    budget: evidence
- run: [touch, went-on]
---
name: pauses
steps:
- {goal: let the other begin, run: [sh, -c, 'until grep -q "the user acts" out/events.jsonl; do sleep 0.1; done']}
- {goal: the last step, run: ["true"]}
"#;

/// A run whose standard input is a pipe.
struct Attended<'a>(&'a Sandbox, Background);

impl<'a> Attended<'a> {
    fn start(sandbox: &'a Sandbox, arguments: &str, step: &str) -> Self {
        let mut command = sandbox.command(&format!("run --state state --out out {arguments}"));
        command.args(["--pause-before", step]).stdin(Stdio::piped());
        Self(sandbox, Background::start(command.stderr(File::create(sandbox.path("stderr")).unwrap())))
    }

    /// Waits for the pause that begins with `words`, and returns what it printed.
    fn wait_for_pause(&self, words: &str) -> String {
        let pause = || Some(self.0.read("stderr").split_once(words)?.1.split_once("Press Enter")?.0.to_owned());
        wait_until(words, || {
            assert!(!self.0.read("stderr").contains("verdict:"), "{}", self.0.read("stderr"));
            pause().is_some()
        });
        pause().unwrap()
    }

    fn press_enter(&mut self) {
        self.1.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Waits for the run's end, with its standard input still open.
    fn wait_for_end(mut self) -> Ended {
        let _open = self.1.0.stdin.take();
        Ended { code: self.1.0.wait().unwrap().code().unwrap(), stdout: String::new(), stderr: self.0.read("stderr") }
    }
}

/// The word that follows `before` on the line with `label`.
fn offered<'a>(pause: &'a str, label: &str, before: &str) -> &'a str {
    let line = pause.lines().find(|line| line.contains(label)).unwrap_or_else(|| panic!("no {label} in {pause}"));
    line.split_once(before).unwrap().1.split(' ').next().unwrap()
}

#[test]
fn a_paused_run_can_be_looked_into_and_loses_no_budget() {
    let sandbox = Sandbox::new();
    install_kubectl(&sandbox);
    sandbox.run("console --state state worker-0").exits(2).says("names no cluster");
    sandbox.run("up --state state").exits(0);
    let fails = "name: fails\nneeds: [hosts]\nsteps: [run: ['false']]";
    sandbox.write("hosts.yaml", &format!("{}---\n{fails}", example("workers-are-ready")));
    let mut run = Attended::start(&sandbox, "--scenario-file hosts.yaml --pause-on-failure", "Ask the hosted");

    let pause = run.wait_for_pause("workers-are-ready: paused before \"ask the hosted cluster\"");
    let nodes = |label| sandbox.kubectl(&format!("--kubeconfig {} get nodes", offered(&pause, label, "KUBECONFIG=")));
    assert!(nodes("management cluster").contains("bootproof-lab") && nodes("hosted cluster").contains("worker-0"));
    bootproof::harness::client::use_ring_for_tls();
    let bmc = format!("http://127.0.0.1:{}", offered(&pause, "BMC of worker-0", "http://127.0.0.1:"));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert!(block_on(async { client.get(bmc).send().await?.text().await }).unwrap().contains("RedfishVersion"));

    sandbox.run("console --state state worker-9").exits(2).says("no host named \"worker-9\"").says("-hosts/worker-2");
    let mut console = sandbox.command("console --state state worker-0");
    let mut console = Background::start(console.stdout(File::create(sandbox.path("console")).unwrap()));
    wait_until("the console shows the boot", || sandbox.read("console").contains("probe: booted source=disk"));

    run.press_enter();
    run.wait_for_pause("fails: paused after it went wrong");
    kill_process(Pid::from_child(&run.1.0), Signal::INT).unwrap();
    run.wait_for_end().exits(130);
    assert_eq!(sandbox.report().results("scenarios"), ["workers-are-ready: passed", "fails: failed"]);
    assert_eq!(sandbox.report().results("cleanup"), ["remove objects: passed"]);
    assert_eq!(console.0.wait().unwrap().code(), Some(0), "it ends with its VM");

    sandbox.write("two.yaml", SIDE_BY_SIDE);
    sandbox.write("config.yaml", "budgets: {evidence: 3s}");
    let mut run = Attended::start(&sandbox, "--scenario-file two.yaml --config config.yaml", "pauses: the last");
    run.wait_for_pause("pauses: paused before");
    std::thread::sleep(Duration::from_secs(4));
    sandbox.kubectl("create configmap acted");
    wait_until("the wait ends", || sandbox.read("stderr").contains("waits: the user acts ("));
    assert!(!sandbox.path("went-on").exists(), "no step starts during a pause");
    run.press_enter();
    run.wait_for_end().exits(0);
    assert!(
        sandbox.report().events.iter().any(|event| event["type"] == "paused" && event["seconds"].as_f64() > Some(4.0))
    );

    let mut unattended = sandbox.command("run --state state --out out --scenario reachable --pause-before reachable");
    Ended::from(unattended.args(["--pause-before", "read the verson"]).output().unwrap())
        .exits(0)
        .says("reachable: going on, since standard input has ended")
        .says("\"read the verson\"` matched no step after the cluster's boot: the nearest is \"read the version\"");
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
}
