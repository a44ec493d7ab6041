//! No process or temporary file outlives a run, however it ends.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Sandbox, wait_until};

#[test]
fn a_signal_ends_the_run_with_whole_reports() {
    for (signal, code, moment) in [(Signal::INT, 130, "iso-boot: start "), (Signal::TERM, 143, "boot cluster: started")]
    {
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
