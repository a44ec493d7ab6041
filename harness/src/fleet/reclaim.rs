//! Abandons an Agent whose reclaim has stalled, which assisted-service would hold for an hour.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;

use crate::api::assisted::Agent;
use crate::{Budget, Component, Context, Outcome};

const SKIP_SPOKE_CLEANUP: &str = "agent.agent-install.openshift.io/skip-spoke-cleanup";
/// How many grace periods a reclaim gets: it pulls an image, downloads the discovery system and reboots into it.
const GRACE_PERIODS: u32 = 3;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Deletes an Agent without waiting for its Node to be cleaned up. The provider can then delete the Machine.
pub(crate) async fn abandon(cx: &Context, agent: &str) -> Outcome {
    let (namespace, skip) = (&cx.names().hosts, json!({"metadata": {"annotations": {SKIP_SPOKE_CLEANUP: "true"}}}));
    cx.kube().patch::<Agent>(namespace, agent, skip).await?;
    Ok(cx.kube().delete::<Agent>(namespace, agent).await?)
}

/// Abandons each of these Agents that stays in a reclaim, and records that gap. Returns only if there is an error.
///
/// A released host with no BareMetalHost is rebooted into discovery by a pod in the hosted cluster.
pub(super) async fn abandon_if_stalled(cx: &Context, agents: &[String]) -> Outcome<Infallible> {
    let limit = cx.run.budgets.limit(Budget::Grace) * GRACE_PERIODS;
    let watch = async |name: &String| {
        let is_reclaiming = || {
            cx.look(|view| {
                view.get::<Agent>(&cx.names().hosts, name).is_some_and(|agent| agent.parsed_state().is_reclaiming())
            })
        };
        let mut since = cx.timeline().elapsed();
        while cx.timeline().elapsed() < since + limit {
            tokio::time::sleep(LOOK_EVERY).await;
            if !is_reclaiming() {
                since = cx.timeline().elapsed();
            }
        }
        let gap = "A released host was not rebooted into discovery, so its Agent was deleted.";
        cx.record_gap(Component::Assisted, "reclaim-stalled", gap);
        cx.act("delete an Agent whose reclaim has stalled", Budget::Api, abandon(cx, name)).await
    };
    futures::future::try_join_all(agents.iter().map(watch)).await?;
    std::future::pending().await
}
