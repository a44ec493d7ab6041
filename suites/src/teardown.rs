//! Everything can be removed, in time and without a trace.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, node_is_ready};
use bootproof_harness::api::platform::{ManagedCluster, MultiClusterEngine};
use bootproof_harness::assert::exists;
use bootproof_harness::fleet::{Pool, PoolOf};
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite, removal};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "teardown",
    Suite::Core,
    "Removal in the safe order ends within budget, and leaves no object, volume, Secret, namespace or \
     ManagedCluster of the run.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.last();

async fn run(cx: &Context) -> Outcome {
    wait_for_a_joined_host(cx).await?;
    removal::undo_scenario_files_and_wait(cx).await?;
    removal::delete_node_pools_and_wait(cx).await?;
    removal::delete_hosted_cluster_and_wait(cx).await?;
    removal::delete_bare_metal_hosts_and_wait(cx).await?;
    removal::delete_agents_and_wait(cx).await?;
    removal::delete_virtual_machines_and_wait(cx).await?;
    removal::delete_namespaces_and_wait(cx).await?;
    removal::wait_until_nothing_is_left(cx).await
}

/// Joins a host unless an earlier scenario left one joined. Without one, the removal would test too little.
async fn wait_for_a_joined_host(cx: &Context) -> Outcome {
    let (_, hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_hosts())?;
    cx.mark().await?;
    let has_joined = cx.look(|view| {
        let is_a_host = |node: &&Node| node_is_ready(node) && hosts.iter().any(|host| host.name() == node.name());
        view.list_hosted::<Node>("").iter().any(is_a_host)
    });
    if !has_joined {
        let host = &cx.wait_for_free_hosts().await?[0];
        Pool::create(cx, "one", 1, &[host.selector()], PoolOf::SharedHosts).await?;
        host.wait_until_installed(cx).await?;
    }
    // The ManagedCluster import runs on a timer, and could otherwise come after the check that nothing is left.
    if cx.look(|view| view.watches::<ManagedCluster>("")) && has_multicluster_engine(cx).await? {
        let name = &cx.names().hosted_cluster;
        let imported =
            |view: &bootproof_harness::timeline::View| exists(view.get::<ManagedCluster>("", name), name).map(drop);
        cx.until("the multicluster engine has imported the hosted cluster", Budget::Binding, imported).await?;
    }
    Ok(())
}

/// Whether a MultiClusterEngine exists. The ManagedCluster CRD does not show that, since assisted-service needs the CRD
/// even without the engine.
async fn has_multicluster_engine(cx: &Context) -> Outcome<bool> {
    match cx.kube().list::<MultiClusterEngine>("", "").await {
        Err(error) if error.is_not_found() => Ok(false),
        engines => Ok(!engines?.is_empty()),
    }
}
