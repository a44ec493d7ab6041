//! Walks from the awaited objects to everything that they depend on.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::components::OPERATORS;
use super::fields::key;
use super::item::Item;
use super::links::{HOST, OPERATOR};
use crate::Component;
use crate::timeline::Key;

/// Kinds in order of dependency, from the top down. If two objects report errors, the lower one is more likely the
/// cause, and the higher one a symptom.
const LAYERS: &[&[&str]] = &[
    &["NodePool", "Subscription", "HyperConverged", "MultiClusterEngine"],
    &["MachineDeployment", "MachineSet", "InstallPlan"],
    &["Machine"],
    &["AgentMachine", "KubevirtMachine"],
    &["HostedCluster"],
    &["HostedControlPlane", "Agent", "ClusterDeployment"],
    &["BareMetalHost", "AgentClusterInstall", "ClusterServiceVersion"],
    &["VirtualMachine", "PreprovisioningImage", "KubeVirt", "CDI"],
    &["VirtualMachineInstance", "VirtualMachineBMC", "InfraEnv"],
    &["DataVolume", "CatalogSource", "AgentServiceConfig"],
    &["Deployment", "StatefulSet", "DaemonSet", "Job"],
    &["ReplicaSet"],
    &[OPERATOR],
    &["Pod"],
    &["PersistentVolumeClaim"],
    &["PersistentVolume", "Node"],
];
/// The kinds that make up one host.
const OF_A_HOST: &[&str] = &[HOST, "Agent", "BareMetalHost", "VirtualMachine", "VirtualMachineBMC"];
/// The kinds that many hosts share. The walk does not go from one host, through one of these, to other hosts.
const SHARED: &[&str] =
    &["NodePool", "HostedCluster", "HostedControlPlane", "Cluster", "ClusterDeployment", "InfraEnv"];

pub(super) struct Graph<'a> {
    items: HashMap<&'a Key, &'a Item>,
    parts: HashMap<&'a Key, Vec<&'a Item>>,
    events: HashMap<&'a Key, Vec<&'a Item>>,
}

/// An object that an awaited object depends on.
pub(super) struct Reached<'a> {
    pub(super) item: &'a Item,
    pub(super) path: Vec<Key>,
    pub(super) depth: usize,
    pub(super) component: Component,
    /// Whether this object is ready, or every path to it passes a ready object. Its errors then block nothing.
    pub(super) is_behind_ready: bool,
    pub(super) is_operator: bool,
}

/// A link that is still to be followed.
#[derive(Clone)]
struct Visit<'a> {
    key: &'a Key,
    path: Vec<Key>,
    depth: usize,
    component: Component,
    is_behind_ready: bool,
}

impl<'a> Graph<'a> {
    pub(super) fn new(items: &'a [Arc<Item>]) -> Self {
        let mut graph = Self { items: HashMap::new(), parts: HashMap::new(), events: HashMap::new() };
        for item in items {
            match &item.event_about {
                Some((about, _)) => graph.events.entry(about).or_default().push(item),
                None => drop(graph.items.insert(&item.key, item)),
            }
            item.part_of.iter().for_each(|whole| graph.parts.entry(whole).or_default().push(item));
        }
        graph
    }

    /// The Events about an object, except those about an earlier object of the same name.
    pub(super) fn events_about(&self, item: &'a Item) -> impl Iterator<Item = &'a Item> {
        let is_its_own =
            move |event: &&Item| event.event_about.iter().any(|(_, uid)| uid.is_empty() || *uid == item.uid);
        self.events.get(&item.key).into_iter().flatten().copied().filter(is_its_own)
    }

    pub(super) fn walk(&self, awaited: &'a [Key]) -> Vec<Reached<'a>> {
        let start =
            |key| Visit { key, path: Vec::new(), depth: 0, component: Component::Unknown, is_behind_ready: false };
        // Visit the dependencies of ready objects last, so that any other path to them takes precedence.
        let (mut first, mut last) = (awaited.iter().map(start).collect::<VecDeque<_>>(), VecDeque::new());
        let (mut seen, mut reached) = (HashSet::new(), Vec::new());
        while let Some(mut visit) = first.pop_front().or_else(|| last.pop_front()) {
            if !seen.insert(visit.key) {
                continue;
            }
            let (item, kind) = (self.items.get(visit.key).copied(), visit.key.kind.as_str());
            // An awaited object never counts as ready here, since the step may be waiting for something else on it.
            let is_ready = item.is_some_and(|item| item.is_ready) && !visit.path.is_empty();
            let was_behind_ready = visit.is_behind_ready;
            visit.is_behind_ready |= is_ready;
            if let Some(item) = item {
                visit.component = item.component.unwrap_or(visit.component);
                visit.depth = layer(kind).unwrap_or(visit.depth + 1);
                let Visit { path, depth, component, is_behind_ready, .. } = visit.clone();
                reached.push(Reached { item, path, depth, component, is_behind_ready, is_operator: false });
                visit.path.push(item.key.clone());
            }
            let is_of_a_host = |key: &Key| {
                OF_A_HOST.contains(&key.kind.as_str()) || key.kind.contains("Machine") || key.kind == "NodePool"
            };
            let is_shared = SHARED.contains(&kind) && visit.path.iter().rev().skip(item.iter().len()).any(is_of_a_host);
            let parts = self.parts.get(visit.key).into_iter().flatten().map(|part| &part.key);
            let parts = parts.filter(|part| kind != "Node" && !(is_shared && is_of_a_host(part)));
            for key in parts.chain(item.into_iter().flat_map(|item| &item.needs)) {
                let is_same_host = OF_A_HOST.contains(&kind) && OF_A_HOST.contains(&key.kind.as_str());
                let is_behind_ready = if is_same_host { was_behind_ready } else { visit.is_behind_ready };
                let next = Visit { key, is_behind_ready, ..visit.clone() };
                if is_behind_ready { last.push_back(next) } else { first.push_back(next) }
            }
        }
        let operators = self.operators_that_are_down(&reached);
        reached
            .retain(|one| !one.is_behind_ready || operators.iter().all(|operator| operator.item.key != one.item.key));
        reached.extend(operators);
        reached
    }

    /// The pods of each operator that has no ready pod, and that is responsible for an object that is not ready.
    fn operators_that_are_down(&self, reached: &[Reached<'a>]) -> Vec<Reached<'a>> {
        let (mut asked, mut down) = (HashSet::new(), Vec::new());
        for waiting in
            reached.iter().filter(|one| !one.is_behind_ready && !one.item.is_ready && one.item.key.kind != "Pod")
        {
            let names =
                OPERATORS.iter().filter(|(component, _)| *component == waiting.component).flat_map(|(_, names)| *names);
            let names = names.copied().chain((waiting.component == Component::Hypershift).then_some("operator-"));
            for group in
                names.flat_map(|name| ["", &waiting.item.key.namespace].map(|namespace| key(OPERATOR, namespace, name)))
            {
                let pods = self.parts.get(&group).map_or(&[][..], Vec::as_slice);
                if asked.insert(group) && !pods.iter().any(|pod| pod.is_ready) {
                    down.extend(pods.iter().map(|pod| Reached {
                        item: pod,
                        path: waiting.path.iter().chain([&waiting.item.key]).cloned().collect(),
                        depth: layer(OPERATOR).unwrap_or_default(),
                        component: waiting.component,
                        is_behind_ready: false,
                        is_operator: true,
                    }));
                }
            }
        }
        down
    }
}

fn layer(kind: &str) -> Option<usize> {
    LAYERS.iter().position(|kinds| kinds.contains(&kind))
}
