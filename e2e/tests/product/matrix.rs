//! `bootproof matrix`.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::Sandbox;

#[test]
fn a_matrix_resumes_and_a_cell_that_cannot_be_set_up_stops_no_other() {
    let sandbox = Sandbox::new();
    let example = include_str!("../../../fixtures/matrix-lab.yaml");
    sandbox.write("matrix.yaml", &format!("{example}config: base.yaml\n"));
    sandbox
        .write("base.yaml", "hosts: [{name: only, role: a, zone: a}]\nscenarios: [nodepool-labels]\nsshKey: key.pub");
    sandbox.write("key.pub", "ssh-ed25519 AAAA old");
    let mut first = sandbox.start_until("matrix matrix.yaml --out out", "cell 2 of 3");
    crate::support::wait_until("the second cell has begun", || {
        std::fs::read_dir(sandbox.path("out")).unwrap().count() == 2
    });
    kill_process(Pid::from_child(&first), Signal::TERM).unwrap();
    assert_eq!(first.wait().unwrap().code(), Some(143));

    let ended =
        sandbox.run("matrix matrix.yaml --out out").exits(0).says("kubevirtbmc=v0.7.0: kept from an earlier call");
    assert_eq!(ended.stderr.matches("boot cluster: started").count(), 2);
    let grid: Vec<_> =
        ended.stdout.lines().take(4).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        grid,
        [
            "assisted.flow kubevirtbmc verdict nodepool-labels why",
            "converged v0.7.0 rehearsal passed",
            "converged v0.11.0 rehearsal passed",
            "live-iso v0.11.0 rehearsal passed"
        ]
    );
    let xml = sandbox.read("out/junit.xml");
    assert_eq!(xml.matches("<testcase name=\"nodepool-labels [install.assisted.flow=").count(), 3);
    assert!(xml.contains("value=\"model v0.7.0\"") && xml.contains("value=\"model v0.11.0\""));

    std::fs::remove_file(sandbox.path("out/matrix.md")).unwrap();
    std::fs::create_dir(sandbox.path("out/matrix.md")).unwrap();
    sandbox.run("matrix matrix.yaml --out out").exits(2).says("matrix.md is in the way");
    std::fs::remove_dir(sandbox.path("out/matrix.md")).unwrap();

    let kept_with = |key: &str| {
        sandbox.write("key.pub", key);
        sandbox.run("matrix matrix.yaml --out out --deadline 1ms").stderr.matches("kept from an earlier call").count()
    };
    assert_eq!([kept_with("ssh-ed25519 AAAA old"), kept_with("ssh-ed25519 AAAA new")], [3, 0]);

    sandbox.write("matrix.yaml", "config: base.yaml\naxes: {install.versions.kubevirt: [v0.0.1, v1.9.0]}");
    let grid = sandbox.run("matrix matrix.yaml --out out --scenario restart").exits(3).stdout;
    let rows: Vec<_> = grid
        .lines()
        .skip(1)
        .take(2)
        .map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(rows, ["v0.0.1 error not-run", "v1.9.0 rehearsal passed"]);
    sandbox.assert_nothing_survives();

    sandbox.run("matrix matrix.yaml --out out --scenario restart --fresh --deadline 1s").exits(3);
    assert!(sandbox.read("out/junit.xml").contains("the deadline passed before this cell"));
    sandbox.write("one.yaml", "axes: {install.versions.kubevirt: [v1.9.0]}");
    let mut blocked = sandbox.start_until("matrix one.yaml --out blocked --scenario reachable", "cell 1 of 1");
    std::fs::create_dir_all(sandbox.path("blocked/matrix.md")).unwrap();
    assert_eq!(blocked.wait().unwrap().code(), Some(3), "a grid that cannot be written is no mistake of the user's");
    sandbox.run("run --state state --keep --out kept --scenario reachable").exits(0);
    sandbox.run("matrix matrix.yaml --out other --state state").exits(3).says("each cell needs its own");
}
