//! A model of the HyperShift operator, for the Agent and KubeVirt platforms. A hosted cluster's API server is real.
//!
//! Follows openshift/hypershift `3ee96155`, `hypershift-operator/controllers/{hostedcluster,nodepool}`. Deleting a
//! HostedCluster deletes its NodePools and its Cluster, and then the control plane's namespace with all that it holds.

pub(crate) mod apiserver;
mod auto_repair;
mod cluster_status;
mod cluster_version;
pub(crate) mod control_plane;
mod hosted_cluster;
pub(crate) mod ignition_server;
mod in_place;
mod kubelet;
mod kubevirt_platform;
mod machine_config_daemon;
mod node_pool;
mod pool_status;
mod release;
mod rollout;
mod workloads;

use anyhow::Result;
use bootproof_harness::api::builtin::{Deployment, Namespace, Secret};
use bootproof_harness::api::capi::{Cluster, Machine, MachineSet};
use bootproof_harness::api::hypershift::{HostedCluster, HostedControlPlane, NODE_POOL_KEY, control_plane_namespace};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::runtime::Task;
use crate::runtime::controller::{Model, names};

const FINALIZER: &str = "hypershift.openshift.io/finalizer";
/// The annotation that gives the namespace and name of an object's HostedCluster.
const CLUSTER_ANNOTATION: &str = "hypershift.openshift.io/cluster";
/// A Machine's label that begins with this is a label for its Node.
const NODE_LABEL_PREFIX: &str = "managed.hypershift.openshift.io.";
const IGNITION_CA_SECRET: &str = "ignition-server-ca-cert";
const API_PORT: i32 = 6443;

pub(crate) async fn run(task: Task) -> Result<()> {
    let clusters = Model::new(&task)
        .watches::<HostedControlPlane>(is_in_control_plane)
        .watches::<Cluster>(is_in_control_plane)
        .watches::<Deployment>(|cluster, server| {
            server.name_any() == "ignition-server" && is_in_control_plane(cluster, server)
        })
        .watches::<Namespace>(|cluster, namespace| namespace.metadata.name == Some(namespace_of(cluster)))
        .run(task.clone(), hosted_cluster::reconcile);
    let pools = Model::new(&task)
        .watches::<HostedCluster>(|pool, cluster| names(pool, "/spec/clusterName", cluster))
        .watches::<MachineSet>(is_of_pool)
        .watches::<Machine>(is_of_pool)
        .watches::<Secret>(is_of_pool)
        .run(task.clone(), node_pool::reconcile);
    let _image = kubevirt_platform::serve_image(&task).await?;
    task.set_ready();
    tokio::try_join!(clusters, pools).map(drop)
}

fn place(object: &DynamicObject) -> (&str, &str) {
    (object.metadata.namespace.as_deref().unwrap_or_default(), object.metadata.name.as_deref().unwrap_or_default())
}

fn namespace_of(cluster: &DynamicObject) -> String {
    let (namespace, name) = place(cluster);
    control_plane_namespace(namespace, name)
}

fn is_in_control_plane(cluster: &DynamicObject, object: &DynamicObject) -> bool {
    object.metadata.namespace == Some(namespace_of(cluster))
}

fn is_of_pool(pool: &DynamicObject, object: &DynamicObject) -> bool {
    object.annotations().get(NODE_POOL_KEY).and_then(|key| key.split_once('/')) == Some(place(pool))
}

/// How a HostedControlPlane publishes one of its services.
fn publishing<'a>(control_plane: &'a Value, service: &str) -> &'a Value {
    let mut services = control_plane["spec"]["services"].as_array().into_iter().flatten();
    services.find(|entry| entry["service"] == service).map_or(&Value::Null, |entry| &entry["servicePublishingStrategy"])
}

/// The OpenShift version with which a release image's tag begins, or else the version that the models follow.
pub(crate) fn release_version(image: &str) -> &str {
    let tag = image.split('@').next().and_then(|name| name.rsplit(':').next());
    let version = tag.and_then(|tag| tag.split('-').next()).unwrap_or_default();
    let is_version = version.split('.').map(|number| number.parse::<u32>().is_ok()).eq([true; 3]);
    if is_version { version } else { crate::options::RELEASE }
}

/// The architecture with which a release image's tag ends, by its name in Kubernetes. A `multi` release has none.
pub(crate) fn release_architecture(image: &str) -> Option<&'static str> {
    match image.rsplit('-').next() {
        Some("multi") => None,
        Some("ppc64le") => Some("ppc64le"),
        Some("s390x") => Some("s390x"),
        Some("aarch64") => Some("arm64"),
        _ => Some("amd64"),
    }
}
