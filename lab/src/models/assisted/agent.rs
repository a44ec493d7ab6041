//! The Agent's state machine. Each reconcile takes one step, and its status write triggers the next reconcile.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_fixtures::probe::Command;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, BMH_LABEL, INFRA_ENV_LABEL};
use bootproof_harness::api::builtin::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::validations::{VARIABLE, validate};
use super::{Database, Host, Service, conditions, joining, registration};
use crate::Fault;
use crate::infra::guest_network::{DISK_ID, DISK_PATH, Ignition, without_prefix_length};
use crate::options::obstacle::Obstacle;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, age, remove_finalizer, set_status};

const FINALIZER: &str = "agent.agent-install.openshift.io/ai-deprovision";
/// How long a new pool's ignition takes to build, under [`Obstacle::SlowIgnition`].
const IGNITION_BUILD: Duration = Duration::from_secs(8);
const BOOTED_ISO_AGAIN: &str = "Expected the host to boot from disk, but it booted the installation image - \
    please reboot and fix boot order to boot from disk (vda, /dev/vda)";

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
    let mut status =
        if host.is_recorded { step(&service, &agent, &host).await? } else { register(&service, &agent, &host) };
    let state = status["debugInfo"]["state"].as_str().unwrap_or(agent.state()).to_owned();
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
    if state != agent.state() {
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
        Some("Writing image to disk") => host.guest.send(Command::Install),
        Some("Rebooting") => host.guest.leave_installer(),
        _ => {}
    }
    if status["debugInfo"]["state"] == "reclaiming-rebooting"
        && let Some(installed) = service.task.guest_network.guest(&host.guest.mac)
    {
        service.task.guest_network.reboot_into_discovery(&installed);
    }
    if state == "insufficient" && service.task.has_obstacle(Obstacle::SlowIgnition) {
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

fn enter(state: &str, info: &str) -> Value {
    json!({"debugInfo": {"state": state, "stateInfo": info}})
}

/// The status of a host that leaves its cluster: `state`, with the install progress cleared.
fn release(state: &str) -> Value {
    let mut status = enter(state, "Host is waiting to be unbound from the cluster");
    status["progress"] = Value::Null;
    status
}

fn enter_stage(stage: &str) -> Value {
    let mut status = enter(if stage == "Done" { "added-to-existing-cluster" } else { "installing-in-progress" }, stage);
    status["progress"] = json!({"currentStage": stage});
    status
}

/// The status of a host that has booted the discovery ISO, for the first time or again.
fn register(service: &Service, agent: &Agent, host: &Host) -> Value {
    let is_bound = agent.spec.cluster_deployment_name.is_some();
    let mut status = match (agent.state(), agent.status.progress.current_stage.as_str()) {
        (_, "Rebooting" | "Joined" | "Done") if is_bound => {
            return enter("installing-pending-user-action", BOOTED_ISO_AGAIN);
        }
        (state, _) if is_bound && state.starts_with("installing") => {
            return enter("error", "The host unexpectedly restarted during the installation");
        }
        _ => enter(
            if is_bound { "discovering" } else { "discovering-unbound" },
            "Waiting for host to send hardware details",
        ),
    };
    (status["inventory"], status["progress"]) = (registration::inventory(service, host), Value::Null);
    status
}

/// The status after the host's validations. `suffix` is `-unbound` for a host with no cluster, and otherwise empty.
fn validate_host(agent: &Agent, host: &Host, suffix: &str, requirements: &str, has_ignition: bool) -> Value {
    let is_bound = suffix.is_empty();
    let (has_hardware, mut info) = validate(&host.guest.hardware, is_bound, requirements);
    // The first validation has no ignition or NTP results: the host is asked for them only afterwards.
    let is_first_look = agent.state() == "discovering";
    // HyperShift's ignition server answers on one path, and only to a pool's token.
    let has_access =
        agent.spec.ignition_endpoint_token_reference.is_some() && agent.spec.machine_config_pool == "ignition";
    let ignition = match (is_first_look, has_access && has_ignition) {
        (true, _) => ("pending", "Ignition is not yet available, pending API connectivity"),
        (false, true) => ("success", "Ignition is downloadable"),
        (false, false) => ("failure", "This host has failed to download the ignition file"),
    };
    let clock = match is_first_look {
        true => ("failure", "Host couldn't synchronize with any NTP server"),
        false => ("success", "Host NTP is synced"),
    };
    let checks = [("ignition-downloadable", ignition), ("ntp-synced", clock)]
        .map(|(id, (status, message))| json!({"id": id, "status": status, "message": message}));
    info["network"] = json!(is_bound.then_some(checks));
    let (state, why) = match (has_hardware, is_bound) {
        (false, _) => ("insufficient", "Host does not meet the minimum hardware requirements"),
        (true, false) => ("known", "Host is ready to be bound to a cluster"),
        (true, true) if ignition.0 == "success" => ("known", "Host is ready to be installed"),
        (true, true) => ("insufficient", "Host cannot be installed due to following failing validation(s)"),
    };
    let mut status = enter(&format!("{state}{suffix}"), why);
    status["validationsInfo"] = info;
    status
}

async fn step(service: &Service, agent: &Agent, host: &Host) -> Result<Value> {
    let (state, stay) = (agent.state(), json!({}));
    let overrides = service.task.kube.get::<ConfigMap>(service.task.namespace(), service.task.env("OVERRIDES")).await?;
    let requirements = overrides
        .and_then(|map| map.data?.remove(VARIABLE))
        .filter(|_| !service.task.has(Fault::RequirementsNotLowered));
    let (requirements, has_ignition) = (requirements.unwrap_or_default(), is_ignition_built(service, agent).await?);
    let validated = |suffix| validate_host(agent, host, suffix, &requirements, has_ignition);
    let Some(cluster) = &agent.spec.cluster_deployment_name else {
        let is_running = service.task.guest_network.guest(&host.guest.mac).is_some();
        return Ok(match state {
            "unbinding" => enter("discovering-unbound", "Waiting for host to send hardware details"),
            "unbinding-pending-user-action" | "reclaiming-rebooting" => stay,
            // With no BareMetalHost, a pod in the hosted cluster reboots the host into discovery.
            "added-to-existing-cluster" if agent.label(BMH_LABEL).is_none() => release("reclaiming"),
            "reclaiming" if service.task.has_obstacle(Obstacle::StalledReclaim) => stay,
            "reclaiming" if is_running => enter("reclaiming-rebooting", "Host is rebooting into the discovery image"),
            // Upstream waits an hour for a host that does not answer.
            "added-to-existing-cluster" | "error" | "reclaiming" => release("unbinding-pending-user-action"),
            _ if state.starts_with("installing") => release("unbinding-pending-user-action"),
            _ if state.ends_with("-unbound") => validated("-unbound"),
            _ => release("unbinding"),
        });
    };
    Ok(match (state, agent.status.progress.current_stage.as_str()) {
        _ if state.ends_with("-unbound") && service.task.has(Fault::AgentSkipsBinding) => validated(""),
        _ if state.ends_with("-unbound") => enter("binding", "Host is waiting to be bound to the cluster"),
        ("binding", _) => enter("discovering", "Waiting for host to send hardware details"),
        ("known", _) if agent.spec.approved => enter("installing", "Installation is in progress"),
        ("discovering" | "insufficient" | "known", _) => validated(""),
        ("installing", _) => {
            let addresses = host.addresses.iter().filter(|_| !service.task.has(Fault::StaticAddressLost));
            let ignition = Ignition {
                hostname: agent.hostname().to_owned(),
                control_plane_namespace: cluster.namespace.clone(),
                addresses: addresses.map(|address| without_prefix_length(address)).collect(),
                provider_id: None,
            };
            service.task.guest_network.write_ignition(&host.guest.mac, ignition);
            enter_stage("Starting installation")
        }
        ("installing-in-progress", "Starting installation") => enter_stage("Installing"),
        ("installing-in-progress", "Installing") => enter_stage("Writing image to disk"),
        ("installing-in-progress", "Writing image to disk") => match host.guest.state().install_succeeded {
            Some(true) => enter_stage("Rebooting"),
            Some(false) => {
                let mut status = enter(
                    "error",
                    "Failed - failed after 3 attempts, last error: failed writing the image to /dev/vda",
                );
                status["progress"] = json!({"currentStage": "Failed"});
                status
            }
            None => stay,
        },
        // A host that is pending user action recovers if its Node appears.
        ("installing-in-progress" | "installing-pending-user-action", _) => {
            if !service.task.guest_network.guest(&host.guest.mac).is_some_and(|guest| guest.state().has_kubelet) {
                return Ok(stay);
            }
            joining::stage(&service.task, agent, cluster).await?.map_or(stay, enter_stage)
        }
        _ => stay,
    })
}
