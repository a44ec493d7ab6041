//! A guest that boots a discovery ISO registers, and gets an Agent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, INFRA_ENV_LABEL};
use serde_json::{Value, json};

use super::infra_env::{IRONIC_SUFFIX, find_by_tag};
use super::{Host, Service};
use crate::Fault;
use crate::objects::{ensure, object, owned_by};
use crate::wire::Guest;

pub(super) async fn register(service: Arc<Service>, guest: Arc<Guest>) {
    let has_ironic_agent = guest.boot.tag.ends_with(IRONIC_SUFFIX);
    if guest.boot.installed || service.task.has(Fault::NoAgent) {
        return;
    }
    // Only Ironic's deploy step starts the discovery agent on that ISO.
    if has_ironic_agent && !guest.until(|state| state.is_agent_started).await {
        return;
    }
    while !guest.state().is_gone {
        match create_agent(&service, &guest).await {
            Ok(None) => return,
            Ok(Some(name)) => {
                service.task.log(format_args!("host {name} with MAC {} registered", guest.mac));
                service.hosts.lock().insert(name.clone(), Host { guest, has_ironic_agent, is_recorded: false });
                return drop(service.registered.unbounded_send(name));
            }
            Err(error) => service.task.log(format_args!("cannot register {}: {error:#}", guest.mac)),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Returns the Agent's name, or `None` if the guest booted no InfraEnv's ISO. A host that comes back keeps its Agent.
async fn create_agent(service: &Service, guest: &Guest) -> Result<Option<String>> {
    let Some(infra_env) = find_by_tag(&service.task, &guest.boot.tag).await? else { return Ok(None) };
    let name = guest.hardware.uuid.clone().context("the guest has no system UUID")?;
    let mut labels = json!(infra_env.spec.agent_labels);
    labels[INFRA_ENV_LABEL] = infra_env.name().into();
    labels["inventory.agent-install.openshift.io/cpu-architecture"] = "x86_64".into();
    labels["inventory.agent-install.openshift.io/host-isvirtual"] = "true".into();
    let body = json!({"metadata": {"labels": labels}, "spec": {"approved": false, "role": ""}});
    ensure::<Agent>(&service.task.kube, owned_by(&infra_env, object::<Agent>(infra_env.namespace(), &name, body)))
        .await?;
    Ok(Some(name))
}

/// What the guest found. With no name from DHCP, the agent makes one from the MAC.
pub(super) fn inventory(guest: &Guest) -> Value {
    let hardware = &guest.hardware;
    let disk = |bytes| json!({"id": "/dev/vda", "name": "vda", "path": "/dev/vda", "driveType": "HDD", "sizeBytes": bytes, "installationEligibility": {"eligible": true, "notEligibleReasons": []}});
    json!({
        "hostname": guest.mac.replace(':', "-"),
        "cpu": {"count": hardware.cpus, "architecture": "x86_64"},
        "memory": {"physicalBytes": hardware.memory_mib << 20},
        "disks": Vec::from_iter(hardware.disk_bytes.map(disk)),
        "interfaces": [{"name": "enp1s0", "macAddress": guest.mac, "hasCarrier": true, "flags": ["up"], "ipV4Addresses": [], "ipV6Addresses": []}],
    })
}
