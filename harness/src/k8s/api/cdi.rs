//! The Containerized Data Importer.

use std::collections::BTreeMap;

use super::quantity::Quantity;
use super::{Conditions, Nothing};

kinds! {
    DataVolume(DataVolumeSpec, DataVolumeStatus) = "cdi.kubevirt.io"/"v1beta1" "DataVolume" "datavolumes"
        Namespaced Subresource ["dv", "dvs"];
    Cdi(Nothing, CdiStatus) = "cdi.kubevirt.io"/"v1beta1" "CDI" "cdis" Cluster Inline [];
    CdiConfig(Nothing, CdiConfigStatus) = "cdi.kubevirt.io"/"v1beta1" "CDIConfig" "cdiconfigs" Cluster Inline [];
    StorageProfile(ClaimDefaults, StorageProfileStatus) = "cdi.kubevirt.io"/"v1beta1" "StorageProfile" "storageprofiles"
        Cluster Subresource [];
}

fields! {
    DataVolumeSpec { source: Source, pvc: Option<Claim>, storage: Option<Claim> }
    Source { http: Option<HttpSource>, blank: Option<Nothing> }
    HttpSource { url: String, cert_config_map: String }
    Claim { access_modes: Vec<String>, storage_class_name: Option<String>, resources: ClaimResources }
    ClaimResources { requests: BTreeMap<String, Quantity> }
    DataVolumeStatus { phase: String, progress: String, restart_count: u32, conditions: Conditions }
    CdiConfigStatus { default_pod_resource_requirements: Limits }
    Limits { limits: BTreeMap<String, Quantity> }
    ClaimDefaults { claim_property_sets: Vec<ClaimProperties> }
    ClaimProperties { access_modes: Vec<String> }
    StorageProfileStatus { storage_class: String, claim_property_sets: Vec<ClaimProperties> }
    CdiStatus { phase: String, observed_version: String, conditions: Conditions }
}

impl DataVolumeStatus {
    /// The importer's error. `Running` turns True on each new attempt, so check the DataVolume's earlier versions too.
    pub fn import_error(&self) -> Option<&str> {
        let running = self.conditions.get("Running").filter(|running| running.status == "False")?;
        matches!(running.reason.as_str(), "Error" | "ImagePullFailed" | "Unschedulable" | "OOMKilled")
            .then_some(&running.message)
    }
}
