//! The Agent's controller. Each reconcile takes one step, and its status write triggers the next reconcile.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_fixtures::probe::Command;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, AgentState, INFRA_ENV_LABEL};
use bootproof_harness::api::builtin::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::transition::{Facts, Step, after_discovery_boot, enter_stage, next_step};
use super::validations::VARIABLE;
use super::{Database, HostRecord, Service, conditions, joining, registration};
use crate::Fault;
use crate::infra::guest_network::{DISK_ID, DISK_PATH, Ignition, without_prefix_length};
use crate::options::obstacle::Obstacle;
use crate::options::pace::Phase;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, age, remove_finalizer, set_status};

const FINALIZER: &str = "agent.agent-install.openshift.io/ai-deprovision";
/// How long a new pool's ignition takes to build, under [`Obstacle::SlowIgnition`].
const IGNITION_BUILD: Duration = Duration::from_secs(8);

pub(super) async fn reconcile(service: Arc<Service>, agent: Agent) -> Result<Action> {
    let kube = &service.task.kube;
    if agent.is_deleting() {
        service.task.shared::<Database>().0.lock().remove(agent.name());
        return remove_finalizer(kube, &agent, FINALIZER).await.and_then(|()| done());
    }
    if add_finalizer(kube, &agent, FINALIZER).await? {
        return done();
    }
    let Some(host) = service.task.shared::<Database>().0.lock().get(agent.name()).cloned() else { return done() };
    let mut status = if host.is_recorded {
        step(&service, &agent, &host).await?
    } else {
        after_discovery_boot(&agent, registration::inventory(&service, &host))
    };
    let state = AgentState::from(status["debugInfo"]["state"].as_str().unwrap_or(agent.state()));
    let is_known_disk = ["", DISK_PATH, DISK_ID].contains(&agent.spec.installation_disk_id.as_str());
    if is_known_disk && !agent.spec.installation_disk_id.is_empty() && !service.task.has(Fault::InstallDiskIgnored) {
        status["installation_disk_id"] = DISK_ID.into();
    }
    status["conditions"] = conditions::of(&agent, &status, is_known_disk);
    if agent.spec.cluster_deployment_name.is_some() {
        status["debugInfo"]["eventsURL"] = service.events.url(&service.images.url, "host_id", agent.name()).into();
    }
    set_status(kube, &agent, status.clone()).await?;

    if let Some(known) = service
        .task
        .shared::<Database>()
        .0
        .lock()
        .get_mut(agent.name())
        .filter(|known| known.guest.boot_id == host.guest.boot_id)
    {
        known.is_recorded = true;
    }
    if state != agent.parsed_state() {
        service.task.log(format_args!("host {} is {state}", agent.name()));
        let message = format!(
            "Host {}: updated status from {} to {state} ({})",
            agent.hostname(),
            agent.state(),
            status["debugInfo"]["stateInfo"].as_str().unwrap_or_default()
        );
        service.events.add(agent.label(INFRA_ENV_LABEL).unwrap_or_default(), agent.name(), message);
    }
    // Command the guest only after the stage is stored, so that a conflicting write cannot send a command twice.
    match status["progress"]["currentStage"].as_str() {
        Some("Writing image to disk") => {
            let (task, guest) = (service.task.clone(), host.guest.clone());
            tokio::spawn(async move {
                task.options.wait_out(Phase::Install).await;
                guest.send(Command::Install);
            });
        }
        Some("Rebooting") => host.guest.leave_installer(),
        _ => {}
    }
    if status["debugInfo"]["state"] == AgentState::ReclaimingRebooting.as_str()
        && let Some(installed) = service.task.guest_network.guest(&host.guest.mac)
    {
        service.task.guest_network.reboot_into_discovery(&installed);
    }
    if state == AgentState::Insufficient && service.task.has_obstacle(Obstacle::SlowIgnition) {
        return Ok(Action::requeue(Duration::from_millis(500)));
    }
    done()
}

async fn is_ignition_built(service: &Service, agent: &Agent) -> Result<bool> {
    let token = agent.spec.ignition_endpoint_token_reference.as_ref();
    let Some(token) = token.filter(|_| service.task.has_obstacle(Obstacle::SlowIgnition)) else { return Ok(true) };
    let secret = service.task.kube.get::<Secret>(&token.namespace, &token.name).await?;
    Ok(secret.is_some_and(|secret| age(&secret) >= IGNITION_BUILD))
}

/// Takes the Agent's next step, and returns the patch for its status.
async fn step(service: &Service, agent: &Agent, host: &HostRecord) -> Result<Value> {
    let task = &service.task;
    let overrides = task.kube.get::<ConfigMap>(task.namespace(), task.env("OVERRIDES")).await?;
    let requirements =
        overrides.and_then(|map| map.data?.remove(VARIABLE)).filter(|_| !task.has(Fault::RequirementsNotLowered));
    let is_ignition_built = is_ignition_built(service, agent).await?;
    let running = task.guest_network.guest(&host.guest.mac);
    let facts = Facts {
        hardware: &host.guest.hardware,
        requirements: requirements.as_deref().unwrap_or_default(),
        is_ignition_built,
        is_running: running.is_some(),
        has_kubelet: running.is_some_and(|guest| guest.state().has_kubelet),
        install_succeeded: host.guest.state().install_succeeded,
        is_reclaim_stalled: task.has_obstacle(Obstacle::StalledReclaim),
        faults: &task.options.faults,
    };
    Ok(match (next_step(agent, &facts), &agent.spec.cluster_deployment_name) {
        (Step::Write(status), _) => status,
        (Step::StartInstall, Some(cluster)) => {
            let addresses = host.addresses.iter().filter(|_| !task.has(Fault::StaticAddressLost));
            let ignition = Ignition {
                hostname: agent.hostname().to_owned(),
                control_plane_namespace: cluster.namespace.clone(),
                addresses: addresses.map(|address| without_prefix_length(address)).collect(),
                provider_id: None,
            };
            task.guest_network.write_ignition(&host.guest.mac, ignition);
            enter_stage("Starting installation")
        }
        (Step::FollowNode, Some(cluster)) => joining::stage(task, agent, cluster).await?.map_or(json!({}), enter_stage),
        (Step::Wait, _) | (_, None) => json!({}),
    })
}
