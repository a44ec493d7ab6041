//! The harness and the models under the operators' own CRDs, which are never part of this repository.

use crate::support::{Sandbox, path_or_skip};

const CRDS: &str = "BOOTPROOF_TEST_CRDS";

#[test]
fn the_core_suite_passes_in_both_flows() {
    let Some(crds) = path_or_skip(CRDS) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("
local: {{crds: '{}'}}
install: {{assisted: {{workerMinimum: {{disk: 20G}}}}}}
network: {{bridge: br0, resolver: 192.0.2.1, staticPool: {{first: 192.0.2.8, last: 192.0.2.11, prefixLength: 24, gateway: 192.0.2.1}}}}
", crds.display()));
    sandbox.run("run --config config.yaml --out out").exits(0).says("(6 passed)");
    assert!(
        sandbox.report().objects("HostedCluster").all(|cluster| cluster["spec"]["etcd"].is_object()),
        "only the real CRD has this default"
    );

    sandbox.write(
        "config.yaml",
        "{install: {assisted: {flow: live-iso}}, hostedCluster: {publishing: node-port, apiAddress: 192.0.2.5}}",
    );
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
