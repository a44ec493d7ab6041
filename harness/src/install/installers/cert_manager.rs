//! cert-manager, which issues the certificates of KubeVirtBMC, and of operators that are installed from manifests.

use async_trait::async_trait;

use super::{Install, Installer};
use crate::Outcome;
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;

pub(super) struct CertManager;

#[async_trait]
impl Installer for CertManager {
    fn name(&self) -> &'static str {
        "cert-manager"
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![Part::Bundle(Bundle::CertManager)])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        // A KubeVirtBMC that runs has its certificate from somewhere, and needs no cert-manager from us.
        Ok(kube.serves("cert-manager.io").await? || Install::Kubevirtbmc.is_present(kube).await?)
    }
}
