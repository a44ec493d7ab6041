//! A model of the control-plane operator, which is also its stand-in beside the real HyperShift operator.
//!
//! Follows openshift/hypershift `3ee96155`, `control-plane-operator/`. Of a control plane's components it deploys only
//! the API server and the ignition server. It labels Nodes, as the hosted cluster's config operator does.

use anyhow::Result;
use bootproof_harness::api::builtin::{
    ConfigMap, Deployment, Node, Secret, Service, deployment_is_rolled_out, load_balancer_address,
};
use bootproof_harness::api::capi::Machine;
use bootproof_harness::api::hypershift::{HostedControlPlane, NODE_POOL_KEY};
use bootproof_harness::api::platform::Route;
use bootproof_harness::api::{Kind, Labels};
use serde_json::{Value, json};

use super::{
    API_PORT, CLUSTER_ANNOTATION, IGNITION_CA_SECRET, NODE_LABEL_PREFIX, publishing, release_version, rollout,
};
use crate::Fault;
use crate::models::capi::{CLUSTER_LABEL, KUBECONFIG_SECRET};
use crate::models::edge::APPS_DOMAIN;
use crate::models::states::{State, list};
use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{deployment, ensure, env, object, observed, owned_by, set_status};
use crate::runtime::{Program, Task};

const LABELS_SYNCED: &str = "hypershift.openshift.io/labelsSynced";

pub(crate) async fn run(task: Task) -> Result<()> {
    let control_planes = Model::within(&task, task.namespace())
        .watches::<Deployment>(owns)
        .watches::<Service>(owns)
        .watches::<Secret>(owns)
        .run(task.clone(), reconcile);
    let machines = Model::within(&task, task.namespace()).run(task.clone(), label_node);
    task.set_ready();
    tokio::try_join!(control_planes, machines).map(drop)
}

async fn reconcile(task: Task, control_plane: HostedControlPlane) -> Result<Action> {
    if control_plane.is_deleting() {
        return done();
    }
    let (api_server, ignition_server, address, ()) = tokio::try_join!(
        deploy(&task, &control_plane, "kube-apiserver", Program::HostedApiserver),
        deploy(&task, &control_plane, "ignition-server", Program::IgnitionServer),
        publish_api(&task, &control_plane),
        prepare_ignition(&task, &control_plane),
    )?;
    let has_kubeconfig = share_kubeconfig(&task, &control_plane).await?;
    // A load balancer without an address is not reported until the API server is up.
    if address.is_none() && !has_kubeconfig {
        return done();
    }

    let as_expected = State::new(true, "AsExpected");
    let infrastructure = match address {
        Some(_) => as_expected.clone(),
        None => {
            State::new(false, "WaitingOnInfrastructureReady").saying("kube-apiserver load balancer is not provisioned")
        }
    };
    let api = if api_server { as_expected.clone() } else { State::new(false, "WaitingForAvailable") };
    let available = match () {
        () if address.is_none() => infrastructure.clone(),
        () if !has_kubeconfig => State::new(false, "KubeconfigWaitingForCreate"),
        () if !api_server || !ignition_server => State::new(false, "WaitingForAvailable"),
        () => as_expected.clone(),
    };
    let mut status = json!({"ready": available.is_true(), "initialized": true, "externalManagedControlPlane": true});
    let mut states = vec![
        ("ValidHostedControlPlaneConfiguration", as_expected.clone()),
        ("ValidReleaseInfo", as_expected.clone()),
        ("Degraded", State::new(false, "AsExpected")),
        ("EtcdAvailable", State::new(true, "QuorumAvailable")),
        ("InfrastructureReady", infrastructure),
        ("KubeAPIServerAvailable", api),
        ("Available", available),
    ];
    // Upstream reports these conditions once the hosted API server answers, and the model after the first rollout.
    let version = &control_plane.json["status"]["versionStatus"];
    if version["history"].as_array().into_iter().flatten().any(|entry| entry["state"] == "Completed") {
        let is_progressing = version["history"][0]["state"] != "Completed";
        states.extend([
            ("ClusterVersionAvailable", State::new(true, "FromClusterVersion")),
            ("ClusterVersionProgressing", State::new(is_progressing, "FromClusterVersion")),
            ("ClusterVersionUpgradeable", as_expected),
        ]);
    }
    status["conditions"] = observed(&control_plane, list(&control_plane.status.conditions, states));
    // The model of the cluster-version operator keeps this field from here on.
    if version.is_null() {
        let image = release_image(&control_plane);
        let desired = json!({"image": image, "version": release_version(image)});
        status["versionStatus"] = json!({"desired": desired, "observedGeneration": 1, "availableUpdates": []});
    }
    if let Some(host) = address {
        status["controlPlaneEndpoint"] = json!({"host": host, "port": API_PORT});
    }
    if has_kubeconfig {
        status["kubeConfig"] = json!({"name": KUBECONFIG_SECRET, "key": "kubeconfig"});
    }
    set_status(&task.kube, &control_plane, status).await?;
    done()
}

pub(super) fn release_image(control_plane: &HostedControlPlane) -> &str {
    control_plane.json["spec"]["releaseImage"].as_str().unwrap_or_default()
}

/// Creates an object that the control plane owns, unless it exists. The annotation makes HyperShift watch it.
async fn ensure_part<K: Kind + Clone>(task: &Task, control_plane: &HostedControlPlane, mut part: Value) -> Result<K> {
    part["metadata"]["annotations"] = json!({CLUSTER_ANNOTATION: control_plane.annotation(CLUSTER_ANNOTATION)});
    ensure(&task.kube, owned_by(control_plane, part)).await
}

/// Creates a component's Deployment, or gives it a changed release. Returns whether the component is available.
async fn deploy(task: &Task, control_plane: &HostedControlPlane, name: &str, program: Program) -> Result<bool> {
    let ports = (program == Program::HostedApiserver).then(|| json!([{"name": "client", "containerPort": API_PORT}]));
    let container = json!({"env": env([("CONTROL_PLANE", control_plane.name())]), "ports": ports});
    let (mut wanted, image) =
        (deployment(task.namespace(), name, program, task.version(), container), release_image(control_plane));
    // The API server's pod names no release and is never replaced, since a new pod would have a new CA.
    if program != Program::HostedApiserver {
        wanted = rollout::with_release(wanted, image);
    }
    let stored = ensure_part(task, control_plane, wanted).await?;
    Ok(deployment_is_rolled_out(&rollout::update(task, stored, image).await?))
}

/// Creates the API server's Service. Returns its public address, once it has one.
async fn publish_api(task: &Task, control_plane: &HostedControlPlane) -> Result<Option<String>> {
    let strategy = publishing(&control_plane.json, "APIServer");
    let spec = json!({
        "type": strategy["type"].as_str().filter(|kind| *kind != "Route"),
        "selector": {"app": "kube-apiserver"},
        "ports": [{"port": API_PORT, "targetPort": API_PORT}],
    });
    let service = object::<Service>(task.namespace(), "kube-apiserver", json!({"spec": spec}));
    let service: Service = ensure_part(task, control_plane, service).await?;
    Ok(match strategy["type"].as_str() {
        Some("LoadBalancer") => load_balancer_address(&service).map(String::from),
        Some("NodePort") => strategy["nodePort"]["address"].as_str().map(String::from),
        _ => Some(format!("kube-apiserver-{}.{APPS_DOMAIN}", task.namespace())),
    })
}

/// Creates what HyperShift needs for a pool's bootstrap data: an ignition endpoint, its CA and the core configuration.
async fn prepare_ignition(task: &Task, control_plane: &HostedControlPlane) -> Result<()> {
    // `initialized` is set only after the objects below have been created.
    if control_plane.json["status"]["initialized"] == true {
        return Ok(());
    }
    let namespace = task.namespace();
    let authority = json!({"stringData": {"tls.crt": task.authority.pem()}});
    ensure_part::<Secret>(task, control_plane, object::<Secret>(namespace, IGNITION_CA_SECRET, authority)).await?;
    // HyperShift waits until there is exactly one ConfigMap for each core ignition config.
    let mirrors = control_plane.json["spec"].get("imageContentSources").map(|_| "40-image-content-source");
    for name in ["fips", "worker-ssh"].into_iter().chain(mirrors) {
        let body = json!({"metadata": {"labels": {"hypershift.openshift.io/core-ignition-config": "true"}}});
        let config = object::<ConfigMap>(namespace, &format!("ignition-config-{name}"), body);
        ensure_part::<ConfigMap>(task, control_plane, config).await?;
    }
    if publishing(&control_plane.json, "Ignition")["type"] == "NodePort" {
        let body = json!({"spec": {"type": "NodePort", "ports": [{"port": 443}]}});
        ensure_part::<Service>(task, control_plane, object::<Service>(namespace, "ignition-server-proxy", body))
            .await?;
    } else {
        let host = format!("ignition-server.{namespace}.{APPS_DOMAIN}");
        let body = json!({"spec": {"host": host, "to": {"kind": "Service", "name": "ignition-server-proxy"}}});
        ensure_part::<Route>(task, control_plane, object::<Route>(namespace, "ignition-server", body)).await?;
    }
    Ok(())
}

/// Copies the API server's kubeconfig to where Cluster API looks for it. Returns whether there is one yet.
async fn share_kubeconfig(task: &Task, control_plane: &HostedControlPlane) -> Result<bool> {
    let (namespace, cluster) = (task.namespace(), &control_plane.spec.infra_id);
    let original = task.kube.get::<Secret>(namespace, KUBECONFIG_SECRET).await?;
    let Some(kubeconfig) = original.and_then(|secret| secret.data?.remove("kubeconfig")) else { return Ok(false) };
    let body = json!({"metadata": {"labels": {CLUSTER_LABEL: cluster}}, "data": {"value": kubeconfig}});
    task.kube
        .apply(&owned_by(control_plane, object::<Secret>(namespace, &format!("{cluster}-kubeconfig"), body)))
        .await?;
    Ok(true)
}

/// Gives a Machine's Node the labels of its pool, once.
async fn label_node(task: Task, machine: Machine) -> Result<Action> {
    if let Some(name) = machine.status.node_ref.as_ref().map(|node| &node.name)
        && !task.has(Fault::NodeLabelsMissing)
        && let Some(hosted) = task.hosted(task.namespace(), KUBECONFIG_SECRET).await?
        && hosted.get::<Node>("", name).await?.is_some_and(|node| node.annotation(LABELS_SYNCED).is_none())
    {
        let managed =
            |(key, value): (&String, &String)| Some((key.strip_prefix(NODE_LABEL_PREFIX)?.into(), value.into()));
        let mut labels: Labels = machine.labels().iter().filter_map(managed).collect();
        let pool = machine.annotation(NODE_POOL_KEY).and_then(|key| key.split_once('/'));
        labels.extend(pool.map(|(_, pool)| (NODE_POOL_KEY.to_owned(), pool.to_owned())));
        let patch = json!({"metadata": {"labels": labels, "annotations": {LABELS_SYNCED: "true"}}});
        hosted.patch::<Node>("", name, patch).await?;
    }
    done()
}
