//! An upgrade leaves running hosts alone.
//!
//! This scenario comes after every other except the teardown, so that they all run against the same operators.

use bootproof_harness::assert::Because;
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::install::upgrade::Subscribed;
use bootproof_harness::{Context, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "operator-upgrade",
    Suite::Extended,
    "With nodes joined, CNV or MCE upgrades to a given CSV hop by hop, while Nodes stay Ready and BMCs keep working.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts, Need::Upgrade])
.last();

async fn run(cx: &Context) -> Outcome {
    let operator = Subscribed::find(cx).await?;
    let upgraded = upgrade(cx, &operator).await;
    let restored = operator.restore(cx).await;
    upgraded.and(restored)
}

async fn upgrade(cx: &Context, operator: &Subscribed) -> Outcome {
    let (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    let mark = cx.mark().await?;
    for number in 1.. {
        let has_arrived = operator.hop(cx, number).await?;
        cx.never(mark, &format!("every Node stays Ready through hop {number}"), |view| {
            hosts
                .iter()
                .try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))
                .because(Cause::UpgradeDisrupted)
        })
        .await?;
        try_join_all(hosts.iter().map(|host| host.bmc.wait_for_power_state(cx, "On"))).await?;
        if has_arrived {
            break;
        }
    }
    hosts[0].power_cycle_and_wait(cx, &hosted).await
}
