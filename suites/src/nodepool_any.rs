//! A NodePool with no selector takes any Agent that is free.
//!
//! Such a pool would take another scenario's hosts as well, so no other scenario has free hosts until it is full.

use bootproof_harness::assert::equal;
use bootproof_harness::fleet::{Host, INSTALL_STAGES, JOINED, Pool, PoolOf, agent_state};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "nodepool-any",
    Suite::Extended,
    "A pool with no selector takes all the hosts, and each Agent passes its states in order.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.exclusive_until_bound();

async fn run(cx: &Context) -> Outcome {
    // Each Agent is still known-unbound here, so the mark comes before its binding.
    let (hosted, hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_free_hosts())?;
    let mark = cx.mark().await?;
    let pool = Pool::create_in(cx, &hosted, "any", hosts.len(), &[], PoolOf::SharedHosts).await?;
    cx.eventually(mark, "the pool takes every host's Agent", Budget::Binding, |view| {
        let taken = pool.agents(view);
        equal(
            "Agents:",
            hosts.len(),
            hosts.iter().filter(|host| taken.iter().any(|agent| agent.hostname() == host.name())).count(),
        )
    })
    .await?;
    cx.let_others_start();

    let passes_in_order = async |host: &Host| {
        let (goal, state) = (format!("the Agent of {} passes its states in order", host.name()), |view: &View| {
            agent_state(host.agent(view)?, JOINED).map(str::to_owned)
        });
        cx.in_order(mark, &goal, Budget::Install, INSTALL_STAGES, state).await
    };
    try_join_all(hosts.iter().map(passes_in_order)).await?;
    cx.until("the pool is ready, with every host as a Node", Budget::NodeReady, |view| {
        hosts.iter().try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))?;
        pool.is_ready(view)
    })
    .await
}
