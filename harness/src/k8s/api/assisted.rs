//! assisted-service and the Hive objects that it reads.

use std::collections::BTreeMap;

pub use super::agent_state::AgentState;
use super::{Conditions, LabelSelector, Labels, Named, Nothing, Reference, Status};

/// On an Agent or a BareMetalHost: the name of its InfraEnv.
pub const INFRA_ENV_LABEL: &str = "infraenvs.agent-install.openshift.io";
/// On an Agent: the name of its BareMetalHost.
pub const BMH_LABEL: &str = "agent-install.openshift.io/bmh";
/// On a bound Agent: the name of the AgentMachine that took it.
pub const MACHINE_LABEL: &str = "agentMachineRef";
/// On a bound Agent: the namespace of that AgentMachine.
pub const MACHINE_NAMESPACE_ANNOTATION: &str = "agentMachineRefNamespace";
/// On an Agent: the CPU architecture from its inventory.
pub const ARCHITECTURE_LABEL: &str = "inventory.agent-install.openshift.io/cpu-architecture";
/// On the AgentServiceConfig: a ConfigMap of environment for the service.
pub const OVERRIDES_ANNOTATION: &str = "unsupported.agent-install.openshift.io/assisted-service-configmap";

/// The checks that assisted-service reports and does not require for an install.
const ADVISORY_VALIDATIONS: [&str; 3] = ["ntp-synced", "mtu-valid", "release-domain-name-resolved-correctly"];

kinds! {
    AgentServiceConfig(Nothing, Status) = "agent-install.openshift.io"/"v1beta1"
        "AgentServiceConfig" "agentserviceconfigs" Cluster Subresource [];
    InfraEnv(InfraEnvSpec, InfraEnvStatus) = "agent-install.openshift.io"/"v1beta1"
        "InfraEnv" "infraenvs" Namespaced Subresource [];
    Agent(AgentSpec, AgentStatus) = "agent-install.openshift.io"/"v1beta1" "Agent" "agents" Namespaced Subresource [];
    NmStateConfig(NmStateSpec, Nothing) = "agent-install.openshift.io"/"v1beta1"
        "NMStateConfig" "nmstateconfigs" Namespaced Inline [];
    ClusterDeployment(ClusterDeploymentSpec, Nothing) = "hive.openshift.io"/"v1"
        "ClusterDeployment" "clusterdeployments" Namespaced Subresource ["cd"];
    AgentClusterInstall(Nothing, Nothing) = "extensions.hive.openshift.io"/"v1beta1"
        "AgentClusterInstall" "agentclusterinstalls" Namespaced Subresource ["aci"];
}

fields! {
    InfraEnvSpec {
        pull_secret_ref: Named,
        agent_labels: Labels,
        cluster_ref: Option<Reference>,
        cpu_architecture: String,
        nm_state_config_label_selector: LabelSelector,
    }
    InfraEnvStatus {
        #[serde(rename = "isoDownloadURL")] iso_download_url: String,
        created_time: String,
        debug_info: InfraEnvDebugInfo,
        conditions: Conditions,
    }

    AgentSpec {
        approved: bool,
        hostname: String,
        cluster_deployment_name: Option<Reference>,
        node_labels: Labels,
        machine_config_pool: String,
        ignition_endpoint_token_reference: Option<Reference>,
        #[serde(rename = "ignitionEndpointHTTPHeaders")] ignition_endpoint_http_headers: Labels,
        #[serde(rename = "installation_disk_id")] installation_disk_id: String,
    }
    AgentStatus {
        conditions: Conditions,
        debug_info: DebugInfo,
        progress: Progress,
        inventory: Inventory,
        #[serde(rename = "installation_disk_id")] installation_disk_id: String,
        validations_info: BTreeMap<String, Vec<Validation>>,
    }
    DebugInfo {
        state: String,
        state_info: String,
        #[serde(rename = "eventsURL")] events_url: String,
        #[serde(rename = "logsURL")] logs_url: String,
    }
    InfraEnvDebugInfo { #[serde(rename = "eventsURL")] events_url: String }
    Progress { current_stage: String }
    Inventory { hostname: String, cpu: InventoryCpu, disks: Vec<InventoryDisk>, interfaces: Vec<InventoryInterface> }
    InventoryCpu { architecture: String }
    InventoryDisk { id: String, path: String }
    InventoryInterface { mac_address: String, ip_v4_addresses: Vec<String>, ip_v6_addresses: Vec<String> }
    Validation { id: String, status: String, message: String }

    NmStateSpec { interfaces: Vec<NmStateInterface> }
    NmStateInterface { mac_address: String }
    ClusterDeploymentSpec { cluster_metadata: ClusterMetadata }
    ClusterMetadata { admin_kubeconfig_secret_ref: Named }
}

impl Agent {
    /// The state as the API spells it. To compare it, use [`Agent::parsed_state`].
    pub fn state(&self) -> &str {
        &self.status.debug_info.state
    }

    pub fn parsed_state(&self) -> AgentState {
        self.state().into()
    }

    pub fn has_mac(&self, mac: &str) -> bool {
        self.status.inventory.interfaces.iter().any(|interface| interface.mac_address.eq_ignore_ascii_case(mac))
    }

    pub fn has_booted_iso_again(&self) -> bool {
        self.parsed_state() == AgentState::InstallingPendingUserAction
            && self.status.debug_info.state_info.contains("booted the installation image")
    }

    /// The name that the Agent's Node gets.
    pub fn hostname(&self) -> &str {
        if self.spec.hostname.is_empty() { &self.status.inventory.hostname } else { &self.spec.hostname }
    }

    pub fn failed_validations(&self) -> impl Iterator<Item = &Validation> {
        self.status.validations_info.values().flatten().filter(|validation| validation.status == "failure")
    }

    /// The failed validations that block the install. The other validations are advisory.
    pub fn blocking_validations(&self) -> impl Iterator<Item = &Validation> {
        self.failed_validations().filter(|validation| !ADVISORY_VALIDATIONS.contains(&validation.id.as_str()))
    }
}
