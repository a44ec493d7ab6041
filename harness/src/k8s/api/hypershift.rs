//! HyperShift.

use super::{Conditions, LabelSelector, Labels, Named};

/// On a Node, a label with its pool's name. On a Machine, an annotation with `namespace/name`.
pub const NODE_POOL_KEY: &str = "hypershift.openshift.io/nodePool";

/// The namespace that HyperShift makes for a hosted control plane.
pub fn control_plane_namespace(namespace: &str, cluster: &str) -> String {
    format!("{namespace}-{cluster}").replace('.', "-")
}

kinds! {
    HostedCluster(HostedClusterSpec, HostedClusterStatus) = "hypershift.openshift.io"/"v1beta1"
        "HostedCluster" "hostedclusters" Namespaced Subresource ["hc"];
    HostedControlPlane(HostedClusterSpec, ControlPlaneStatus) = "hypershift.openshift.io"/"v1beta1"
        "HostedControlPlane" "hostedcontrolplanes" Namespaced Subresource ["hcp"];
    NodePool(NodePoolSpec, NodePoolStatus) = "hypershift.openshift.io"/"v1beta1"
        "NodePool" "nodepools" Namespaced Subresource ["np"];
}

fields! {
    HostedClusterSpec {
        pull_secret: Named,
        dns: Dns,
        platform: ClusterPlatform,
        #[serde(rename = "infraID")] infra_id: String,
    }
    Dns { base_domain: String }
    ClusterPlatform { r#type: String, agent: ClusterAgentPlatform }
    ClusterAgentPlatform { agent_namespace: String }
    HostedClusterStatus { kubeconfig: Option<Named>, payload_arch: String, conditions: Conditions }
    ControlPlaneStatus { ready: bool, kube_config: Option<Named>, conditions: Conditions }

    NodePoolSpec { cluster_name: String, arch: String, replicas: u32, node_labels: Labels, platform: PoolPlatform }
    PoolPlatform { r#type: String, agent: PoolAgentPlatform }
    PoolAgentPlatform { agent_label_selector: LabelSelector }
    NodePoolStatus { replicas: u32, conditions: Conditions }
}
