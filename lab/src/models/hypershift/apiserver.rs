//! A hosted control plane: a second real kube-apiserver, and a model of the kubelet of each host that boots into it.

use std::sync::Arc;

use anyhow::{Context, Result};
use bootproof_fixtures::probe::Source;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, Secret};
use bootproof_harness::api::hypershift::HostedControlPlane;
use bootproof_harness::client::Kube;
use serde_json::json;

use crate::Fault;
use crate::control_plane::{ApiServer, Authority};
use crate::mirror::Mirror;
use crate::models::capi::KUBECONFIG_SECRET;
use crate::node::Task;
use crate::objects::{ensure, now, object, owned_by};
use crate::wire::{Guest, Ignition};

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    let control_plane = task
        .kube
        .get::<HostedControlPlane>(task.namespace(), task.env("CONTROL_PLANE"))
        .await?
        .context("the HostedControlPlane is gone")?;
    let (name, authority) = (format!("hosted-{}", &control_plane.uid()[..8]), Authority::new(control_plane.name())?);
    let mut server = ApiServer::start(&task.options, &name, &authority, &task.backend_authority).await?;
    // That check begins with a pause of one second, and no pod of a lab asks for a priority.
    server.until_ready(&["poststarthook/scheduling/bootstrap-system-priority-classes"]).await?;
    task.log(format_args!("the API server is the real one, and logs to {}", server.process.log.display()));
    let secret =
        object::<Secret>(task.namespace(), KUBECONFIG_SECRET, json!({"stringData": {"kubeconfig": server.kubeconfig}}));
    task.kube.apply(&owned_by(&control_plane, secret)).await?;
    task.kube
        .patch_status(
            &control_plane,
            json!({"ready": true, "kubeConfig": {"name": KUBECONFIG_SECRET, "key": "kubeconfig"}}),
        )
        .await?;
    task.set_ready();
    let _forget = Forget(task.clone(), server.kubeconfig.clone());

    let run_kubelet = |guest: Arc<Guest>| {
        let (task, hosted) = (task.clone(), server.kube.clone());
        async move {
            kubelet(&task, &hosted, &guest)
                .await
                .unwrap_or_else(|error| task.log(format_args!("the kubelet of {}: {error:#}", guest.mac)))
        }
    };
    tokio::select! {
            ended = task.wire.each_boot(run_kubelet) => ended,
    ended = super::workloads::run(&task, &control_plane, server.kube.clone(), &server.folder) => ended,
            error = server.process.ended() => Err(error),
        }
}

struct Forget(Task, String);

impl Drop for Forget {
    fn drop(&mut self) {
        self.0.forget_hosted(&self.1);
    }
}

/// Registers a Node for a guest that booted its disk, and keeps it Ready while that boot lasts.
async fn kubelet(task: &Task, hosted: &Kube, guest: &Guest) -> Result<()> {
    let ignition = task
        .wire
        .ignition(&guest.mac)
        .filter(|ignition| guest.boot.source == Source::Disk && ignition.control_plane_namespace == task.namespace());
    let Some(Ignition { hostname: name, address, provider_id, .. }) =
        ignition.filter(|_| !task.has(Fault::NodeNeverJoins))
    else {
        return Ok(());
    };
    if task.has(Fault::NodeNeverReturns) && hosted.get::<Node>("", &name).await?.is_some() {
        return Ok(());
    }
    let architecture = task.wire.architecture(&guest.mac).in_kubernetes();
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture, "node-role.kubernetes.io/worker": ""});
    let node: Node = ensure(
        &Mirror::new(hosted.clone()),
        object::<Node>("", &name, json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id}})),
    )
    .await?;
    let ready =
        |status, reason| json!([{"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": now()}]);
    let addresses = address.map(|address| json!({"type": "InternalIP", "address": address})).into_iter();
    let capacity = json!({"cpu": guest.hardware.cpus.to_string(), "memory": format!("{}Mi", guest.hardware.memory_mib), "pods": "110"});
    let status = json!({
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": ready("True", "KubeletReady"),
        "addresses": addresses.chain([json!({"type": "Hostname", "address": name})]).collect::<Vec<_>>(),
        "nodeInfo": {"bootID": guest.boot_id, "systemUUID": guest.hardware.uuid, "kubeletVersion": "model", "operatingSystem": "linux", "architecture": architecture},
    });
    hosted.patch_status(&node, status).await?;
    guest.update(|state| state.has_joined = true);

    guest.until(|state| state.is_gone).await;
    // Upstream's node controller takes 50 s to notice. A later boot's status must not be overwritten.
    let current = hosted
        .get::<Node>("", &name)
        .await?
        .filter(|node| bootproof_harness::api::builtin::node_boot_id(node) == guest.boot_id);
    if let Some(node) = current {
        let _ = hosted.update_status(&node, json!({"conditions": ready("Unknown", "NodeStatusUnknown")})).await;
    }
    Ok(())
}
