//! OpenShift's own kinds, Multus, MetalLB and the multicluster engine.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use super::{Conditions, Nothing, Status};

kinds! {
    ClusterOperator(Nothing, ClusterOperatorStatus) = "config.openshift.io"/"v1"
        "ClusterOperator" "clusteroperators" Cluster Subresource ["co"];
    MultiClusterEngine(EngineSpec, EngineStatus) = "multicluster.openshift.io"/"v1"
        "MultiClusterEngine" "multiclusterengines" Cluster Subresource ["mce"];
    NetworkAttachment(AttachmentSpec, Nothing) = "k8s.cni.cncf.io"/"v1"
        "NetworkAttachmentDefinition" "network-attachment-definitions" Namespaced Inline ["net-attach-def"];
    ManagedCluster(ManagedClusterSpec, Status) = "cluster.open-cluster-management.io"/"v1"
        "ManagedCluster" "managedclusters" Cluster Subresource ["mcl"];
    MirrorSet(MirrorSetSpec, Nothing) = "config.openshift.io"/"v1"
        "ImageDigestMirrorSet" "imagedigestmirrorsets" Cluster Subresource ["idms"];
    IngressController(IngressSpec, Nothing) = "operator.openshift.io"/"v1"
        "IngressController" "ingresscontrollers" Namespaced Subresource [];
    Route(RouteSpec, RouteStatus) = "route.openshift.io"/"v1" "Route" "routes" Namespaced Subresource [];
    AddressPool(AddressPoolSpec, Nothing) = "metallb.io"/"v1beta1"
        "IPAddressPool" "ipaddresspools" Namespaced Subresource [];
}

fields! {
    ClusterOperatorStatus { conditions: Conditions, versions: Vec<OperandVersion> }
    OperandVersion { name: String, version: String }
    ManagedClusterSpec { hub_accepts_client: bool }
    AttachmentSpec { config: String }
    MirrorSetSpec { image_digest_mirrors: Vec<Mirror> }
    Mirror { source: String, mirrors: Vec<String> }
    IngressSpec { route_admission: RouteAdmission }
    RouteAdmission { wildcard_policy: String }
    RouteSpec { host: String, wildcard_policy: String }
    RouteStatus { ingress: Vec<Status> }
    AddressPoolSpec { addresses: Vec<String> }
    EngineSpec { target_namespace: String }
    EngineStatus { phase: String, current_version: String, desired_version: String, components: Vec<EngineComponent> }
    EngineComponent { name: String, status: String, message: String }
}

impl ClusterOperator {
    pub fn version(&self) -> Option<&str> {
        self.status.versions.iter().find(|entry| entry.name == "operator").map(|entry| entry.version.as_str())
    }
}

/// The addresses of a CIDR or of `FIRST-LAST`, as an IPAddressPool lists them. Returns `None` unless they are IPv4.
pub fn ipv4_range(text: &str) -> Option<RangeInclusive<Ipv4Addr>> {
    let (first, last) = match text.split_once('-') {
        Some((first, last)) => (first.trim().parse().ok()?, last.trim().parse().ok()?),
        None => text.trim().parse::<ipnet::Ipv4Net>().ok().map(|subnet| (subnet.network(), subnet.broadcast()))?,
    };
    (first <= last).then_some(first..=last)
}

/// Whether two CIDRs or ranges have an IPv4 address in common.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    let ranges = ipv4_range(one).zip(ipv4_range(other));
    ranges.is_some_and(|(one, other)| one.start() <= other.end() && other.start() <= one.end())
}
