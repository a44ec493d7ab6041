//! All that the command line takes from the lab. A build without the lab has `no_lab.rs` in its place.

use std::sync::Arc;

use bootproof_harness::cluster::Provider;
use bootproof_harness::config::{Config, ConfigError};
pub(crate) use bootproof_lab::supervise_if_asked;
use bootproof_lab::{Fault, Local, WithModels};
use serde_json::{Value, json};
use strum::{EnumMessage, VariantArray};

pub(crate) fn local() -> Arc<dyn Provider> {
    Arc::new(Local::default())
}

pub(crate) fn with_models(cluster: Box<dyn Provider>) -> Arc<dyn Provider> {
    Arc::new(WithModels::from(cluster))
}

/// Accepts any config, since the providers above check the lab's settings.
pub(crate) fn check_config(_: &Config) -> Result<(), ConfigError> {
    Ok(())
}

/// The rows of `bootproof faults`.
pub(crate) fn faults() -> Result<Vec<Value>, ConfigError> {
    let row = |fault: &Fault| {
        json!({
            "name": fault.to_string(), "scenario": fault.scenario(), "diagnosis": fault.diagnosis().id(),
            "description": fault.get_documentation(),
        })
    };
    Ok(Fault::VARIANTS.iter().map(row).collect())
}
