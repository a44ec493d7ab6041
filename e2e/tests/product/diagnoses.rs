//! Diagnoses and evidence for cases that no fault plants: a person's edits with kubectl, and a very long budget.

use crate::support::Sandbox;

#[test]
fn a_lab_that_is_broken_by_hand_gets_a_true_diagnosis() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    // The never-window is the time in which the test breaks things.
    sandbox.write(
        "config.yaml",
        "{keep: always, hosts: [{name: only, role: a, zone: a}], \
         budgets: {never-window: 8s, grace: 2s, power: 5s, binding: 5s, removal: 10s}}",
    );
    let run = "run --state state --config config.yaml --out out";
    let diagnosis = |scenario| sandbox.report().scenario(scenario)["diagnosis"].to_string();

    let mut running = sandbox.start_until(&format!("{run} --scenario bmc-power-cycle"), "refuses a session");
    sandbox.kubectl("delete secrets --namespace bootproof --all");
    assert_eq!(running.wait().unwrap().code(), Some(3));
    assert_eq!(sandbox.report().scenario("bmc-power-cycle")["diagnosis"]["id"], "bmc-secret-missing");

    let mut running = sandbox
        .start_until(&format!("{run} --scenario nodepool-labels --scenario teardown"), "finds no suitable Agent");
    sandbox.kubectl("label agents --all --all-namespaces --overwrite bootproof.io/scenario=mine");
    let hosts = sandbox.kubectl("get agents --all-namespaces --output jsonpath={.items[0].metadata.namespace}");
    let patch = r#"{"metadata":{"finalizers":["example.test/mine"]}}"#;
    sandbox.kubectl(&format!("patch vm only --namespace {hosts} --type merge --patch {patch}"));
    assert_eq!(running.wait().unwrap().code(), Some(1));
    for (scenario, words) in [
        ("nodepool-labels", ["\"agent-labels-mismatch\"", "only has [bootproof.io/scenario=mine"]),
        ("teardown", ["\"finalizer-stuck\"", "VirtualMachine only is being deleted, and is held by example.test/mine"]),
    ] {
        assert!(words.iter().all(|words| diagnosis(scenario).contains(words)), "{}", diagnosis(scenario));
    }
}

#[test]
fn a_hopeless_state_ends_with_its_grace_period_and_leaves_the_whole_debug_list() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("gather", "cp \"$KUBECONFIG\" given; echo gathered for \"$BOOTPROOF_CASE\"");
    sandbox.write(
        "config.yaml",
        "{evidenceCommand: [./bin/gather], hosts: [{name: only, role: a, zone: a}], budgets: {install: 1h, grace: 2s}}",
    );
    sandbox.run("run --config config.yaml --out out --fault stuck-on-iso --scenario disk-boot").exits(1);

    let report = sandbox.report();
    let first = |words: &str| {
        report.events.iter().find(|event| event.to_string().contains(words)).unwrap()["at"].as_f64().unwrap()
    };
    let waited = first("so the wait of 1h") - first("\"state\":\"installing-pending-user-action\"");
    assert!((2.0..3.0).contains(&waited), "{waited}");

    let (folder, id) = ("out/evidence/disk-boot", report.run["id"].as_str().unwrap());
    let listed = std::process::Command::new("find").arg(sandbox.path(folder)).output().unwrap();
    let files = String::from_utf8(listed.stdout).unwrap();
    let kinds = "HostedCluster NodePool BareMetalHost Agent InfraEnv Machine VirtualMachine VirtualMachineInstance \
        DataVolume PersistentVolumeClaim VirtualMachineBMC";
    let pods = [
        "hypershift/operator-",
        "/capi-provider-",
        "openshift-machine-api/metal3-",
        "/assisted-service-",
        "/kubevirtbmc-controller-manager-",
        "/only-virtbmc-",
    ];
    for wanted in kinds.split(' ').map(|kind| format!("/{kind}.yaml")).chain(pods.map(String::from)) {
        assert!(files.contains(&wanted), "{wanted} is not in:\n{files}");
    }
    assert!(sandbox.read(&format!("{folder}/agents/only.events.json")).contains("to installing-pending-user-action"));
    assert!(sandbox.read(&format!("{folder}/objects/{id}-hosts/Agent.yaml")).contains("api_key=REDACTED"));
    assert_eq!(sandbox.read(&format!("{folder}/command.log")), "gathered for disk-boot\n");
    assert!(sandbox.read("given").contains("bootproof-management"));
    sandbox.assert_nothing_survives();
}

#[test]
fn doctor_names_a_missing_default_storage_class() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --fault no-default-storage-class --scenario reachable").exits(0);
    assert!(
        sandbox
            .run("doctor --state state")
            .exits(3)
            .stdout
            .contains("error   storage: there is no default StorageClass")
    );
}
