//! The set-up case that finds out which Redfish features the cluster's BMC lacks. It installs only a namespace.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::json;

use super::{Install, Installer};
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::install::part::Part;
use crate::{Context, Outcome};

pub(super) struct BmcGaps;

#[async_trait]
impl Installer for BmcGaps {
    fn name(&self) -> &'static str {
        "bmc-gaps"
    }

    fn dependencies(&self, _: &Config) -> Vec<Install> {
        vec![Install::Kubevirtbmc]
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        let values = json!({"namespace": config.probe.namespace});
        Ok(vec![Part::from_template("create the probe's namespace", manifests::NAMESPACE, &values)?])
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(false)
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        crate::bmc_gaps::probe(cx).await
    }

    fn is_ours(&self) -> bool {
        true
    }

    fn case(&self) -> String {
        "probe BMC".into()
    }
}
