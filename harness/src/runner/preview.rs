//! What a run would meet and what it would apply, without running: `doctor` and `render`.

use super::Runner;
use crate::client::Kube;
use crate::config::{Bundle, Config, ConfigError, Location, Source};
use crate::doctor::{self, Finding};
use crate::lint::{Manifests, Severity};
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

    /// Refuses a run whose own objects, or the local manifests of its bundle `extra`, break a rule of `lint`.
    pub(super) async fn lint(&self) -> Result<(), ConfigError> {
        let mut manifests = Manifests::default();
        let rendered = crate::render::objects(&self.expected_config(), &self.needs(), false).await;
        manifests.add_text("`bootproof render`", &rendered.map_err(|failure| ConfigError(failure.to_string()))?);
        for source in self.config.install.manifests.get(&Bundle::Extra).into_iter().flatten() {
            if let Source::Manifest(Location::Path(path)) = source {
                manifests.add_path(path).map_err(ConfigError)?;
            }
        }
        let errors = manifests.findings().into_iter().filter(|finding| finding.severity == Severity::Error);
        match errors.map(|finding| finding.to_string()).collect::<Vec<_>>().join("\n") {
            errors if errors.is_empty() => Ok(()),
            errors => Err(ConfigError(format!("the run's objects cannot work:\n{errors}"))),
        }
    }

    fn expected_config(&self) -> Config {
        self.config_on(
            &self.lease.record.state().settings.unwrap_or_else(|| self.lease.provider.settings(&self.config)),
        )
    }

    /// The objects that the run would apply, as YAML. Bundles are left out unless `with_bundles`.
    pub async fn render(self, with_bundles: bool) -> Outcome<String> {
        crate::render::objects(&self.expected_config(), &self.needs(), with_bundles).await
    }
}
