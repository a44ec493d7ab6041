//! A BareMetalHost's conditions, which follow from its state and its operational status.

use bootproof_harness::api::Conditions;
use bootproof_harness::api::metal3::BareMetalHost;
use serde_json::{Value, json};

use crate::runtime::objects::{conditions, now, observed};

pub(super) fn of(host: &BareMetalHost, state: &str, operational_status: &str) -> Value {
    let manageable = match state {
        "" | "unmanaged" => (false, "NotManaged"),
        "registering" if operational_status == "error" => (false, "RegistrationFailed"),
        "registering" => (false, "Registering"),
        _ => (true, "Manageable"),
    };
    let available = if state == "available" { (true, "Available") } else { (false, "NotAvailable") };
    let provisioned = if state == "provisioned" { (true, "Provisioned") } else { (false, "NotProvisioned") };
    let ready = match operational_status {
        "error" => (false, "Error"),
        "detached" => (false, "Detached"),
        _ => provisioned,
    };
    let progressing = match state {
        _ if operational_status == "detached" => (false, "Detached"),
        "registering" => (true, "Registering"),
        "preparing" => (true, "Preparing"),
        "provisioning" => (true, "Provisioning"),
        "deprovisioning" => (true, "Deprovisioning"),
        POWERING_OFF => (true, "PoweringOffBeforeDelete"),
        "deleting" => (true, "Deleting"),
        _ => (false, "NotProgressing"),
    };
    let states = [
        ("Manageable", manageable),
        ("AvailableForProvisioning", available),
        ("Provisioned", provisioned),
        ("Ready", ready),
        ("Progressing", progressing),
    ];
    let old: Conditions = serde_json::from_value(host.json["status"]["conditions"].clone()).unwrap_or_default();
    let mut all = conditions(&old, states.map(|(name, (status, reason))| (name, status, reason, "")));
    // The lab's BMCs report no health.
    let since = old.get("Healthy").map_or_else(now, |old| old.last_transition_time.clone());
    let health = json!({
        "type": "Healthy",
        "status": "Unknown",
        "reason": "Unknown",
        "message": "",
        "lastTransitionTime": since,
    });
    all.as_array_mut().into_iter().for_each(|all| all.push(health.clone()));
    observed(host, all)
}

pub(super) const POWERING_OFF: &str = "powering off before delete";
