//! A model of the Cluster API agent provider.
//!
//! Follows openshift/cluster-api-provider-agent `79696ce0`, `controllers/`. It takes the first Agent that fits and
//! silently skips Agents that are not approved. With too few Agents, an AgentMachine waits for ever.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, AgentState, MACHINE_LABEL, MACHINE_NAMESPACE_ANNOTATION};
use bootproof_harness::api::builtin::{Node, Secret, node_provider_id, secret_text};
use bootproof_harness::api::capi::{AGENT_MACHINE_FINALIZER as FINALIZER, AgentCluster, AgentMachine, Machine};
use bootproof_harness::api::hypershift::HostedControlPlane;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

use super::{BACKUP_LABEL, HOOK_PREFIX, KUBECONFIG_SECRET, agent_cluster, agent_namespace};
use crate::Fault;
use crate::models::states::{State, list};
use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, done, names, same_name, same_namespace};
use crate::runtime::objects::{ensure, object, patch_if_changed, remove_finalizer, set_status};

/// Each condition that an AgentMachine copies from its Agent, with the Agent's name for it.
const COPIED: [(&str, &str); 4] = [
    ("AgentSpecSynced", "SpecSynced"),
    ("AgentValidated", "Validated"),
    ("AgentRequirementsMet", "RequirementsMet"),
    ("Installed", "Installed"),
];

pub(crate) async fn run(task: Task) -> Result<()> {
    let clusters = Model::within(&task, task.namespace())
        .watches::<HostedControlPlane>(same_name)
        .run(task.clone(), agent_cluster::reconcile);
    let machines = Model::within(&task, task.namespace())
        .watches::<Agent>(may_want)
        .watches::<AgentCluster>(same_namespace)
        .watches::<Machine>(|infra, machine| names(machine, "/spec/infrastructureRef/name", infra))
        .run(task.clone(), reconcile);
    task.set_ready();
    tokio::try_join!(clusters, machines).map(drop)
}

/// Whether the Agent is bound to this AgentMachine, or could be.
fn may_want(machine: &DynamicObject, agent: &DynamicObject) -> bool {
    match machine.data["status"]["agentRef"]["name"].as_str() {
        Some(own) => agent.metadata.name.as_deref() == Some(own),
        None => taken_by(agent).is_none_or(|taker| machine.metadata.name.as_deref() == Some(taker)),
    }
}

fn taken_by(agent: &DynamicObject) -> Option<&str> {
    agent.metadata.labels.as_ref()?.get(MACHINE_LABEL).map(String::as_str)
}

async fn reconcile(task: Task, infra: AgentMachine) -> Result<Action> {
    let (kube, hook) = (&task.kube, format!("{HOOK_PREFIX}agentmachine"));
    if infra.is_deleting() {
        return remove_finalizer(kube, &infra, FINALIZER).await.and_then(|()| done());
    }
    let owner = infra.metadata.owner_references.iter().flatten().find(|owner| owner.kind == Machine::RESOURCE.kind);
    let Some(owner) = owner else {
        // Upstream gives this reason although it has not looked for an Agent yet.
        return report(&task, &infra, Err(State::new(false, "NoSuitableAgents"))).await.and_then(|()| done());
    };
    let Some(machine) = kube.get::<Machine>(infra.namespace(), &owner.name).await? else { return done() };
    let is_its_own = |agent: &DynamicObject| {
        taken_by(agent) == Some(infra.name())
            || infra.status.agent_ref.as_ref().is_some_and(|own| agent.metadata.name.as_ref() == Some(&own.name))
    };
    let own = kube.select::<Agent>(agent_namespace(&task), is_its_own).await?;
    let own = own.first();
    if machine.is_deleting() {
        if machine.status.conditions.reason("Deleting") == "WaitingForPreTerminateHook"
            && unbind(&task, &infra, own).await?
            && !task.has(Fault::MachineHookStuck)
        {
            patch_if_changed(kube, &machine, json!({"metadata": {"annotations": {hook: null}}})).await?;
            remove_finalizer(kube, &infra, FINALIZER).await?;
        }
        return done();
    }
    if patch_if_changed(kube, &machine, json!({"metadata": {"annotations": {hook: ""}}})).await? {
        return done();
    }
    // Upstream writes its finalizer together with the outcome of its first search.
    let mut patch = json!({"metadata": {"finalizers": [FINALIZER], "labels": {BACKUP_LABEL: "true"}}});
    let has_searched =
        !infra.finalizers().is_empty() && infra.status.conditions.reason("AgentReserved") == "NoSuitableAgents";
    let outcome = match own {
        Some(agent) => {
            patch["spec"] = json!({"providerID": format!("agent://{}", agent.name())});
            Ok(agent)
        }
        None if has_searched && task.has(Fault::LateAgentIgnored) => return done(),
        None => match reserve(&task, &infra, &machine).await? {
            Some(obstacle) => Err(obstacle),
            None => return done(),
        },
    };
    if !patch_if_changed(kube, &infra, patch).await? {
        report(&task, &infra, outcome).await?;
        set_provider_id(&task, &infra, own).await?;
    }
    done()
}

/// Binds an Agent to the AgentMachine. If it binds none, it returns the AgentReserved condition that says why.
async fn reserve(task: &Task, infra: &AgentMachine, machine: &Machine) -> Result<Option<State>> {
    // Upstream binds one Agent at a time. These reconciles run concurrently, and would all pick the first Agent.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let cluster = task.kube.select::<AgentCluster>(infra.namespace(), |_| true).await?.pop().unwrap_or_default();
    let deployment = &cluster.status.cluster_deployment_reference;
    if deployment.name.is_empty() {
        let message = format!("no cluster deployment reference on agentCluster {}", cluster.name());
        return Ok(Some(State::new(false, "AgentNotYetFound").saying(message)));
    }
    let selector = &infra.spec.agent_label_selector;
    let may_fit = |agent: &DynamicObject| {
        taken_by(agent).is_none()
            && (selector.matches(kube::ResourceExt::labels(agent)) || task.has(Fault::SelectorIgnored))
    };
    let fits = |agent: &Agent| {
        let conditions = &agent.status.conditions;
        (agent.spec.approved || task.has(Fault::UnapprovedAgentBound))
            && !(task.has(Fault::EmptySelectorMatchesNone) && *selector == Default::default())
            && conditions.is_true("Validated")
            && conditions.is_true("Connected")
            && conditions.is_false("Bound")
    };
    let Some(agent) = task.kube.select::<Agent>(agent_namespace(task), may_fit).await?.into_iter().find(fits) else {
        return Ok(Some(State::new(false, "NoSuitableAgents")));
    };
    let mut spec = ignition_settings(task, machine).await?;
    spec["clusterDeploymentName"] = json!({"name": deployment.name, "namespace": deployment.namespace});
    let annotations = json!({MACHINE_NAMESPACE_ANNOTATION: infra.namespace()});
    let metadata = json!({"labels": {MACHINE_LABEL: infra.name()}, "annotations": annotations});
    // The write conflicts if another AgentMachine got there first.
    patch_if_changed(&task.kube, &agent, json!({"metadata": metadata, "spec": spec})).await.map(|_| None)
}

/// The part of an Agent's spec that comes from the Machine's bootstrap data. The bearer token goes into a Secret.
async fn ignition_settings(task: &Task, machine: &Machine) -> Result<Value> {
    let (namespace, name) = (machine.namespace(), &machine.json["spec"]["bootstrap"]["dataSecretName"]);
    let name = name.as_str().unwrap_or_default();
    let bootstrap = task.kube.get::<Secret>(namespace, name).await?.and_then(|secret| secret_text(&secret, "value"));
    let ignition: Value = serde_json::from_str(&bootstrap.unwrap_or_default())?;
    let source = &ignition["ignition"]["config"]["merge"][0];
    let headers = source["httpHeaders"].as_array().into_iter().flatten();
    let mut headers: Map<_, _> =
        headers.filter_map(|header| Some((header["name"].as_str()?.to_owned(), header["value"].clone()))).collect();
    let bearer = headers.remove("Authorization").unwrap_or_default();
    let body = json!({
        "metadata": {"labels": {"agent-install.openshift.io/watch": "true", BACKUP_LABEL: "true"}},
        "stringData": {"ignition-token": bearer.as_str().unwrap_or_default().trim_start_matches("Bearer ")},
    });
    let token: Secret = ensure(&task.kube, object::<Secret>(namespace, &format!("agent-{name}"), body)).await?;
    Ok(json!({
        "machineConfigPool": source["source"].as_str().and_then(|url| url.rsplit('/').next()),
        "ignitionEndpointTokenReference": {"namespace": namespace, "name": token.name()},
        "ignitionEndpointHTTPHeaders": headers,
    }))
}

/// Writes the AgentMachine's status from its Agent, or from the reason that it has none. A ready AgentMachine is left
/// alone.
async fn report(task: &Task, infra: &AgentMachine, agent: Result<&Agent, State>) -> Result<()> {
    if infra.status.ready {
        return Ok(());
    }
    let copy = |name| match agent.as_ref().map(|agent| agent.status.conditions.get(name)) {
        Err(_) => State::new(false, "AgentNotYetFound").saying("Agent not yet reserved"),
        Ok(None) => State::new(false, "ConditionNotFound"),
        Ok(Some(condition)) if condition.status == "True" => State::new(true, "AgentConditionTrue"),
        Ok(Some(condition)) => State::new(false, &condition.reason).saying(&condition.message),
    };
    let mut states = vec![("AgentReserved", agent.clone().err().unwrap_or(State::new(true, "AgentReserved")))];
    states.extend(COPIED.map(|(name, original)| (name, copy(original))));
    let issues = states.iter().filter(|(_, state)| !state.is_true());
    let issues: Vec<_> = issues.map(|(name, state)| format!("* {name}: {}", state.reason)).collect();
    let ready = State::new(issues.is_empty(), if issues.is_empty() { "InfoReported" } else { "IssuesReported" });
    states.insert(0, ("Ready", ready.saying(issues.join("\n"))));
    // Upstream leaves most messages empty, and HyperShift's copy of this CRD refuses that.
    for (_, state) in states.iter_mut().filter(|(_, state)| state.message.is_empty()) {
        state.message = state.reason.clone();
    }
    let mut status = json!({"conditions": list(&infra.status.conditions, states)});
    if issues.is_empty() {
        status["ready"] = true.into();
    }
    if let Ok(agent) = agent {
        status["agentRef"] = json!({"name": agent.name(), "namespace": agent.namespace()});
        status["addresses"] = json!([{"type": "InternalDNS", "address": agent.hostname()}]);
    }
    set_status(&task.kube, infra, status).await
}

/// Gives the Node of a ready AgentMachine its provider id, by which Cluster API finds it.
async fn set_provider_id(task: &Task, infra: &AgentMachine, agent: Option<&Agent>) -> Result<()> {
    if let Some(agent) = agent.filter(|_| infra.status.ready && !task.has(Fault::ProviderIdMissing))
        && let Some(hosted) = task.hosted(task.namespace(), KUBECONFIG_SECRET).await?
        && hosted.get::<Node>("", agent.hostname()).await?.is_some_and(|node| node_provider_id(&node).is_empty())
    {
        hosted.patch::<Node>("", agent.hostname(), json!({"spec": {"providerID": infra.spec.provider_id}})).await?;
    }
    Ok(())
}

/// Unbinds the Agent. Returns whether the Machine's deletion may proceed, which is before the Agent is reusable.
async fn unbind(task: &Task, infra: &AgentMachine, agent: Option<&Agent>) -> Result<bool> {
    let Some(agent) = agent else { return Ok(true) };
    if agent.label(MACHINE_LABEL) == Some(infra.name()) {
        let metadata = json!({"labels": {MACHINE_LABEL: null}, "annotations": {MACHINE_NAMESPACE_ANNOTATION: null}});
        let mut spec = json!({"clusterDeploymentName": null});
        if !task.has(Fault::ReleasedAgentDirty) {
            for field in ["machineConfigPool", "ignitionEndpointTokenReference", "ignitionEndpointHTTPHeaders"] {
                spec[field] = Value::Null;
            }
        }
        patch_if_changed(&task.kube, agent, json!({"metadata": metadata, "spec": spec})).await?;
        return Ok(infra.status.agent_ref.is_none());
    }
    Ok(agent.label(MACHINE_LABEL).is_some()
        || agent.parsed_state().is_unbound()
        || matches!(agent.parsed_state(), AgentState::UnbindingPendingUserAction | AgentState::Error))
}
