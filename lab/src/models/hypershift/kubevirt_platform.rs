//! The KubeVirt platform: a VM for each Machine, and the Route that passes a cluster's applications through.
//!
//! Follows openshift/hypershift `3ee96155`, `nodepool/kubevirt` and `hostedclusterconfigoperator`. The root volume
//! holds the probe in place of RHCOS.

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use bootproof_fixtures::probe::{self, Tag};
use bootproof_harness::api::Kind;
use bootproof_harness::api::capi::Machine;
use bootproof_harness::api::cdi::DataVolume;
use bootproof_harness::api::hypershift::{HostedCluster, NodePool};
use bootproof_harness::api::kubevirt::VirtualMachine;
use bootproof_harness::api::platform::Route;
use serde_json::json;

use crate::infra::guest_network::Ignition;
use crate::models::edge::APPS_DOMAIN;
use crate::models::images;
use crate::runtime::Task;
use crate::runtime::objects::{ensure, object, owned_by, patch_if_changed};
use crate::runtime::serve::Server;

const IMAGE_PORT: i32 = 8080;

/// Serves the probe in place of the release's disk image.
pub(super) async fn serve_image(task: &Task) -> Result<Server> {
    let tag = Tag::new("root-volume")?;
    task.listen(
        IMAGE_PORT,
        Router::new().route("/", get(move || async move { images::respond(Some(probe::iso(&tag)), 2 << 20) })),
    )
    .await
}

/// Puts the cluster under the management cluster's domain. Returns whether it wrote, which makes `cluster` stale.
pub(super) async fn pass_through(task: &Task, cluster: &HostedCluster, namespace: &str) -> Result<bool> {
    if cluster.json["spec"]["platform"]["kubevirt"]["baseDomainPassthrough"] != true {
        return Ok(false);
    }
    if cluster.spec.dns.base_domain.is_empty() {
        return patch_if_changed(&task.kube, cluster, json!({"spec": {"dns": {"baseDomain": APPS_DOMAIN}}})).await;
    }
    if cluster.status.conditions.is_true("Available") {
        let host = format!("https.apps.{}.{}", cluster.name(), cluster.spec.dns.base_domain);
        let spec = json!({
            "host": host,
            "wildcardPolicy": "Subdomain",
            "tls": {"termination": "passthrough"},
            "to": {"kind": "Service", "name": "default-ingress-passthrough-service"},
        });
        ensure::<Route>(
            &task.kube,
            object::<Route>(namespace, "default-ingress-passthrough-route", json!({"spec": spec})),
        )
        .await?;
    }
    Ok(false)
}

/// Creates a Machine's VM unless it exists, as Cluster API's provider for KubeVirt would.
pub(super) async fn ensure_vm(task: &Task, pool: &NodePool, machine: &Machine) -> Result<()> {
    let (namespace, name, wanted) = (machine.namespace(), machine.name(), &pool.json["spec"]["platform"]["kubevirt"]);
    if task.kube.get::<VirtualMachine>(namespace, name).await?.is_some() {
        return Ok(());
    }
    let url = task.network.address_of(&task.pod, IMAGE_PORT).map(|address| format!("http://{address}/"));
    let requests = json!({"storage": wanted["rootVolume"]["persistent"]["size"]});
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": requests}});
    let volume = object::<DataVolume>(
        namespace,
        &format!("{name}-rhcos"),
        json!({"spec": {"source": {"http": {"url": url}}, "storage": storage}}),
    );
    task.kube.apply(&owned_by(machine, volume)).await?;

    let mac = format!(
        "02:4b:{:02x}:{:02x}:{:02x}:{:02x}",
        fastrand::u8(..),
        fastrand::u8(..),
        fastrand::u8(..),
        fastrand::u8(..)
    );
    let provider_id = Some(format!("kubevirt://{name}"));
    task.guest_network.write_ignition(
        &mac,
        Ignition {
            hostname: name.into(),
            control_plane_namespace: namespace.into(),
            addresses: Vec::new(),
            provider_id,
        },
    );
    let devices = json!({
        "disks": [{"name": "rhcos", "disk": {"bus": "virtio"}}],
        "interfaces": [{"name": "default", "macAddress": mac, "bridge": {}}],
    });
    let compute = &wanted["compute"];
    let instance = json!({
        "domain": {"cpu": {"cores": compute["cores"]}, "memory": {"guest": compute["memory"]}, "devices": devices},
        "networks": [{"name": "default", "pod": {}}],
        "volumes": [{"name": "rhcos", "dataVolume": {"name": format!("{name}-rhcos")}}],
    });
    let template =
        json!({"metadata": {"labels": {"hypershift.openshift.io/nodepool-name": pool.name()}}, "spec": instance});
    let vm =
        object::<VirtualMachine>(namespace, name, json!({"spec": {"runStrategy": "Always", "template": template}}));
    Ok(task.kube.apply(&owned_by(machine, vm)).await.map(drop)?)
}
