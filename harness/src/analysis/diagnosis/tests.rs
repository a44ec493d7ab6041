//! Rules against scripted timelines, for what no fault of the lab shows.

use serde_json::{Value, json};

use super::*;
use crate::Failure;
use crate::timeline::{CaseKind, Event, Key, Site, Subject, Timeline};

/// In place of a kind: the name is the goal of a step in a case that runs at the same time.
const STEP_OF_ANOTHER_CASE: &str = "step";

fn diagnosis(budget: &str, goal: &str, objects: &[(&str, &str, Value)]) -> Diagnosis {
    let (timeline, case) = (Timeline::default(), || "case".to_owned());
    timeline.record(Event::CaseStarted { case: case(), kind: CaseKind::Scenario });
    for vm in ["a", "b"] {
        timeline.record(Event::Involves {
            case: case(),
            subject: Subject { namespace: "ns".into(), vm: format!("host-{vm}"), mac: Some(vm.into()) },
        });
    }
    timeline.record(Event::StepStarted { case: case(), name: goal.into(), budget: budget.into(), budget_seconds: 1.0 });
    for (kind, name, body) in objects {
        if *kind == STEP_OF_ANOTHER_CASE {
            let (case, name) = ("another".into(), (*name).into());
            timeline.record(Event::StepStarted { case, name, budget: "api".into(), budget_seconds: 1.0 });
            continue;
        }
        let mut object = body.clone();
        (object["metadata"]["name"], object["metadata"]["namespace"]) = ((*name).into(), "ns".into());
        let key = Key { site: Site::Management, kind: (*kind).into(), namespace: "ns".into(), name: (*name).into() };
        timeline.record(Event::Object { key, deleted: false, object: object.into() });
    }
    let end = timeline.record(Event::CaseEnded {
        case: case(),
        failure: Some(Failure::failed(format!("\"{goal}\" did not happen"))),
    });
    diagnose(&timeline.history(), "case", Mark(end)).unwrap()
}

fn running(name: &str) -> [(&str, &str, Value); 2] {
    [
        ("VirtualMachine", name, json!({"spec": {"runStrategy": "Always"}})),
        ("VirtualMachineInstance", name, json!({"status": {"phase": "Running"}})),
    ]
}

#[test]
fn a_missing_hand_off_is_blamed_only_by_the_step_that_waited_for_it() {
    assert_eq!(diagnosis("discovery", "host-a becomes an Agent", &running("host-a")).id, "no-agent");
    let other = diagnosis("api", "host-a has a label", &running("host-a"));
    assert_eq!(
        (other.id, other.message.as_str()),
        ("unexplained", "no rule fits; the last hand-off that worked: host-a was started")
    );
}

#[test]
fn a_host_that_the_failure_does_not_name_is_not_blamed() {
    assert_eq!(diagnosis("discovery", "host-b becomes an Agent", &running("host-a")).id, "unexplained");
}

#[test]
fn a_vm_that_cannot_be_placed_is_the_environments_fault() {
    let vm = json!({"spec": {"runStrategy": "Always"}, "status": {"printableStatus": "ErrorUnschedulable"}});
    let found = diagnosis("discovery", "host-a becomes an Agent", &[("VirtualMachine", "host-a", vm)]);
    assert_eq!((found.id, found.blame()), ("vm-unschedulable", Blame::Environment));
}

#[test]
fn a_failed_dns_check_is_not_a_small_host() {
    let status = json!({
        "debugInfo": {"state": "insufficient"},
        "inventory": {"interfaces": [{"macAddress": "a"}]},
        "validationsInfo": {"network": [
            {"id": "api-int-domain-name-resolved-correctly", "status": "failure", "message": "no such name"},
        ]},
    });
    let found = diagnosis("install", "host-a installs", &[("Agent", "uuid", json!({"status": status}))]);
    assert_eq!((found.id, found.message.ends_with("no such name")), ("agent-insufficient", true));
}

#[test]
fn a_host_that_is_not_provisioned_is_blamed_on_the_one_whose_turn_it_is() {
    let deploy = json!({"customDeploy": {"method": "start_assisted_install"}});
    let cases =
        [("preparing", json!({}), "assisted"), ("available", json!({}), "assisted"), ("available", deploy, "metal3")];
    for (state, spec, component) in cases {
        let labels = json!({crate::api::assisted::INFRA_ENV_LABEL: "hosts"});
        let host = json!({"metadata": {"labels": labels}, "spec": spec, "status": {"provisioning": {"state": state}}});
        let mut objects = running("host-a").to_vec();
        objects.extend([("BareMetalHost", "host-a", host), ("PreprovisioningImage", "host-a", json!({}))]);
        let found = diagnosis("discovery", "host-a becomes an Agent", &objects);
        assert_eq!((found.id, found.component), ("host-not-provisioned", component), "{}", found.message);
    }
}

fn pool_and_machine(selected: &str, copied: &str) -> [(&'static str, &'static str, Value); 2] {
    let selector = |role| json!({"agentLabelSelector": {"matchLabels": {"role": role}}});
    let metadata = json!({"annotations": {"hypershift.openshift.io/nodePool": "ns/db"}});
    [
        ("NodePool", "db", json!({"spec": {"replicas": 1, "platform": {"agent": selector(selected)}}})),
        ("AgentMachine", "db-1", json!({"metadata": metadata, "spec": selector(copied), "status": {"ready": true}})),
    ]
}

#[test]
fn a_selector_that_never_reached_the_provider_is_hypershifts_fault() {
    let found = diagnosis("binding", "the pool takes its Agents", &pool_and_machine("db", "web"));
    assert_eq!((found.id, found.component), ("selector-lost", "hypershift"));
    assert_ne!(diagnosis("binding", "the pool takes its Agents", &pool_and_machine("db", "db")).id, "selector-lost");
}

#[test]
fn the_pool_of_a_scenario_that_runs_at_the_same_time_is_not_blamed() {
    let pool = || ("NodePool", "db", json!({"spec": {"replicas": 1}}));
    assert_eq!(diagnosis("install", "it joins", &[pool()]).id, "pool-not-scaled");
    let theirs = [(STEP_OF_ANOTHER_CASE, "create NodePool db", Value::Null), pool()];
    assert_eq!(diagnosis("install", "it joins", &theirs).id, "unexplained");
}

#[test]
fn a_pool_that_does_not_count_its_ready_machines_is_hypershifts_fault() {
    let mut objects = pool_and_machine("db", "db");
    let found = diagnosis("node-ready", "NodePool db is ready", &objects);
    assert_eq!((found.id, found.component), ("pool-not-ready", "hypershift"));
    objects[1].2["status"]["ready"] = false.into();
    assert_eq!(diagnosis("node-ready", "NodePool db is ready", &objects).id, "unexplained");
}

#[test]
fn a_reconcile_error_is_quoted_even_beside_an_available_control_plane() {
    let conditions = json!([
        {"type": "Available", "status": "True"},
        {"type": "Degraded", "status": "False", "reason": "AsExpected"},
        {"type": "ReconciliationSucceeded", "status": "False", "reason": "ReconciliationError", "message": "no Role"},
    ]);
    let objects = [("HostedCluster", "one", json!({"status": {"conditions": conditions}}))];
    let found = diagnosis("control-plane", "HostedCluster one is available", &objects);
    assert_eq!((found.id, found.component), ("control-plane-unavailable", "hypershift"));
    assert_eq!(found.message, "HostedCluster one has ReconciliationSucceeded=False ReconciliationError (no Role)");
}

#[test]
fn a_machine_that_waits_for_its_agent_machine_is_the_providers_fault() {
    let held = |finalizer| json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [finalizer]});
    let machine = json!({"metadata": held("machine.cluster.x-k8s.io"), "spec": {"infrastructureRef": {"name": "a"}}});
    let infra = json!({"metadata": held(crate::api::capi::AGENT_MACHINE_FINALIZER)});
    let found =
        diagnosis("removal", "Machine db-1 is gone", &[("Machine", "db-1", machine), ("AgentMachine", "a", infra)]);
    assert_eq!((found.id, found.component), ("finalizer-stuck", "capi-agent"));
}

/// The diagnosis of a started VM whose one DataVolume is in `phase`, beside `others`.
fn of_an_import(phase: &str, others: &[(&str, &str, Value)]) -> (&'static str, &'static str) {
    let template = json!({"spec": {"volumes": [{"name": "disk", "dataVolume": {"name": "disk"}}]}});
    let objects = [
        ("VirtualMachine", "host-a", json!({"spec": {"runStrategy": "Always", "template": template}})),
        ("VirtualMachineInstance", "host-a", json!({"status": {"phase": "Pending"}})),
        ("DataVolume", "disk", json!({"status": {"phase": phase}})),
    ];
    let found = diagnosis("import", "the volumes of host-a are imported", &[&objects, others].concat());
    (found.id, found.component)
}

#[test]
fn an_unfinished_import_is_blamed_on_the_one_whose_turn_it_is() {
    let claim = |class: Option<&str>, annotations: Value| {
        let claim = json!({"metadata": {"annotations": annotations}, "spec": {"storageClassName": class}});
        ("PersistentVolumeClaim", "disk", claim)
    };
    let (unused, waits) = (claim(Some("lvms"), json!({})), "WaitForFirstConsumer");
    let used = claim(Some("lvms"), json!({"volume.kubernetes.io/selected-node": "one"}));
    let importer = ("Pod", "importer-disk", json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(of_an_import("", &[]), ("import-not-reconciled", "cdi"));
    assert_eq!(of_an_import("Pending", &[claim(None, json!({}))]), ("no-storage-class", "storage"));
    assert_eq!(of_an_import(waits, &[unused]), ("vm-not-starting", "kubevirt"));
    assert_eq!(of_an_import(waits, std::slice::from_ref(&used)), ("volume-unbound", "storage"));
    assert_eq!(of_an_import("Paused", &[used, importer]), ("import-not-reconciled", "cdi"));
}

#[test]
fn a_power_error_that_follows_from_a_vmi_that_never_ran_is_kubevirts_fault() {
    let error = json!({"status": {"errorType": "provisioning error", "errorMessage": "failed to power on"}});
    for (phase, component) in [("Scheduled", "kubevirt"), ("Running", "metal3")] {
        let mut objects = running("host-a").to_vec();
        objects[1].2["status"]["phase"] = phase.into();
        objects.push(("BareMetalHost", "host-a", error.clone()));
        assert_eq!(diagnosis("discovery", "host-a becomes an Agent", &objects).component, component);
    }
}

#[test]
fn a_slow_host_is_said_to_be_emulated_only_where_it_is() {
    let message = |kubevirt: bool, vmi: &str| {
        let mut objects = running("host-a").to_vec();
        objects[1].2["status"]["conditions"] = json!([{"type": "SoftwareEmulation", "status": vmi}]);
        let spec = json!({"configuration": {"developerConfiguration": {"useEmulation": kubevirt}}});
        objects.push(("KubeVirt", "kubevirt", json!({"spec": spec})));
        diagnosis("discovery", "host-a becomes an Agent", &objects).message
    };
    assert!(message(true, "False").ends_with("many times slower: KubeVirt has useEmulation"));
    assert!(message(false, "True").contains("many times slower: its VMI has SoftwareEmulation=True"));
    assert!(!message(false, "False").contains("slower"));
}

#[test]
fn an_iso_that_ironic_does_not_trust_is_the_environments_fault() {
    let refusal = "Failed to download image https://images.test/a.iso, reason: [SSL: CERTIFICATE_VERIFY_FAILED]";
    let host = json!({"status": {"errorType": "provisioning error", "errorMessage": refusal}});
    let found = diagnosis("discovery", "host-a becomes an Agent", &[("BareMetalHost", "host-a", host)]);
    assert_eq!((found.id, found.blame()), ("iso-untrusted", Blame::Environment));
}
