//! Every scenario can fail, at the step that the fault breaks.

use crate::support::Sandbox;

#[track_caller]
fn is_caught(fault: &str, scenario: &str, budgets: &str, words: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("budgets: {{grace: 2s, {budgets}}}"));
    sandbox.run(&format!("run --config config.yaml --out out --fault {fault} --scenario {scenario}")).exits(1);
    let report = sandbox.report();
    let message = report.scenario(scenario)["message"].as_str().unwrap();
    assert!(message.contains(words), "{words:?} is not in:\n{message}");
    sandbox.assert_nothing_survives();
}

macro_rules! caught {
    ($($fault:ident by $scenario:literal, $budgets:literal, $words:literal;)*) => {$(
        #[test]
        fn $fault() {
            is_caught(&stringify!($fault).replace('_', "-"), $scenario, $budgets, $words);
        }
    )*};
}

caught! {
    iso_not_found by "iso-boot", "", "expected status code 200, got 404";
    boot_order_ignored by "iso-boot", "", "saw:    a boot from the cd";
    reset_ignored by "iso-boot", "first-boot: 10s", "in the same VMI\" did not happen";
    bmc_any_password by "bmc-power-cycle", "", "it accepted the wrong password";
    bmc_graceful_is_forced by "bmc-power-cycle", "", "sees its power button";
    bmc_no_tray_targets by "agent-approval", "", "a target for VirtualMedia.InsertMedia";
    unapproved_agent_bound by "agent-approval", "", "an unapproved Agent left unbound";
    selector_ignored by "nodepool-labels", "", "wanted: Agents []";
    provider_id_missing by "nodepool-labels", "node-ready: 3s", "wanted: provider id agent://";
    install_fails by "disk-boot", "", "failed writing the image";
    node_never_returns by "disk-boot", "node-ready: 5s", "comes back with a new boot id";
    leaked_volume by "teardown", "", "PersistentVolume pvc-";
    machine_hook_stuck by "teardown", "removal: 5s", "hook pre-terminate.delete.hook.machine.cluster.x-k8s.io/agentmachine";
}

#[test]
fn doctor_names_a_missing_default_storage_class_and_a_run_quotes_cdi() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "budgets: {grace: 1s}");
    sandbox.run("run --config config.yaml --state state --keep --out out --fault no-default-storage-class --scenario iso-boot").exits(1).says("ErrClaimNotValid");
    assert!(
        sandbox
            .run("doctor --state state")
            .exits(0)
            .stdout
            .contains("warning storage: there is no default StorageClass")
    );
}
