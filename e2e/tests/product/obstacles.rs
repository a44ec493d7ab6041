//! What real clusters do and the plain lab does not. A run must pass in spite of it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Report, Sandbox};

fn values<'a>(report: &'a Report, kind: &'a str, pointer: &str) -> BTreeSet<&'a str> {
    report.objects(kind).filter_map(|object| object.pointer(pointer)?.as_str()).collect()
}

#[test]
fn a_run_passes_in_spite_of_every_obstacle() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "lab.yaml",
        "local: {obstacles: [second-node, write-conflicts, slow-ignition, slow-downloads, hosted-api-unreachable, \
         stalled-reclaim]}",
    );
    sandbox.run("up --config lab.yaml --state state").exits(0);
    let run = |config: &str, scenarios: &str| {
        sandbox.write("config.yaml", config);
        sandbox.run(&format!("run --config config.yaml --state state --out out --scenario {scenarios}"))
    };

    // The control: left to the scheduler, the inserted image lands on the other Node.
    run("{vmNodeSelector: {}, budgets: {first-boot: 6s, grace: 1s}}", "virtual-media")
        .exits(3)
        .says("media-out-of-reach");

    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "other"},
        "provisioner": "rancher.io/local-path", "volumeBindingMode": "WaitForFirstConsumer",
    });
    sandbox.write("class.json", &class.to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("class.json").display()));
    let config = "
storageClass: other
hosts: [{name: only, role: a, zone: a}]
hostedCluster: {name: fixed}
budgets: {grace: 4s}
";
    run(config, "virtual-media,agent-approval,hosted-workload,teardown")
        .exits(0)
        .says("(4 passed)")
        .says("keep the VMs and their volumes on kubernetes.io/hostname=bootproof-lab")
        .says("port-forward to the hosted API server")
        .says("the namespace of the ManagedCluster is gone");
    let report = sandbox.report();
    let gaps: Vec<_> = report.run["gaps"].as_array().unwrap().iter().map(|gap| &gap["name"]).collect();
    assert_eq!(gaps, ["conflict-not-retried", "reclaim-stalled"]);
    assert_eq!(values(&report, "PersistentVolumeClaim", "/spec/storageClassName"), ["other"].into());
    assert_eq!(values(&report, "InfraEnv", "/spec/osImageVersion"), ["4.21"].into());
    let refuses_ignition = |agent: &Value| agent["status"]["validationsInfo"]["network"][0]["status"] == "failure";
    assert!(report.objects("Agent").any(refuses_ignition));
    let is_down = |operator: &Value| {
        operator["metadata"]["name"] == "console" && operator["status"]["conditions"][0]["status"] == "False"
    };
    assert!(report.objects("ClusterOperator").any(is_down));
}

#[test]
fn community_cnv_needs_only_its_package_and_the_hosts_boot_an_image_that_the_service_has() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "
hosts: [{name: only, role: a, zone: a}]
install:
  cnv: {package: community-kubevirt-hyperconverged}
  assisted:
    osImages: [{openshiftVersion: '4.20', version: '9.6', url: 'https://r.test/live.iso', cpuArchitecture: x86_64}]
",
    );
    sandbox.run("run --config config.yaml --out out --scenario static-ip").exits(0).says("(1 passed)");
    for report in ["out/run.json", "out/junit.xml", "out/report.html"] {
        assert!(sandbox.read(report).contains("simulated: it read back what a model copied"), "{report}");
    }
    let report = sandbox.report();
    assert_eq!(values(&report, "HyperConverged", "/metadata/namespace"), ["kubevirt-hyperconverged"].into());
    let urls = values(&report, "InfraEnv", "/status/isoDownloadURL");
    assert!(!urls.is_empty() && urls.iter().all(|url| url.contains("/4.20/")), "{urls:?}");
}

#[test]
fn cnv_4_19_installs_and_only_lacks_virtual_media() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "install: {cnv: {csv: kubevirt-hyperconverged-operator.v4.19.0}}");
    // The first run finds the problem once CNV is installed. A later run finds it in its first check.
    let gated = "run --config config.yaml --state state --keep --out out --require conformant";
    for check in ["check required verdict: error", "check cluster: error"] {
        sandbox.run(gated).exits(3).says("conformant is out of reach");
        assert_eq!(sandbox.report().results("setup").last().unwrap(), check);
    }
    sandbox
        .run("run --config config.yaml --state state --out out --scenario iso-boot,virtual-media")
        .exits(0)
        .says("KubeVirt refuses an empty CD-ROM drive")
        .says("delete VM cd-first");
    assert_eq!(sandbox.report().results("scenarios"), ["iso-boot: passed", "virtual-media: skipped"]);
}

#[test]
fn an_unknown_obstacle_and_a_selector_that_is_no_label_are_refused() {
    let sandbox = Sandbox::new();
    for (config, words) in [
        ("local: {obstacles: [third-node]}", "give any of second-node"),
        ("vmNodeSelector: {rack: 'a,b=c'}", "which is not a label"),
    ] {
        sandbox.write("config.yaml", config);
        sandbox.run("run --config config.yaml --out out").exits(2).says(words);
    }
}
