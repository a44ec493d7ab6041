//! What HyperShift failed to do for a HostedCluster or a NodePool.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis};
use crate::Budget;
use crate::api::capi::AgentMachine;
use crate::api::hypershift::{HostedCluster, NODE_POOL_KEY, NodePool};
use crate::api::{Conditions, Kind};

/// Finds an AgentMachine that lacks its NodePool's selector. HyperShift copies the selector there, and the provider
/// sees only that copy.
pub(super) fn lost_selector(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.waited_for(&[Budget::Binding]).then_some(())?;
    inquiry.all::<AgentMachine>().into_iter().find_map(|machine| {
        let (namespace, name) = machine.annotation(NODE_POOL_KEY)?.split_once('/')?;
        let (copy, versions) = (&machine.spec.agent_label_selector, inquiry.versions::<NodePool>(namespace, name));
        // An AgentMachine keeps the selector that its pool had when it was made.
        let mut selectors = versions.iter().map(|(_, pool)| &pool.spec.platform.agent.agent_label_selector);
        let wanted = selectors.clone().next_back().filter(|_| selectors.all(|selector| selector != copy))?;
        let (wanted, copy, machine) = (&wanted.match_labels, &copy.match_labels, machine.name());
        let evidence = format!("NodePool {name} selects {wanted:?}, and its AgentMachine {machine} selects {copy:?}");
        Some(Diagnosis::of(Cause::SelectorLost, evidence))
    })
}

pub(super) fn unavailable_control_plane(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.waited_for(&[Budget::ControlPlane]).then_some(())?;
    let cluster = inquiry.all::<HostedCluster>().into_iter().find(|cluster| inquiry.awaits(*cluster))?;
    let evidence = format!("HostedCluster {} has {}", cluster.name(), complaints(&cluster.status.conditions));
    Some(Diagnosis::of(Cause::ControlPlaneUnavailable, evidence))
}

/// Blames HyperShift for a pool that the failed step names, once the provider has done its part for every replica.
pub(super) fn unready_pool(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.waited_for(&[Budget::NodeReady]).then_some(())?;
    let machines = inquiry.all::<AgentMachine>();
    let pool = inquiry.all::<NodePool>().into_iter().find(|pool| inquiry.awaits(*pool))?;
    let key = format!("{}/{}", pool.namespace(), pool.name());
    let ready =
        machines.iter().filter(|machine| machine.annotation(NODE_POOL_KEY) == Some(&key) && machine.status.ready);
    (ready.count() == pool.spec.replicas as usize).then(|| {
        let (name, status) = (pool.name(), &pool.status);
        let evidence = format!(
            "every AgentMachine of NodePool {name} is ready, and the pool counts {} of {} replicas, with {}",
            status.replicas,
            pool.spec.replicas,
            complaints(&status.conditions)
        );
        Diagnosis::of(Cause::PoolNotReady, evidence)
    })
}

/// The conditions that are False for some reason other than that a feature is switched off.
fn complaints(conditions: &Conditions) -> String {
    let is_normal = |reason: &str| reason == "AsExpected" || reason.ends_with("NotConfigured");
    let unmet = conditions.0.iter().filter(|condition| condition.status == "False" && !is_normal(&condition.reason));
    let unmet: Vec<_> = unmet.map(ToString::to_string).collect();
    if unmet.is_empty() { "no condition that reports a problem".into() } else { unmet.join("; ") }
}
