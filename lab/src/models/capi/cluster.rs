//! A model of Cluster API's Cluster controller. It owns the control plane and the AgentCluster, and deletes in order.

use anyhow::Result;
use bootproof_harness::api::capi::{AgentCluster, Cluster, MachineSet};
use bootproof_harness::api::hypershift::HostedControlPlane;
use bootproof_harness::api::{Kind, Object};
use serde_json::json;

use super::CLUSTER_LABEL;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, owner_reference, patch_if_changed, remove_finalizer, set_status};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";

pub(super) async fn reconcile(task: Task, cluster: Cluster) -> Result<Action> {
    let (kube, namespace) = (&task.kube, cluster.namespace());
    if add_finalizer(kube, &cluster, FINALIZER).await? {
        return done();
    }
    let control_plane = kube.get::<HostedControlPlane>(namespace, &cluster.spec.control_plane_ref.name).await?;
    let infra = kube.get::<AgentCluster>(namespace, &cluster.spec.infrastructure_ref.name).await?;
    if cluster.is_deleting() {
        return delete(&task, &cluster, control_plane, infra).await.and_then(|()| done());
    }
    adopt(&task, &cluster, infra.as_ref()).await?;
    adopt(&task, &cluster, control_plane.as_ref()).await?;
    // The lab has no provider for the KubeVirt platform, whose infrastructure is ready at once.
    let has_agents = cluster.json["spec"]["infrastructureRef"]["kind"] == AgentCluster::RESOURCE.kind;
    let status = if !has_agents || infra.is_some_and(|infra| infra.status.ready) {
        json!({"phase": "Provisioned", "initialization": {"infrastructureProvisioned": true}})
    } else {
        json!({"phase": "Provisioning"})
    };
    set_status(kube, &cluster, status).await?;
    done()
}

/// Makes the Cluster the owner of `part`. The provider acts on an AgentCluster only once its Cluster owns it.
async fn adopt<Spec: Default, Status: Default>(
    task: &Task,
    cluster: &Cluster,
    part: Option<&Object<Spec, Status>>,
) -> Result<()>
where
    Object<Spec, Status>: Kind + Clone,
{
    let Some(part) = part else { return Ok(()) };
    let metadata = json!({"labels": {CLUSTER_LABEL: cluster.name()}, "ownerReferences": [owner_reference(cluster)]});
    patch_if_changed(&task.kube, part, json!({"metadata": metadata})).await.map(drop)
}

/// Deletes the MachineSets, then the control plane and then the AgentCluster. Each step waits for the previous
/// deletion.
async fn delete(
    task: &Task,
    cluster: &Cluster,
    control_plane: Option<HostedControlPlane>,
    infra: Option<AgentCluster>,
) -> Result<()> {
    let (kube, namespace) = (&task.kube, cluster.namespace());
    let sets = kube.select::<MachineSet>(namespace, |_| true).await?;
    for set in &sets {
        kube.delete::<MachineSet>(namespace, set.name()).await?;
    }
    match (control_plane, infra) {
        _ if !sets.is_empty() => Ok(()),
        (Some(control_plane), _) => Ok(kube.delete::<HostedControlPlane>(namespace, control_plane.name()).await?),
        (None, Some(infra)) => Ok(kube.delete::<AgentCluster>(namespace, infra.name()).await?),
        (None, None) => remove_finalizer(kube, cluster, FINALIZER).await,
    }
}
