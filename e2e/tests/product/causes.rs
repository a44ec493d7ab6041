//! Causes that no fault of the lab plants. An admission policy or a config brings each about.

use std::ffi::OsStr;
use std::path::Path;

use bootproof::harness::diagnosis::Cause;
use bootproof_lab::Fault;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::support::{Sandbox, files_in};

const RUN: &str = "run --state state --config config.yaml --out out";
const ONE_HOST: &str = "hosts: [{name: only, role: a, zone: a}]";

/// Has the API server refuse each write to `resource` for which the CEL expression `when` is true.
fn refuse(sandbox: &Sandbox, resource: &str, when: &str) {
    let name = resource.replace('/', "-");
    let object = |kind, spec| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        })
    };
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let policy = json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("!({when})"), "message": "the site forbids it"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let items = [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)];
    sandbox.write("policy.json", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    sandbox.kubectl(&format!("apply --filename {}", sandbox.path("policy.json").display()));
    // The API server loads policies once a second.
    std::thread::sleep(std::time::Duration::from_secs(2));
}

#[track_caller]
fn assert_diagnosis(case: &Value, id: &str, words: &str) {
    let found = &case["diagnosis"];
    assert!(found["id"] == id && found["message"].as_str().unwrap().contains(words), "{case}");
}

#[test]
fn virt_health_names_an_unmet_expectation_and_a_second_default_class() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    let expectation = "{apiVersion: v1, kind: Namespace, name: default, fields: {status.phase: Terminating}}";
    let budgets = "budgets: {grace: 1s, operand-ready: 3s}";
    sandbox.write("config.yaml", &format!("{{virtHealth: {{conditions: [{expectation}]}}, {budgets}}}"));
    sandbox.run(&format!("{RUN} --scenario virt-health"));
    assert_diagnosis(sandbox.report().scenario("virt-health"), "condition-not-met", "Terminating");

    let metadata = "{name: second, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}";
    sandbox.write(
        "class.yaml",
        &format!("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nprovisioner: none\nmetadata: {metadata}"),
    );
    sandbox.kubectl(&format!("apply --filename {}", sandbox.path("class.yaml").display()));
    sandbox.run(&format!("{RUN} --scenario virt-health"));
    assert_diagnosis(sandbox.report().scenario("virt-health"), "default-storage-ambiguous", "second");
}

#[test]
fn a_channel_that_the_catalog_lacks_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "{install: {cnv: {channel: no-such-channel}}, budgets: {grace: 1s}}");
    sandbox.run("run --config config.yaml --out out --scenario iso-boot").exits(3);
    assert_diagnosis(sandbox.report().scenario("iso-boot"), "package-not-found", "no-such-channel");
}

#[test]
fn an_edit_that_asks_for_no_restart_and_an_object_that_is_left_are_named() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    let asks = "object.status.conditions.exists(it, it.type == 'RestartRequired')";
    refuse(&sandbox, "virtualmachines/status", &format!("{asks} && !has(object.metadata.deletionTimestamp)"));
    sandbox.write("config.yaml", "budgets: {grace: 1s, api: 8s}");
    let mut run = sandbox.start_until(&format!("{RUN} --scenario iso-boot"), "disk-first");
    let vm = sandbox.kubectl("get vm --all-namespaces --output jsonpath={.items[0].metadata.name}");
    // The probe's namespace outlasts the run, and the clean-up expects the operators to remove Services there.
    sandbox.kubectl(&format!("create service clusterip {vm}-stray --tcp 80 --namespace bootproof"));
    assert_eq!(run.wait().unwrap().code(), Some(1));
    let report = sandbox.report();
    assert_diagnosis(report.scenario("iso-boot"), "restart-not-requested", "RestartRequired");
    let check = report.run["cleanup"].as_array().unwrap().iter().find(|case| case["result"] != "passed").unwrap();
    assert_diagnosis(check, "object-left", "-stray");
}

#[test]
fn a_host_that_metal3_keeps_after_its_install_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    refuse(&sandbox, "baremetalhosts/status", "object.status.operationalStatus == 'detached'");
    sandbox.write("config.yaml", &format!("{{{ONE_HOST}, budgets: {{grace: 2s, power: 10s}}}}"));
    sandbox.run(&format!("{RUN} --keep --scenario disk-boot")).exits(1);
    assert_diagnosis(sandbox.report().scenario("disk-boot"), "host-not-detached", "with the detached annotation");
}

#[test]
fn every_cause_is_planted_by_a_fault_or_named_by_a_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let is_test_name = |part: &OsStr| part == "tests" || part.to_string_lossy().ends_with("tests.rs");
    let is_test = |path: &&std::path::PathBuf| {
        let path = path.strip_prefix(&root).unwrap();
        path.extension().is_some_and(|it| it == "rs") && path.iter().any(is_test_name)
    };
    let files = ["e2e/tests", "harness/src", "harness/tests"].map(|folder| files_in(&root.join(folder))).concat();
    let tests: String = files.iter().filter(is_test).map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let is_tested = |cause: &&Cause| {
        let names =
            [format!("\"{}\"", cause.id()), format!("Cause::{cause:?}"), format!("diagnosis: {} (", cause.id())];
        Fault::VARIANTS.iter().any(|fault| fault.diagnosis() == **cause)
            || names.iter().any(|name| tests.contains(name))
    };
    let untested: Vec<_> = Cause::VARIANTS.iter().filter(|cause| !is_tested(cause)).collect();
    assert!(untested.is_empty(), "{untested:?}");
}
