//! The Agent's state machine. Each reconcile takes one step, and its own write brings the next.

use std::sync::Arc;

use anyhow::Result;
use bootproof_fixtures::probe::Command;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, BMH_LABEL, ClusterDeployment, INFRA_ENV_LABEL};
use bootproof_harness::api::builtin::{ConfigMap, Node, node_is_ready};
use bootproof_harness::client::Kube;
use serde_json::{Value, json};

use super::validations::{VARIABLE, validate};
use super::{Host, Service, conditions, registration};
use crate::Fault;
use crate::controller::{Action, done};
use crate::objects::{hold, let_go, set_status};
use crate::wire::Ignition;

const FINALIZER: &str = "agent.agent-install.openshift.io/ai-deprovision";
const BOOTED_ISO_AGAIN: &str = "Expected the host to boot from disk, but it booted the installation image - please reboot and fix boot order to boot from disk (vda, /dev/vda)";

pub(super) async fn reconcile(service: Arc<Service>, agent: Agent) -> Result<Action> {
    let kube = &service.task.kube;
    if agent.is_deleting() {
        service.task.agent_database.0.lock().remove(agent.name());
        return let_go(kube, &agent, FINALIZER).await.and_then(|()| done());
    }
    if hold(kube, &agent, FINALIZER).await? {
        return done();
    }
    let Some(host) = service.task.agent_database.0.lock().get(agent.name()).cloned() else { return done() };
    let mut status =
        if host.is_recorded { step(&service, &agent, &host).await? } else { register(&service, &agent, &host) };
    let state = status["debugInfo"]["state"].as_str().unwrap_or(agent.state()).to_owned();
    let is_known_disk = ["", "/dev/vda", registration::DISK_ID].contains(&agent.spec.installation_disk_id.as_str());
    if is_known_disk && !agent.spec.installation_disk_id.is_empty() && !service.task.has(Fault::InstallDiskIgnored) {
        status["installation_disk_id"] = registration::DISK_ID.into();
    }
    status["conditions"] = conditions::of(&agent, &state, is_known_disk);
    if agent.spec.cluster_deployment_name.is_some() {
        status["debugInfo"]["eventsURL"] = service.events.url(&service.images.url, "host_id", agent.name()).into();
    }
    set_status(kube, &agent, status.clone()).await?;

    if let Some(known) = service
        .task
        .agent_database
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
    // Only now that the stage is stored, so that a write that conflicts cannot give an order twice.
    match status["progress"]["currentStage"].as_str() {
        Some("Writing image to disk") => host.guest.send(Command::Install),
        Some("Rebooting") if host.has_ironic_agent => host.guest.update(|guest| guest.is_agent_stopped = true),
        Some("Rebooting") => host.guest.send(Command::Reboot),
        _ => {}
    }
    done()
}

fn enter(state: &str, info: &str) -> Value {
    json!({"debugInfo": {"state": state, "stateInfo": info}})
}

fn enter_stage(stage: &str) -> Value {
    let mut status = enter(if stage == "Done" { "added-to-existing-cluster" } else { "installing-in-progress" }, stage);
    status["progress"] = json!({"currentStage": stage});
    status
}

/// The host has booted the discovery ISO, for the first time or again.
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

async fn step(service: &Service, agent: &Agent, host: &Host) -> Result<Value> {
    let (state, stay) = (agent.state(), json!({}));
    let overrides = service.task.kube.get::<ConfigMap>(service.task.namespace(), service.task.env("OVERRIDES")).await?;
    let requirements = overrides
        .and_then(|map| map.data?.remove(VARIABLE))
        .filter(|_| !service.task.has(Fault::RequirementsNotLowered));
    let validated = |suffix: &str| {
        let (mut passes, mut info) =
            validate(&host.guest.hardware, suffix.is_empty(), requirements.as_deref().unwrap_or_default());
        info["network"] = Value::Null;
        // HyperShift's ignition server answers on one path, and only to a pool's token.
        if suffix.is_empty()
            && (agent.spec.ignition_endpoint_token_reference.is_none() || agent.spec.machine_config_pool != "ignition")
        {
            let check = json!({"id": "ignition-downloadable", "status": "failure", "message": "This host has failed to download the ignition file"});
            (passes, info["network"]) = (false, json!([check]));
        }
        let (state, why) = if passes {
            ("known", "Host is ready to be installed")
        } else {
            ("insufficient", "Host does not meet the minimum hardware requirements")
        };
        let mut status = enter(&format!("{state}{suffix}"), why);
        status["validationsInfo"] = info;
        status
    };
    let Some(cluster) = &agent.spec.cluster_deployment_name else {
        return Ok(match state {
            "unbinding" => enter("discovering-unbound", "Waiting for host to send hardware details"),
            "unbinding-pending-user-action" => stay,
            // Upstream first tries to reboot the host from inside its cluster, which the model's hosts cannot do.
            "added-to-existing-cluster" if agent.label(BMH_LABEL).is_none() => {
                enter("reclaiming", "Host is waiting to be reclaimed")
            }
            "added-to-existing-cluster" | "error" | "reclaiming" => enter(
                "unbinding-pending-user-action",
                "Host is waiting for the user to boot it into the discovery image",
            ),
            _ if state.ends_with("-unbound") => validated("-unbound"),
            _ => enter("unbinding", "Host is waiting to be unbound from the cluster"),
        });
    };
    Ok(match (state, agent.status.progress.current_stage.as_str()) {
        _ if state.ends_with("-unbound") && service.task.has(Fault::AgentSkipsBinding) => validated(""),
        _ if state.ends_with("-unbound") => enter("binding", "Host is waiting to be bound to the cluster"),
        ("binding", _) => enter("discovering", "Waiting for host to send hardware details"),
        ("known", _) if agent.spec.approved => enter("installing", "Installation is in progress"),
        ("discovering" | "insufficient" | "known", _) => validated(""),
        ("installing", _) => {
            let address = host
                .address
                .as_ref()
                .and_then(|address| address.split('/').next())
                .filter(|_| !service.task.has(Fault::StaticAddressLost));
            let ignition = Ignition {
                hostname: agent.hostname().to_owned(),
                control_plane_namespace: cluster.namespace.clone(),
                address: address.map(str::to_owned),
                provider_id: None,
            };
            service.task.wire.write_ignition(&host.guest.mac, ignition);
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
        // A host that waits for a person recovers if its Node appears.
        ("installing-in-progress" | "installing-pending-user-action", stage) => {
            let has_joined = service.task.wire.guest(&host.guest.mac).is_some_and(|guest| guest.state().has_joined);
            match hosted(service, &cluster.namespace, &cluster.name).await? {
                Some(hosted) if has_joined => join(&hosted, agent, stage).await?,
                _ => stay,
            }
        }
        _ => stay,
    })
}

async fn hosted(service: &Service, namespace: &str, name: &str) -> Result<Option<Arc<crate::mirror::Mirror>>> {
    let Some(cluster) = service.task.kube.get::<ClusterDeployment>(namespace, name).await? else { return Ok(None) };
    service.task.hosted(namespace, &cluster.spec.cluster_metadata.admin_kubeconfig_secret_ref.name).await
}

/// Finds the Node by the Agent's hostname, and gives it the Agent's node labels.
async fn join(hosted: &Kube, agent: &Agent, stage: &str) -> Result<Value> {
    let node =
        hosted.patch::<Node>("", agent.hostname(), json!({"metadata": {"labels": agent.spec.node_labels}})).await?;
    Ok(enter_stage(if stage == "Joined" && node_is_ready(&node) { "Done" } else { "Joined" }))
}
