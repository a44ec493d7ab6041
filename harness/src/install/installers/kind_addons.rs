//! What `kind.hostsNetwork` adds to a kind cluster: OpenShift's CRDs, the bridge plugin and an ingress controller.

use async_trait::async_trait;

use super::{Install, Installer};
use crate::Outcome;
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, ClusterKind, Config};
use crate::install::part::Part;

pub(super) struct KindAddons;

#[async_trait]
impl Installer for KindAddons {
    fn name(&self) -> &'static str {
        "kind-addons"
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok([Bundle::OpenshiftCrds, Bundle::BridgeCni, Bundle::Ingress].map(Part::Bundle).into())
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(false)
    }
}

/// This install, if the cluster is one that needs it.
pub(super) fn if_needed(config: &Config) -> Option<Install> {
    (config.kind.hosts_network && config.cluster == Some(ClusterKind::Kind)).then_some(Install::KindAddons)
}
