//! `--model`: the lab's Node and models, serving a cluster that another provider boots.

use std::path::Path;

use bootproof_harness::cluster::{Booted, Provider, Settings};
use bootproof_harness::config::{ClusterKind, Config, ConfigError};
use bootproof_harness::doctor::{Demand, Finding};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::Local;
use crate::boot::platform;
use crate::cache::assets::Programs;
use crate::options::HostCluster;
use crate::options::modelled::ModelledComponents;

/// A provider whose cluster gets models if config asks for them.
pub struct WithModels<P: ?Sized> {
    cluster: Box<P>,
    lab: Local,
}

impl<P> WithModels<P> {
    /// Wraps `cluster`.
    pub fn new(cluster: P) -> Self {
        Box::new(cluster).into()
    }
}

impl<P: ?Sized> From<Box<P>> for WithModels<P> {
    fn from(cluster: Box<P>) -> Self {
        Self { cluster, lab: Local::default() }
    }
}

fn wants_models(config: &Config) -> bool {
    ModelledComponents::parse(&config.models).is_ok_and(|modelled| modelled > Some(ModelledComponents::None))
}

impl<P: Provider + ?Sized> Provider for WithModels<P> {
    fn check_config(&self, config: &Config, is_running: bool) -> Result<(), ConfigError> {
        ModelledComponents::parse(&config.models)?;
        let refuse = |message: &str| Err(ConfigError(message.into()));
        match wants_models(config) {
            _ if !config.local.real.is_empty() => {
                refuse("`--real` runs programs in the local lab: drop it, or use `--cluster local`")
            }
            _ if !config.local.obstacles.is_empty() => {
                refuse("`local.obstacles` changes the local lab: drop it, or use `--cluster local`")
            }
            true if is_running => Ok(()),
            true if config.cluster != Some(ClusterKind::Kind) => {
                refuse("models can serve only a local or a kind cluster: drop `--model`")
            }
            false if config.local.crds.is_some() => {
                refuse("`--crds` is for models, and this cluster has none: drop it, or give `--model`")
            }
            false if !config.local.attach.is_empty() => {
                refuse("`local.attach` replaces a model, and this cluster has none: drop it, or give `--model`")
            }
            false if !config.local.faults.is_empty() => {
                refuse("a fault breaks a model, and this cluster has none: drop `--fault`, or give `--model`")
            }
            _ => Ok(()),
        }?;
        self.lab.check_variations(config, is_running)?;
        self.cluster.check_config(config, is_running)
    }

    fn plan(&self, config: &Config, run_id: &str) -> Value {
        let mut plan = self.cluster.plan(config, run_id);
        if wants_models(config) {
            plan["models"] = self.lab.plan(config, run_id);
        }
        plan
    }

    fn examine<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            let mut findings = self.cluster.examine(config, plan).await;
            if let Some(models) = plan.get("models") {
                findings.extend(self.lab.examine(config, models).await);
            }
            findings
        })
    }

    fn examine_capacity<'a>(
        &'a self,
        config: &'a Config,
        plan: &'a Value,
        demand: &'a Demand,
    ) -> BoxFuture<'a, Vec<Finding>> {
        // The models' guests run outside the cluster, and need few resources.
        match plan.get("models") {
            Some(_) => Box::pin(async { Vec::new() }),
            None => self.cluster.examine_capacity(config, plan, demand),
        }
    }

    fn settings(&self, config: &Config) -> Settings {
        let of_cluster = self.cluster.settings(config);
        match ModelledComponents::parse(&config.models) {
            Ok(Some(modelled)) if modelled > ModelledComponents::None => {
                let mut settings = platform::installs(modelled);
                settings.routes = settings.routes.or(of_cluster.routes);
                settings
            }
            _ => of_cluster,
        }
    }

    fn images(&self, config: &Config) -> Vec<String> {
        self.cluster.images(config)
    }

    fn fetch<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async {
            if wants_models(config) {
                Programs::obtain().await.map_err(|error| format!("{error:#}"))?;
            }
            self.cluster.fetch(config).await
        })
    }

    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async {
            let booted = self.cluster.boot(config, plan).await?;
            let Some(models) = plan.get("models") else { return Ok(booted) };
            let address = booted
                .gateway
                .ok_or("the cluster's container network has no IPv4 gateway on which models could listen")?;
            let mut served =
                self.lab.start(config, models, Some(HostCluster { kubeconfig: booted.kubeconfig, address })).await?;
            served.settings.routes = served.settings.routes.or(booted.settings.routes);
            Ok(served)
        })
    }

    fn keep(&self) -> Result<(), String> {
        // The cluster is worth keeping even if its models never started.
        let _ = self.lab.keep();
        self.cluster.keep()
    }

    fn save_logs<'a>(&'a self, plan: &'a Value, folder: &'a Path) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async {
            let models = async { self.lab.save_logs(plan.get("models")?, folder).await.err() }.await;
            self.cluster.save_logs(plan, folder).await.and(models.map_or(Ok(()), Err))
        })
    }

    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async {
            let models = async { self.lab.delete(plan.get("models")?).await.err() }.await;
            self.cluster.delete(plan).await.and(models.map_or(Ok(()), Err))
        })
    }
}
