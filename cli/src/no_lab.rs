//! Takes the place of `lab.rs` in a build without the lab, and refuses whatever needs the lab.

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::Arc;

use bootproof_harness::cluster::{Booted, Provider};
use bootproof_harness::config::{Config, ConfigError};
use bootproof_harness::doctor::Finding;
use serde_json::Value;

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

fn refusal(what: &str, remedy: &str) -> ConfigError {
    ConfigError(format!(
        "{what} needs the lab, and this bootproof was built without it: {remedy}use a build for Linux with the \
         default feature `lab`"
    ))
}

/// The provider of `--cluster local`, which refuses every config.
struct Absent;

impl Absent {
    fn refusal() -> ConfigError {
        refusal("`--cluster local`, which is the default,", "give `--cluster existing`, `kind` or `openshift`, or ")
    }
}

impl Provider for Absent {
    fn check_config(&self, _: &Config, _: bool) -> Result<(), ConfigError> {
        Err(Self::refusal())
    }

    fn plan(&self, _: &Config, _: &str) -> Value {
        Value::Null
    }

    fn examine<'a>(&'a self, _: &'a Config, _: &'a Value) -> Pending<'a, Vec<Finding>> {
        Box::pin(async { Vec::new() })
    }

    fn boot<'a>(&'a self, _: &'a Config, _: &'a Value) -> Pending<'a, Result<Booted, String>> {
        Box::pin(async { Err(Self::refusal().0) })
    }

    fn delete<'a>(&'a self, _: &'a Value) -> Pending<'a, Result<(), String>> {
        Box::pin(async { Err(Self::refusal().0) })
    }
}

pub(crate) fn local() -> Arc<dyn Provider> {
    Arc::new(Absent)
}

pub(crate) fn with_models(cluster: Box<dyn Provider>) -> Arc<dyn Provider> {
    cluster.into()
}

/// Refuses the settings that only the lab reads. Ignoring `--model` would install the real operators instead.
pub(crate) fn check_config(config: &Config) -> Result<(), ConfigError> {
    let local = &config.local;
    let settings = [
        ("`--model`", !config.models.is_empty()),
        ("`--real`", !local.real.is_empty()),
        ("`--fault`", !local.faults.is_empty()),
        ("`--crds`", local.crds.is_some()),
        ("`local.attach`", !local.attach.is_empty()),
        ("`local.obstacles`", !local.obstacles.is_empty()),
    ];
    settings.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(what, _)| Err(refusal(what, "drop it, or ")))
}

pub(crate) fn faults() -> Result<Vec<Value>, ConfigError> {
    Err(refusal("`faults`", ""))
}

pub(crate) fn supervise_if_asked() -> Option<ExitCode> {
    None
}
