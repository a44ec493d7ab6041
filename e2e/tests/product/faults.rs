//! Every row of `bootproof faults`: the scenario goes red, with that diagnosis.

use bootproof::harness::diagnosis::{Blame, Cause};
use serde_json::Value;

use crate::support::Sandbox;

/// More hosts would show the same three times.
const ONE_HOST: &str = "hosts: [{name: worker-0, role: database, zone: a}]";
/// For a fault that shows only beside a second Node, or a spare.
const TWO_HOSTS: &str = "hosts: [{name: worker-0, role: database, zone: a}, {name: worker-1, role: compute, zone: b}]";

/// What a row's account must quote, beside its diagnosis.
const WORDS: &[(&str, &str)] = &[
    ("csv-left-over", "kubevirt-hyperconverged-operator.v4.19.0 exists and is not referenced"),
    ("iso-not-found", "expected status code 200, got 404"),
    ("no-default-storage-class", "storage: there is no default StorageClass"),
    ("media-never-binds", "binding mode is WaitForFirstConsumer"),
    ("slow-import", "(cdi): DataVolume worker-0 was bound, and its import never ended; so the BareMetalHost reported"),
    ("slow-boot", "(budget first-boot), but after"),
    ("bmc-off-on-lost", "no new VMI"),
    ("bmc-cd-ignored", "saw:    a boot from the disk"),
    ("metal3-crash", "(metal3): pod openshift-machine-api/"),
    ("stuck-on-iso", "booted from the cd; VMI"),
    ("released-agent-dirty", "machineConfigPool, ignitionEndpointTokenReference"),
    ("machine-hook-stuck", "WaitingForPreTerminateHook"),
    ("load-balancer-exhausted", "(budget grace), so the wait of"),
    ("hosted-operator-not-upgraded", "4.22.0 Partial; the operator dns is at 4.21.0"),
    ("node-upgrade-skips-reboot", "Done, with no reboot"),
    ("finalizer-stuck", "(metal3): BareMetalHost worker-0"),
];

fn rows(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.run(command).exits(0).stdout).unwrap()
}

fn is_caught(fault: &str) {
    let sandbox = Sandbox::new();
    let row = rows(&sandbox, "faults --json").into_iter().find(|row| row["name"] == fault).unwrap();
    let (scenario, cause) = (row["scenario"].as_str().unwrap(), row["diagnosis"].as_str().unwrap());
    let needs_two = scenario == "host-replacement" || fault == "nodes-upgraded-at-once";
    sandbox.write("config.yaml", if needs_two { TWO_HOSTS } else { ONE_HOST });
    let ended = sandbox.run(&format!("run --config config.yaml --out out --fault {fault} --scenario {scenario}"));
    let report = sandbox.report();
    let case = report.scenario(scenario);
    assert_eq!(case["diagnosis"]["id"], cause, "{}", ended.stderr);

    let (code, results) = match cause.parse::<Cause>().unwrap().blame() {
        Blame::Product => (1, &["failed"][..]),
        Blame::Environment => (3, &["error", "not-run"][..]),
    };
    assert!(results.contains(&case["result"].as_str().unwrap()), "{case}");
    assert!(sandbox.read("out/junit.xml").contains(&format!("type=\"{cause}\"")));
    ended.exits(code).says(WORDS.iter().find(|(name, _)| *name == fault).map_or("  try: ", |(_, words)| words));
    sandbox.assert_nothing_survives();
}

macro_rules! caught {
    ($($fault:ident)*) => {
        const TESTED: &[&str] = &[$(stringify!($fault)),*];
        $(
            #[test]
            fn $fault() {
                is_caught(&stringify!($fault).replace('_', "-"));
            }
        )*
    };
}

caught! {
    csv_left_over catalog_unreachable webhook_down iso_not_found volume_too_small no_default_storage_class
    boot_order_ignored reset_ignored slow_boot bmc_on_ignored bmc_hangs bmc_wrong_power_state bmc_any_password
    bmc_off_on_lost
    bmc_graceful_is_forced bmc_no_tray_targets iso_untrusted slow_import media_never_binds host_not_powered_on
    boot_mode_lost metal3_crash no_agent host_short_of_memory host_short_of_cpu host_short_of_disk
    agent_not_approved unapproved_agent_bound late_agent_ignored agent_labels_not_copied selector_ignored
    provider_id_missing install_fails stuck_on_iso node_never_joins node_never_returns machine_hook_stuck
    bmc_deleted_first finalizer_stuck leaked_volume bmc_stale_media bmc_eject_leaks bmc_cd_ignored bmc_once_sticks
    bmc_always_legacy firmware_ignored host_reboot_ignored detached_host_managed static_address_missing
    static_address_lost empty_selector_matches_none agent_skips_binding released_agent_dirty
    released_host_not_rebooted hosted_operator_down hosted_image_pull_fails wrong_architecture install_disk_ignored
    cluster_ref_ignored requirements_not_lowered load_balancer_pending wildcard_route_refused handler_missing
    cdi_memory_ignored upgrade_fails upgrade_restarts_guests bmc_forced_is_graceful csr_not_approved
    load_balancer_exhausted node_labels_missing release_not_passed_on hosted_operator_not_upgraded
    node_upgrade_skips_reboot nodes_upgraded_at_once unhealthy_machine_kept unhealthy_timeout_ignored
}

#[test]
fn every_row_is_tested_and_every_scenario_has_two() {
    let sandbox = Sandbox::new();
    let faults = rows(&sandbox, "faults --json");
    assert_eq!(Vec::from_iter(faults.iter().map(|row| row["name"].as_str().unwrap().replace('-', "_"))), TESTED);
    for scenario in bootproof_suites::SCENARIOS {
        assert!(faults.iter().filter(|row| row["scenario"] == scenario.name).count() >= 2, "{}", scenario.name);
    }
}
