//! Chooses the objects to diagnose, and says what each is waiting for.

use serde_json::Value;

use super::hosts::Hosts;
use crate::Budget;
use crate::api::assisted::AgentState;
use crate::api::definitions;
use crate::timeline::{self, Key};
use crate::trace::{is_ready, key, list, text};

/// The kinds that a user creates and then waits for, in the order of the set-up.
const WATCHED: &[&str] = &[
    "Subscription",
    "HyperConverged",
    "MultiClusterEngine",
    "AgentServiceConfig",
    "InfraEnv",
    "HostedCluster",
    "VirtualMachine",
    "VirtualMachineBMC",
    "BareMetalHost",
    "Agent",
    "NodePool",
];

pub(super) struct Subject {
    pub(super) key: Key,
    /// The budget of the step in which a run would wait for the object.
    pub(super) budget: Budget,
    /// What should happen next.
    pub(super) next: &'static str,
    pub(super) host: Option<timeline::Subject>,
    /// Whether the object looks done. It is then diagnosed only if something that it depends on has an error.
    pub(super) is_finished: bool,
}

pub(super) fn choose(hosts: &Hosts, wanted: Option<&str>, namespace: Option<&str>) -> Result<Vec<Subject>, String> {
    let in_scope = || {
        hosts
            .objects
            .keys()
            .filter(|key| namespace.is_none_or(|namespace| key.namespace == namespace || key.namespace.is_empty()))
    };
    let place = namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
    let Some(wanted) = wanted else {
        let watched: Vec<_> = WATCHED.iter().flat_map(|kind| in_scope().filter(move |key| key.kind == *kind)).collect();
        if watched.iter().all(|key| namespace.is_some_and(|namespace| key.namespace != namespace)) {
            return Err(format!(
                "there is no object of KubeVirt, Metal3, assisted-service, HyperShift or OLM{place}: \
                 check the cluster and the namespace"
            ));
        }
        return Ok(watched.into_iter().filter(|key| !is_at_rest(hosts, key)).map(|key| subject(hosts, key)).collect());
    };
    let (kind, name) =
        wanted.split_once('/').ok_or_else(|| format!("write {wanted} as KIND/NAME, such as bmh/{wanted}"))?;
    match in_scope().filter(|key| key.name == name && is_called(&key.kind, kind)).collect::<Vec<_>>()[..] {
        [] => Err(format!("there is no {wanted}{place}: check the kind, the name and the namespace")),
        [found] => Ok(vec![Subject { is_finished: is_finished(hosts, found), ..subject(hosts, found) }]),
        ref several => {
            let namespaces: Vec<_> = several.iter().map(|key| key.namespace.as_str()).collect();
            Err(format!("{wanted} is in the namespaces {}: choose one with `--namespace`", namespaces.join(", ")))
        }
    }
}

/// Whether kubectl would take `word` for that kind.
fn is_called(kind: &str, word: &str) -> bool {
    let word = word.split('.').next().unwrap_or(word).to_lowercase();
    let (lower, mut known) = (kind.to_lowercase(), definitions().filter(|definition| definition.resource.kind == kind));
    [lower.as_str(), &format!("{lower}s")].contains(&word.as_str())
        || known.any(|definition| definition.resource.plural == word || definition.short_names.contains(&word.as_str()))
        || (kind, word.as_str()) == ("PersistentVolumeClaim", "pvc")
}

/// Whether an object that the user has named looks done. A host is done only once it is installed.
fn is_finished(hosts: &Hosts, own: &Key) -> bool {
    is_at_rest(hosts, own)
        && (hosts.host_of(own).is_none() || hosts.agent_of(own).is_some_and(|it| is_ready("Agent", it)))
}

/// Whether the object is expected to stay as it is until someone acts.
fn is_at_rest(hosts: &Hosts, own: &Key) -> bool {
    let object = &hosts.objects[own];
    let is_done = |agent: &Value| {
        is_ready("Agent", agent)
            || (agent["spec"]["approved"] == true
                && text(agent, "/status/debugInfo/state") == AgentState::KnownUnbound.as_str())
    };
    let has =
        |name, status| list(object, "/status/conditions").iter().any(|it| it["type"] == name && it["status"] == status);
    object["metadata"]["deletionTimestamp"].is_null()
        && !has("Degraded", "True")
        && match own.kind.as_str() {
            "Agent" => is_done(object),
            "BareMetalHost" if !text(object, "/status/errorMessage").is_empty() => false,
            // A host's Agent is diagnosed separately. A host that is off, or has no InfraEnv, is not meant to get an
            // Agent.
            "BareMetalHost" => {
                hosts.agent_of(own).is_some()
                    || object["spec"]["online"] == false
                    || object["metadata"]["labels"][crate::api::assisted::INFRA_ENV_LABEL].is_null()
            }
            "VirtualMachine" => {
                is_ready(&own.kind, object) || matches!(text(object, "/status/printableStatus"), "Stopped" | "Paused")
            }
            "Subscription" => {
                let csv = hosts.objects.get(&key(
                    "ClusterServiceVersion",
                    &own.namespace,
                    text(object, "/status/installedCSV"),
                ));
                let has_failed = ["ResolutionFailed", "InstallPlanFailed", "BundleUnpackFailed"]
                    .into_iter()
                    .any(|name| has(name, "True"));
                // A must-gather may lack the CSV.
                let is_current =
                    object["status"]["state"] == "AtLatestKnown" && object["status"]["installedCSV"].is_string();
                csv.map_or(is_current, |csv| is_ready("ClusterServiceVersion", csv)) && !has_failed
            }
            "AgentServiceConfig" => has("DeploymentsHealthy", "True") && !has("ReconcileCompleted", "False"),
            "NodePool" if object["spec"]["replicas"] == 0 => true,
            kind => is_ready(kind, object),
        }
}

fn subject(hosts: &Hosts, own: &Key) -> Subject {
    let (object, host) = (&hosts.objects[own], hosts.host_of(own));
    let (budget, next) = match (own.kind.as_str(), &host) {
        _ if object["metadata"]["deletionTimestamp"].is_string() => (Budget::Removal, "its removal"),
        (_, Some(host)) => {
            let vm = hosts.objects.get(&key("VirtualMachine", &host.namespace, &host.vm));
            match hosts.agent_of(own) {
                _ if vm.is_some_and(|vm| {
                    !is_ready("VirtualMachine", vm) && text(vm, "/status/printableStatus") != "Stopped"
                }) =>
                {
                    (Budget::FirstBoot, "a VMI that runs")
                }
                Some(agent) if agent["spec"]["clusterDeploymentName"].is_object() => {
                    (Budget::Install, "an installed Agent")
                }
                Some(_) => (Budget::Discovery, "an approved Agent"),
                None => (Budget::Discovery, "an Agent with its MAC, if it is meant to be a host"),
            }
        }
        ("NodePool", _) => (Budget::Binding, "a Ready Node for each replica"),
        ("HostedCluster", _) => (Budget::ControlPlane, "an available control plane"),
        ("InfraEnv", _) => (Budget::DiscoveryImage, "a discovery ISO"),
        ("DataVolume", _) => (Budget::Import, "a finished import"),
        ("VirtualMachineBMC", _) => (Budget::BmcReady, "a BMC that is ready"),
        ("Subscription" | "InstallPlan" | "ClusterServiceVersion", _) => {
            (Budget::OperatorInstall, "a CSV that has succeeded")
        }
        _ => (Budget::OperandReady, "that it is ready"),
    };
    Subject { key: own.clone(), budget, next, host, is_finished: false }
}
