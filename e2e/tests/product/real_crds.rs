//! The harness and the models under the operators' own CRDs, which are never part of this repository.

use serde_json::Value;

use crate::support::{Sandbox, folder_from};

const CRDS: &str = "BOOTPROOF_TEST_CRDS";

#[test]
#[ignore = "needs BOOTPROOF_TEST_CRDS: run ci/fetch-crds, then ci/test"]
fn every_scenario_passes_with_no_diagnosis() {
    let (crds, sandbox) = (folder_from(CRDS), Sandbox::new());
    let names: Vec<_> = bootproof_suites::SCENARIOS.iter().map(|scenario| scenario.name).collect();
    sandbox
        .run(&format!("run --crds {} --out out --scenario {}", crds.display(), names.join(",")))
        .exits(0)
        .says(&format!("({} passed)", names.len()));
    assert!(
        sandbox.report().run["scenarios"].as_array().unwrap().iter().all(|scenario| scenario["diagnosis"].is_null())
    );
    let run = sandbox.report().run;
    let is_marked = |case: &&Value| case["remark"].as_str().is_some_and(|remark| remark.starts_with("simulated: "));
    let marked: Vec<_> =
        run["scenarios"].as_array().unwrap().iter().filter(is_marked).map(|case| &case["name"]).collect();
    assert_eq!(marked, ["virt-health", "static-ip"]);
    let report = sandbox.report();
    let place = |event_type, case| report.place_of(event_type, case);
    for own in ["uefi-boot", "early-binding", "external-hosts"] {
        assert!(place("case-started", own) < place("case-ended", "nodepool-labels"), "{own} waited for a turn");
        assert!(place("case-ended", own) < place("case-started", "nodepool-any"), "{own} could lose its Agent");
    }
    sandbox.assert_nothing_survives();
    assert!(
        sandbox.report().objects("HostedCluster").all(|cluster| cluster["spec"]["etcd"].is_object()),
        "only the real CRD has this default"
    );

    sandbox.write("config.yaml", "{install: {assisted: {flow: live-iso}}, hosts: [{name: only, role: a, zone: a}]}");
    sandbox.run(&format!("run --config config.yaml --crds {} --out out --scenario disk-boot", crds.display())).exits(0);
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_CRDS: run ci/fetch-crds, then ci/test"]
fn a_renamed_field_fails_with_its_object_and_its_name() {
    let crds = folder_from(CRDS);
    let sandbox = Sandbox::new();
    let real = std::fs::read_to_string(crds.join("virtualmachines.kubevirt.io.yaml")).unwrap();
    std::fs::create_dir(sandbox.path("next")).unwrap();
    // bootproof reads the first field, and only writes the second.
    for (field, code, words) in [
        ("printableStatus:", 2, "VirtualMachine status.printableStatus"),
        ("autoattachPodInterface:", 1, "autoattachPodInterface: field not declared"),
    ] {
        sandbox.write("next/vm.yaml", &real.replace(field, "renamed:"));
        sandbox.run("run --crds next --out out --scenario iso-boot").exits(code).says("VirtualMachine").says(words);
    }
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_CRDS: run ci/fetch-crds, then ci/test"]
fn the_site_and_its_patches_reach_the_rendered_and_the_live_objects() {
    crate::site::assert_site_reaches_every_object(&folder_from(CRDS));
}
