//! A model of the agent provider's AgentCluster controller, which describes a hosted cluster to assisted-service.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{AgentClusterInstall, ClusterDeployment};
use bootproof_harness::api::capi::AgentCluster;
use bootproof_harness::api::hypershift::HostedControlPlane;
use serde_json::json;

use super::BACKUP_LABEL;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{ensure, object, owned_by, patch_if_changed, remove_finalizer, set_status};

const FINALIZER: &str = "agentclustercapi-provider.agent-install.openshift.io/deprovision";

pub(super) async fn reconcile(task: Task, cluster: AgentCluster) -> Result<Action> {
    let (kube, namespace, name) = (&task.kube, cluster.namespace(), cluster.name());
    if cluster.is_deleting() {
        return remove_finalizer(kube, &cluster, FINALIZER).await.and_then(|()| done());
    }
    if patch_if_changed(
        kube,
        &cluster,
        json!({"metadata": {"finalizers": [FINALIZER], "labels": {BACKUP_LABEL: "true"}}}),
    )
    .await?
    {
        return done();
    }
    let Some(owner) = cluster.metadata.owner_references.iter().flatten().next() else { return done() };
    let Some(control_plane) = kube.get::<HostedControlPlane>(namespace, name).await? else { return done() };
    let Some(kubeconfig) = &control_plane.status.kube_config else { return done() };

    let install = AgentClusterInstall::RESOURCE;
    let spec = json!({
        "installed": true,
        "baseDomain": control_plane.spec.dns.base_domain,
        "clusterName": name,
        "platform": {"agentBareMetal": {"agentSelector": {}}},
        "pullSecretRef": {"name": control_plane.spec.pull_secret.name},
        "clusterInstallRef": {"group": install.group, "version": install.version, "kind": install.kind, "name": name},
        "clusterMetadata": {
            "clusterID": owner.uid,
            "infraID": owner.uid,
            "adminKubeconfigSecretRef": {"name": kubeconfig.name},
        },
    });
    let body = json!({"metadata": {"labels": {"agentClusterRef": name}}, "spec": spec});
    ensure::<ClusterDeployment>(kube, owned_by(&cluster, object::<ClusterDeployment>(namespace, name, body))).await?;

    // assisted-service appends the Agent's machine config pool to this URL, so the URL loses its path.
    let mut ignition = cluster.json["spec"]["ignitionEndpoint"].clone();
    if let Some(url) = ignition["url"].as_str() {
        ignition["url"] = url.trim_end_matches("/ignition").into();
    }
    let spec = json!({
        "clusterDeploymentRef": {"name": name},
        "networking": {"userManagedNetworking": true},
        "provisionRequirements": {"controlPlaneAgents": 3},
        "ignitionEndpoint": ignition,
    });
    ensure::<AgentClusterInstall>(kube, object::<AgentClusterInstall>(namespace, name, json!({"spec": spec}))).await?;

    let has_endpoint =
        cluster.json["spec"]["controlPlaneEndpoint"]["host"].as_str().is_some_and(|host| !host.is_empty());
    let status = json!({"ready": has_endpoint, "clusterDeploymentReference": {"name": name, "namespace": namespace}});
    set_status(kube, &cluster, status).await?;
    done()
}
