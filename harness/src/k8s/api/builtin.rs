//! Kubernetes' own kinds.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
pub use k8s_openapi::api::apps::v1::Deployment;
pub use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
pub use k8s_openapi::api::core::v1::{
    ConfigMap, Event, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service,
};
pub use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::{Kind, ObjectMeta, Resource, Scope, StatusWrite};

macro_rules! builtin {
    ($($name:ident $scope:ident),*) => {
        /// Each of Kubernetes' own kinds that bootproof has a type for.
        pub(crate) const RESOURCES: &[&Resource] = &[$(<$name as Kind>::RESOURCE),*];
    $(
        impl Kind for $name {
            const RESOURCE: &'static Resource = &Resource {
                group: <$name as k8s_openapi::Resource>::GROUP,
                version: <$name as k8s_openapi::Resource>::VERSION,
                kind: <$name as k8s_openapi::Resource>::KIND,
                plural: <$name as k8s_openapi::Resource>::URL_PATH_SEGMENT,
                scope: Scope::$scope,
                status: StatusWrite::Subresource,
            };

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn from_json(json: &Arc<serde_json::Value>) -> serde_json::Result<Self> {
                Self::deserialize(&**json)
            }
        }
    )*};
}

builtin!(
    ConfigMap Namespaced, Deployment Namespaced, Event Namespaced, Namespace Cluster, Node Cluster,
    PersistentVolume Cluster, PersistentVolumeClaim Namespaced, Pod Namespaced, Secret Namespaced, Service Namespaced,
    StorageClass Cluster, CertificateSigningRequest Cluster
);

/// One key of a Secret, as text.
pub fn secret_text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}

pub fn pod_phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub fn pod_is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    !pod.is_deleting() && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// The status of every container, sidecars included.
pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten())
}

/// Whether an approver has accepted the request.
pub fn csr_is_approved(request: &CertificateSigningRequest) -> bool {
    let mut conditions = request.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Approved" && condition.status == "True")
}

/// Whether the request has the common name of that Node's kubelet.
pub fn csr_is_for_node(request: &CertificateSigningRequest, node: &str) -> bool {
    let text = String::from_utf8_lossy(&request.spec.request.0);
    let encoded: String = text.lines().filter(|line| !line.starts_with("-----")).collect();
    // DER puts a string's length before it, so one Node's name cannot pass for the start of another's.
    let name = format!("system:node:{node}");
    let wanted = [&[name.len() as u8], name.as_bytes()].concat();
    let der = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    der.windows(wanted.len()).any(|bytes| bytes == wanted)
}

pub fn node_is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn node_boot_id(node: &Node) -> &str {
    node.status.as_ref().and_then(|status| status.node_info.as_ref()).map_or("", |info| &info.boot_id)
}

pub fn node_internal_addresses(node: &Node) -> Vec<&str> {
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    addresses.filter(|address| address.type_ == "InternalIP").map(|address| address.address.as_str()).collect()
}

/// The node that a pod is bound to, or the empty string.
pub fn pod_node(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

/// The resource requests of each container in the unfinished `pods` on the node.
pub(crate) fn requests_on<'a>(node: &'a Node, pods: &'a [Pod]) -> impl Iterator<Item = &'a BTreeMap<String, Quantity>> {
    let on_it = pods.iter().filter(|pod| pod_node(pod) == node.name());
    let running = on_it.filter(|pod| !matches!(pod_phase(pod), "Succeeded" | "Failed"));
    let containers = running.flat_map(|pod| pod.spec.iter().flat_map(|spec| &spec.containers));
    containers.filter_map(|container| container.resources.as_ref()?.requests.as_ref())
}

pub fn load_balancer_address(service: &Service) -> Option<&str> {
    service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?.ip.as_deref()
}

pub fn node_provider_id(node: &Node) -> &str {
    node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default()
}

/// Whether every replica runs the current template and is available.
pub fn deployment_is_rolled_out(deployment: &Deployment) -> bool {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    deployment.status.as_ref().is_some_and(|status| {
        status.observed_generation >= Some(deployment.generation())
            && [status.replicas, status.updated_replicas, status.available_replicas] == [Some(wanted); 3]
    })
}

/// Whether a claim is unbound and has no class, so that no provisioner will ever look at it.
pub(crate) fn claim_lacks_class(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.storage_class_name.is_none() && spec.volume_name.is_none())
}

/// The namespace and name of the claim that a volume was made for.
pub fn volume_claim(volume: &PersistentVolume) -> Option<(&str, &str)> {
    let claim = volume.spec.as_ref()?.claim_ref.as_ref()?;
    Some((claim.namespace.as_deref()?, claim.name.as_deref()?))
}
