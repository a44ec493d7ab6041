//! `--cluster existing`: any kubeconfig. The user's own file is only ever read.

use std::path::Path;

use futures::future::BoxFuture;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{Booted, Provider, Settings};
use crate::client::error_chain;
use crate::config::Config;
use crate::doctor::Finding;
use crate::files::resolve;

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
    let mut all = read_merged(config)?;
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

/// As with kubectl, the first file of a `KUBECONFIG` list wins, and one that does not exist is left out.
fn read_merged(config: &Config) -> Result<Kubeconfig, String> {
    let list = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let files: Vec<_> = match (&config.existing.kubeconfig, &list) {
        (Some(file), _) => vec![file.clone()],
        (None, Some(list)) => {
            std::env::split_paths(list).map(|file| resolve(&file, Path::new(""))).filter(|file| file.exists()).collect()
        }
        (None, None) => return Kubeconfig::read().map_err(|cause| error_chain(&cause)),
    };
    if files.is_empty() {
        return Err(format!("KUBECONFIG is {}, which names no file that exists", list.unwrap_or_default().display()));
    }
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        let merged = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
        merged.map_err(|cause| format!("{}: {}", file.display(), error_chain(&cause)))
    })
}
