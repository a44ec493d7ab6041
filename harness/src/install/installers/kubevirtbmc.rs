//! KubeVirtBMC, which gives a VM a Redfish BMC.

use async_trait::async_trait;

use super::{Install, Installer};
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;
use crate::install::rollout;
use crate::{Component, Context, Need, Outcome};

const DEPLOYMENTS: &[&str] = &["kubevirtbmc-controller-manager", "kubevirtbmc"];

pub(super) struct Kubevirtbmc;

#[async_trait]
impl Installer for Kubevirtbmc {
    fn name(&self) -> &'static str {
        "kubevirtbmc"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        matches!(need, Need::Bmc | Need::Hosts | Need::Metal3)
    }

    fn dependencies(&self, _: &Config) -> Vec<Install> {
        vec![Install::Virtualization, Install::CertManager]
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![Part::Bundle(Bundle::Kubevirtbmc)])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(rollout::find(kube, DEPLOYMENTS).await?.is_some())
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        rollout::await_component(cx, Component::Kubevirtbmc, DEPLOYMENTS).await
    }

    fn components(&self) -> &'static [Component] {
        &[Component::Kubevirtbmc]
    }

    async fn running_version(&self, kube: &Kube, _: Component) -> Result<Option<String>, ApiError> {
        rollout::version_of(kube, DEPLOYMENTS).await
    }
}
