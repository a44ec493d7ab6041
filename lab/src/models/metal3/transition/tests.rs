//! The rows follow baremetal-operator's `host_state_machine.go` and the documentation of its annotations.

use std::sync::Arc;

use serde_json::json;

use super::Step::*;
use super::*;

/// A host with a BMC in `state`. Each word of `traits` sets one field.
fn host(state: &str, traits: &str) -> BareMetalHost {
    let mut host = json!({
        "metadata": {},
        "spec": {"bmc": {"address": "redfish-virtualmedia://bmc.test"}},
        "status": {"provisioning": {"state": state}},
    });
    for word in traits.split_whitespace() {
        let patch = match word {
            "no-bmc" => json!({"spec": {"bmc": null}}),
            "online" => json!({"spec": {"online": true}}),
            "iso" => json!({"spec": {"image": {"url": "http://images.test/a.iso"}}}),
            "other-iso" => json!({"spec": {"image": {"url": "http://images.test/b.iso"}}}),
            "custom-deploy" => json!({"spec": {"customDeploy": {"method": "start_assisted_install"}}}),
            "deleted" => json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            "detach" => json!({"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}}),
            "reboot" => json!({"metadata": {"annotations": {"reboot.metal3.io": ""}}}),
            "hold-off" => json!({"metadata": {"annotations": {"reboot.metal3.io/client": ""}}}),
            "is-on" => json!({"status": {"poweredOn": true}}),
            "has-iso" => json!({"status": {"provisioning": {"image": {"url": "http://images.test/a.iso"}}}}),
            "is-detached" => json!({"status": {"operationalStatus": "detached"}}),
            "not-adopted" => json!({"status": {"errorType": "provisioned registration error"}}),
            "3-errors" => json!({"status": {"errorCount": 3}}),
            "4-errors" => json!({"status": {"errorCount": 4}}),
            _ => panic!("no such trait: {word}"),
        };
        json_patch::merge(&mut host, &patch);
    }
    BareMetalHost::from_json(&Arc::new(host)).unwrap()
}

#[track_caller]
fn assert_steps(facts: &Facts, rows: &[(&str, &str, Step)]) {
    for (state, traits, step) in rows {
        assert_eq!(next_step(&host(state, traits), facts), *step, "in {state:?} with {traits:?}");
    }
}

#[test]
fn a_host_is_provisioned_only_when_it_is_online_and_has_something_to_deploy() {
    let rows = [
        ("", "no-bmc", LeaveUnmanaged),
        ("unmanaged", "no-bmc", LeaveUnmanaged),
        ("unmanaged", "", Enter("registering")),
        ("", "", Enter("registering")),
        ("registering", "", Register),
        ("preparing", "", Prepare),
        ("available", "iso", Wait),
        ("available", "custom-deploy", Wait),
        ("available", "online is-on", Wait),
        ("available", "online iso", Enter("provisioning")),
        ("available", "online custom-deploy", Enter("provisioning")),
        ("provisioning", "online iso", Deploy),
        ("provisioned", "online is-on iso has-iso", Wait),
        ("provisioned", "online is-on custom-deploy", Wait),
    ];
    assert_steps(&Facts::default(), &rows);
}

#[test]
fn a_changed_or_cleared_image_deprovisions_the_host() {
    let rows = [
        ("provisioned", "online other-iso has-iso", Enter("deprovisioning")),
        ("provisioned", "online has-iso", Enter("deprovisioning")),
        ("provisioning", "online", Enter("deprovisioning")),
        ("deprovisioning", "online", Undeploy("available")),
        ("deprovisioning", "online 4-errors", Undeploy("available")),
    ];
    assert_steps(&Facts::default(), &rows);
}

#[test]
fn the_power_follows_online_and_only_a_provisioned_host_obeys_reboot_annotations() {
    let rows = [
        ("available", "online", ChangePower(Operation::Power(true))),
        ("available", "is-on", ChangePower(Operation::Power(false))),
        ("available", "online is-on reboot hold-off", Wait),
        ("provisioned", "custom-deploy is-on", ChangePower(Operation::Power(false))),
        ("provisioned", "custom-deploy online is-on reboot", ChangePower(Operation::Reboot)),
        ("provisioned", "custom-deploy online is-on hold-off", ChangePower(Operation::Power(false))),
        ("provisioned", "custom-deploy online hold-off", Wait),
        ("provisioned", "custom-deploy online", ChangePower(Operation::Power(true))),
    ];
    assert_steps(&Facts::default(), &rows);
}

#[test]
fn a_power_change_ends_before_a_deployment_begins() {
    let busy = Facts { operation: Some(Operation::Power(false)), ..Facts::default() };
    assert_steps(&busy, &[("available", "online iso", ChangePower(Operation::Power(false)))]);
}

#[test]
fn a_settling_host_keeps_its_power_and_still_takes_a_deployment() {
    let rows = [("available", "online", Wait), ("available", "online iso", Enter("provisioning"))];
    assert_steps(&Facts { is_settling: true, ..Facts::default() }, &rows);
}

#[test]
fn a_host_is_detached_only_at_rest_and_then_ignores_online_and_reboots() {
    let rows = [
        ("available", "detach online iso", Detach),
        ("provisioned", "detach custom-deploy", Detach),
        ("provisioning", "detach online iso", Deploy),
        ("provisioned", "detach is-detached custom-deploy is-on", Detach),
        ("provisioned", "detach is-detached custom-deploy online is-on reboot", Detach),
        ("provisioned", "is-detached custom-deploy", Reattach),
        ("provisioned", "is-detached iso has-iso", FailAdoption),
        ("provisioned", "not-adopted online iso has-iso", Wait),
    ];
    assert_steps(&Facts::default(), &rows);
}

#[test]
fn a_deletion_powers_off_only_a_managed_host_and_gives_up_after_four_errors() {
    let rows = [
        ("provisioning", "deleted iso", Enter("deprovisioning")),
        ("provisioned", "deleted iso has-iso", Enter("deprovisioning")),
        ("deprovisioning", "deleted 3-errors", Undeploy("powering off before delete")),
        ("deprovisioning", "deleted 4-errors", Enter("deleting")),
        ("preparing", "deleted", Enter("powering off before delete")),
        ("available", "deleted", Enter("powering off before delete")),
        ("powering off before delete", "deleted 3-errors", PowerOffForDeletion),
        ("powering off before delete", "deleted 4-errors", Enter("deleting")),
        ("registering", "deleted is-on", Enter("deleting")),
        ("unmanaged", "deleted no-bmc", Enter("deleting")),
        ("provisioned", "deleted detach is-detached is-on", Enter("deleting")),
        ("deleting", "deleted", RemoveFinalizers),
    ];
    assert_steps(&Facts::default(), &rows);
}

#[test]
fn each_fault_changes_its_step() {
    let detached = "detach is-detached custom-deploy is-on";
    for (fault, row) in [
        (Fault::FinalizerStuck, ("deleting", "deleted", Wait)),
        (Fault::BmcDeletedFirst, ("powering off before delete", "deleted", Wait)),
        (Fault::HostRebootIgnored, ("provisioned", "custom-deploy online is-on reboot", Wait)),
        (Fault::DetachedHostManaged, ("provisioned", detached, ChangePower(Operation::Power(false)))),
    ] {
        assert_steps(&Facts { faults: &[fault], ..Facts::default() }, &[row]);
    }
}
