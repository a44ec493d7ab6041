//! Removes a run's objects in stages, in an order that lets each operator finish its finalizers.
//!
//! The objects are found by the run's id, so another process can remove them after a crash.

use futures::future::try_join_all;
use serde_json::Value;

use crate::api::assisted::{Agent, AgentState, InfraEnv};
use crate::api::bmc::VirtualMachineBmc;
use crate::api::builtin::{
    ConfigMap, Deployment, Namespace, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service,
};
use crate::api::capi::{AgentMachineTemplate, MachineHealthCheck, MachineSet};
use crate::api::cdi::{DataVolume, StorageProfile};
use crate::api::hypershift::{HostedCluster, NodePool, control_plane_namespace};
use crate::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use crate::api::metal3::BareMetalHost;
use crate::api::platform::ManagedCluster;
use crate::api::{self, Kind, Resource};
use crate::assert::{gone, not_yet, stuck};
use crate::budget::Budget;
use crate::client::ApiError;
use crate::fleet::{abandon, release_pools_and_wait};
use crate::names::RUN_LABEL;
use crate::timeline::View;
use crate::types::Cause;
use crate::util::renamed::renamed;
use crate::{Context, Outcome};

/// Runs every stage of the removal in order, and waits for each to end.
pub async fn delete_everything_and_wait(cx: &Context) -> Outcome {
    undo_scenario_files_and_wait(cx).await?;
    delete_node_pools_and_wait(cx).await?;
    delete_hosted_cluster_and_wait(cx).await?;
    delete_bare_metal_hosts_and_wait(cx).await?;
    delete_agents_and_wait(cx).await?;
    delete_virtual_machines_and_wait(cx).await?;
    delete_namespaces_and_wait(cx).await
}

/// Restores the objects that scenario files have changed, and deletes those that they have created.
pub async fn undo_scenario_files_and_wait(cx: &Context) -> Outcome {
    super::applied::take_back_and_wait(cx).await
}

/// Scales every pool to zero, waits for the Agents to be unbound, and deletes the pools.
pub async fn delete_node_pools_and_wait(cx: &Context) -> Outcome {
    let pools = names_of::<NodePool>(cx, &cx.names().clusters).await?;
    if pools.is_empty() {
        return Ok(());
    }
    let namespace = &cx.names().hosts;
    if names_of::<Agent>(cx, namespace).await?.is_empty() {
        return release_pools_and_wait(cx, &pools).await;
    }
    // An Agent pending user action counts as installing, and assisted-service refuses to unbind it for an hour.
    let waiting: Vec<_> = cx.look(|view| {
        let agents = view
            .list::<Agent>(namespace)
            .into_iter()
            .filter(|agent| agent.parsed_state() == AgentState::InstallingPendingUserAction);
        agents.map(|agent| agent.name().to_owned()).collect()
    });
    for agent in waiting {
        abandon(cx, &agent).await?;
    }
    release_pools_and_wait(cx, &pools).await
}

/// Deletes the ManagedCluster and the HostedCluster, and waits until neither needs the hosts any more.
pub async fn delete_hosted_cluster_and_wait(cx: &Context) -> Outcome {
    let names = cx.names();
    cx.stop_watching_hosted();
    // The multicluster engine detaches a cluster through its API server, so this comes first.
    let imported = names_of::<ManagedCluster>(cx, "").await?;
    delete_and_wait::<ManagedCluster>(cx, "", "the ManagedCluster is gone").await?;
    if request_deletion::<HostedCluster>(cx, &names.clusters).await? == 0 {
        return Ok(());
    }
    cx.watch::<Namespace>("").await?;
    // HyperShift deletes the control plane's namespace last. The last stage waits for it with the run's others.
    cx.until("the hosted control plane is gone", Budget::Removal, |view| {
        let needs_hosts = |cluster: &&HostedCluster| {
            view.get::<Namespace>("", &control_plane_namespace(&names.clusters, cluster.name()))
                .is_some_and(|namespace| !namespace.is_deleting())
        };
        gone(owned::<HostedCluster>(cx, view, &names.clusters).into_iter().filter(needs_hosts))
    })
    .await?;
    // The engine names a namespace after each cluster. A name from config lacks the run's id, so later stages would not
    // recognise the namespace: wait for it here.
    let unmarked: Vec<_> = imported.iter().filter(|name| !names.owns(name)).collect();
    if unmarked.is_empty() {
        return Ok(());
    }
    cx.until("the namespace of the ManagedCluster is gone", Budget::Removal, |view| {
        gone(unmarked.iter().filter_map(|name| view.get::<Namespace>("", name)))
    })
    .await
}

/// Deletes the BareMetalHosts while their BMCs still answer, since Metal3 powers each host off first.
pub async fn delete_bare_metal_hosts_and_wait(cx: &Context) -> Outcome {
    tokio::try_join!(
        delete_hosts_in(cx, &cx.names().hosts, "the"),
        delete_hosts_in(cx, &cx.config().probe.namespace, "the probe's")
    )
    .map(drop)
}

async fn delete_hosts_in(cx: &Context, namespace: &str, whose: &str) -> Outcome {
    if request_deletion::<BareMetalHost>(cx, namespace).await? == 0 {
        return Ok(());
    }
    cx.watch::<VirtualMachineBmc>(namespace).await?;
    cx.until(&format!("{whose} BareMetalHosts are gone"), Budget::Removal, |view| {
        let hosts = owned::<BareMetalHost>(cx, view, namespace);
        match hosts.iter().find(|host| view.get::<VirtualMachineBmc>(namespace, host.name()).is_none()) {
            Some(host) => Err(stuck(
                "no BareMetalHost",
                format!("{}, which Metal3 cannot power off: its BMC was deleted first", host.name()),
            )),
            None => gone(hosts),
        }
    })
    .await
}

/// Deletes the Agents, and then their InfraEnvs.
pub async fn delete_agents_and_wait(cx: &Context) -> Outcome {
    delete_and_wait::<Agent>(cx, &cx.names().hosts, "the Agents are gone").await?;
    delete_and_wait::<InfraEnv>(cx, &cx.names().hosts, "the InfraEnvs are gone").await
}

/// Deletes the BMCs, then the VMs, then their volumes, those of inserted media included.
pub async fn delete_virtual_machines_and_wait(cx: &Context) -> Outcome {
    tokio::try_join!(
        delete_vms_in(cx, &cx.names().hosts, "hosts'"),
        delete_vms_in(cx, &cx.config().probe.namespace, "probe's")
    )
    .map(drop)
}

async fn delete_vms_in(cx: &Context, namespace: &str, whose: &str) -> Outcome {
    delete_and_wait::<VirtualMachineBmc>(cx, namespace, &format!("the {whose} BMCs are gone")).await?;
    delete_and_wait::<VirtualMachine>(cx, namespace, &format!("the {whose} VMs are gone")).await?;
    // Kubernetes keeps a claim until the pod that uses it has gone.
    let [instances, volumes] = ["VMIs", "DataVolumes"].map(|kind| format!("the {whose} {kind} are gone"));
    tokio::try_join!(
        wait_until_gone::<VirtualMachineInstance>(cx, namespace, &instances),
        delete_and_wait::<DataVolume>(cx, namespace, &volumes)
    )?;
    wait_until_gone::<Pod>(cx, namespace, &format!("the {whose} pods are gone")).await?;
    wait_until_gone::<PersistentVolumeClaim>(cx, namespace, &format!("the {whose} claims are gone")).await
}

/// Deletes the run's namespaces, and its Secrets and ConfigMaps in the probe's namespace.
pub async fn delete_namespaces_and_wait(cx: &Context) -> Outcome {
    delete_and_wait::<Secret>(cx, &cx.config().probe.namespace, "the probe's Secrets are gone").await?;
    delete_and_wait::<ConfigMap>(cx, &cx.config().probe.namespace, "the claims on addresses are gone").await?;
    cx.stop_watching_secrets();
    // Delete only the namespaces that the run made. Operators must delete their own, or a leak would go unnoticed.
    for namespace in cx.kube().list::<Namespace>("", &format!("{RUN_LABEL}={}", cx.names().id)).await? {
        // The run makes a control plane's namespace to reserve an address, and may have ended before its HostedCluster.
        let is_reserved = namespace.label("bootproof.io/api-address").is_some() && !namespace.is_deleting();
        if is_reserved || [&cx.names().hosts, &cx.names().clusters].iter().any(|ours| *ours == namespace.name()) {
            cx.kube().delete::<Namespace>("", namespace.name()).await?;
        }
    }
    wait_until_gone::<HostedCluster>(cx, &cx.names().clusters, "the HostedCluster is gone").await?;
    wait_until_gone::<Namespace>(cx, "", "the namespaces are gone").await
}

/// Waits until fresh reads find nothing of the run. A PersistentVolume may outlast its claim by the grace period.
pub async fn wait_until_nothing_is_left(cx: &Context) -> Outcome {
    let attempt = || async {
        // PersistentVolumes are deleted last, so checking them first ends most tries after one list call.
        for (resources, cause) in
            [(vec![PersistentVolume::RESOURCE], Cause::LeakedVolume), (every_kind(), Cause::ObjectLeft)]
        {
            let left = left_of(cx, resources).await.map_err(|error| not_yet("a list of every kind", error))?;
            if !left.is_empty() {
                return Err(stuck("nothing of this run", left.join(", ")).because(cause));
            }
        }
        Ok(())
    };
    cx.poll("nothing of the run is left", Budget::Removal, attempt).await
}

/// Lists the objects that are left of the run: those with its id in their name, namespace, label or `claimRef`.
pub async fn leftovers(cx: &Context) -> Result<Vec<String>, ApiError> {
    left_of(cx, every_kind()).await
}

fn every_kind() -> Vec<&'static Resource> {
    let builtin = [Namespace::RESOURCE, PersistentVolume::RESOURCE, PersistentVolumeClaim::RESOURCE, Pod::RESOURCE];
    let builtin =
        builtin.into_iter().chain([Deployment::RESOURCE, Service::RESOURCE, Secret::RESOURCE, ConfigMap::RESOURCE]);
    // No object of these kinds can outlast the run's namespaces, so a user's role need not allow listing them.
    let left_out =
        [MachineSet::RESOURCE, MachineHealthCheck::RESOURCE, AgentMachineTemplate::RESOURCE, StorageProfile::RESOURCE];
    let custom = api::definitions().map(|definition| definition.resource);
    builtin.chain(custom.filter(|resource| left_out.iter().all(|other| other.kind != resource.kind))).collect()
}

async fn left_of(cx: &Context, resources: Vec<&'static Resource>) -> Result<Vec<String>, ApiError> {
    let left_of = async |resource: &'static Resource| {
        // List only the probe's namespace, since objects in the run's own namespaces are deleted with them.
        let items = match cx.kube().list_json(resource, &cx.config().probe.namespace, "").await {
            Err(error) if error.is_not_found() => Vec::new(),
            other => other?.0,
        };
        let is_ours = |item: &&Value| {
            let marks = [
                &item["metadata"]["name"],
                &item["metadata"]["labels"][RUN_LABEL],
                &item["spec"]["claimRef"]["namespace"],
                &item["spec"]["claimRef"]["name"],
            ];
            marks.into_iter().filter_map(Value::as_str).any(|mark| cx.names().owns(mark))
        };
        let describe =
            |item: &Value| format!("{} {}", resource.kind, item["metadata"]["name"].as_str().unwrap_or_default());
        Ok::<Vec<_>, ApiError>(items.iter().filter(is_ours).map(describe).collect())
    };

    Ok(try_join_all(resources.into_iter().map(left_of)).await?.concat())
}

fn owned<'a, K: Kind>(cx: &Context, view: &View<'a>, namespace: &str) -> Vec<&'a K> {
    view.list::<K>(namespace).into_iter().filter(|object| is_owned(cx, *object)).collect()
}

fn is_owned<K: Kind>(cx: &Context, object: &K) -> bool {
    [object.name(), object.namespace(), object.label(RUN_LABEL).unwrap_or_default()]
        .iter()
        .any(|mark| cx.names().owns(mark))
}

/// The names of the run's objects of a kind, by a fresh read. If there are any, the timeline has them too.
async fn names_of<K: Kind>(cx: &Context, namespace: &str) -> Outcome<Vec<String>> {
    // Only metadata is read, so that an object whose other fields have changed their type is still removed.
    let items = match cx.kube().list_json(K::RESOURCE, namespace, "").await {
        Err(error) if error.is_not_found() => Vec::new(),
        other => other?.0,
    };
    let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
    let marks = |meta: &Value| [&meta["name"], &meta["namespace"], &meta["labels"][RUN_LABEL]].map(text);
    let is_ours = |marks: &[String; 3]| marks.iter().any(|mark| cx.names().owns(mark));
    let names: Vec<_> =
        items.iter().map(|item| marks(&item["metadata"])).filter(is_ours).map(|[name, ..]| name).collect();
    if !names.is_empty() {
        cx.watch::<K>(namespace).await?;
        cx.catch_up::<K>(namespace).await?;
    }
    Ok(names)
}

async fn request_deletion<K: Kind>(cx: &Context, namespace: &str) -> Outcome<usize> {
    let names = names_of::<K>(cx, namespace).await?;
    Ok(try_join_all(names.iter().map(|name| cx.kube().delete::<K>(namespace, name))).await?.len())
}

async fn delete_and_wait<K: Kind>(cx: &Context, namespace: &str, goal: &str) -> Outcome {
    if request_deletion::<K>(cx, namespace).await? == 0 {
        return Ok(());
    }
    cx.until(goal, Budget::Removal, |view| gone(owned::<K>(cx, view, namespace))).await
}

async fn wait_until_gone<K: Kind>(cx: &Context, namespace: &str, goal: &str) -> Outcome {
    if names_of::<K>(cx, namespace).await?.is_empty() {
        return Ok(());
    }
    cx.until(goal, Budget::Removal, |view| gone(owned::<K>(cx, view, namespace))).await
}

renamed! {
    everything => delete_everything_and_wait, (cx: &Context) -> Outcome;
    node_pools => delete_node_pools_and_wait, (cx: &Context) -> Outcome;
    hosted_cluster => delete_hosted_cluster_and_wait, (cx: &Context) -> Outcome;
    bare_metal_hosts => delete_bare_metal_hosts_and_wait, (cx: &Context) -> Outcome;
    agents => delete_agents_and_wait, (cx: &Context) -> Outcome;
    virtual_machines => delete_virtual_machines_and_wait, (cx: &Context) -> Outcome;
    namespaces => delete_namespaces_and_wait, (cx: &Context) -> Outcome;
    nothing_is_left => wait_until_nothing_is_left, (cx: &Context) -> Outcome;
}
