//! The HostedCluster controller.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Namespace, Secret, secret_text};
use bootproof_harness::api::capi::{AgentCluster, Cluster, KUBEVIRT_CLUSTER};
use bootproof_harness::api::hypershift::{HostedCluster, HostedControlPlane, NodePool, control_plane_namespace};
use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use serde_json::json;

use super::{CLUSTER_ANNOTATION, FINALIZER, IGNITION_CA_SECRET, cluster_status, kubevirt_platform, release, rollout};
use crate::Fault;
use crate::models::capi::AGENT_NAMESPACE_FLAG;
use crate::options::obstacle::Obstacle;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{
    add_finalizer, deployment, ensure, object, owned_by, patch_if_changed, remove_finalizer, set_status,
};
use crate::runtime::{Program, Task};

/// An unreachable URL: no program can listen on port 0.
const CLOSED_PORT: &str = "https://127.0.0.1:0";

pub(super) async fn reconcile(task: Task, cluster: HostedCluster) -> Result<Action> {
    let (kube, namespace) = (&task.kube, control_plane_namespace(cluster.namespace(), cluster.name()));
    if cluster.is_deleting() {
        return delete(&task, &cluster, &namespace).await.and_then(|()| done());
    }
    if kubevirt_platform::pass_through(&task, &cluster, &namespace).await? {
        return done();
    }
    let pull_secret = kube.get::<Secret>(cluster.namespace(), &cluster.spec.pull_secret.name).await?;
    let control_plane = kube.get::<HostedControlPlane>(&namespace, cluster.name()).await?;
    let mut status = cluster_status::of(&task, &cluster, control_plane.as_ref(), pull_secret.is_some()).await?;
    if let Some(control_plane) = &control_plane
        && let Some(name) = copy_kubeconfig(&task, &cluster, control_plane).await?
    {
        status["kubeconfig"] = json!({"name": name});
    }
    if let Some(version) = control_plane.as_ref().and_then(|it| it.json["status"].get("versionStatus"))
        && rollout::write_version(&task, &cluster, ("version", &cluster.json["status"]["version"]), version.clone())
            .await?
    {
        return done();
    }
    set_status(kube, &cluster, status).await?;
    let Some(pull_secret) = pull_secret else { return Ok(Action::requeue(Duration::from_secs(1))) };
    // Upstream writes a new cluster's status before it changes anything else.
    if cluster.status.conditions.0.is_empty() || add_finalizer(kube, &cluster, FINALIZER).await? {
        return done();
    }
    if cluster.spec.infra_id.is_empty() {
        let infra_id = format!("{}-{:05x}", cluster.name(), fastrand::u32(..1 << 20));
        return patch_if_changed(kube, &cluster, json!({"spec": {"infraID": infra_id}})).await.and_then(|_| done());
    }
    match control_plane {
        None => deploy(&task, &cluster, &namespace, &pull_secret).await?,
        Some(control_plane) => {
            describe_to_cluster_api(&task, &cluster, &control_plane).await?;
            pass_release_on(&task, &cluster, &control_plane).await?;
        }
    }
    done()
}

/// Gives a changed release to the control plane's operators and then to the HostedControlPlane, unless it is refused.
async fn pass_release_on(task: &Task, cluster: &HostedCluster, control_plane: &HostedControlPlane) -> Result<()> {
    let image = cluster.release_image();
    if control_plane.json["spec"]["releaseImage"] == image
        || !release::cluster_refusal(cluster, control_plane).is_empty()
        || task.has(Fault::ReleaseNotPassedOn)
    {
        return Ok(());
    }
    let has_no_owner = |deployment: &kube::api::DynamicObject| deployment.metadata.owner_references.is_none();
    for operator in task.kube.select::<Deployment>(control_plane.namespace(), has_no_owner).await? {
        rollout::update(task, operator, image).await?;
    }
    patch_if_changed(&task.kube, control_plane, json!({"spec": {"releaseImage": image}})).await.map(drop)
}

/// Copies the control plane's kubeconfig Secret, once it exists, to the HostedCluster's namespace. Returns the copy's
/// name.
async fn copy_kubeconfig(
    task: &Task,
    cluster: &HostedCluster,
    control_plane: &HostedControlPlane,
) -> Result<Option<String>> {
    let Some(original) = &control_plane.status.kube_config else { return Ok(None) };
    let Some(original) = task.kube.get::<Secret>(control_plane.namespace(), &original.name).await? else {
        return Ok(None);
    };
    let name = format!("{}-admin-kubeconfig", cluster.name());
    let mut data = original.data.clone().unwrap_or_default();
    if task.has_obstacle(Obstacle::HostedApiUnreachable) {
        let mut kubeconfig = Kubeconfig::from_yaml(&secret_text(&original, "kubeconfig").unwrap_or_default())?;
        for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.server = Some(CLOSED_PORT.into());
        }
        data.insert("kubeconfig".into(), ByteString(serde_json::to_vec(&kubeconfig)?));
    }
    let body = json!({"metadata": {"labels": cluster.labels()}, "data": data});
    task.kube.apply(&owned_by(cluster, object::<Secret>(cluster.namespace(), &name, body))).await?;
    Ok(Some(name))
}

/// Creates the control plane's namespace and its operators. The HostedControlPlane comes last, and marks this step as
/// done.
async fn deploy(task: &Task, cluster: &HostedCluster, namespace: &str, pull_secret: &Secret) -> Result<()> {
    let (kube, spec) = (&task.kube, &cluster.json["spec"]);
    let labels = json!({"hypershift.openshift.io/hosted-control-plane": "true"});
    ensure::<Namespace>(kube, object::<Namespace>("", namespace, json!({"metadata": {"labels": labels}}))).await?;
    let copy = json!({"type": pull_secret.type_, "data": pull_secret.data});
    kube.apply(&object::<Secret>(namespace, "pull-secret", copy)).await?;

    let mut operators = vec![(Program::ControlPlaneOperator, json!({})), (Program::ClusterApi, json!({}))];
    if cluster.spec.platform.r#type == "Agent" {
        let agents = &cluster.spec.platform.agent.agent_namespace;
        operators
            .push((Program::CapiProvider, json!({"args": ["--namespace", namespace, AGENT_NAMESPACE_FLAG, agents]})));
    }
    for (program, container) in operators {
        let operator = deployment(namespace, &program.to_string(), program, task.version(), container);
        kube.apply(&rollout::with_release(operator, cluster.release_image())).await?;
    }
    let body = json!({
        "metadata": {"annotations": {CLUSTER_ANNOTATION: format!("{}/{}", cluster.namespace(), cluster.name())}},
        "spec": {
            "dns": spec["dns"],
            "platform": spec["platform"],
            "services": spec["services"],
            "networking": spec["networking"],
            "etcd": spec["etcd"],
            "issuerURL": spec["issuerURL"],
            "sshKey": {},
            "pullSecret": {"name": "pull-secret"},
            "infraID": spec["infraID"],
            "releaseImage": spec["release"]["image"],
            "imageContentSources": spec["imageContentSources"],
        },
    });
    Ok(kube.apply(&object::<HostedControlPlane>(namespace, cluster.name(), body)).await.map(drop)?)
}

/// Makes the AgentCluster and the Cluster, once the control plane has its endpoints.
async fn describe_to_cluster_api(
    task: &Task,
    cluster: &HostedCluster,
    control_plane: &HostedControlPlane,
) -> Result<()> {
    let (kube, namespace, name) = (&task.kube, control_plane.namespace(), cluster.name());
    let Some(ignition) = cluster.json["status"]["ignitionEndpoint"].as_str() else { return Ok(()) };
    let Some(api) = control_plane.json["status"].get("controlPlaneEndpoint") else { return Ok(()) };
    let mut infrastructure = (KUBEVIRT_CLUSTER.group, KUBEVIRT_CLUSTER.kind);
    if cluster.spec.platform.r#type == "Agent" {
        let authority = json!({"name": IGNITION_CA_SECRET, "namespace": namespace});
        let ignition = json!({"url": format!("https://{ignition}/ignition"), "caCertificateReference": authority});
        let body = json!({"spec": {"controlPlaneEndpoint": api, "ignitionEndpoint": ignition}});
        ensure::<AgentCluster>(kube, object::<AgentCluster>(namespace, name, body)).await?;
        infrastructure = (AgentCluster::RESOURCE.group, AgentCluster::RESOURCE.kind);
    }
    let reference = |(group, kind)| json!({"apiGroup": group, "kind": kind, "name": name});
    let spec = json!({
        "controlPlaneRef": reference((HostedControlPlane::RESOURCE.group, HostedControlPlane::RESOURCE.kind)),
        "infrastructureRef": reference(infrastructure),
    });
    ensure::<Cluster>(kube, object::<Cluster>(namespace, &cluster.spec.infra_id, json!({"spec": spec}))).await.map(drop)
}

/// Deletes the NodePools and the Cluster and, once the Cluster is gone, the control plane's namespace.
async fn delete(task: &Task, cluster: &HostedCluster, namespace: &str) -> Result<()> {
    let (kube, name, infra_id) = (&task.kube, cluster.name(), &cluster.spec.infra_id);
    for pool in kube.select::<NodePool>(cluster.namespace(), |pool| pool.data["spec"]["clusterName"] == name).await? {
        kube.delete::<NodePool>(pool.namespace(), pool.name()).await?;
    }
    match kube.get::<Namespace>("", namespace).await? {
        None => remove_finalizer(kube, cluster, FINALIZER).await,
        Some(terminating) if terminating.is_deleting() => Ok(()),
        Some(_) if kube.get::<Cluster>(namespace, infra_id).await?.is_some() => {
            Ok(kube.delete::<Cluster>(namespace, infra_id).await?)
        }
        Some(_) => {
            // Kubernetes takes several seconds longer to delete a namespace that still has pods.
            for operator in kube.list::<Deployment>(namespace, "").await? {
                kube.delete::<Deployment>(namespace, operator.name()).await?;
            }
            Ok(kube.delete::<Namespace>("", namespace).await?)
        }
    }
}
