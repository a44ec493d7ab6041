//! Bad input stops a run before anything starts, with the cause and the remedy.

use crate::support::{Ended, Sandbox};

#[test]
fn bad_flags_and_config_exit_2_and_touch_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("key.yaml", "format: 1\nbudget: {power: 5m}\n");
    sandbox.write(
        "mac.yaml",
        "hosts:\n- {name: a, role: r, zone: z, mac: 52:54:00:00:00:01}\n\
         - {name: b, role: r, zone: z, mac: 52:54:00:00:00:01}\n",
    );
    sandbox.write("secret.yaml", "pullSecret: key.yaml\n");
    for (arguments, words) in [
        ("run --scenario iso-bot", "did you mean iso-boot?"),
        ("run --scenaro iso-boot", "--scenario"),
        ("run --config key.yaml", "line 2"),
        ("run --config mac.yaml", "the same MAC 52:54:00:00:00:01"),
        ("run --config secret.yaml", "is not a pull secret"),
        ("run --config missing.yaml", "check the path"),
        ("run --fault no-agnt", "did you mean no-agent?"),
        ("run --jobs 0", "--jobs"),
        ("run --host-sets 0", "--host-sets"),
        ("run --host-sets 9", "from 1 to 8"),
        ("run --keep --keep-on-failure", "give one"),
        ("run --state key.yaml", "give `--state` a folder"),
        ("up", "--state DIR"),
    ] {
        sandbox.run(&format!("{arguments} --out out")).exits(2).says(words);
        assert!(!sandbox.path("out").exists(), "{arguments}");
    }
    sandbox.run("run --out key.yaml").exits(2).says("choose another folder");
    sandbox.run("down --state nowhere").exits(2).says("there is no folder");
    sandbox.assert_nothing_survives();
}

#[test]
fn a_kubeconfig_that_is_not_ours_is_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("kubeconfig", "mine");
    sandbox.run("up --state .").exits(2).says("bootproof did not write it");
    sandbox.run("down --state .").exits(0);
    assert_eq!(sandbox.read("kubeconfig"), "mine");
}

#[test]
fn down_leaves_a_folder_that_is_not_a_labs() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "state.json",
        &serde_json::json!({"format": 1, "cluster": "local", "plan": {"data": sandbox.path("")}}).to_string(),
    );
    sandbox.run("down --state .").exits(1).says("left alone");
    assert!(sandbox.path("state.json").exists());
}

#[test]
fn a_missing_program_exits_3_and_leaves_reports_with_the_scenarios_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "local: {qemu: ./no-such-qemu}");
    sandbox.run("run --config config.yaml --out out").exits(3).says("which is not a program");
    let report = sandbox.report();
    assert_eq!(report.run["verdict"], "error");
    assert_eq!(report.results("setup"), ["boot cluster: error"]);
    assert_eq!(report.results("scenarios").iter().filter(|result| result.ends_with(": not-run")).count(), 6);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_control_plane_that_cannot_start_is_quoted_and_removed() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    sandbox.write("kube-apiserver", "#!/bin/sh\necho no such flag >&2\nexit 1\n");
    std::fs::set_permissions(sandbox.path("kube-apiserver"), std::fs::Permissions::from_mode(0o755)).unwrap();
    Ended::from(sandbox.command("run --out out").env("KUBEBUILDER_ASSETS", sandbox.path("")).output().unwrap())
        .exits(3)
        .says("| no such flag");
    assert_eq!(sandbox.report().results("cleanup"), ["delete cluster: passed"]);
    sandbox.assert_nothing_survives();
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let sandbox = Sandbox::new();
    // With no QEMU each run ends at once, and still reports what it had selected.
    sandbox.write("config.yaml", "{suite: core, out: out, local: {qemu: ./none}}");
    let selected = |flags: &str, variable: Option<&str>| {
        let mut command = sandbox.command(&format!("run --config config.yaml {flags}"));
        Ended::from(command.envs(variable.map(|name| ("BOOTPROOF_SCENARIO", name))).output().unwrap()).exits(3);
        sandbox.report().results("scenarios")
    };
    assert_eq!(selected("", None).len(), 6);
    assert_eq!(selected("", Some("teardown")), ["teardown: not-run"]);
    assert_eq!(selected("--scenario iso-boot", Some("teardown")), ["iso-boot: not-run"]);
    assert_eq!(selected("--suite core", Some("panics")).len(), 6);
}

#[test]
fn list_gives_name_suite_and_claim() {
    let listed: serde_json::Value = serde_json::from_str(&Sandbox::new().run("list --json").exits(0).stdout).unwrap();
    let core: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["suite"] == "core" && row["claim"].is_string())
        .map(|row| &row["name"])
        .collect();
    assert_eq!(core, ["iso-boot", "bmc-power-cycle", "agent-approval", "nodepool-labels", "disk-boot", "teardown"]);
}

#[test]
fn a_folder_without_crds_is_refused() {
    Sandbox::new().run("run --crds tmp").exits(2).says("has no CRD of a kind that bootproof uses");
}
