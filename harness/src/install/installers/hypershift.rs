//! HyperShift's operator.

use async_trait::async_trait;

use super::{Install, Installer, is_openshift, kind_addons};
use crate::api::builtin::Deployment;
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;
use crate::install::rollout;
use crate::install::sources::record_version;
use crate::{Component, Context, Need, Outcome};

pub(super) struct Hypershift;

#[async_trait]
impl Installer for Hypershift {
    fn name(&self) -> &'static str {
        "hypershift"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        matches!(need, Need::Hosts | Need::Agents | Need::KubevirtPlatform)
    }

    fn dependencies(&self, config: &Config) -> Vec<Install> {
        let engine = is_openshift(config.install.from.hypershift).then_some(Install::Mce);
        engine.into_iter().chain(kind_addons::if_needed(config)).collect()
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        // On OpenShift an add-on of the multicluster engine installs HyperShift, some time after the engine is available.
        Ok(if is_openshift(config.install.from.hypershift) {
            Vec::new()
        } else {
            vec![Part::Bundle(Bundle::Hypershift)]
        })
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(operator_version(kube).await?.is_some())
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        let version = rollout::await_deployment(cx, "hypershift", "operator").await?;
        record_version(cx, Component::Hypershift, &version)?;
        record_version(cx, Component::CapiAgent, &provider_version(&version))
    }

    fn components(&self) -> &'static [Component] {
        &[Component::Hypershift, Component::CapiAgent]
    }

    async fn running_version(&self, kube: &Kube, component: Component) -> Result<Option<String>, ApiError> {
        let version = operator_version(kube).await?;
        Ok(if component == Component::CapiAgent { version.as_deref().map(provider_version) } else { version })
    }
}

async fn operator_version(kube: &Kube) -> Result<Option<String>, ApiError> {
    Ok(kube.get::<Deployment>("hypershift", "operator").await?.as_ref().map(rollout::image_version))
}

/// The version to report for the agent provider. It has no Deployment until there is a hosted cluster, and HyperShift
/// chooses its image.
fn provider_version(hypershift: &str) -> String {
    format!("with hypershift {hypershift}")
}
