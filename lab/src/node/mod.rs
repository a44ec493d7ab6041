//! The lab's one Node: a model of a kubelet whose pods are models, with a scheduler and storage of its own.

mod kubelet_api;
mod log;
mod pods;
mod port_forward;
mod spdy;
pub(crate) mod storage;
mod task;

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::builtin::Node;
use serde_json::json;

pub(crate) use self::log::Log;
pub(crate) use self::task::Task;
use crate::lab::Lab;
use crate::objects::{apply, now, object};

pub(crate) const NODE_NAME: &str = "bootproof-lab";

/// Registers the Node, and starts to run its pods.
pub(crate) async fn start(lab: &Arc<Lab>) -> Result<()> {
    let pods = Arc::new(pods::Pods::new(lab));
    let server = kubelet_api::serve(lab, pods.clone())?;
    let labels =
        json!({"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux", "node-role.kubernetes.io/model": ""});
    let node: Node = apply(&lab.kube, object::<Node>("", NODE_NAME, json!({"metadata": {"labels": labels}}))).await?;
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": lab.address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.address.port()}},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}],
        "nodeInfo": {"kubeletVersion": "model", "operatingSystem": "linux", "architecture": "amd64"},
    });
    lab.kube.patch_status(&node, status).await?;

    let storage = storage::run(Task::of_lab(lab));
    tokio::spawn(async move {
        let _server = server;
        tokio::join!(pods.run(), storage)
    });
    Ok(())
}
