//! Creates and reads NodePools, and releases their Agents.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{ClusterSpec, Fleet, JOINED, agent_state, reclaim};
use crate::api::assisted::{Agent, AgentState, BMH_LABEL, MACHINE_LABEL};
use crate::api::capi::{AGENT_MACHINE_FINALIZER, AgentMachine, Machine};
use crate::api::hypershift::{NODE_POOL_KEY, NodePool, control_plane_namespace};
use crate::api::{Kind, Labels};
use crate::assert::{Check, condition, equal, exists, gone, not_yet};
use crate::budget::Budget;
use crate::names::SCENARIO_LABEL;
use crate::timeline::{Mark, View};
use crate::{Context, Outcome};

/// This label is `true` on a NodePool that the next scenario must remove before it can use the shared hosts.
const SHARED_HOSTS_LABEL: &str = "bootproof.io/shared-hosts";
/// On a NodePool: the number of the set of hosts that its scenario was given.
const HOST_SET_LABEL: &str = "bootproof.io/host-set";

/// Whose hosts a pool takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolOf {
    /// The run's shared hosts, which the next scenario reuses.
    SharedHosts,
    /// The scenario's own hosts. The pool stays until the run's teardown.
    OwnHosts,
}

/// A NodePool of one of the run's hosted clusters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pool {
    /// The NodePool's name, which begins with the scenario's name.
    pub name: String,
    namespace: String,
    agents_namespace: String,
    machines_namespace: String,
}

impl Pool {
    /// Creates a pool that selects Agents by `labels`, among those that carry this scenario's label.
    pub async fn create(
        cx: &Context,
        suffix: &str,
        replicas: usize,
        labels: &[(&str, &str)],
        of: PoolOf,
    ) -> Outcome<Self> {
        let labels: Vec<_> = labels.iter().copied().chain([(SCENARIO_LABEL, cx.name())]).collect();
        Self::create_in(cx, &ClusterSpec::shared(cx.config(), cx.names()), suffix, replicas, &labels, of).await
    }

    /// Creates a pool in any of the run's clusters, with exactly `labels` as its selector. No labels select any Agent.
    pub async fn create_in(
        cx: &Context,
        cluster: &ClusterSpec,
        suffix: &str,
        replicas: usize,
        labels: &[(&str, &str)],
        of: PoolOf,
    ) -> Outcome<Self> {
        let pool = Self::named(cx, &format!("{}-{suffix}", cx.name()), cluster.name());
        let selector: Labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let own_labels = json!({
            SHARED_HOSTS_LABEL: (of == PoolOf::SharedHosts).to_string(),
            HOST_SET_LABEL: cx.host_set().number().to_string(),
        });
        let objects = cx.objects().node_pool(cluster, &pool.name, replicas, own_labels, json!(selector))?;
        let before = cx.timeline().end();
        cx.create_objects(&format!("create NodePool {}", pool.name), objects).await?;
        cx.run.shared::<Fleet>().pools_created.lock().insert(pool.name.clone(), before);
        Ok(pool)
    }

    fn named(cx: &Context, name: &str, cluster: &str) -> Self {
        let names = cx.names();
        let machines_namespace = control_plane_namespace(&names.clusters, cluster);
        Self {
            name: name.to_owned(),
            namespace: names.clusters.clone(),
            agents_namespace: names.hosts.clone(),
            machines_namespace,
        }
    }

    /// The pools that earlier scenarios, or this one, have made of the run's shared hosts.
    pub fn of_shared_hosts(cx: &Context, view: &View) -> Vec<Self> {
        let set = cx.host_set().number().to_string();
        let takes_them = |pool: &&NodePool| {
            pool.label(SHARED_HOSTS_LABEL) == Some("true") && pool.label(HOST_SET_LABEL) == Some(&set)
        };
        let pools = view.list::<NodePool>(&cx.names().clusters).into_iter().filter(takes_them);
        pools.map(|pool| Self::named(cx, pool.name(), &pool.spec.cluster_name)).collect()
    }

    /// A mark from just before the pool was created. It is `None` once the pool has been scaled or edited, since its
    /// hosts may then have joined at any time.
    pub(super) fn created_after(&self, cx: &Context) -> Option<Mark> {
        cx.run.shared::<Fleet>().pools_created.lock().get(&self.name).copied()
    }

    /// Scales the pool to zero, waits until its Agents are unbound, and deletes the pool.
    pub async fn release_and_wait(self, cx: &Context) -> Outcome {
        release_pools_and_wait(cx, &[self.name]).await
    }

    /// The NodePool.
    pub fn object<'a>(&self, view: &View<'a>) -> Check<&'a NodePool> {
        exists(view.get(&self.namespace, &self.name), &self.name)
    }

    /// Sets the number of replicas.
    pub async fn scale(&self, cx: &Context, replicas: usize) -> Outcome {
        let goal = format!("scale NodePool {} to {replicas}", self.name);
        self.patch(cx, &goal, json!({"spec": {"replicas": replicas}})).await
    }

    /// Sets the release image, which starts an upgrade of the pool's Nodes.
    pub async fn set_release(&self, cx: &Context, image: &str) -> Outcome {
        let goal = format!("give NodePool {} the new release", self.name);
        self.patch(cx, &goal, json!({"spec": {"release": {"image": image}}})).await
    }

    pub(super) async fn patch(&self, cx: &Context, goal: &str, patch: Value) -> Outcome {
        cx.run.shared::<Fleet>().pools_created.lock().remove(&self.name);
        cx.act(goal, Budget::Api, cx.kube().patch::<NodePool>(&self.namespace, &self.name, patch)).await.map(drop)
    }

    /// The pool's Machines, found by annotation as HyperShift finds them.
    pub fn machines<'a>(&self, view: &View<'a>) -> Vec<&'a Machine> {
        view.is_about::<NodePool>(&self.namespace, &self.name);
        let key = format!("{}/{}", self.namespace, self.name);
        view.list::<Machine>(&self.machines_namespace)
            .into_iter()
            .filter(|machine| machine.annotation(NODE_POOL_KEY) == Some(&key))
            .collect()
    }

    /// The Agents that the pool's Machines have taken.
    pub fn agents<'a>(&self, view: &View<'a>) -> Vec<&'a Agent> {
        // A cluster on the KubeVirt platform needs no assisted-service.
        if !view.watches::<Agent>(&self.agents_namespace) {
            return Vec::new();
        }
        let machines = self.machines(view);
        let is_taken = |agent: &&Agent| {
            machines.iter().any(|machine| agent.label(MACHINE_LABEL) == Some(&machine.spec.infrastructure_ref.name))
        };
        view.list(&self.agents_namespace).into_iter().filter(is_taken).collect()
    }

    /// Met when one of the pool's Machines has looked for an Agent and found none. This reads the
    /// AgentMachine, since no other object reports that reliably.
    pub fn finds_no_agent(&self, view: &View) -> Check {
        let machines = self.machines(view).into_iter();
        let reasons: Vec<_> = machines
            .filter_map(|machine| {
                view.get::<AgentMachine>(&self.machines_namespace, &machine.spec.infrastructure_ref.name)
            })
            .map(|machine| {
                // The provider also says NoSuitableAgents before a Machine owns the AgentMachine, without looking.
                let has_looked = machine.finalizers().iter().any(|finalizer| finalizer == AGENT_MACHINE_FINALIZER);
                let answer = machine.status.conditions.get("AgentReserved").filter(|_| has_looked);
                answer.map_or("no answer yet".into(), ToString::to_string)
            })
            .collect();
        if reasons.iter().any(|reason| reason.contains("NoSuitableAgents")) {
            return Ok(());
        }
        Err(not_yet(
            "AgentReserved=False NoSuitableAgents",
            if reasons.is_empty() { "no Machine".into() } else { reasons.join("; ") },
        ))
    }

    /// Met when the NodePool's status has all its replicas, and its conditions say that they are ready and healthy.
    pub fn is_ready(&self, view: &View) -> Check {
        let pool = self.object(view)?;
        equal(&format!("NodePool {} with available replicas:", self.name), pool.spec.replicas, pool.status.replicas)?;
        ["Ready", "AllMachinesReady", "AllNodesHealthy"]
            .iter()
            .try_for_each(|name| condition(pool, &pool.status.conditions, name, true))
    }

    /// Met when the pool has no Machines. Otherwise the reason names what holds up each Machine's deletion.
    pub fn is_empty(&self, view: &View) -> Check {
        let describe = |machine: &&Machine| {
            let annotations = machine.metadata.annotations.iter().flat_map(|annotations| annotations.keys());
            let hooks = annotations
                .filter(|key| key.contains(".delete.hook.machine.cluster.x-k8s.io/"))
                .map(|hook| format!(", hook {hook}"));
            let deleting =
                machine.status.conditions.get("Deleting").map(|deleting| format!(", {deleting}")).unwrap_or_default();
            format!("{} is {}{deleting}{}", machine.name(), machine.status.phase, hooks.collect::<String>())
        };
        let left: Vec<_> = self.machines(view).iter().map(describe).collect();
        if left.is_empty() { Ok(()) } else { Err(not_yet(format!("no Machine of {}", self.name), left.join("; "))) }
    }
}

/// Scales pools to zero, waits until their Machines are gone and their Agents unbound, and deletes them.
pub(crate) async fn release_pools_and_wait(cx: &Context, names: &[String]) -> Outcome {
    let find = async |name: &String| {
        // The pool is read as JSON, so that it is removed even if one of its fields has changed its type.
        let path = format!("{}/{name}", NodePool::RESOURCE.path(&cx.names().clusters));
        let Some(object) = cx.kube().find_path(&path).await? else { return Ok(None) };
        let pool = Pool::named(cx, name, object["spec"]["clusterName"].as_str().unwrap_or_default());
        super::watch_machines(cx, &pool.machines_namespace).await?;
        Outcome::Ok(Some(pool))
    };
    let pools = try_join_all(names.iter().map(find)).await?.into_iter().flatten();
    // A host with no BareMetalHost is reclaimed by a pod in the hosted cluster, so release its pool first, while that
    // cluster still has its other Nodes.
    let is_reclaimed =
        |pool: &Pool| cx.look(|view| pool.agents(view).iter().any(|agent| agent.label(BMH_LABEL).is_none()));
    let (first, rest): (Vec<_>, Vec<_>) = pools.partition(is_reclaimed);
    for pools in [first, rest] {
        try_join_all(pools.iter().map(|pool| release_one_and_wait(cx, pool))).await?;
    }
    Ok(())
}

async fn release_one_and_wait(cx: &Context, pool: &Pool) -> Outcome {
    let name = &pool.name;
    let agents: Vec<_> = cx.look(|view| pool.agents(view).iter().map(|agent| agent.name().to_owned()).collect());
    pool.scale(cx, 0).await?;
    let goal = format!("NodePool {name} gives its Agents back");
    tokio::select! {
        given = cx.until(&goal, Budget::Removal, |view| agents_are_unbound(view, pool, &agents)) => given?,
        Err(failure) = reclaim::abandon_if_stalled(cx, &agents) => return Err(failure),
    }
    cx.kube().delete::<NodePool>(&pool.namespace, name).await?;
    cx.until(&format!("NodePool {name} is gone"), Budget::Removal, |view| {
        gone(view.get::<NodePool>(&pool.namespace, name))
    })
    .await
}

fn agents_are_unbound(view: &View, pool: &Pool, agents: &[String]) -> Check {
    // assisted-service does not unbind a host that is stuck in its install.
    let needs_user_action = |agent: &&Agent| agent.parsed_state() == AgentState::InstallingPendingUserAction;
    pool.agents(view)
        .into_iter()
        .filter(needs_user_action)
        .try_for_each(|agent| agent_state(agent, "unbound").map(drop))?;
    pool.is_empty(view)?;
    let mut agents = agents.iter().filter_map(|name| view.get::<Agent>(&pool.agents_namespace, name));
    // A Machine is deleted before its Agent is usable again, and the Agent's state lags behind its spec.
    match agents.find(|agent| agent.spec.cluster_deployment_name.is_some() || agent.state() == JOINED) {
        Some(agent) => {
            Err(not_yet("unbound Agents", format!("{} is still bound and {}", agent.hostname(), agent.state())))
        }
        None => Ok(()),
    }
}
