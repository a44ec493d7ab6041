//! A HostedCluster's status, most of which HyperShift copies from the HostedControlPlane.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Service, deployment_is_rolled_out};
use bootproof_harness::api::hypershift::{HostedCluster, HostedControlPlane};
use bootproof_harness::api::platform::Route;
use serde_json::{Value, json};

use super::{publishing, release, release_architecture, release_version};
use crate::models::states::{State, list};
use crate::runtime::Task;
use crate::runtime::objects::observed;

/// The conditions that are Unknown until the HostedControlPlane has them.
const COPIED: [&str; 18] = [
    "ClusterVersionSucceeding",
    "ClusterVersionProgressing",
    "ClusterVersionReleaseAccepted",
    "ClusterVersionUpgradeable",
    "ClusterVersionAvailable",
    "Degraded",
    "EtcdAvailable",
    "KubeAPIServerAvailable",
    "InfrastructureReady",
    "ExternalDNSReachable",
    "ValidHostedControlPlaneConfiguration",
    "ValidReleaseInfo",
    "ValidIDPConfiguration",
    "HostedClusterRestoredFromBackup",
    "DataPlaneConnectionAvailable",
    "ControlPlaneConnectionAvailable",
    "EtcdBackupSucceeded",
    "ConfigOperatorReconciliationSucceeded",
];

/// The conditions that are True for every cluster that the model is given.
const VALID: [&str; 5] = [
    "ValidConfiguration",
    "SupportedHostedCluster",
    "ValidProxyConfiguration",
    "ReconciliationActive",
    "PlatformCredentialsFound",
];

pub(super) async fn of(
    task: &Task,
    cluster: &HostedCluster,
    control_plane: Option<&HostedControlPlane>,
    has_pull_secret: bool,
) -> Result<Value> {
    let reported = control_plane.map(|control_plane| control_plane.status.conditions.clone()).unwrap_or_default();
    let copy = |name, otherwise| (name, reported.get(name).map_or(otherwise, State::copy));
    let mut states = Vec::from(COPIED.map(|name| copy(name, State::unknown("StatusUnknown"))));
    states.push(copy("Available", State::new(false, "WaitingForAvailable")));
    states.extend(VALID.map(|name| (name, State::new(true, "AsExpected"))));
    states.push(("AutoNodeEnabled", State::new(false, "AutoNodeNotConfigured")));
    let missing = format!("failed to get pull secret {}", cluster.spec.pull_secret.name);
    let failed = |reason| State::new(false, reason).saying(&missing);
    states.extend(match has_pull_secret {
        true => [
            ("ValidReleaseImage", State::new(true, "AsExpected")),
            ("Progressing", State::new(false, "AsExpected")),
            // The reason is misspelt upstream.
            ("ReconciliationSucceeded", State::new(true, "ReconciliatonSucceeded")),
        ],
        false => [
            ("ValidReleaseImage", failed("SecretNotFound")),
            ("Progressing", failed("Blocked")),
            ("ReconciliationSucceeded", failed("ReconciliationError")),
        ],
    });
    if let Some(control_plane) = control_plane {
        let mut changed = release::cluster_refusal(cluster, control_plane);
        let desired = &cluster.status.version.desired.version;
        if changed.is_empty() && !desired.is_empty() && desired != release_version(cluster.release_image()) {
            changed.push(("Progressing", State::new(true, "Progressing")));
        }
        states.retain(|(name, _)| changed.iter().all(|(other, _)| other != name));
        states.extend(changed);
    }

    let architecture = release_architecture(cluster.release_image());
    let mut status = json!({"payloadArch": architecture.map_or("Multi".into(), str::to_uppercase)});
    let mut ignition_server = None;
    if let Some(control_plane) = control_plane {
        ignition_server = task.kube.get::<Deployment>(control_plane.namespace(), "ignition-server").await?;
        status["ignitionEndpoint"] = ignition_endpoint(task, control_plane).await?.into();
        status["controlPlaneEndpoint"] = control_plane.json["status"]["controlPlaneEndpoint"].clone();
    }
    let ignition = match ignition_server {
        None => State::new(false, "NotFound").saying("Ignition server deployment not found"),
        Some(server) if deployment_is_rolled_out(&server) => State::new(true, "AsExpected"),
        Some(_) => State::new(false, "WaitingForAvailable").saying("Ignition server deployment is not yet available"),
    };
    states.push(("IgnitionEndpointAvailable", ignition));
    status["conditions"] = observed(cluster, list(&cluster.status.conditions, states));
    Ok(status)
}

async fn ignition_endpoint(task: &Task, control_plane: &HostedControlPlane) -> Result<Option<String>> {
    let namespace = control_plane.namespace();
    let Some(address) = publishing(&control_plane.json, "Ignition")["nodePort"]["address"].as_str() else {
        return Ok(task.kube.get::<Route>(namespace, "ignition-server").await?.map(|route| route.spec.host));
    };
    let service = task.kube.get::<Service>(namespace, "ignition-server-proxy").await?;
    Ok(service.and_then(|service| service.spec?.ports?.first()?.node_port).map(|port| format!("{address}:{port}")))
}
