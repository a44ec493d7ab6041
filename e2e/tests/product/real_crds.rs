//! The harness and the models under the operators' own CRDs, which are never part of this repository.

use crate::support::{Sandbox, path_or_skip};

const CRDS: &str = "BOOTPROOF_TEST_CRDS";

#[test]
fn every_scenario_passes_with_no_diagnosis() {
    // Without the real CRDs it still runs, under the lab's own.
    let (sandbox, crds) = (Sandbox::new(), path_or_skip(CRDS));
    let names: Vec<_> = bootproof_suites::SCENARIOS.iter().map(|scenario| scenario.name).collect();
    let flag = crds.as_ref().map(|crds| format!("--crds {}", crds.display())).unwrap_or_default();
    sandbox.run(&format!("run {flag} --out out --scenario {}", names.join(","))).exits(0).says("(22 passed)");
    assert!(
        sandbox.report().run["scenarios"].as_array().unwrap().iter().all(|scenario| scenario["diagnosis"].is_null())
    );
    sandbox.assert_nothing_survives();
    let Some(crds) = crds else { return };
    assert!(
        sandbox.report().objects("HostedCluster").all(|cluster| cluster["spec"]["etcd"].is_object()),
        "only the real CRD has this default"
    );

    sandbox.write("config.yaml", "{install: {assisted: {flow: live-iso}}, hosts: [{name: only, role: a, zone: a}]}");
    sandbox.run(&format!("run --config config.yaml --crds {} --out out --scenario disk-boot", crds.display())).exits(0);
}

#[test]
fn a_renamed_field_fails_with_its_object_and_its_name() {
    let Some(crds) = path_or_skip(CRDS) else { return };
    let sandbox = Sandbox::new();
    let real = std::fs::read_to_string(crds.join("virtualmachines.kubevirt.io.yaml")).unwrap();
    std::fs::create_dir(sandbox.path("next")).unwrap();
    // The first is read by bootproof's types, and the second is only written.
    for (field, code, words) in [
        ("printableStatus:", 2, "VirtualMachine status.printableStatus"),
        ("autoattachPodInterface:", 1, "autoattachPodInterface: field not declared"),
    ] {
        sandbox.write("next/vm.yaml", &real.replace(field, "renamed:"));
        sandbox.run("run --crds next --out out --scenario iso-boot").exits(code).says("VirtualMachine").says(words);
    }
}

#[test]
fn a_folder_without_crds_is_refused() {
    Sandbox::new().run("run --crds tmp").exits(2).says("has no CRD of a kind that bootproof uses");
}
