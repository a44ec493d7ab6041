//! InfraEnvs and their ISOs.

use serde_json::{Value, json};

use crate::api::assisted::InfraEnv;
use crate::api::builtin::ConfigMap;
use crate::assert::{condition, exists, not_yet};
use crate::budget::Budget;
use crate::diagnosis::Cause;
use crate::{Context, Outcome, pull_secret};

/// Creates an InfraEnv beside the hosts, and returns the URL of its ISO.
pub(super) async fn create(cx: &Context, name: &str, agent_labels: Value) -> Outcome<String> {
    let namespace = &cx.names().hosts;
    cx.watch::<InfraEnv>(namespace).await?;
    let objects = cx.objects().infra_env(name, agent_labels, &pull_secret::obtain(cx).await?)?;
    cx.create_objects(&format!("create InfraEnv {name}"), objects).await?;
    cx.until(&format!("InfraEnv {name} has an ISO"), Budget::DiscoveryImage, |view| {
        let infra_env = exists(view.get::<InfraEnv>(namespace, name), name)?;
        let conditions = &infra_env.status.conditions;
        condition(infra_env, conditions, "ImageCreated", true).map_err(|unmet| {
            if conditions.is_false("ImageCreated") { unmet.into_stuck().because(Cause::IsoNotCreated) } else { unmet }
        })?;
        // The condition can be set before there is a URL.
        Some(infra_env.status.iso_download_url.clone())
            .filter(|url| !url.is_empty())
            .ok_or_else(|| not_yet("an isoDownloadURL", "none"))
    })
    .await
}

/// A DataVolume source for the ISO. On OpenShift it trusts the ingress certificate, which is often a private one.
pub(super) async fn iso_source(cx: &Context, url: &str) -> Outcome<Value> {
    const NAME: &str = "ingress-ca";
    let mut source = json!({"http": {"url": url}});
    if let Some(bundle) = cx.kube().get::<ConfigMap>("openshift-config-managed", "default-ingress-cert").await? {
        let metadata = json!({"name": NAME, "namespace": cx.names().hosts});
        let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": bundle.data});
        cx.apply("copy the ingress certificate for CDI", &[copy]).await?;
        source["http"]["certConfigMap"] = NAME.into();
    }
    Ok(source)
}
