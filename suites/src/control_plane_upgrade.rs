//! A hosted control plane upgrades, and its Nodes are left alone.
//!
//! An upgrade is not taken back, so this scenario waits for the others that use the hosted cluster. The cluster has one
//! API server, which is away for a while. So the Nodes are compared before and after, and not watched throughout.

use bootproof_harness::api::builtin::node_boot_id;
use bootproof_harness::assert::{Because, Check, Unmet, condition, equal};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Host, Pool, PoolOf, TargetRelease};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "control-plane-upgrade",
    Suite::Extended,
    "With nodes joined, the hosted control plane and its operators move to a newer release, and no Node reboots.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.last();

/// The conditions with which a pool refuses a release: the first for a newer minor version, the second for a patch.
const VERSION_CHECKS: [&str; 2] = ["ValidReleaseImage", "SupportedVersionSkew"];

async fn run(cx: &Context) -> Outcome {
    let target = TargetRelease::from_config(cx)?;
    let (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    hosted.wait_for_first_rollout(cx, &hosts).await?;
    let boot_ids = |view: &View| -> Check<Vec<String>> {
        hosts.iter().map(|host| Ok(node_boot_id(hosted.ready_node(view, host.name())?).to_owned())).collect()
    };
    let before = cx.until("note the boot id of each Node", Budget::NodeReady, boot_ids).await?;
    // Only a tag shows that the target is newer than the cluster.
    if target.version().is_some() {
        wait_for_answer_of_empty_pool(cx, &target, "early", "a pool refuses a release ahead of its cluster's", refuses)
            .await?;
    }

    target.roll_out_and_wait(cx, &hosted).await?;

    wait_for_answer_of_empty_pool(cx, &target, "late", "a pool now accepts that release", accepts).await?;
    cx.until("every Node is Ready, and has not rebooted", Budget::NodeReady, |view| {
        let is_same = |(host, (before, now)): (&Host, (&String, String))| {
            equal(&format!("Node {} with the boot id", host.name()), before, &now).map_err(Unmet::into_hopeless)
        };
        hosts.iter().zip(before.iter().zip(boot_ids(view)?)).try_for_each(is_same).because(Cause::UpgradeDisrupted)
    })
    .await
}

/// Gives the target release to a new pool with no replicas, waits for its answer, and removes the pool.
async fn wait_for_answer_of_empty_pool(
    cx: &Context,
    target: &TargetRelease,
    suffix: &str,
    goal: &str,
    answers: fn(&View, &Pool) -> Check,
) -> Outcome {
    let pool = Pool::create(cx, suffix, 0, &[], PoolOf::OwnHosts).await?;
    pool.set_release(cx, target.image()).await?;
    cx.mark().await?;
    cx.until(goal, Budget::Binding, |view| answers(view, &pool)).await?;
    pool.release_and_wait(cx).await
}

fn refuses(view: &View, pool: &Pool) -> Check {
    let pool = pool.object(view)?;
    let has = |name, status| condition(pool, &pool.status.conditions, name, status);
    match VERSION_CHECKS.map(|name| has(name, false)) {
        [Ok(()), _] => Ok(()),
        // A HyperShift that has no condition for the skew lets a pool be ahead by a patch.
        _ if pool.status.conditions.get(VERSION_CHECKS[1]).is_none() => has("ValidMachineConfig", true),
        [_, skew] => skew,
    }
}

fn accepts(view: &View, pool: &Pool) -> Check {
    let pool = pool.object(view)?;
    let conditions = &pool.status.conditions;
    let checks = VERSION_CHECKS.into_iter().filter(|name| conditions.get(name).is_some());
    checks.chain(["ValidMachineConfig"]).try_for_each(|name| condition(pool, conditions, name, true))
}
