//! HyperShift.

use super::{Conditions, LabelSelector, Labels, Named};

/// On a Node, a label with its pool's name. On a Machine, an annotation with `namespace/name`.
pub const NODE_POOL_KEY: &str = "hypershift.openshift.io/nodePool";

/// On a pod of a control plane, the release image that it belongs to.
pub const RELEASE_IMAGE_ANNOTATION: &str = "hypershift.openshift.io/release-image";
/// On a NodePool, how long a Node may be unready before auto-repair deletes its Machine.
pub const UNHEALTHY_TIMEOUT_ANNOTATION: &str = "hypershift.openshift.io/machine-health-check-timeout";
/// On a NodePool, how long a Machine may be without a Node before auto-repair deletes it.
pub const NODE_STARTUP_TIMEOUT_ANNOTATION: &str = "hypershift.openshift.io/machine-health-check-node-startup-timeout";

/// On a Node, the configuration that an upgrade in place wants it to have.
pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
/// On a Node, the configuration that its machine-config daemon has applied.
pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
/// On a Node, the state of that daemon: `Working`, `Done` or `Degraded`.
pub const DAEMON_STATE: &str = "machineconfiguration.openshift.io/state";
/// On a Node, why that daemon is `Degraded`.
pub const DAEMON_REASON: &str = "machineconfiguration.openshift.io/reason";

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
    HostedClusterStatus {
        kubeconfig: Option<Named>,
        payload_arch: String,
        conditions: Conditions,
        version: ClusterVersionStatus,
    }
    ClusterVersionStatus { desired: Release, history: Vec<UpdateHistory> }
    Release { image: String, version: String }
    UpdateHistory { image: String, version: String, state: String }
    ControlPlaneStatus { ready: bool, kube_config: Option<Named>, conditions: Conditions }

    NodePoolSpec { cluster_name: String, arch: String, replicas: u32, node_labels: Labels, platform: PoolPlatform }
    PoolPlatform { r#type: String, agent: PoolAgentPlatform }
    PoolAgentPlatform { agent_label_selector: LabelSelector }
    NodePoolStatus { replicas: u32, conditions: Conditions, version: String }
}

impl HostedCluster {
    /// The release image in its spec.
    pub fn release_image(&self) -> &str {
        self.json["spec"]["release"]["image"].as_str().unwrap_or_default()
    }
}

impl NodePool {
    /// The release image in its spec.
    pub fn release_image(&self) -> &str {
        self.json["spec"]["release"]["image"].as_str().unwrap_or_default()
    }
}
