//! The rows follow assisted-service's `internal/host/statemachine.go` and `pool_host_statemachine.go`, for day-2 hosts.

use std::sync::Arc;

use super::*;

const GB: u64 = 1_000_000_000;
const WORKER: Hardware = Hardware { cpus: 2, memory_mib: 8192, disk_bytes: Some(100 * GB), mac: None, uuid: None };
/// A host that is large enough and runs the discovery ISO.
const HEALTHY: Facts = Facts {
    hardware: &WORKER,
    requirements: "",
    is_ignition_built: true,
    is_running: true,
    has_kubelet: false,
    install_succeeded: None,
    is_reclaim_stalled: false,
    faults: &[],
};

/// An Agent at `place`, which is a state or `state/stage`. Each word of `traits` sets a part of its spec or metadata.
fn agent(place: &str, traits: &str) -> Agent {
    let (state, stage) = place.split_once('/').unwrap_or((place, ""));
    let mut agent = json!({"status": {"debugInfo": {"state": state}, "progress": {"currentStage": stage}}});
    let reference = json!({"name": "a", "namespace": "b"});
    for word in traits.split_whitespace() {
        let patch = match word {
            "bound" => json!({"spec": {"clusterDeploymentName": reference}}),
            "approved" => json!({"spec": {"approved": true}}),
            "token" => json!({"spec": {"ignitionEndpointTokenReference": reference, "machineConfigPool": "ignition"}}),
            "bmh" => json!({"metadata": {"labels": {"agent-install.openshift.io/bmh": "a"}}}),
            _ => panic!("no such trait: {word}"),
        };
        json_patch::merge(&mut agent, &patch);
    }
    Agent::from_json(&Arc::new(agent)).unwrap()
}

/// Where the Agent is once `patch` has been merged into its status.
fn place_after(agent: &Agent, patch: &Value) -> String {
    let mut status = agent.json["status"].clone();
    json_patch::merge(&mut status, patch);
    let parts = [&status["debugInfo"]["state"], &status["progress"]["currentStage"]];
    parts.iter().filter_map(|part| part.as_str()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

/// Each row has a place, the Agent's traits, and the next place or the name of the step.
#[track_caller]
fn assert_steps(facts: &Facts, rows: &[(&str, &str, &str)]) {
    for (place, traits, next) in rows {
        let agent = agent(place, traits);
        let found = match next_step(&agent, facts) {
            Step::Write(patch) => place_after(&agent, &patch),
            step => format!("{step:?}"),
        };
        assert_eq!(found, *next, "from {place} with {traits:?}");
    }
}

#[test]
fn a_host_installs_only_once_it_is_bound_and_approved_and_can_get_its_ignition() {
    let rows = [
        ("discovering-unbound", "", "known-unbound"),
        ("insufficient-unbound", "", "known-unbound"),
        ("known-unbound", "approved", "known-unbound"),
        ("known-unbound", "bound approved token", "binding"),
        ("binding", "bound token", "discovering"),
        ("discovering", "bound token", "insufficient"),
        ("insufficient", "bound approved", "insufficient"),
        ("insufficient", "bound token", "known"),
        ("known", "bound token", "known"),
        ("known", "bound approved token", "installing"),
        ("installing", "bound", "StartInstall"),
    ];
    assert_steps(&HEALTHY, &rows);
    assert_steps(&Facts { is_ignition_built: false, ..HEALTHY }, &[("insufficient", "bound token", "insufficient")]);
    assert_steps(
        &Facts { faults: &[Fault::AgentSkipsBinding], ..HEALTHY },
        &[("known-unbound", "bound token", "known")],
    );
}

#[test]
fn a_small_host_is_insufficient_and_a_disk_of_60_gb_shows_only_after_binding() {
    for (hardware, unbound, bound) in [
        (Hardware { cpus: 1, ..WORKER }, "insufficient-unbound", "insufficient"),
        (Hardware { memory_mib: 8091, ..WORKER }, "insufficient-unbound", "insufficient"),
        (Hardware { memory_mib: 8092, ..WORKER }, "known-unbound", "known"),
        (Hardware { disk_bytes: Some(49 * GB), ..WORKER }, "insufficient-unbound", "insufficient"),
        (Hardware { disk_bytes: Some(60 * GB), ..WORKER }, "known-unbound", "insufficient"),
    ] {
        let rows = [("discovering-unbound", "", unbound), ("insufficient", "bound token", bound)];
        assert_steps(&Facts { hardware: &hardware, ..HEALTHY }, &rows);
    }
}

#[test]
fn the_stages_wait_for_the_disk_and_then_for_the_node() {
    let (writing, rebooting) = ("installing-in-progress/Writing image to disk", "installing-in-progress/Rebooting");
    let pending = "installing-pending-user-action/Rebooting";
    let rows = [
        ("installing-in-progress/Starting installation", "bound", "installing-in-progress/Installing"),
        ("installing-in-progress/Installing", "bound", writing),
        (writing, "bound", "Wait"),
        (rebooting, "bound", "Wait"),
        (pending, "bound", "Wait"),
    ];
    assert_steps(&HEALTHY, &rows);
    assert_steps(&Facts { install_succeeded: Some(true), ..HEALTHY }, &[(writing, "bound", rebooting)]);
    assert_steps(&Facts { install_succeeded: Some(false), ..HEALTHY }, &[(writing, "bound", "error/Failed")]);
    let rows = [
        (rebooting, "bound", "FollowNode"),
        (pending, "bound", "FollowNode"),
        ("error/Failed", "bound", "Wait"),
        ("added-to-existing-cluster/Done", "bound", "Wait"),
    ];
    assert_steps(&Facts { has_kubelet: true, ..HEALTHY }, &rows);
    for (stage, place) in [("Joined", "installing-in-progress/Joined"), ("Done", "added-to-existing-cluster/Done")] {
        assert_eq!(place_after(&agent(rebooting, "bound"), &enter_stage(stage)), place);
    }
}

#[test]
fn a_released_host_whose_disk_was_touched_must_boot_into_discovery_again() {
    let rows = [
        ("known", "", "unbinding"),
        ("insufficient", "", "unbinding"),
        ("unbinding", "", "discovering-unbound"),
        ("error/Failed", "", "unbinding-pending-user-action"),
        ("added-to-existing-cluster/Done", "bmh", "unbinding-pending-user-action"),
        ("unbinding-pending-user-action", "bmh", "Wait"),
        ("added-to-existing-cluster/Done", "", "reclaiming"),
        ("reclaiming", "", "reclaiming-rebooting"),
        ("reclaiming-rebooting", "", "Wait"),
    ];
    assert_steps(&HEALTHY, &rows);
    assert_steps(&Facts { is_running: false, ..HEALTHY }, &[("reclaiming", "", "unbinding-pending-user-action")]);
    assert_steps(&Facts { is_reclaim_stalled: true, ..HEALTHY }, &[("reclaiming", "", "Wait")]);
}

#[test]
fn a_boot_of_the_iso_starts_discovery_unless_an_install_has_begun() {
    for (place, traits, next) in [
        ("", "", "discovering-unbound"),
        ("", "bound", "discovering"),
        ("known", "bound", "discovering"),
        ("unbinding-pending-user-action", "", "discovering-unbound"),
        ("reclaiming-rebooting", "", "discovering-unbound"),
        ("installing-in-progress/Installing", "bound", "error/Installing"),
        ("installing-in-progress/Rebooting", "bound", "installing-pending-user-action/Rebooting"),
    ] {
        let agent = agent(place, traits);
        let patch = after_discovery_boot(&agent, json!({"hostname": "a"}));
        assert_eq!(place_after(&agent, &patch), next, "from {place} with {traits:?}");
        assert_eq!(patch["inventory"].is_object(), next.starts_with("discovering"), "from {place}");
        assert_eq!(patch.to_string().contains("booted the installation image"), next.contains("pending"));
    }
}
