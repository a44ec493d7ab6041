//! Scenarios that run side by side on copies of the hosts.

use std::collections::BTreeSet;

use crate::support::{Report, Sandbox};

const TWO_HOSTS: &str = "hosts: [{name: db, role: database, zone: a}, {name: web, role: compute, zone: b}]";
const ONE_HOST: &str = "hosts: [{name: only, role: a, zone: a}]";
/// Metal3 cannot attach an ISO through this release.
const OLD_BMC: &str = "install: {versions: {kubevirtbmc: v0.7.0}}";

/// The names of the hosts that a run has made, in one line.
fn host_names(report: &Report) -> String {
    let names = report.objects("BareMetalHost").filter_map(|host| host["metadata"]["name"].as_str());
    Vec::from_iter(BTreeSet::from_iter(names)).join(" ")
}

fn times_created(report: &Report, vm: &str) -> usize {
    let versions = report.objects("VirtualMachine").filter(|version| version["metadata"]["name"] == vm);
    BTreeSet::from_iter(versions.map(|version| version["metadata"]["uid"].as_str())).len()
}

#[test]
fn with_four_sets_no_scenario_waits_for_a_release_of_anothers_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", TWO_HOSTS);
    let scenarios = "nodepool-labels,disk-boot,host-replacement,nodepool-scale,nodepool-any,nodepool-upgrade,teardown";
    sandbox
        .run(&format!("run --config config.yaml --host-sets 4 --out out --scenario {scenarios}"))
        .exits(0)
        .says("(7 passed)");
    let report = sandbox.report();
    assert_eq!(host_names(&report), "db db-2 db-3 db-4 web web-2 web-3 web-4");
    let releases_hosts = |name: &&str| report.scenario(name)["steps"].to_string().contains("gives its Agents back");
    assert_eq!(Vec::from_iter(scenarios.split(',').filter(releases_hosts)), ["teardown"]);
    assert!(!report.scenario("nodepool-upgrade")["steps"].to_string().contains("installs and joins"));

    let is_bound = |event: &serde_json::Value| {
        event["key"]["kind"] == "Agent" && event["object"]["spec"]["clusterDeploymentName"].is_object()
    };
    let first_bound = report.events.iter().position(is_bound).unwrap();
    for other in ["nodepool-labels", "host-replacement", "nodepool-scale"] {
        assert!(first_bound < report.place_of("case-started", other), "the pool with no selector could rob {other}");
        assert!(report.place_of("case-started", other) < report.place_of("case-ended", "nodepool-any"), "{other}");
    }
    sandbox.assert_nothing_survives();
}

#[test]
fn if_the_pool_with_no_selector_stays_empty_the_others_take_turns_with_its_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("{ONE_HOST}\nhostSets: 2"));
    let run =
        "run --config config.yaml --out out --fault empty-selector-matches-none --scenario disk-boot,nodepool-any";
    sandbox.run(run).exits(1);
    let report = sandbox.report();
    assert_eq!(report.results("scenarios"), ["disk-boot: passed", "nodepool-any: failed"]);
    assert_eq!(report.scenario("nodepool-any")["diagnosis"]["id"], "agent-not-bound");
    assert_eq!(host_names(&report), "only");
}

#[test]
fn without_metal3_freeing_one_set_leaves_the_others_vms_and_a_scenario_that_skips_gets_no_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("{ONE_HOST}\nhostSets: 3\n{OLD_BMC}"));
    let scenarios = "disk-boot,nodepool-scale,nodepool-any,rediscovery";
    sandbox.run(&format!("run --config config.yaml --out out --scenario {scenarios}")).exits(0);
    let report = sandbox.report();
    assert_eq!(
        report.results("scenarios"),
        ["disk-boot: passed", "nodepool-scale: skipped", "nodepool-any: passed", "rediscovery: passed"]
    );
    assert_eq!(["only", "only-2", "only-3"].map(|name| times_created(&report, name)), [2, 1, 0]);
    let deleted =
        report.events.iter().filter(|event| event["key"]["kind"] == "VirtualMachine" && event["deleted"] == true);
    let deleted = deleted.filter_map(|event| event["key"]["name"].as_str()).filter(|name| name.starts_with("only"));
    assert_eq!(Vec::from_iter(deleted), ["only"]);
}

#[test]
fn without_metal3_hosts_are_freed_by_making_them_again() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("{ONE_HOST}\n{OLD_BMC}"));
    sandbox.run("run --config config.yaml --out out --scenario disk-boot,nodepool-any").exits(0).says("(2 passed)");
    assert_eq!(times_created(&sandbox.report(), "only"), 2);
}

#[test]
fn a_pool_with_no_selector_that_no_scenario_removes_is_emptied_before_other_hosts_come() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", &format!("{ONE_HOST}\nhostSets: 2\n{OLD_BMC}"));
    let scenarios = "nodepool-scale,nodepool-any,external-hosts";
    sandbox
        .run(&format!("run --config config.yaml --out out --fault empty-selector-matches-none --scenario {scenarios}"))
        .exits(1);
    let report = sandbox.report();
    assert_eq!(report.scenario("nodepool-any")["diagnosis"]["id"], "agent-not-bound");
    let emptied = report.place_of("case-ended", "empty the pools of nodepool-any");
    assert!(emptied < report.place_of("case-started", "external-hosts"));
    assert!(report.objects("NodePool").any(|pool| pool["spec"]["replicas"] == 0));
}
