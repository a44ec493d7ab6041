//! A NodePool upgrades in place, one Node at a time.
//!
//! A pool may not be newer than its cluster, so the control plane goes first, unless it has been upgraded already.

use std::collections::BTreeMap;

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, node_boot_id, node_is_ready};
use bootproof_harness::api::hypershift::{CURRENT_CONFIG, DAEMON_REASON, DAEMON_STATE, DESIRED_CONFIG};
use bootproof_harness::assert::{Because, Check, Unmet, all, condition, equal, exists, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Host, Hosted, Pool, TargetRelease};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "nodepool-upgrade",
    Suite::Extended,
    "A pool moves to its cluster's newer release in place: each Node reboots into it in turn, and the Machines stay.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.last();

/// A pool's Nodes as they were before the upgrade, by name.
type Before = BTreeMap<String, Node>;

async fn run(cx: &Context) -> Outcome {
    let target = TargetRelease::from_config(cx)?;
    let (hosted, hosts, pool) = wait_for_hosts_in_one_pool(cx).await?;
    let version = upgrade_control_plane_and_wait(cx, &hosted, &hosts, &target).await?;

    let (before, machines, first_version) = cx
        .until("note the Nodes and Machines of the pool", Budget::NodeReady, |view| {
            pool.is_ready(view)?;
            let note = |host: &Host| Ok((host.name().to_owned(), hosted.ready_node(view, host.name())?.clone()));
            let before = hosts.iter().map(note).collect::<Check<Before>>()?;
            Ok((before, machine_names(view, &pool), pool.object(view)?.status.version.clone()))
        })
        .await?;
    let mark = cx.mark().await?;
    cx.never(mark, "no Node follows the control plane by itself", |view| {
        let is_untouched = |(now, old): (&Node, &Node)| {
            equal(&format!("Node {} with the boot id", now.name()), node_boot_id(old), node_boot_id(now))?;
            equal(&format!("Node {} draining:", now.name()), false, is_cordoned(now))
        };
        pairs(view, &hosted, &before)?.into_iter().try_for_each(is_untouched).because(Cause::UpgradeDisrupted)
    })
    .await?;

    let needs_new_kubelet = minor(&version) != minor(&first_version);
    pool.set_release(cx, target.image()).await?;
    for count in 1..=hosts.len() {
        cx.until(&format!("{count} of {} Nodes run the new release", hosts.len()), Budget::NodeUpgrade, |view| {
            let object = pool.object(view)?;
            if object.status.conditions.is_false("ValidReleaseImage") {
                condition(object, &object.status.conditions, "ValidReleaseImage", true).map_err(Unmet::into_stuck)?;
            }
            let nodes = pairs(view, &hosted, &before)?.into_iter();
            let checks: Vec<_> = nodes.map(|(now, old)| is_upgraded(now, old, needs_new_kubelet)).collect();
            let is_met = checks.iter().filter(|check| check.is_ok()).count() >= count;
            if is_met { Ok(()) } else { all(checks).because(Cause::NodeNotUpgraded) }
        })
        .await?;
    }
    cx.never(mark, "one Node at a time is taken down, and the Machines stay", |view| {
        at_most_one_is_down(&pairs(view, &hosted, &before)?)?;
        equal("the Machines", &machines, &machine_names(view, &pool)).because(Cause::NodeNotUpgraded)
    })
    .await?;
    cx.until("the pool reports the new version, and is ready", Budget::NodeReady, |view| {
        let object = pool.object(view)?;
        equal("the version", &version, &object.status.version).because(Cause::PoolNotReady)?;
        condition(object, &object.status.conditions, "UpdatingVersion", false).because(Cause::PoolNotReady)?;
        pool.is_ready(view)
    })
    .await
}

/// Joins the hosts as the Nodes of one pool. Hosts that an earlier scenario left in several pools are installed again.
async fn wait_for_hosts_in_one_pool(cx: &Context) -> Outcome<(Hosted, Vec<Host>, Pool)> {
    let holding_all = |hosts: &[Host]| {
        cx.look(|view| Pool::of_shared_hosts(cx, view).into_iter().find(|pool| pool.agents(view).len() == hosts.len()))
    };
    let (mut hosted, mut hosts) = cx.wait_for_joined_hosts().await?;
    if holding_all(&hosts).is_none() {
        cx.wait_for_free_hosts().await?;
        (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    }
    let pool =
        holding_all(&hosts).ok_or_else(|| Failure::failed("the hosts have joined, and no one pool has them all"))?;
    Ok((hosted, hosts, pool))
}

/// Upgrades the control plane, unless it has the target release already. Returns the release's version.
async fn upgrade_control_plane_and_wait(
    cx: &Context,
    hosted: &Hosted,
    hosts: &[Host],
    target: &TargetRelease,
) -> Outcome<String> {
    let cluster = cx.until("note the cluster's release", Budget::Api, |view| hosted.object(cx, view).cloned()).await?;
    if target.is_reached_by(&cluster) {
        return Ok(cluster.status.version.desired.version);
    }
    if target.is_requested_of(&cluster) {
        return Err(Failure::not_run("an earlier scenario's upgrade of the control plane did not complete"));
    }
    hosted.wait_for_first_rollout(cx, hosts).await?;
    target.roll_out_and_wait(cx, hosted).await
}

/// Each Node as it is now, and as it was before.
fn pairs<'a, 'b>(view: &View<'a>, hosted: &Hosted, before: &'b Before) -> Check<Vec<(&'a Node, &'b Node)>> {
    let nodes = hosted.list::<Node>(view);
    let find = |name: &str| exists(nodes.iter().copied().find(|node| node.name() == name), name);
    before.iter().map(|(name, old)| Ok((find(name)?, old))).collect()
}

fn machine_names(view: &View, pool: &Pool) -> String {
    let machines = pool.machines(view).into_iter().filter(|machine| !machine.is_deleting());
    machines.map(Kind::name).collect::<Vec<_>>().join(", ")
}

fn minor(version: &str) -> Vec<&str> {
    version.split('.').take(2).collect()
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn kubelet_version(node: &Node) -> &str {
    node.status.as_ref().and_then(|status| status.node_info.as_ref()).map_or("", |info| &info.kubelet_version)
}

/// Met when the machine-config daemon says that it is done, and the Node's own status bears that out.
fn is_upgraded(now: &Node, old: &Node, needs_new_kubelet: bool) -> Check {
    let wanted = format!("Node {} upgraded", now.name());
    let [state, reason, current, desired] = [DAEMON_STATE, DAEMON_REASON, CURRENT_CONFIG, DESIRED_CONFIG]
        .map(|key| now.annotation(key).unwrap_or_default());
    let kubelet = kubelet_version(now);
    Err(match () {
        () if state == "Degraded" => stuck(wanted, format!("Degraded: {reason}")),
        () if desired == old.annotation(DESIRED_CONFIG).unwrap_or_default() => not_yet(wanted, "no new desired config"),
        () if current != desired || state != "Done" => not_yet(wanted, format!("the daemon's state {state:?}")),
        () if node_boot_id(now) == node_boot_id(old) => stuck(wanted, "Done, with no reboot"),
        () if needs_new_kubelet && kubelet == kubelet_version(old) => {
            stuck(wanted, format!("Done, with the same kubelet {kubelet}"))
        }
        () if is_cordoned(now) => not_yet(wanted, "Done, and still cordoned"),
        () if !node_is_ready(now) => not_yet(wanted, "Done, and not Ready"),
        () => return Ok(()),
    })
}

/// A Node is down from its cordon to its new boot. HyperShift starts on the next Node before it uncordons the last.
fn at_most_one_is_down(nodes: &[(&Node, &Node)]) -> Check {
    let down = nodes.iter().filter(|(now, old)| is_cordoned(now) && node_boot_id(now) == node_boot_id(old));
    let down: Vec<_> = down.map(|(now, _)| now.name()).collect();
    match down.len() {
        0 | 1 => Ok(()),
        _ => Err(not_yet("at most one Node down", down.join(" and ")).because(Cause::NodesDownTogether)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(state: &str, boot_id: &str, kubelet: &str) -> Node {
        let config = if state.is_empty() { "" } else { "new" };
        let annotations =
            json!({DAEMON_STATE: state, DAEMON_REASON: "disk full", CURRENT_CONFIG: config, DESIRED_CONFIG: config});
        let status = json!({
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"bootID": boot_id, "kubeletVersion": kubelet},
        });
        serde_json::from_value(json!({"metadata": {"annotations": annotations}, "status": status})).unwrap()
    }

    #[test]
    fn done_is_believed_only_after_a_boot_into_the_new_release() {
        let old = node("", "first", "v1.34");
        let saw = |now, needs_new_kubelet| is_upgraded(&now, &old, needs_new_kubelet).map_err(|unmet| unmet.saw);
        assert_eq!(saw(node("Done", "second", "v1.35"), true), Ok(()));
        assert_eq!(saw(node("Done", "second", "v1.34"), false), Ok(()));
        assert_eq!(saw(node("Done", "second", "v1.34"), true), Err("Done, with the same kubelet v1.34".into()));
        assert_eq!(saw(node("Done", "first", "v1.34"), false), Err("Done, with no reboot".into()));
        assert_eq!(saw(node("Degraded", "first", "v1.34"), false), Err("Degraded: disk full".into()));
        assert_eq!(saw(node("", "second", "v1.35"), true), Err("no new desired config".into()));
    }
}
