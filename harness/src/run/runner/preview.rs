//! What a run would meet and what it would apply, without running: `doctor`, `render` and `images`.

use strum::VariantArray;

use super::Runner;
use crate::cluster::Demand;
use crate::config::{Bundle, ClusterKind, Config, ConfigError, Location, Source};
use crate::doctor::{self, verdict};
use crate::images::{self, Images};
use crate::lint::{Manifests, Severity};
use crate::run::patch_targets;
use crate::types::{Finding, Level};
use crate::{Context, Need, Outcome, scenario_file};

/// What to check on a cluster.
pub(super) struct Checks {
    pub(super) needs: Vec<Need>,
    demand: Demand,
    /// Whether a lack of virtual media would put the required verdict out of reach.
    pub(super) is_verdict_at_stake: bool,
}

impl Checks {
    pub(super) async fn examine(&self, cx: &Context) -> Vec<Finding> {
        let mut findings = doctor::examine(cx, &self.needs, &self.demand).await;
        if self.is_verdict_at_stake {
            findings.extend(verdict::before_installs(cx).await);
        }
        doctor::with_ignored(findings, cx.config())
    }
}

impl Runner {
    /// Checks the machine, and the cluster if there is one already.
    pub async fn doctor(self) -> Vec<Finding> {
        let mut findings = self.examine_machine().await;
        let may_go_on = findings.iter().all(|finding| finding.level != Level::Error);
        if !self.lease.is_borrowed && !self.lease.record.is_foreign() {
            // A run needs these programs when it fetches its bundles, before the boot.
            let expected = self.expected_config();
            let programs = doctor::programs(&crate::install::Install::plan(&self.needs(), &expected), &expected);
            findings.extend(doctor::with_ignored(programs, &self.config));
        } else if may_go_on {
            match self.examine_cluster().await {
                Ok(found) => findings.extend(found),
                Err(failure) => findings.push(Finding::error(
                    "cluster",
                    self.redactor.apply(&failure.to_string()),
                    "check the kubeconfig, and that the cluster is up",
                )),
            }
        }
        findings
    }

    /// Checks the choice of scenarios, and the machine unless the cluster is up already.
    pub(super) async fn examine_machine(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.lease.is_borrowed {
            let (provider, plan, expected) =
                (&self.lease.provider, self.lease.record.state().plan, self.expected_config());
            findings.extend(provider.examine(&self.config, &plan).await);
            findings.extend(provider.examine_capacity(&expected, &plan, &self.checks(&expected).demand).await);
        }
        findings.extend(self.examine_static_pool());
        findings.extend(scenario_file::examine_programs(&self.config, &self.selected));
        findings.extend(verdict::of_selection(self.required(), &self.catalog, &self.selected));
        doctor::with_ignored(findings, &self.config)
    }

    fn examine_static_pool(&self) -> Option<Finding> {
        let expected = self.expected_config();
        doctor::static_pool::examine(&expected, &self.checks(&expected).demand)
    }

    /// What to check on the cluster. `config` must have its cluster's settings.
    pub(super) fn checks(&self, config: &Config) -> Checks {
        let demand = match self.selected.is_empty() {
            true => Demand::of(&crate::scenario::select(&self.catalog, config).unwrap_or_default(), config).tentative(),
            false => Demand::of(&self.selected, config),
        };
        Checks { needs: self.needs(), is_verdict_at_stake: verdict::is_at_stake(self.required(), &demand), demand }
    }

    async fn examine_cluster(&self) -> Outcome<Vec<Finding>> {
        let run = match self.lease.is_borrowed {
            true => self.connect(None).await?,
            false => {
                let (kube, settings) = self.lease.visit(&self.config, &self.redactor).await?;
                self.new_run(self.names(&self.config), settings.complete(&self.config), kube, None)
            }
        };
        Ok(self.checks(&run.config).examine(&Context::new(&run, "doctor")).await)
    }

    /// Refuses a run whose static pool is too small, or whose own objects or local `extra` break a rule of `lint`.
    pub(super) async fn lint(&self) -> Result<(), ConfigError> {
        let pool = doctor::with_ignored(Vec::from_iter(self.examine_static_pool()), &self.config);
        if let Some(too_small) = pool.iter().find(|finding| finding.level == Level::Error) {
            return Err(ConfigError(too_small.to_string()));
        }
        let mut manifests = Manifests::default();
        let rendered = crate::render::objects(&self.expected_config(), &self.needs(), false).await;
        manifests.add_text("`bootproof render`", &rendered.map_err(|failure| ConfigError(failure.to_string()))?);
        for source in self.config.install.manifests.get(&Bundle::Extra).into_iter().flatten() {
            if let Source::Manifest(Location::Path(path)) = source.unchecked() {
                for file in crate::manifest::files_at(path).map_err(ConfigError)? {
                    manifests.add_applied_file(&file).map_err(ConfigError)?;
                }
            }
        }
        let errors = manifests.findings().into_iter().filter(|finding| finding.severity == Severity::Error);
        match errors.map(|finding| finding.to_string()).collect::<Vec<_>>().join("\n") {
            errors if errors.is_empty() => Ok(()),
            errors => Err(ConfigError(format!("the run's objects cannot work:\n{errors}"))),
        }
    }

    pub(super) fn expected_config(&self) -> Config {
        self.config_on(
            &self.lease.record.state().settings.unwrap_or_else(|| self.lease.provider.settings(&self.config)),
        )
    }

    /// The objects that the run would apply, as YAML. Bundles are left out unless `with_bundles`.
    pub async fn render(self, with_bundles: bool) -> Outcome<String> {
        let config = self.expected_config();
        patch_targets::check(&config, &self.catalog, true).await?;
        let own = crate::render::objects(&config, &self.needs(), with_bundles).await?;
        let of_files = crate::render::documents(&scenario_file::objects(&self.config, &self.selected)?)?;
        Ok(Vec::from_iter([own, of_files].into_iter().filter(|text| !text.is_empty())).join("---\n"))
    }

    /// The container images that the run would pull. This reads the bundles of manifests, which may download them.
    pub async fn images(self) -> Outcome<Images> {
        let (mut config, provider) = (self.expected_config(), &self.lease.provider);
        patch_targets::check(&config, &self.catalog, true).await?;
        let mut notes = Vec::new();
        if provider.ends_with_process() {
            // Such a cluster has no container runtime, so its own bundles name no image that exists.
            for bundle in Bundle::VARIANTS.iter().filter(|bundle| !self.config.install.manifests.contains_key(bundle)) {
                config.install.manifests.insert(*bundle, Vec::new());
            }
            notes.push(
                "this cluster runs no containers: give `--cluster` for a list with the operators' own images".into(),
            );
        }
        if self.lease.record.state().cluster == ClusterKind::Openshift {
            notes
                .push("kcli pulls the management cluster's release: `oc adm release info --pullspecs` lists it".into());
        }
        let mut images = images::list(&config, &self.needs()).await?;
        for object in scenario_file::objects(&self.config, &self.selected)? {
            images::collect("", &object, &mut images.references);
        }
        images.references.extend(provider.images(&config));
        images.notes.extend(notes);
        Ok(images)
    }
}
