//! A model of the Cluster API agent provider.
//!
//! Follows openshift/cluster-api-provider-agent `79696ce0`, `controllers/`. It takes the first Agent that fits and
//! silently skips those that are not approved. A shortage of Agents waits for ever.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{
    Agent, AgentClusterInstall, ClusterDeployment, MACHINE_LABEL, MACHINE_NAMESPACE_ANNOTATION,
};
use bootproof_harness::api::builtin::{Node, Secret, node_provider_id, secret_text};
use bootproof_harness::api::capi::{AgentCluster, AgentMachine, Machine};
use bootproof_harness::api::hypershift::HostedControlPlane;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{HOOK_PREFIX, KUBECONFIG_SECRET};
use crate::Fault;
use crate::controller::{Action, Model, done, names, same_name, same_namespace};
use crate::node::Task;
use crate::objects::{amend, conditions, ensure, hold, let_go, object, owned_by, set_status};

const FINALIZER: &str = "agentmachine.agent-install.openshift.io/deprovision";
const CLUSTER_FINALIZER: &str = "agentclustercapi-provider.agent-install.openshift.io/deprovision";

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    let clusters = Model::within(&task, task.namespace())
        .also::<HostedControlPlane>(same_name)
        .run(task.clone(), reconcile_cluster);
    let machines = Model::within(&task, task.namespace())
        .also::<Agent>(may_want)
        .also::<AgentCluster>(same_namespace)
        .also::<Machine>(|infra, machine| names(machine, "/spec/infrastructureRef/name", infra))
        .run(task.clone(), reconcile_machine);
    task.set_ready();
    tokio::try_join!(clusters, machines).map(drop)
}

/// Whether the Agent is this AgentMachine's, or could become so.
fn may_want(machine: &DynamicObject, agent: &DynamicObject) -> bool {
    match machine.data["status"]["agentRef"]["name"].as_str() {
        Some(own) => agent.metadata.name.as_deref() == Some(own),
        None => taken_by(agent).is_none_or(|taker| machine.metadata.name.as_deref() == Some(taker)),
    }
}

fn taken_by(agent: &DynamicObject) -> Option<&str> {
    agent.metadata.labels.as_ref()?.get(MACHINE_LABEL).map(String::as_str)
}

async fn reconcile_cluster(task: Task, cluster: AgentCluster) -> Result<Action> {
    let (kube, namespace, name) = (&task.kube, cluster.namespace(), cluster.name());
    if cluster.is_deleting() {
        return let_go(kube, &cluster, CLUSTER_FINALIZER).await.and_then(|()| done());
    }
    if hold(kube, &cluster, CLUSTER_FINALIZER).await? {
        return done();
    }
    let Some(control_plane) = kube.get::<HostedControlPlane>(namespace, name).await? else { return done() };
    let Some(kubeconfig) = &control_plane.status.kube_config else { return done() };
    let deployment = json!({"spec": {
        "installed": true,
        "baseDomain": control_plane.spec.dns.base_domain,
        "clusterName": name,
        "platform": {"agentBareMetal": {"agentSelector": {}}},
        "clusterMetadata": {"clusterID": cluster.uid(), "infraID": name, "adminKubeconfigSecretRef": {"name": kubeconfig.name}},
    }});
    ensure::<ClusterDeployment>(kube, owned_by(&cluster, object::<ClusterDeployment>(namespace, name, deployment)))
        .await?;
    let install = json!({"spec": {"clusterDeploymentRef": {"name": name}, "networking": {"userManagedNetworking": true}, "provisionRequirements": {"controlPlaneAgents": 3}}});
    ensure::<AgentClusterInstall>(kube, owned_by(&cluster, object::<AgentClusterInstall>(namespace, name, install)))
        .await?;
    set_status(
        kube,
        &cluster,
        json!({"ready": true, "clusterDeploymentReference": {"name": name, "namespace": namespace}}),
    )
    .await?;
    done()
}

async fn reconcile_machine(task: Task, infra: AgentMachine) -> Result<Action> {
    let (kube, hook) = (&task.kube, format!("{HOOK_PREFIX}agentmachine"));
    if infra.is_deleting() {
        return let_go(kube, &infra, FINALIZER).await.and_then(|()| done());
    }
    let owner = infra.metadata.owner_references.iter().flatten().find(|owner| owner.kind == Machine::RESOURCE.kind);
    let Some(machine) = kube.get::<Machine>(infra.namespace(), owner.map_or("", |owner| &owner.name)).await? else {
        return done();
    };
    let is_its_own = |agent: &DynamicObject| {
        taken_by(agent) == Some(infra.name())
            || infra.status.agent_ref.as_ref().is_some_and(|own| agent.metadata.name.as_ref() == Some(&own.name))
    };
    let own = kube.select::<Agent>(task.env("AGENT_NAMESPACE"), is_its_own).await?;
    let own = own.first();
    if machine.is_deleting() {
        if machine.status.conditions.reason("Deleting") == "WaitingForPreTerminateHook"
            && unbind(&task, &infra, own).await?
            && !task.has(Fault::MachineHookStuck)
        {
            amend(kube, &machine, json!({"metadata": {"annotations": {hook: null}}})).await?;
        }
        return done();
    }
    if hold(kube, &infra, FINALIZER).await?
        || amend(kube, &machine, json!({"metadata": {"annotations": {hook: ""}}})).await?
    {
        return done();
    }
    match own {
        Some(agent) => follow(&task, &infra, agent).await?,
        None if task.has(Fault::LateAgentIgnored) && infra.status.conditions.is_false("AgentReserved") => {}
        None => reserve(&task, &infra, &machine).await?,
    }
    done()
}

async fn reserve(task: &Task, infra: &AgentMachine, machine: &Machine) -> Result<()> {
    // Upstream binds one at a time. These run side by side, and would all want the first Agent.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let selector = &infra.spec.agent_label_selector;
    let may_fit = |agent: &DynamicObject| {
        taken_by(agent).is_none()
            && (selector.matches(kube::ResourceExt::labels(agent)) || task.has(Fault::SelectorIgnored))
    };
    let agents = task.kube.select::<Agent>(task.env("AGENT_NAMESPACE"), may_fit).await?;
    let Some(cluster) = task
        .kube
        .select::<AgentCluster>(infra.namespace(), |_| true)
        .await?
        .into_iter()
        .find(|cluster| cluster.status.ready)
    else {
        return Ok(());
    };
    let fits = |agent: &&Agent| {
        let conditions = &agent.status.conditions;
        (agent.spec.approved || task.has(Fault::UnapprovedAgentBound))
            && !(task.has(Fault::EmptySelectorMatchesNone) && infra.spec.agent_label_selector == Default::default())
            && conditions.is_true("Validated")
            && conditions.is_true("Connected")
            && conditions.is_false("Bound")
    };
    let Some(agent) = agents.iter().find(fits) else {
        let states = [
            ("AgentReserved", false, "NoSuitableAgents", ""),
            ("Installed", false, "AgentNotYetFound", "Agent not yet reserved"),
            ("Ready", false, "IssuesReported", ""),
        ];
        return set_status(
            &task.kube,
            infra,
            json!({"ready": false, "conditions": conditions(&infra.status.conditions, states)}),
        )
        .await;
    };
    let deployment = &cluster.status.cluster_deployment_reference;
    let token = token_secret(task, machine).await?;
    let mut binding = json!({
        "metadata": {"labels": {MACHINE_LABEL: infra.name()}, "annotations": {MACHINE_NAMESPACE_ANNOTATION: infra.namespace()}},
        "spec": {"clusterDeploymentName": {"name": deployment.name, "namespace": deployment.namespace}, "machineConfigPool": "ignition"},
    });
    binding["spec"]["ignitionEndpointTokenReference"] = json!({"namespace": token.namespace(), "name": token.name()});
    // It conflicts if another AgentMachine got there first.
    amend(&task.kube, agent, binding).await.map(drop)
}

/// Copies the bearer token out of the Machine's bootstrap data.
async fn token_secret(task: &Task, machine: &Machine) -> Result<Secret> {
    let name = machine.json["spec"]["bootstrap"]["dataSecretName"].as_str().unwrap_or_default();
    let bootstrap =
        task.kube.get::<Secret>(machine.namespace(), name).await?.and_then(|secret| secret_text(&secret, "value"));
    let ignition: Value = serde_json::from_str(&bootstrap.unwrap_or_default())?;
    let bearer = ignition["ignition"]["config"]["merge"][0]["httpHeaders"][0]["value"].as_str().unwrap_or_default();
    let data = json!({"stringData": {"ignition-token": bearer.trim_start_matches("Bearer ")}});
    ensure(&task.kube, object::<Secret>(machine.namespace(), &format!("agent-{name}"), data)).await
}

async fn follow(task: &Task, infra: &AgentMachine, agent: &Agent) -> Result<()> {
    let (provider_id, is_installed) =
        (format!("agent://{}", agent.name()), agent.status.conditions.is_true("Installed"));
    if amend(&task.kube, infra, json!({"spec": {"providerID": provider_id}})).await? {
        return Ok(());
    }
    if is_installed
        && !task.has(Fault::ProviderIdMissing)
        && let Some(hosted) = task.hosted(task.namespace(), KUBECONFIG_SECRET).await?
        && hosted.get::<Node>("", agent.hostname()).await?.is_some_and(|node| node_provider_id(&node).is_empty())
    {
        hosted.patch::<Node>("", agent.hostname(), json!({"spec": {"providerID": provider_id}})).await?;
    }
    let states = [
        ("Ready", is_installed, if is_installed { "InfoReported" } else { "IssuesReported" }, ""),
        ("AgentReserved", true, "AgentReserved", ""),
        ("Installed", is_installed, if is_installed { "AgentConditionTrue" } else { "InstallationInProgress" }, ""),
    ];
    let status = json!({
        "ready": is_installed,
        "agentRef": {"name": agent.name(), "namespace": agent.namespace()},
        "addresses": [{"type": "InternalDNS", "address": agent.hostname()}],
        "conditions": conditions(&infra.status.conditions, states),
    });
    set_status(&task.kube, infra, status).await
}

/// Undoes the binding. Returns whether the Machine may go, which is before the Agent can be used again.
async fn unbind(task: &Task, infra: &AgentMachine, agent: Option<&Agent>) -> Result<bool> {
    let Some(agent) = agent else { return Ok(true) };
    if agent.label(MACHINE_LABEL) == Some(infra.name()) {
        let metadata = json!({"labels": {MACHINE_LABEL: null}, "annotations": {MACHINE_NAMESPACE_ANNOTATION: null}});
        let mut spec =
            json!({"clusterDeploymentName": null, "machineConfigPool": null, "ignitionEndpointTokenReference": null});
        if task.has(Fault::ReleasedAgentDirty) {
            spec = json!({"clusterDeploymentName": null});
        }
        amend(&task.kube, agent, json!({"metadata": metadata, "spec": spec})).await?;
        return Ok(infra.status.agent_ref.is_none());
    }
    Ok(agent.label(MACHINE_LABEL).is_some()
        || agent.state().ends_with("-unbound")
        || matches!(agent.state(), "unbinding-pending-user-action" | "error"))
}
