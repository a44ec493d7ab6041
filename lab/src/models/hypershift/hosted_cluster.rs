//! The HostedCluster controller.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Namespace, Secret, Service};
use bootproof_harness::api::capi::{AgentCluster, Cluster};
use bootproof_harness::api::hypershift::{HostedCluster, HostedControlPlane, NodePool, control_plane_namespace};
use serde_json::json;

use super::FINALIZER;
use crate::controller::{Action, done};
use crate::models::Program;
use crate::models::capi::{CLUSTER_LABEL, KUBECONFIG_SECRET};
use crate::node::Task;
use crate::objects::{conditions, deployment, ensure, env, hold, let_go, object, observed, owned_by, set_status};

pub(super) async fn reconcile(task: Task, cluster: HostedCluster) -> Result<Action> {
    let (kube, namespace) = (&task.kube, control_plane_namespace(cluster.namespace(), cluster.name()));
    if cluster.is_deleting() {
        return delete(&task, &cluster, &namespace).await.and_then(|()| done());
    }
    if hold(kube, &cluster, FINALIZER).await?
        || super::kubevirt_platform::pass_through(&task, &cluster, &namespace).await?
    {
        return done();
    }
    let report = |states: &[(&str, bool, &str, &str)]| {
        observed(&cluster, conditions(&cluster.status.conditions, states.iter().copied()))
    };
    let Some(pull_secret) = kube.get::<Secret>(cluster.namespace(), &cluster.spec.pull_secret.name).await? else {
        let message = format!("failed to get pull secret {}", cluster.spec.pull_secret.name);
        set_status(
            kube,
            &cluster,
            json!({"conditions": report(&[("ValidReleaseImage", false, "SecretNotFound", &message)])}),
        )
        .await?;
        return Ok(Action::requeue(std::time::Duration::from_secs(1)));
    };
    let control_plane = deploy(&task, &cluster, &namespace, &pull_secret).await?;
    let is_available = control_plane.status.ready;
    let reason = if is_available { "AsExpected" } else { "WaitingForAvailable" };
    let valid = ["ValidConfiguration", "ValidReleaseImage", "SupportedHostedCluster"]
        .map(|name| (name, true, "AsExpected", ""));
    let available =
        ["EtcdAvailable", "KubeAPIServerAvailable", "InfrastructureReady", "IgnitionEndpointAvailable", "Available"]
            .map(|name| (name, is_available, reason, ""));
    let tag_end = cluster.json["spec"]["release"]["image"].as_str().and_then(|image| image.rsplit('-').next());
    let payload = match tag_end {
        Some("multi") => "Multi",
        Some("ppc64le") => "PPC64LE",
        Some("aarch64") => "ARM64",
        _ => "AMD64",
    };
    let mut status = json!({"payloadArch": payload, "conditions": report(&[&valid[..], &available].concat())});
    if let Some(kubeconfig) = kube.get::<Secret>(&namespace, KUBECONFIG_SECRET).await?.filter(|_| is_available) {
        let name = format!("{}-admin-kubeconfig", cluster.name());
        kube.apply(&owned_by(&cluster, object::<Secret>(cluster.namespace(), &name, json!({"data": kubeconfig.data}))))
            .await?;
        status["kubeconfig"] = json!({"name": name});
    }
    set_status(kube, &cluster, status).await?;
    done()
}

async fn deploy(
    task: &Task,
    cluster: &HostedCluster,
    namespace: &str,
    pull_secret: &Secret,
) -> Result<HostedControlPlane> {
    let (kube, name, spec) = (&task.kube, cluster.name(), &cluster.json["spec"]);
    ensure::<Namespace>(kube, object::<Namespace>("", namespace, json!({}))).await?;
    ensure::<Secret>(
        kube,
        object::<Secret>(namespace, "pull-secret", json!({"type": pull_secret.type_, "data": pull_secret.data})),
    )
    .await?;
    let body = json!({"spec": {"dns": spec["dns"], "platform": spec["platform"], "pullSecret": {"name": "pull-secret"}, "infraID": name, "releaseImage": spec["release"]["image"], "imageContentSources": spec["imageContentSources"]}});
    let control_plane: HostedControlPlane = ensure(kube, object::<HostedControlPlane>(namespace, name, body)).await?;

    let api_server =
        spec["services"].as_array().into_iter().flatten().find(|service| service["service"] == "APIServer");
    let publishing = api_server
        .map(|service| &service["servicePublishingStrategy"]["type"])
        .filter(|strategy| **strategy != "Route");
    ensure::<Service>(
        kube,
        object::<Service>(
            namespace,
            "kube-apiserver",
            json!({"spec": {"type": publishing, "ports": [{"port": 6443}]}}),
        ),
    )
    .await?;
    let has_agents = cluster.spec.platform.r#type == "Agent";
    let variables =
        env([("CONTROL_PLANE", name), ("AGENT_NAMESPACE", cluster.spec.platform.agent.agent_namespace.as_str())]);
    for (deployment_name, program) in [
        ("kube-apiserver", Program::HostedApiserver),
        ("cluster-api", Program::ClusterApi),
        ("capi-provider", Program::CapiProvider),
    ] {
        if program == Program::CapiProvider && !has_agents {
            continue;
        }
        ensure::<Deployment>(
            kube,
            owned_by(
                &control_plane,
                deployment(namespace, deployment_name, program, task.version(), json!({"env": variables})),
            ),
        )
        .await?;
    }
    let reference = |resource: &bootproof_harness::api::Resource| json!({"apiGroup": resource.group, "kind": resource.kind, "name": name});
    let references = json!({"spec": {"controlPlaneRef": reference(HostedControlPlane::RESOURCE), "infrastructureRef": reference(AgentCluster::RESOURCE)}});
    let capi_cluster: Cluster = ensure(kube, object::<Cluster>(namespace, name, references)).await?;
    if control_plane.status.ready && has_agents {
        let body = json!({"metadata": {"labels": {CLUSTER_LABEL: name}}, "spec": {"controlPlaneEndpoint": {"host": format!("api.{name}.invalid"), "port": 6443}, "ignitionEndpoint": {"url": format!("https://ignition.{name}.invalid")}}});
        ensure::<AgentCluster>(kube, owned_by(&capi_cluster, object::<AgentCluster>(namespace, name, body))).await?;
    }
    Ok(control_plane)
}

async fn delete(task: &Task, cluster: &HostedCluster, namespace: &str) -> Result<()> {
    let (kube, name) = (&task.kube, cluster.name());
    let pools: Vec<_> = kube
        .list::<NodePool>(cluster.namespace(), "")
        .await?
        .into_iter()
        .filter(|pool| pool.spec.cluster_name == name)
        .collect();
    for pool in &pools {
        kube.delete::<NodePool>(pool.namespace(), pool.name()).await?;
    }
    if !pools.is_empty() {
        return Ok(());
    }
    match kube.get::<Namespace>("", namespace).await? {
        None => let_go(kube, cluster, FINALIZER).await,
        Some(terminating) if terminating.is_deleting() => Ok(()),
        Some(_) => {
            kube.delete::<Cluster>(namespace, name).await?;
            // The provider has a finalizer on it, and goes with the control plane.
            kube.delete::<AgentCluster>(namespace, name).await?;
            if kube.get::<AgentCluster>(namespace, name).await?.is_some() {
                return Ok(());
            }
            kube.delete::<HostedControlPlane>(namespace, name).await?;
            Ok(kube.delete::<Namespace>("", namespace).await?)
        }
    }
}
