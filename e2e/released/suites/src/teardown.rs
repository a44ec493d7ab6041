//! Everything can be removed, in time and without a trace.

use bootproof_harness::api::builtin::node_is_ready;
use bootproof_harness::api::{Kind, builtin::Node, platform::ManagedCluster};
use bootproof_harness::assert::exists;
use bootproof_harness::fleet::{Pool, PoolOf};
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite, removal};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "teardown",
    Suite::Core,
    "Removal in the safe order ends within budget, and leaves no object, volume, Secret, namespace or ManagedCluster of the run.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.last();

async fn run(cx: &Context) -> Outcome {
    there_is_something_to_remove(cx).await?;
    removal::node_pools(cx).await?;
    removal::hosted_cluster(cx).await?;
    removal::bare_metal_hosts(cx).await?;
    removal::agents(cx).await?;
    removal::virtual_machines(cx).await?;
    removal::namespaces(cx).await?;
    removal::nothing_is_left(cx).await
}

/// Removing nothing proves nothing, so a host must have joined, whether or not an earlier scenario left one.
async fn there_is_something_to_remove(cx: &Context) -> Outcome {
    let (_, hosts) = futures::try_join!(cx.hosted_cluster(), cx.hosts())?;
    cx.mark().await?;
    let has_joined = cx.look(|view| {
        let is_a_host = |node: &&Node| node_is_ready(node) && hosts.iter().any(|host| host.name() == node.name());
        view.list_hosted::<Node>("").iter().any(is_a_host)
    });
    if !has_joined {
        let host = &cx.free_hosts().await?[0];
        Pool::create(cx, "one", 1, &[host.selector()], PoolOf::SharedHosts).await?;
        host.is_installed(cx).await?;
    }
    // The import runs on a timer, and could otherwise come after the check that nothing is left.
    if cx.look(|view| view.watches::<ManagedCluster>("")) {
        let name = &cx.names().hosted_cluster;
        let imported =
            |view: &bootproof_harness::timeline::View| exists(view.get::<ManagedCluster>("", name), name).map(drop);
        cx.until("the multicluster engine has imported the hosted cluster", Budget::Binding, imported).await?;
    }
    Ok(())
}
