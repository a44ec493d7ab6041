//! A guest that boots a discovery ISO registers, and gets an Agent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{ARCHITECTURE_LABEL, Agent, INFRA_ENV_LABEL, InfraEnv, NmStateConfig};
use serde_json::{Value, json};

use super::infra_env::{IRONIC_SUFFIX, find_by_tag};
use super::{Host, Service};
use crate::Fault;
use crate::objects::{ensure, object, owned_by};
use crate::wire::Guest;

/// The id of the one disk, whose path is `/dev/vda`.
pub(super) const DISK_ID: &str = "/dev/disk/by-path/pci-0000:00:01.0";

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
            Ok(Some((name, address))) => {
                service.task.log(format_args!("host {name} with MAC {} registered", guest.mac));
                service
                    .task
                    .agent_database
                    .0
                    .lock()
                    .insert(name.clone(), Host { guest, has_ironic_agent, address, is_recorded: false });
                return drop(service.registered.unbounded_send(name));
            }
            Err(error) => service.task.log(format_args!("cannot register {}: {error:#}", guest.mac)),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Returns the Agent's name and the host's address, or `None` if the guest booted no InfraEnv's ISO. A host that comes back keeps its Agent.
async fn create_agent(service: &Service, guest: &Guest) -> Result<Option<(String, Option<String>)>> {
    let Some(infra_env) = find_by_tag(&service.task, &guest.boot.tag).await? else { return Ok(None) };
    let name = guest.hardware.uuid.clone().context("the guest has no system UUID")?;
    let mut labels = json!(infra_env.spec.agent_labels);
    labels[INFRA_ENV_LABEL] = infra_env.name().into();
    labels[ARCHITECTURE_LABEL] = json!(service.task.wire.architecture(&guest.mac));
    labels["inventory.agent-install.openshift.io/host-isvirtual"] = "true".into();
    let cluster = infra_env.json["spec"].get("clusterRef").filter(|_| !service.task.has(Fault::ClusterRefIgnored));
    let body = json!({"metadata": {"labels": labels}, "spec": {"approved": false, "role": "", "clusterDeploymentName": cluster}});
    ensure::<Agent>(&service.task.kube, owned_by(&infra_env, object::<Agent>(infra_env.namespace(), &name, body)))
        .await?;
    Ok(Some((name, static_address(service, &infra_env, &guest.mac).await?)))
}

/// The selector is matched in every namespace, and an empty one matches nothing.
async fn static_address(service: &Service, infra_env: &InfraEnv, mac: &str) -> Result<Option<String>> {
    if infra_env.spec.nm_state_config_label_selector == Default::default()
        || service.task.has(Fault::StaticAddressMissing)
    {
        return Ok(None);
    }
    let is_its_own = |config: &Arc<kube::api::DynamicObject>| {
        config.data["spec"]["interfaces"][0]["macAddress"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(mac))
            && infra_env.spec.nm_state_config_label_selector.matches(kube::ResourceExt::labels(&**config))
    };
    let config = service.task.kube.follow(NmStateConfig::RESOURCE).0.state().into_iter().find(is_its_own);
    let address = config.as_ref().map(|config| &config.data["spec"]["config"]["interfaces"][0]["ipv4"]["address"][0]);
    Ok(address.and_then(|address| Some(format!("{}/{}", address["ip"].as_str()?, address["prefix-length"]))))
}

/// What the guest found. With no name from DHCP, the agent makes one from the MAC.
pub(super) fn inventory(service: &Service, host: &Host) -> Value {
    let (guest, hardware) = (&host.guest, &host.guest.hardware);
    let disk = |bytes| json!({"id": DISK_ID, "name": "vda", "path": "/dev/vda", "driveType": "HDD", "sizeBytes": bytes, "installationEligibility": {"eligible": true, "notEligibleReasons": []}});
    json!({
        "hostname": guest.mac.replace(':', "-"),
        "cpu": {"count": hardware.cpus, "architecture": service.task.wire.architecture(&guest.mac)},
        "memory": {"physicalBytes": hardware.memory_mib << 20},
        "disks": Vec::from_iter(hardware.disk_bytes.map(disk)),
        "interfaces": [{"name": "enp1s0", "macAddress": guest.mac, "hasCarrier": true, "flags": ["up"], "ipV4Addresses": host.address.as_slice(), "ipV6Addresses": []}],
    })
}
