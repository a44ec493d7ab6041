//! A guest that boots a discovery ISO registers, and gets an Agent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{ARCHITECTURE_LABEL, Agent, INFRA_ENV_LABEL, InfraEnv, NmStateConfig};
use serde_json::{Value, json};

use super::infra_env::find_by_tag;
use super::{Database, HostRecord, Service};
use crate::Fault;
use crate::infra::guest_network::{CARD_NAME, DISK_ID, DISK_NAME, DISK_PATH, Guest};
use crate::options::pace::Phase;
use crate::runtime::objects::{ensure, object, owned_by};

pub(super) async fn register(service: Arc<Service>, guest: Arc<Guest>) {
    if service.task.has(Fault::NoAgent) || !guest.wait_for_discovery_agent().await {
        return;
    }
    service.task.options.wait_out(Phase::DiscoveryBoot).await;
    while !guest.state().is_gone {
        match create_agent(&service, &guest).await {
            Ok(None) => return,
            Ok(Some((name, addresses))) => {
                service.task.log(format_args!("host {name} with MAC {} registered", guest.mac));
                service
                    .task
                    .shared::<Database>()
                    .0
                    .lock()
                    .insert(name.clone(), HostRecord { guest, addresses, is_recorded: false });
                return drop(service.registered.unbounded_send(name));
            }
            Err(error) => service.task.log(format_args!("cannot register {}: {error:#}", guest.mac)),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Returns the Agent's name and the host's static addresses, or `None` if the guest booted no InfraEnv's ISO.
/// A host that comes back keeps its Agent.
async fn create_agent(service: &Service, guest: &Guest) -> Result<Option<(String, Vec<String>)>> {
    let Some(infra_env) = find_by_tag(&service.task, &guest.boot.tag).await? else { return Ok(None) };
    let name = guest.hardware.uuid.clone().context("the guest has no system UUID")?;
    let mut labels = json!(infra_env.spec.agent_labels);
    labels[INFRA_ENV_LABEL] = infra_env.name().into();
    labels[ARCHITECTURE_LABEL] = json!(service.task.guest_network.architecture(&guest.mac));
    labels["inventory.agent-install.openshift.io/host-isvirtual"] = "true".into();
    let cluster = infra_env.json["spec"].get("clusterRef").filter(|_| !service.task.has(Fault::ClusterRefIgnored));
    let spec = json!({"approved": false, "role": "", "clusterDeploymentName": cluster});
    let body = json!({"metadata": {"labels": labels}, "spec": spec});
    ensure::<Agent>(&service.task.kube, owned_by(&infra_env, object::<Agent>(infra_env.namespace(), &name, body)))
        .await?;
    Ok(Some((name, static_addresses(service, &infra_env, &guest.mac).await?)))
}

/// The host's addresses from an NMStateConfig. The InfraEnv's selector applies in every namespace, and an empty
/// selector matches nothing.
async fn static_addresses(service: &Service, infra_env: &InfraEnv, mac: &str) -> Result<Vec<String>> {
    if infra_env.spec.nm_state_config_label_selector == Default::default()
        || service.task.has(Fault::StaticAddressMissing)
    {
        return Ok(Vec::new());
    }
    let is_its_own = |config: &Arc<kube::api::DynamicObject>| {
        config.data["spec"]["interfaces"][0]["macAddress"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(mac))
            && infra_env.spec.nm_state_config_label_selector.matches(kube::ResourceExt::labels(&**config))
    };
    let config = service.task.kube.follow(NmStateConfig::RESOURCE).0.state().into_iter().find(is_its_own);
    let of_family = |family: &str| {
        let address = &config.as_ref()?.data["spec"]["config"]["interfaces"][0][family]["address"][0];
        Some(format!("{}/{}", address["ip"].as_str()?, address["prefix-length"]))
    };
    Ok(["ipv4", "ipv6"].into_iter().filter_map(of_family).collect())
}

/// The Agent's inventory, from the hardware that the guest found.
pub(super) fn inventory(service: &Service, host: &HostRecord) -> Value {
    let (guest, hardware, guest_network) = (&host.guest, &host.guest.hardware, &service.task.guest_network);
    let disk = |bytes| {
        json!({
            "id": DISK_ID,
            "name": DISK_NAME,
            "path": DISK_PATH,
            "driveType": "HDD",
            "sizeBytes": bytes,
            "installationEligibility": {"eligible": true, "notEligibleReasons": []},
        })
    };
    let leased = host.addresses.is_empty().then(|| guest_network.leased_address(&guest.mac));
    let (ipv6, ipv4): (Vec<_>, Vec<_>) =
        host.addresses.iter().chain(&leased).partition(|address| address.contains(':'));
    json!({
        "hostname": guest.default_hostname(),
        "cpu": {"count": hardware.cpus, "architecture": guest_network.architecture(&guest.mac)},
        "memory": {"physicalBytes": hardware.memory_mib << 20},
        "disks": Vec::from_iter(hardware.disk_bytes.map(disk)),
        "interfaces": [{
            "name": CARD_NAME,
            "macAddress": guest.mac,
            "hasCarrier": true,
            "flags": ["up"],
            "ipV4Addresses": ipv4,
            "ipV6Addresses": ipv6,
        }],
    })
}
