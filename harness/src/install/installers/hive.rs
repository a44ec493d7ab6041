//! Hive, whose CRDs the community operator of assisted-service needs.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::json;

use super::{Install, Installer};
use crate::Outcome;
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::install::olm::Package;
use crate::install::part::Part;
use crate::install::rollout;

pub(super) struct Hive;

#[async_trait]
impl Installer for Hive {
    fn name(&self) -> &'static str {
        "hive"
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        let package = Package::new(&config.install.hive, "hive-operator", "hive").in_community_catalog();
        let values = json!({"namespace": package.namespace});
        Ok(vec![
            Part::Operator(package),
            Part::from_template("create the HiveConfig", manifests::HIVE_CONFIG, &values)?,
        ])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        // Look for Hive's Deployment, since its CRDs stay after an uninstall.
        Ok(rollout::find(kube, &["hive-operator"]).await?.is_some() || Install::Assisted.is_present(kube).await?)
    }
}
