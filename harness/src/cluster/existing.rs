//! `--cluster existing`: any kubeconfig. The user's own file is only ever read.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{Booted, Provider, Settings};
use crate::config::Config;
use crate::kubeconfig::Login;
use crate::types::Finding;

/// The provider of a cluster that is there already. It boots nothing and deletes nothing.
pub struct Existing;

impl Provider for Existing {
    fn plan(&self, _: &Config, _: &str) -> Value {
        json!({})
    }

    fn examine<'a>(&'a self, config: &'a Config, _: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            vec![match chosen_context(config) {
                Ok(login) => Finding::ok("kubeconfig", format!("context {}", login.context)),
                Err(cause) => Finding::error("kubeconfig", cause, "give `--kubeconfig FILE` and `--context NAME`"),
            }]
        })
    }

    fn boot<'a>(&'a self, config: &'a Config, _: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async {
            let kubeconfig = chosen_context(config)?.to_kubeconfig();
            Ok(Booted { kubeconfig, settings: Settings::default(), gateway: None })
        })
    }

    fn delete<'a>(&'a self, _: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

fn chosen_context(config: &Config) -> Result<Login, String> {
    config.existing.origin()?.read()
}
