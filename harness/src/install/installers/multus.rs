//! Multus, which attaches VMs to the hosts' network. OpenShift has it already.

use async_trait::async_trait;

use super::{Installer, is_openshift};
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;
use crate::{Need, Outcome};

pub(super) struct Multus;

#[async_trait]
impl Installer for Multus {
    fn name(&self) -> &'static str {
        "multus"
    }

    fn is_needed_for(&self, need: Need, config: &Config) -> bool {
        let has_own_network = config.network.attachment.is_some() || config.network.bridge.is_some();
        need == Need::Hosts && has_own_network && !is_openshift(config.install.from.metal3)
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![Part::Bundle(Bundle::Multus)])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        kube.serves("k8s.cni.cncf.io").await
    }
}
