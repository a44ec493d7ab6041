//! Cluster API and its agent provider.

use super::{Conditions, LabelSelector, Named, Nothing, Reference, Resource, Scope, Status, StatusWrite};

kinds! {
    Cluster(ClusterSpec, Status) = "cluster.x-k8s.io"/"v1beta2" "Cluster" "clusters" Namespaced Subresource ["cl"];
    Machine(MachineSpec, MachineStatus) = "cluster.x-k8s.io"/"v1beta2"
        "Machine" "machines" Namespaced Subresource ["ma"];
    MachineSet(MachineSetSpec, Status) = "cluster.x-k8s.io"/"v1beta2" "MachineSet" "machinesets"
        Namespaced Subresource ["ms"];
    MachineHealthCheck(MachineHealthCheckSpec, Status) = "cluster.x-k8s.io"/"v1beta2"
        "MachineHealthCheck" "machinehealthchecks" Namespaced Subresource ["mhc"];
    AgentMachineTemplate(AgentMachineTemplateSpec, Nothing) = "capi-provider.agent-install.openshift.io"/"v1beta1"
        "AgentMachineTemplate" "agentmachinetemplates" Namespaced Inline [];
    AgentCluster(Nothing, AgentClusterStatus) = "capi-provider.agent-install.openshift.io"/"v1beta1"
        "AgentCluster" "agentclusters" Namespaced Subresource [];
    AgentMachine(AgentMachineSpec, AgentMachineStatus) = "capi-provider.agent-install.openshift.io"/"v1beta1"
        "AgentMachine" "agentmachines" Namespaced Subresource [];
}

/// Machines as releases before Cluster API 1.11 serve them. The fields read here are the same.
pub const MACHINE_V1BETA1: &Resource = &Resource { version: "v1beta1", ..*<Machine as super::Kind>::RESOURCE };

/// The cluster of the KubeVirt provider. HyperShift installs its CRD only if it is to serve the KubeVirt platform.
pub const KUBEVIRT_CLUSTER: &Resource = &Resource {
    group: "infrastructure.cluster.x-k8s.io",
    version: "v1alpha1",
    kind: "KubevirtCluster",
    plural: "kubevirtclusters",
    scope: Scope::Namespaced,
    status: StatusWrite::Subresource,
};

/// The finalizer that the agent provider puts on an AgentMachine once a Machine owns it.
pub const AGENT_MACHINE_FINALIZER: &str = "agentmachine.agent-install.openshift.io/deprovision";

fields! {
    ClusterSpec { control_plane_ref: Named, infrastructure_ref: Named }
    MachineSpec { cluster_name: String, infrastructure_ref: Named, #[serde(rename = "providerID")] provider_id: String }
    MachineSetSpec { replicas: u32 }
    MachineHealthCheckSpec { selector: LabelSelector }
    AgentMachineTemplateSpec { template: Nothing }
    MachineStatus { phase: String, node_ref: Option<Named>, conditions: Conditions }
    AgentClusterStatus { ready: bool, cluster_deployment_reference: Reference }
    AgentMachineSpec { agent_label_selector: LabelSelector, #[serde(rename = "providerID")] provider_id: String }
    AgentMachineStatus { ready: bool, agent_ref: Option<Reference>, conditions: Conditions }
}
