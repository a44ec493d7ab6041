//! An upgrade leaves running hosts alone.
//!
//! It comes after every scenario but the teardown, so that those all meet the same version.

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
    let (hosted, hosts) = cx.joined_hosts().await?;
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
        try_join_all(hosts.iter().map(|host| host.bmc.reports_power(cx, "On"))).await?;
        if has_arrived {
            break;
        }
    }
    hosts[0].survives_power_cycle(cx, &hosted).await
}
