//! The day-two scenarios where they cannot do their work. `real_crds.rs` has them pass, and `faults.rs` has them fail.

use crate::support::Sandbox;

const ONE_HOST: &str = "hosts: [{name: only, role: a, zone: a}]";

#[test]
fn a_refused_release_is_an_error_of_the_config_and_is_taken_back() {
    let sandbox = Sandbox::new();
    let run = "run --config config.yaml --out out --scenario control-plane-upgrade,teardown";
    sandbox.write("config.yaml", "hostedUpgrade: {to: 4.22}");
    sandbox.run(run).exits(2).says("`hostedUpgrade.to` is \"4.22\", which is not a release image");

    let upgrade = "hostedUpgrade: {to: 'quay.io/openshift-release-dev/ocp-release:4.99.0-x86_64'}";
    sandbox.write("config.yaml", &format!("{{{ONE_HOST}, {upgrade}, budgets: {{grace: 3s}}}}"));
    sandbox.run(run).exits(3).says("4.99.0 is newer than the latest version supported");
    let report = sandbox.report();
    assert_eq!(report.results("scenarios"), ["control-plane-upgrade: error", "teardown: passed"]);
    assert_eq!(report.scenario("control-plane-upgrade")["diagnosis"]["id"], "release-refused");
    let last = report.objects("HostedCluster").last().unwrap();
    assert_eq!(last["spec"]["release"]["image"], "quay.io/openshift-release-dev/ocp-release:4.21.0-x86_64");
}
