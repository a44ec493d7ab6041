//! No process or temporary file outlives a run, however it ends.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Sandbox, wait_until};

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
    let arguments = "run --cluster existing --kubeconfig state/kubeconfig --config config.yaml --state second --out out --scenario echo";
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
