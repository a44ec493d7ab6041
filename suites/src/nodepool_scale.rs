//! An Agent that a pool gives back can be used again.
//!
//! The pool grows to all the hosts, so that afterwards the released Agent is the only one that it can take.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, MACHINE_LABEL, MACHINE_NAMESPACE_ANNOTATION};
use bootproof_harness::api::builtin::Node;
use bootproof_harness::assert::{Check, equal, gone, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Host, Hosted, Pool, PoolOf};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "nodepool-scale",
    Suite::Extended,
    "A pool scales up, down and up again, and the released Agent is clean, returns to discovery and is used again.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts, Need::VirtualMedia])
.on_any_host_set();

async fn run(cx: &Context) -> Outcome {
    if !cx.can_manage_hosts().await? {
        return Err(Failure::skipped(
            "only Metal3 boots a released host into discovery again, and it cannot attach an ISO here",
        ));
    }
    let (hosted, hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_free_hosts())?;
    let pool = Pool::create(cx, "scaled", 0, &[], PoolOf::SharedHosts).await?;
    scale_to_all_and_wait(cx, &hosted, &pool, &hosts).await?;

    let mark = cx.mark().await?;
    pool.scale(cx, hosts.len() - 1).await?;
    let is_unbound = |view: &View, host: &Host| {
        host.agent(view).map(|agent| agent.parsed_state()).is_ok_and(|state| state.is_unbinding() || state.is_unbound())
    };
    let one_leaves = |view: &View| {
        hosts.iter().find(|host| is_unbound(view, host)).ok_or_else(|| not_yet("an unbound Agent", "none"))
    };
    let released = cx.eventually(mark, "the pool gives one Agent back", Budget::Removal, one_leaves).await?;
    let name = released.name();
    cx.until(&format!("the Agent of {name} is clean, and its Node is gone"), Budget::Removal, |view| {
        is_clean(released.agent(view)?)?;
        equal("Machines:", hosts.len() - 1, pool.machines(view).len())?;
        gone(hosted.list::<Node>(view).into_iter().filter(|node| node.name() == name))
    })
    .await?;
    released.wait_until_discovered(cx).await?;
    cx.never(mark, "the other Nodes stay Ready", |view| {
        hosts
            .iter()
            .filter(|host| host.name() != name)
            .try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))
    })
    .await?;

    scale_to_all_and_wait(cx, &hosted, &pool, &hosts).await
}

async fn scale_to_all_and_wait(cx: &Context, hosted: &Hosted, pool: &Pool, hosts: &[Host]) -> Outcome {
    pool.scale(cx, hosts.len()).await?;
    cx.until("the pool has every host's Agent", Budget::Binding, |view| {
        equal("Agents:", hosts.len(), pool.agents(view).len())
    })
    .await?;
    try_join_all(hosts.iter().map(|host| host.wait_until_installed(cx))).await?;
    cx.until("the pool is ready, with every host as a Node", Budget::NodeReady, |view| {
        hosts.iter().try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))?;
        pool.is_ready(view)
    })
    .await
}

fn is_clean(agent: &Agent) -> Check {
    let spec = &agent.spec;
    let fields = [
        (MACHINE_LABEL, agent.label(MACHINE_LABEL).is_some()),
        (MACHINE_NAMESPACE_ANNOTATION, agent.annotation(MACHINE_NAMESPACE_ANNOTATION).is_some()),
        ("clusterDeploymentName", spec.cluster_deployment_name.is_some()),
        ("machineConfigPool", !spec.machine_config_pool.is_empty()),
        ("ignitionEndpointTokenReference", spec.ignition_endpoint_token_reference.is_some()),
        ("ignitionEndpointHTTPHeaders", !spec.ignition_endpoint_http_headers.is_empty()),
    ];
    let left: Vec<_> = fields.into_iter().filter_map(|(field, is_set)| is_set.then_some(field)).collect();
    if left.is_empty() {
        Ok(())
    } else {
        Err(stuck("no field of the old cluster", left.join(", ")).because(Cause::AgentNotClean))
    }
}
