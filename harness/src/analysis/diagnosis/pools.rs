//! Why a pool took the wrong Agent, or none.

use super::inquiry::Inquiry;
use super::{Cause, Diagnosis};
use crate::api::assisted::{Agent, AgentState, BMH_LABEL, MACHINE_LABEL};
use crate::api::capi::{AgentMachine, Machine};
use crate::api::hypershift::{NODE_POOL_KEY, NodePool};
use crate::api::metal3::BareMetalHost;
use crate::api::{Kind, Labels};
use crate::{Budget, Component};

const MOST_AGENTS_QUOTED: usize = 5;

/// Finds an Agent that should not have been bound. Each Agent is checked as it was when it was bound, since its labels
/// may have changed later.
pub(super) fn wrong_binding(inquiry: &Inquiry) -> Option<Diagnosis> {
    let machines = inquiry.all::<AgentMachine>();
    inquiry.all::<Agent>().into_iter().find_map(|agent| {
        let machine = machines.iter().find(|machine| agent.label(MACHINE_LABEL) == Some(machine.name()))?;
        let versions = inquiry.versions::<Agent>(agent.namespace(), agent.name());
        let (_, then) = versions
            .into_iter()
            .find(|(_, then)| then.label(MACHINE_LABEL) == Some(machine.name()))
            .filter(|(seq, _)| *seq > inquiry.start)?;
        let (took, selector) = (
            format!("AgentMachine {} took the Agent of {}", machine.name(), agent.hostname()),
            &machine.spec.agent_label_selector,
        );
        if !then.spec.approved {
            return Some(Diagnosis::of(Cause::UnapprovedAgentBound, format!("{took}, which was not approved")));
        }
        let evidence = || {
            format!(
                "{took}, which had {}, with the selector {}",
                values(&selector.match_labels, then.labels()),
                values(&selector.match_labels, &selector.match_labels)
            )
        };
        (!selector.matches(then.labels())).then(|| Diagnosis::of(Cause::SelectorIgnored, evidence()))
    })
}

pub(super) fn missing_binding(inquiry: &Inquiry) -> Option<Diagnosis> {
    inquiry.waited_for(&[Budget::Binding, Budget::Install]).then_some(())?;
    let free: Vec<_> = inquiry
        .all::<Agent>()
        .into_iter()
        .filter(|agent| agent.parsed_state() == AgentState::KnownUnbound && agent.label(MACHINE_LABEL).is_none())
        .collect();
    let waiting = inquiry
        .all::<AgentMachine>()
        .into_iter()
        .filter(|machine| machine.status.conditions.reason("AgentReserved") == "NoSuitableAgents");
    waiting
        .filter(|machine| !machine.is_deleting() && !is_of_concurrent_case(inquiry, machine))
        .find_map(|machine| why_waiting(inquiry, machine, &free))
        .or_else(|| short_of_machines(inquiry))
}

fn is_of_concurrent_case(inquiry: &Inquiry, machine: &AgentMachine) -> bool {
    let owner = inquiry.all::<Machine>().into_iter().find(|owner| owner.spec.infrastructure_ref.name == machine.name());
    let pool = owner.and_then(|owner| owner.annotation(NODE_POOL_KEY)?.split_once('/'));
    pool.is_some_and(|(_, pool)| inquiry.is_pool_of_concurrent_case(pool))
}

fn why_waiting(inquiry: &Inquiry, machine: &AgentMachine, free: &[&Agent]) -> Option<Diagnosis> {
    let (selector, says) =
        (&machine.spec.agent_label_selector, format!("AgentMachine {} says NoSuitableAgents", machine.name()));
    let matching: Vec<_> = free.iter().filter(|agent| selector.matches(agent.labels())).collect();
    if let Some(agent) = matching.iter().find(|agent| agent.spec.approved) {
        let evidence =
            format!("{says}, although the Agent of {} matches, is approved and is known-unbound", agent.hostname());
        return Some(Diagnosis::of(Cause::AgentNotBound, evidence).blaming(Component::CapiAgent));
    }
    // Ignore an AgentMachine that is older than the failed step, since the scenario may want it to stay unbound.
    inquiry
        .versions::<AgentMachine>(machine.namespace(), machine.name())
        .first()
        .filter(|(seq, _)| *seq > inquiry.since())?;
    if let Some(agent) = matching.first() {
        return Some(Diagnosis::of(
            Cause::AgentNotApproved,
            format!("{says}, and the Agent of {}, which matches, is not approved", agent.hostname()),
        ));
    }
    let wanted = &selector.match_labels;
    let have: Vec<_> = free
        .iter()
        .take(MOST_AGENTS_QUOTED)
        .map(|agent| format!("{} has {}", agent.hostname(), values(wanted, agent.labels())))
        .collect();
    let evidence =
        format!("{says} for {}; of the {} free Agents, {}", values(wanted, wanted), free.len(), have.join("; "));
    let was_not_copied = |agent: &&Agent| {
        let host = inquiry.get::<BareMetalHost>(agent.namespace(), agent.label(BMH_LABEL).unwrap_or_default());
        let annotated = |key: &String| host?.annotation(&format!("bmac.agent-install.openshift.io.agent-label.{key}"));
        wanted.keys().any(|key| annotated(key).is_some_and(|value| agent.label(key) != Some(value)))
    };
    Some(Diagnosis::of(Cause::AgentLabelsMismatch, evidence).blaming(if free.iter().any(was_not_copied) {
        Component::Assisted
    } else {
        Component::Configuration
    }))
}

fn short_of_machines(inquiry: &Inquiry) -> Option<Diagnosis> {
    let machines = inquiry.all::<Machine>();
    let matters = |pool: &&NodePool| !pool.is_deleting() && !inquiry.is_pool_of_concurrent_case(pool.name());
    inquiry.all::<NodePool>().into_iter().filter(matters).find_map(|pool| {
        let key = format!("{}/{}", pool.namespace(), pool.name());
        let count = machines
            .iter()
            .filter(|machine| machine.annotation(NODE_POOL_KEY) == Some(&key) && !machine.is_deleting())
            .count();
        let unmet: String = pool
            .status
            .conditions
            .0
            .iter()
            .filter(|condition| condition.status == "False" && !condition.message.is_empty())
            .map(|condition| format!("; {condition}"))
            .collect();
        (count != pool.spec.replicas as usize).then(|| {
            Diagnosis::of(
                Cause::PoolNotScaled,
                format!("NodePool {} has {} replicas and {count} Machines{unmet}", pool.name(), pool.spec.replicas),
            )
        })
    })
}

/// What `labels` has for each of the selector's keys.
fn values(selector: &Labels, labels: &Labels) -> String {
    let describe = |key| labels.get(key).map_or_else(|| format!("no {key}"), |value| format!("{key}={value}"));
    format!("[{}]", selector.keys().map(describe).collect::<Vec<_>>().join(", "))
}
