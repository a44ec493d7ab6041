//! KubeVirtBMC reads a VM and writes it back, and passes a conflict with another writer on to its client.

use std::sync::atomic::Ordering;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::kubevirt::VirtualMachine;
use bootproof_harness::api::metal3::BareMetalHost;
use serde_json::json;

use super::state::Bmc;
use crate::options::obstacle::Obstacle;

/// Under [`Obstacle::WriteConflicts`], fails every other call with the API server's own answer to a stale write.
pub(super) async fn fail_every_other(bmc: &Bmc) -> Result<()> {
    let (kube, namespace) = (&bmc.task.kube, bmc.task.namespace());
    if !bmc.task.has_obstacle(Obstacle::WriteConflicts)
        || kube.get::<BareMetalHost>(namespace, &bmc.vm).await?.is_some()
    {
        return Ok(());
    }
    let count = bmc.writes.fetch_add(1, Ordering::Relaxed);
    if count.is_multiple_of(2) {
        let stale = bmc.machine().await?;
        let edit = json!({"metadata": {"annotations": {"model.bootproof.io/other-writer": count.to_string()}}});
        kube.patch::<VirtualMachine>(namespace, stale.name(), edit).await?;
        kube.update(&stale, json!({})).await?;
    }
    Ok(())
}
