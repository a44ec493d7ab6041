//! An installed host boots from its disk, and keeps doing so.
//!
//! A real installed system prints nothing that can be relied on, so the evidence is what only the disk can cause: the
//! discovery ISO has no kubelet, and would register the Agent again.

use bootproof_harness::assert::equal;
use bootproof_harness::fleet::{INSTALL_STAGES, JOINED, Pool, PoolOf, agent_state};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "disk-boot",
    Suite::Core,
    "An Agent passes its install states in order, reboots into its disk and joins, and its Node comes back after \
     a power cycle.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.beside_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let (hosted, mut hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_hosts())?;
    // An install takes 20 to 45 minutes on a real cluster, so judge the one that an earlier scenario has made, if any.
    let mark = match hosts[0].earlier_install(cx).await? {
        Some(mark) => mark,
        None => {
            hosts = cx.wait_for_free_hosts().await?;
            let mark = cx.mark().await?;
            Pool::create(cx, "one", 1, &[hosts[0].selector()], PoolOf::SharedHosts).await?;
            mark
        }
    };
    let (host, name) = (&hosts[0], hosts[0].name());
    let state = |view: &View| agent_state(host.agent(view)?, JOINED).map(str::to_owned);
    let goal = format!("the Agent of {name} passes its install states in order");
    cx.in_order_since(mark, &goal, Budget::Install, INSTALL_STAGES, state).await?;
    cx.until(&format!("Node {name} is Ready"), Budget::NodeReady, |view| hosted.ready_node(view, name).map(drop))
        .await?;

    let mark = cx.mark().await?;
    host.power_cycle_and_wait(cx, &hosted).await?;
    cx.never(mark, &format!("the Agent of {name} never leaves {JOINED}"), |view| {
        equal("Agent", JOINED, host.agent(view)?.state())
    })
    .await
}
