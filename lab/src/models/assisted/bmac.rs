//! BMAC: gives a BareMetalHost its InfraEnv's ISO, and approves the Agent that has the host's MAC.

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::assisted::{Agent, AgentState, BMH_LABEL, INFRA_ENV_LABEL, InfraEnv};
use bootproof_harness::api::metal3::{BareMetalHost, DETACHED_ANNOTATION, PreprovisioningImage};
use bootproof_harness::api::{Kind, Labels};
use serde_json::{Value, json};

use super::Service;
use crate::Fault;
use crate::models::metal3::host::PAUSED_ANNOTATION;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, patch_if_changed, remove_finalizer};

const PREFIX: &str = "bmac.agent-install.openshift.io";
const FINALIZER: &str = "bmac.agent-install.openshift.io/deprovision";
/// The annotation that keeps a paused host's status for a restore from backup.
const STATUS_ANNOTATION: &str = "baremetalhost.metal3.io/status";
const OWNER: &str = "assisted-service-controller";

pub(super) async fn reconcile(service: Arc<Service>, host: BareMetalHost) -> Result<Action> {
    let kube = &service.task.kube;
    let Some(infra_env) = host.label(INFRA_ENV_LABEL) else { return done() };
    if host.is_deleting() {
        // Deleting the BareMetalHost does not delete its Agent.
        if !patch_if_changed(kube, &host, annotations(json!({PAUSED_ANNOTATION: null}))).await? {
            remove_finalizer(kube, &host, FINALIZER).await?;
        }
        return done();
    }
    if add_finalizer(kube, &host, FINALIZER).await? {
        return done();
    }
    let is_its_own = |agent: &kube::api::DynamicObject| {
        super::has_mac(agent, &host.spec.boot_mac_address) && agent.metadata.deletion_timestamp.is_none()
    };
    let agents = kube.select::<Agent>(host.namespace(), is_its_own).await?.into_iter();
    let agent = agents.max_by_key(|agent| agent.metadata.creation_timestamp.clone());
    if let Some(agent) = &agent {
        patch_if_changed(kube, agent, agent_changes(&service, &host)).await?;
    }
    let must_rediscover =
        agent.as_ref().is_some_and(|agent| agent.parsed_state() == AgentState::UnbindingPendingUserAction)
            && !service.task.has(Fault::ReleasedHostNotRebooted);
    if must_rediscover && let Some(undo) = undo_install(&service, &host) {
        return patch_if_changed(kube, &host, undo).await.and_then(|_| done());
    }
    let infra_env = kube.get::<InfraEnv>(host.namespace(), infra_env).await?.unwrap_or_default();
    let stage = agent.as_ref().map_or("", |agent| &agent.status.progress.current_stage);
    patch_if_changed(kube, &host, host_changes(&service, &host, &infra_env.status.iso_download_url, stage).await?)
        .await?;
    done()
}

/// The patch that makes Metal3 deprovision a released host, which then gets the ISO again. `None` if no patch is due.
fn undo_install(service: &Service, host: &BareMetalHost) -> Option<Value> {
    let mut undo = annotations(json!({DETACHED_ANNOTATION: null, PAUSED_ANNOTATION: null}));
    // In the converged flow, a host that is still being provisioned is left to finish first.
    let (is_due, field) = match service.is_converged {
        true => (host.status.provisioning.state == "provisioned", "customDeploy"),
        false => (host.annotation(DETACHED_ANNOTATION).is_some(), "image"),
    };
    undo["spec"] = json!({field: null});
    is_due.then_some(undo)
}

fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

/// The patch for a host's Agent. It comes from the host's BMAC annotations; the host's labels are never copied.
fn agent_changes(service: &Service, host: &BareMetalHost) -> Value {
    let annotated = |kind: &str| -> Labels {
        let prefix = format!("{PREFIX}.{kind}.");
        host.metadata
            .annotations
            .iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
            .collect()
    };
    let mut labels =
        if service.task.has(Fault::AgentLabelsNotCopied) { Labels::new() } else { annotated("agent-label") };
    labels.insert(BMH_LABEL.into(), host.name().into());
    let mut changes = json!({"metadata": {"labels": labels}, "spec": {"nodeLabels": annotated("node-label")}});
    if !service.task.has(Fault::AgentNotApproved) {
        changes["spec"]["approved"] = true.into();
    }
    for field in ["hostname", "role"] {
        if let Some(value) = host.annotation(&format!("{PREFIX}/{field}")) {
            changes["spec"][field] = value.into();
        }
    }
    changes
}

async fn host_changes(service: &Service, host: &BareMetalHost, iso: &str, stage: &str) -> Result<Value> {
    let (spec, state) = (&host.spec, host.status.provisioning.state.as_str());
    let is_installed = match service.is_converged {
        true => state == "provisioned" && spec.custom_deploy.is_some(),
        false => matches!(stage, "Rebooting" | "Joined" | "Done" | "Failed"),
    };
    if host.annotation(DETACHED_ANNOTATION).is_some() {
        let is_ours_and_let_go =
            host.annotation(DETACHED_ANNOTATION) == Some(OWNER) && host.status.operational_status == "detached";
        let paused = json!({PAUSED_ANNOTATION: OWNER, STATUS_ANNOTATION: host.json["status"].to_string()});
        return Ok(if is_ours_and_let_go { annotations(paused) } else { json!({}) });
    }
    if is_installed {
        return Ok(annotations(json!({DETACHED_ANNOTATION: OWNER})));
    }
    if service.is_converged {
        let image = service.task.kube.get::<PreprovisioningImage>(host.namespace(), host.name()).await?;
        let can_deploy = image.is_some_and(|image| image.status.conditions.is_true("Ready"))
            && matches!(state, "registering" | "preparing" | "available");
        return Ok(if can_deploy {
            json!({"spec": {"customDeploy": {"method": "start_assisted_install"}}})
        } else {
            json!({})
        });
    }
    Ok(match &spec.image {
        Some(image) if image.url != iso => json!({"spec": {"image": null}}),
        None if state == "available" && !iso.is_empty() => {
            let image = json!({"url": iso, "format": "live-iso"});
            json!({"spec": {"online": true, "automatedCleaningMode": "disabled", "image": image}})
        }
        _ => json!({}),
    })
}
