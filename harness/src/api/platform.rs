//! OpenShift's ClusterOperators and the multicluster engine.

use super::{Conditions, Nothing, Status};

kinds! {
    ClusterOperator(Nothing, ClusterOperatorStatus) = "config.openshift.io"/"v1" "ClusterOperator" "clusteroperators" Cluster Subresource ["co"];
    MultiClusterEngine(EngineSpec, EngineStatus) = "multicluster.openshift.io"/"v1" "MultiClusterEngine" "multiclusterengines" Cluster Subresource ["mce"];
    ManagedCluster(ManagedClusterSpec, Status) = "cluster.open-cluster-management.io"/"v1" "ManagedCluster" "managedclusters" Cluster Subresource ["mcl"];
}

fields! {
    ClusterOperatorStatus { conditions: Conditions, versions: Vec<OperandVersion> }
    OperandVersion { name: String, version: String }
    ManagedClusterSpec { hub_accepts_client: bool }
    EngineSpec { target_namespace: String }
    EngineStatus { phase: String, current_version: String, desired_version: String, components: Vec<EngineComponent> }
    EngineComponent { name: String, status: String, message: String }
}

impl ClusterOperator {
    pub fn version(&self) -> Option<&str> {
        self.status.versions.iter().find(|entry| entry.name == "operator").map(|entry| entry.version.as_str())
    }
}
