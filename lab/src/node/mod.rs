//! The lab's Nodes: a model of a kubelet whose pods are models, with a scheduler of its own.

mod kubelet_api;
mod pod_status;
mod pods;
mod port_forward;
mod scheduler;
mod spdy;

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::builtin::Node;
use serde_json::json;

use crate::runtime::objects::{apply, now, object};
use crate::runtime::{HOSTNAME_LABEL, Lab, NODE_NAME, Task, node_names, storage};

/// Registers the Nodes, and starts to run their pods.
pub(crate) async fn start(lab: &Arc<Lab>) -> Result<()> {
    let pods = Arc::new(pods::Pods::new(lab));
    let server = kubelet_api::serve(lab, pods.clone())?;
    for name in node_names(lab) {
        register(lab, name, server.address.port()).await?;
    }
    let (storage, heartbeat) = (storage::run(Task::of_lab(lab)), renew_lease(lab.clone()));
    tokio::spawn(async move {
        let _server = server;
        tokio::join!(pods.run(), storage, heartbeat)
    });
    Ok(())
}

async fn register(lab: &Lab, name: &str, kubelet_port: u16) -> Result<()> {
    let mut labels = json!({HOSTNAME_LABEL: name, "kubernetes.io/os": "linux"});
    if name == NODE_NAME {
        labels["node-role.kubernetes.io/model"] = "".into();
    }
    // The scheduler of a real cluster must not send real pods here.
    let taints = lab.options.host.as_ref().map(|_| json!([{"key": "bootproof.io/model", "effect": "NoSchedule"}]));
    let body = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
    let node: Node = apply(&lab.kube, object::<Node>("", name, body)).await?;
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": lab.address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}],
        "nodeInfo": {"kubeletVersion": "model", "operatingSystem": "linux", "architecture": "amd64"},
    });
    Ok(lab.kube.patch_status(&node, status).await.map(drop)?)
}

/// Renews the Node's Lease, so that a real node controller does not mark the Node unreachable. The lab's own control
/// plane has no node controller.
async fn renew_lease(lab: Arc<Lab>) {
    while lab.options.host.is_some() {
        let spec = json!({
            "holderIdentity": NODE_NAME,
            "leaseDurationSeconds": 40,
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        });
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": NODE_NAME, "namespace": "kube-node-lease"},
            "spec": spec,
        });
        if let Err(error) = lab.kube.apply(&lease).await {
            eprintln!("{error}");
        }
        tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    }
}
