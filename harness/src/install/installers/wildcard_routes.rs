//! The setting that lets a KubeVirt hosted cluster's `*.apps` pass through the management cluster's router.

use async_trait::async_trait;
use serde_json::json;

use super::Installer;
use crate::api::platform::IngressController;
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::install::Change;
use crate::install::part::Part;
use crate::{Need, Outcome};

pub(super) struct WildcardRoutes;

#[async_trait]
impl Installer for WildcardRoutes {
    fn name(&self) -> &'static str {
        "wildcard-routes"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        need == Need::KubevirtPlatform
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok(Vec::new())
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(true)
    }

    async fn changes(&self, kube: &Kube, _: &Config) -> Result<Vec<Change>, ApiError> {
        let ingress = kube.get::<IngressController>("openshift-ingress-operator", "default").await?;
        let patch = json!({"spec": {"routeAdmission": {"wildcardPolicy": "WildcardsAllowed"}}});
        let refusing = ingress.filter(|ingress| ingress.spec.route_admission.wildcard_policy != "WildcardsAllowed");
        Ok(Vec::from_iter(refusing.map(|ingress| Change::new("allow wildcard Routes", &ingress, patch))))
    }
}
