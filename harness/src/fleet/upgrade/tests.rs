use serde_json::{Value, json};

use super::progress::{has_installed, has_upgraded, pods_run};
use super::*;
use crate::assert::Unmet;

fn read<K: Kind>(json: Value) -> K {
    K::from_json(&json.into()).unwrap()
}

/// An Available cluster with these versions and states in its history, the latest first.
fn cluster(history: &[(&str, &str)]) -> HostedCluster {
    let entry = |(version, state): &(&str, &str)| json!({"version": version, "image": version, "state": state});
    let history: Vec<_> = history.iter().map(entry).collect();
    let conditions = json!([{"type": "Available", "status": "True"}]);
    read(json!({"status": {"version": {"desired": history[0], "history": history}, "conditions": conditions}}))
}

fn operator(name: &str, available: &str, version: &str) -> ClusterOperator {
    let (conditions, versions) =
        (json!([{"type": "Available", "status": available}]), json!([{"name": "operator", "version": version}]));
    read(json!({"metadata": {"name": name}, "status": {"conditions": conditions, "versions": versions}}))
}

#[track_caller]
fn assert_cause(unmet: Unmet, cause: Cause) {
    assert_eq!(unmet.clone().because(cause), unmet);
}

#[test]
fn a_target_must_be_newer_as_far_as_its_tag_tells() {
    let version = |image| TargetRelease::after("r:4.21.3-x86_64", image).map(|target| target.version());
    assert_eq!(version("r:4.21.10-x86_64"), Ok(Some("4.21.10".into())));
    assert_eq!(version("mirror:5000/r:4.22.0-rc.1-multi@sha256:0"), Ok(Some("4.22.0-rc.1".into())));
    assert_eq!(version("mirror:5000/r@sha256:0"), Ok(None));
    for image in ["r:4.21.3-x86_64", "r:4.21.3-multi", "r:4.20.9"] {
        assert!(version(image).unwrap_err().contains("is not newer"), "{image}");
    }
}

#[test]
fn only_a_new_complete_entry_with_its_operators_is_an_upgrade() {
    let upgraded = |history: &[(&str, &str)], dns| {
        has_upgraded(&cluster(history), &[&operator("dns", "True", dns)], "1.0.0", Some("1.1.0".into()))
    };
    let old = ("1.0.0", "Completed");
    assert_eq!(upgraded(&[("1.1.0", "Completed"), old], "1.1.0"), Ok("1.1.0".into()));
    assert_eq!(upgraded(&[old], "1.0.0").unwrap_err().saw, "1.0.0 Completed");
    assert_eq!(upgraded(&[("1.1.0", "Partial"), old], "1.1.0").unwrap_err().saw, "1.1.0 Partial");
    assert_eq!(upgraded(&[("1.2.0", "Completed"), old], "1.2.0").unwrap_err().saw, "1.2.0");
    let saw = upgraded(&[("1.1.0", "Completed"), old], "1.0.0").unwrap_err().saw;
    assert_eq!(saw, "1.1.0 Completed; the operator dns is at 1.0.0");
}

#[test]
fn a_first_rollout_that_lacks_only_the_console_is_the_sites_fault() {
    let (partial, console) = (cluster(&[("1.0.0", "Partial")]), operator("console", "False", "1.0.0"));
    let with_dns = |available| has_installed(&partial, &[&console, &operator("dns", available, "1.0.0")]).unwrap_err();
    assert_cause(with_dns("True"), Cause::RouterUnreachable);
    assert_cause(with_dns("False"), Cause::ClusterOperatorUnavailable);
}

#[test]
fn the_pod_of_a_finished_job_may_keep_the_old_release() {
    let pod = |release, phase| -> Pod {
        let metadata = json!({"name": "one", "annotations": {"hypershift.openshift.io/release-image": release}});
        let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]});
        read(json!({"metadata": metadata, "status": status}))
    };
    let new = pod("new", "Running");
    assert_eq!(pods_run(&[&new, &pod("old", "Succeeded")], "new"), Ok(()));
    assert_eq!(pods_run(&[&new, &pod("old", "Running")], "new").unwrap_err().saw, "1 of 2 pods behind; one runs old");
    assert!(pods_run(&[], "new").is_err());
}
