//! The Operator Lifecycle Manager, version 0.

use super::{Conditions, Named, Nothing};

kinds! {
    CatalogSource(CatalogSpec, CatalogStatus) = "operators.coreos.com"/"v1alpha1"
        "CatalogSource" "catalogsources" Namespaced Subresource ["catsrc"];
    OperatorGroup(OperatorGroupSpec, Nothing) = "operators.coreos.com"/"v1"
        "OperatorGroup" "operatorgroups" Namespaced Subresource ["og"];
    Subscription(SubscriptionSpec, SubscriptionStatus) = "operators.coreos.com"/"v1alpha1"
        "Subscription" "subscriptions" Namespaced Subresource ["sub"];
    InstallPlan(InstallPlanSpec, InstallPlanStatus) = "operators.coreos.com"/"v1alpha1"
        "InstallPlan" "installplans" Namespaced Subresource ["ip"];
    ClusterServiceVersion(CsvSpec, CsvStatus) = "operators.coreos.com"/"v1alpha1"
        "ClusterServiceVersion" "clusterserviceversions" Namespaced Subresource ["csv"];
}

fields! {
    CatalogSpec { image: String }
    CatalogStatus { connection_state: ConnectionState }
    ConnectionState { last_observed_state: String }
    OperatorGroupSpec { target_namespaces: Vec<String> }
    SubscriptionSpec {
        name: String,
        channel: String,
        source: String,
        source_namespace: String,
        #[serde(rename = "startingCSV")] starting_csv: String,
        install_plan_approval: String,
    }
    SubscriptionStatus {
        state: String,
        #[serde(rename = "currentCSV")] current_csv: String,
        #[serde(rename = "installedCSV")] installed_csv: String,
        install_plan_ref: Option<Named>,
        conditions: Conditions,
    }
    InstallPlanSpec { approved: bool, cluster_service_version_names: Vec<String> }
    InstallPlanStatus { phase: String, conditions: Conditions }
    CsvSpec { version: String }
    CsvStatus { phase: String, reason: String, message: String }
}
