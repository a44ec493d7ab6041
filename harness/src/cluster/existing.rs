//! `--cluster existing`: any kubeconfig. The user's own file is only ever read.

use futures::future::BoxFuture;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{Booted, Provider, Settings};
use crate::client::error_chain;
use crate::config::Config;
use crate::doctor::Finding;

/// The provider of a cluster that is there already. It boots nothing and deletes nothing.
pub struct Existing;

impl Provider for Existing {
    fn plan(&self, _: &Config, _: &str) -> Value {
        json!({})
    }

    fn examine<'a>(&'a self, config: &'a Config, _: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            vec![match chosen_context(config) {
                Ok(kubeconfig) => {
                    Finding::ok("kubeconfig", format!("context {}", kubeconfig.current_context.unwrap_or_default()))
                }
                Err(cause) => Finding::error("kubeconfig", cause, "give `--kubeconfig FILE` and `--context NAME`"),
            }]
        })
    }

    fn boot<'a>(&'a self, config: &'a Config, _: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async {
            let kubeconfig =
                serde_json::to_string_pretty(&chosen_context(config)?).map_err(|cause| cause.to_string())?;
            Ok(Booted { kubeconfig, settings: Settings::default(), gateway: None })
        })
    }

    fn delete<'a>(&'a self, _: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

/// A kubeconfig with only the chosen context, so that no other cluster's credentials are copied anywhere.
fn chosen_context(config: &Config) -> Result<Kubeconfig, String> {
    let read = config.existing.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let mut all = read.map_err(|cause| error_chain(&cause))?;
    let names: Vec<_> = all.contexts.iter().map(|context| context.name.clone()).collect();
    let name = config.existing.context.clone().or(all.current_context.take()).unwrap_or_default();
    all.contexts.retain(|context| context.name == name);
    let context = all.contexts.first().and_then(|named| named.context.clone());
    let context = context.ok_or_else(|| format!("it has no context {name:?}; it has: {}", names.join(", ")))?;
    all.clusters.retain(|cluster| cluster.name == context.cluster);
    all.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
    all.current_context = Some(name);
    Ok(all)
}
