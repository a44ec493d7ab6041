//! The end of an install: the service approves the kubelet's certificate requests, and follows the Node.

use anyhow::Result;
use bootproof_harness::api::assisted::{Agent, ClusterDeployment};
use bootproof_harness::api::builtin::{
    CertificateSigningRequest, Node, csr_is_approved, csr_is_for_node, node_is_ready,
};
use bootproof_harness::api::{Kind, Reference};
use bootproof_harness::client::Kube;
use http::Method;
use serde_json::json;

use crate::Fault;
use crate::runtime::Task;
use crate::runtime::objects::now;

/// Approves the CSRs of the Agent's host, and returns the install stage that its Node has reached, if the Node exists.
pub(super) async fn stage(task: &Task, agent: &Agent, cluster: &Reference) -> Result<Option<&'static str>> {
    let Some(deployment) = task.kube.get::<ClusterDeployment>(&cluster.namespace, &cluster.name).await? else {
        return Ok(None);
    };
    let secret = &deployment.spec.cluster_metadata.admin_kubeconfig_secret_ref.name;
    let Some(hosted) = task.hosted(&cluster.namespace, secret).await? else { return Ok(None) };
    let hosted: &Kube = &hosted;
    for request in hosted.list::<CertificateSigningRequest>("", "").await? {
        if !csr_is_approved(&request) && csr_is_for_node(&request, agent.hostname()) && !task.has(Fault::CsrNotApproved)
        {
            approve(hosted, &request).await?;
        }
    }
    let Some(node) = hosted.get::<Node>("", agent.hostname()).await? else { return Ok(None) };
    if agent.status.progress.current_stage != "Joined" || !node_is_ready(&node) {
        return Ok(Some("Joined"));
    }
    hosted.patch::<Node>("", node.name(), json!({"metadata": {"labels": agent.spec.node_labels}})).await?;
    Ok(Some("Done"))
}

async fn approve(hosted: &Kube, request: &CertificateSigningRequest) -> Result<()> {
    let approved = json!({"type": "Approved", "status": "True", "reason": "NodeCSRApprove", "lastUpdateTime": now()});
    let path = format!("{}/{}/approval", CertificateSigningRequest::RESOURCE.path(""), request.name());
    let patch = json!({"status": {"conditions": [approved]}});
    Ok(hosted.call_once(Method::PATCH, &path, Some(("application/merge-patch+json", &patch))).await.map(drop)?)
}
