//! The pull secret that InfraEnvs and the hosted cluster need.

use crate::api::builtin::{Secret, secret_text};
use crate::config::pull_secret::{hide, read_file};
use crate::{Context, Failure, Outcome};

/// The configured pull secret, or else the one that OpenShift itself pulls with.
pub(crate) async fn obtain(cx: &Context) -> Outcome<String> {
    let text = match &cx.config().pull_secret {
        Some(path) => read_file(path).map_err(Failure::error)?,
        None => {
            let secret = cx.kube().get::<Secret>("openshift-config", "pull-secret").await?;
            let text = secret.and_then(|secret| secret_text(&secret, ".dockerconfigjson"));
            text.ok_or_else(|| {
                Failure::error("the cluster has no Secret openshift-config/pull-secret: set `pullSecret` to a file")
            })?
        }
    };
    hide(&text, &cx.run.redactor);
    Ok(text)
}
