//! What a run would meet and what it would apply, without running: `doctor` and `render`.

use super::Runner;
use crate::client::Kube;
use crate::doctor::{self, Finding};
use crate::{Context, Failure, Outcome};

impl Runner {
    /// Checks the machine, and the cluster if there is one already.
    pub async fn doctor(self) -> Vec<Finding> {
        let mut findings = self.lease.examine(&self.config).await;
        if findings.iter().all(Finding::is_ok) && (self.lease.is_borrowed || self.lease.record.is_foreign()) {
            match self.examine_cluster().await {
                Ok(found) => findings.extend(found),
                Err(failure) => findings.push(Finding::error(
                    "cluster",
                    failure,
                    "check the kubeconfig, and that the cluster is up",
                )),
            }
        }
        findings
    }

    async fn examine_cluster(&self) -> Outcome<Vec<Finding>> {
        let run = match self.lease.is_borrowed {
            true => self.connect(None).await?,
            // Booting an existing cluster only reads its kubeconfig, and this way no state is written.
            false => {
                let booted = self
                    .lease
                    .provider
                    .boot(&self.config, &self.lease.record.state().plan)
                    .await
                    .map_err(Failure::error)?;
                let kube = Kube::from_kubeconfig(&booted.kubeconfig).await?;
                let settings = super::lease::with_routes(&kube, booted.settings).await?;
                self.new_run(self.names(&self.config), settings.complete(&self.config), kube, None)
            }
        };
        Ok(doctor::examine(&Context::new(&run, "doctor"), &self.needs()).await)
    }

    /// The objects that the run would apply, as YAML. Bundles are left out unless `with_bundles`.
    pub async fn render(self, with_bundles: bool) -> Outcome<String> {
        let settings = self.lease.record.state().settings.unwrap_or_else(|| self.lease.provider.settings(&self.config));
        crate::render::objects(&settings.complete(&self.config), &self.needs(), with_bundles).await
    }
}
