//! The multicluster engine (MCE), which brings assisted-service and HyperShift to OpenShift.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::json;

use super::{Install, Installer};
use crate::api::platform::MultiClusterEngine;
use crate::assert::{equal, not_yet, stuck};
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::install::any;
use crate::install::olm::Package;
use crate::install::part::Part;
use crate::timeline::View;
use crate::{Budget, Context, Outcome};

pub(super) struct Mce;

#[async_trait]
impl Installer for Mce {
    fn name(&self) -> &'static str {
        "mce"
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        let package = package(config);
        let values = json!({"namespace": package.namespace, "placement": config.site.placement()});
        let engine = Part::from_template("create the MultiClusterEngine", manifests::MULTICLUSTER_ENGINE, &values)?;
        Ok(vec![Part::Operator(package), engine])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(any::<MultiClusterEngine>(kube).await?.is_some()
            || (Install::Assisted.is_present(kube).await? && Install::Hypershift.is_present(kube).await?))
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        if any::<MultiClusterEngine>(cx.kube()).await?.is_none() {
            return Ok(());
        }
        cx.watch::<MultiClusterEngine>("").await?;
        let available = |view: &View| {
            let status = &view
                .list::<MultiClusterEngine>("")
                .pop()
                .ok_or_else(|| not_yet("a MultiClusterEngine", "none"))?
                .status;
            if status.phase != "Available" {
                let behind = status.components.iter().filter(|component| component.status != "True");
                let behind: Vec<_> =
                    behind.map(|component| format!("{} {}", component.name, component.message)).collect();
                let saw = format!("{:?}; waiting on: {}", status.phase, behind.join(", "));
                return Err(if status.phase == "Error" {
                    stuck("phase Available", saw)
                } else {
                    not_yet("phase Available", saw)
                });
            }
            equal("version", &status.desired_version, &status.current_version)
        };
        cx.until("the MultiClusterEngine is available", Budget::OperandReady, available).await
    }
}

pub(crate) fn package(config: &Config) -> Package {
    Package::new(&config.install.mce, "multicluster-engine", "multicluster-engine")
}
