//! No process or temporary file outlives a run, however it ends.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Background, Sandbox, python_tool, wait_until};

#[test]
fn a_signal_ends_the_run_with_whole_reports() {
    for (signal, code, moment) in [
        (Signal::INT, 130, "iso-boot: start "),
        (Signal::TERM, 143, "boot cluster: started"),
        (Signal::TERM, 143, "install virtualization: started"),
    ] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.start_until("run --out out --scenario iso-boot --scenario teardown", moment);
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(code));
        let report = sandbox.report();
        assert_eq!(
            (&report.run["verdict"], &report.scenario("teardown")["result"]),
            (&"error".into(), &"not-run".into())
        );
        sandbox.assert_nothing_survives();
    }
}

#[test]
fn the_lab_ends_by_itself_when_its_run_is_killed() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.start_until("run --out out --scenario bmc-power-cycle", "boots from the cd");
    assert!(sandbox.survivors().len() > 4, "the control plane and a guest run");
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the lab is gone", || sandbox.survivors().is_empty());
}

#[test]
fn down_ends_the_children_of_a_supervisor_that_was_killed() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario iso-boot").exits(0);
    let supervisor = sandbox.read(&format!("tmp/bootproof-{}/pid", sandbox.report().run["id"].as_str().unwrap()));
    kill_process(Pid::from_raw(supervisor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert!(sandbox.survivors().len() > 4, "the control plane and the guests run on");
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
}

#[test]
fn reports_come_before_the_clean_up_and_a_second_signal_leaves_with_the_way_to_finish_it() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "hosts: [{name: only, role: a, zone: a}]\nprobe: {size: 2Mi}");
    sandbox.run("up --state state").exits(0);
    let signal_twice = |run: Pid| {
        kill_process(run, Signal::TERM).unwrap();
        wait_until("the clean-up has begun", || sandbox.read("stderr").contains("remove objects: started"));
        assert!(
            sandbox.read("out/junit.xml").contains("interrupted by SIGTERM")
                && sandbox.path("out/report.html").exists()
        );
        kill_process(run, Signal::INT).unwrap();
    };
    let arguments = "run --cluster existing --kubeconfig state/kubeconfig --config config.yaml --state second \
        --out out --scenario echo";
    let mut run =
        sandbox.command(arguments).stderr(std::fs::File::create(sandbox.path("stderr")).unwrap()).spawn().unwrap();
    wait_until("it is staged", || sandbox.read("stderr").contains("it is staged"));
    signal_twice(Pid::from_child(&run));
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert!(sandbox.read("stderr").contains("`bootproof down --state "));
    assert!(sandbox.kubectl("get namespaces --output name").contains("-hosts"));
    sandbox.run("down --state second").exits(0);
    assert!(!sandbox.kubectl("get namespaces --output name").contains("bp-"));
}

/// The parts share one lab, since a boot takes longer than any of them.
#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn a_run_on_a_cluster_that_stays_ends_soundly_in_every_way() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    a_lost_session_leaves_reports_and_no_object(&sandbox);
    under_nohup_the_run_goes_on_and_keeps_its_folder_to_itself(&sandbox);
    a_kill_in_the_clean_up_leaves_nothing_green(&sandbox);
    keep_on_failure_stops_what_would_remove_the_failure(&sandbox);
}

const PATIENT: &str = "run --state state --out out --scenario patient";

/// The binary as the last argument of `program`.
fn under(sandbox: &Sandbox, program: &mut Command, arguments: &str) -> Background {
    let inner = sandbox.command(arguments);
    program.arg(inner.get_program()).args(inner.get_args()).current_dir(sandbox.path("")).stdin(Stdio::null());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => program.env(name, value),
            None => program.env_remove(name),
        };
    }
    Background::start(program)
}

/// Starts `patient` under `program`, closes its pipes, and once it waits gives it a ConfigMap to remove.
fn start_patient(sandbox: &Sandbox, program: &mut Command, finalizers: &[&str]) -> Background {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    let _ = std::fs::remove_file(sandbox.path("go"));
    program.env("BOOTPROOF_LOG", "debug").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut run = under(sandbox, program, PATIENT);
    (run.0.stdout, run.0.stderr) = (None, None);
    wait_until("it is staged", || {
        std::fs::read_to_string(sandbox.path("out/events.jsonl")).is_ok_and(|journal| journal.contains("it is staged"))
    });
    let labels = json!({"bootproof.io/run": run_json(sandbox)["id"]});
    let metadata = json!({"name": "of-the-run", "namespace": "bootproof", "labels": labels, "finalizers": finalizers});
    sandbox.write("object.json", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("object.json").display()));
    run
}

fn let_patient_pass(sandbox: &Sandbox) {
    sandbox.kubectl("delete configmap awaited --ignore-not-found");
    sandbox.kubectl("create configmap awaited");
    sandbox.write("go", "");
}

fn run_json(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("out/run.json")).unwrap()
}

fn a_lost_session_leaves_reports_and_no_object(sandbox: &Sandbox) {
    for (signals, code, name) in [(&[Signal::HUP; 3][..], 143, "SIGHUP"), (&[Signal::QUIT], 130, "SIGQUIT")] {
        // The tests themselves may run under nohup.
        let mut run = start_patient(sandbox, Command::new("env").arg("--default-signal=HUP"), &[]);
        for signal in signals {
            kill_process(Pid::from_child(&run.0), *signal).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        assert_eq!(run.0.wait().unwrap().code(), Some(code));
        let report = sandbox.report();
        assert_eq!((&report.run["interrupted"], &report.run["exit_code"]), (&name.into(), &code.into()));
        assert!(!sandbox.kubectl("get configmaps --namespace bootproof").contains("of-the-run"));
    }
    let python = python_tool("python");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/close_terminal.py");
    assert_eq!(under(sandbox, Command::new(python).arg(script), PATIENT).0.wait().unwrap().code(), Some(143));
    assert_eq!(sandbox.report().results("cleanup"), ["remove objects: passed"]);
    sandbox.assert_junitparser_finds("out", false);
}

fn under_nohup_the_run_goes_on_and_keeps_its_folder_to_itself(sandbox: &Sandbox) {
    let mut run = start_patient(sandbox, &mut Command::new("nohup"), &[]);
    kill_process(Pid::from_child(&run.0), Signal::HUP).unwrap();
    for second in [PATIENT, "report out"] {
        sandbox.run(second).exits(2).says("another bootproof command is writing");
    }
    assert_eq!(run_json(sandbox)["verdict"], "error");
    let_patient_pass(sandbox);
    assert_eq!(run.0.wait().unwrap().code(), Some(0));
    assert_eq!(sandbox.report().run["verdict"], "rehearsal");
}

fn a_kill_in_the_clean_up_leaves_nothing_green(sandbox: &Sandbox) {
    let run = start_patient(sandbox, &mut Command::new("env"), &["example.test/held"]);
    let_patient_pass(sandbox);
    wait_until("the clean-up has begun", || sandbox.read("out/events.jsonl").contains("remove objects"));
    drop(run);
    let run = run_json(sandbox);
    assert_eq!((&run["scenarios"][0]["result"], &run["verdict"]), (&"passed".into(), &"error".into()));
    assert!(sandbox.read("out/junit.xml").contains("<error message=\"the run has not finished its clean-up"));
    sandbox.run("run --rerun-failed out").exits(3);
}

fn keep_on_failure_stops_what_would_remove_the_failure(sandbox: &Sandbox) {
    sandbox.write("config.yaml", "hosts: [{name: only, role: a, zone: a}]");
    sandbox.write("fail", "");
    let arguments =
        "run --state state --config config.yaml --out out --keep-on-failure --scenario flaky-hosts,teardown";
    sandbox.run(arguments).exits(1).says("`--keep-on-failure` keeps of flaky-hosts");
    assert_eq!(sandbox.report().results("scenarios"), ["flaky-hosts: failed", "teardown: not-run"]);
    for kind in ["vm", "bmh", "agents", "hostedclusters", "nodepools"] {
        assert_ne!(sandbox.kubectl(&format!("get {kind} --all-namespaces --output name")), "", "{kind}");
    }
}
