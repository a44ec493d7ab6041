//! InfraEnvs and their ISOs.

use serde_json::{Value, json};

use crate::api::Labels;
use crate::api::assisted::InfraEnv;
use crate::assert::{condition, exists, not_yet};
use crate::budget::Budget;
use crate::config::{Architecture, HostedCluster};
use crate::install::ingress_ca;
use crate::names::{ROLE_LABEL, SCENARIO_LABEL};
use crate::types::Cause;
use crate::vm::Vm;
use crate::{Context, Failure, Outcome, pull_secret};

/// The settings that differ from one InfraEnv of a run to another.
#[derive(Default)]
pub(super) struct InfraEnvSpec<'a> {
    pub(super) name: &'a str,
    pub(super) agent_labels: Labels,
    pub(super) architecture: Option<Architecture>,
    /// The cluster that the InfraEnv's hosts will join, if that is not the shared hosted cluster.
    pub(super) joins: Option<&'a HostedCluster>,
    /// The namespace and name of the ClusterDeployment to which its Agents are bound from the start.
    pub(super) cluster: Option<(&'a str, &'a str)>,
}

impl<'a> InfraEnvSpec<'a> {
    pub(super) fn named(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }

    /// An InfraEnv whose Agents carry the scenario's label, and have `name` as their role.
    pub(super) fn of_scenario(cx: &Context, name: &'a str) -> Self {
        Self {
            agent_labels: [(SCENARIO_LABEL.into(), cx.name().into()), (ROLE_LABEL.into(), name.into())].into(),
            ..Self::named(name)
        }
    }
}

/// Creates an InfraEnv in the hosts' namespace with the static addresses of `vms`, and waits for the URL of its ISO.
pub(super) async fn create(cx: &Context, spec: &InfraEnvSpec<'_>, vms: &[&Vm]) -> Outcome<String> {
    let (namespace, name) = (&cx.names().hosts, spec.name);
    cx.watch::<InfraEnv>(namespace).await?;
    cx.claim_addresses(&vms.iter().map(|vm| vm.name.as_str()).collect::<Vec<_>>()).await?;
    let addresses: Vec<_> = vms.iter().map(|vm| (*vm, cx.static_addresses(&vm.name))).collect();
    let objects = cx.objects().infra_env(spec, &addresses, &pull_secret::obtain(cx).await?)?;
    cx.create_objects(&format!("create InfraEnv {name}"), objects).await?;
    if let Some(url) = wait_for_iso(cx, name, true).await? {
        return Ok(url);
    }
    let newest = cx.kube().patch::<InfraEnv>(namespace, name, json!({"spec": {"osImageVersion": null}}));
    let goal = format!("let InfraEnv {name} take the newest RHCOS, since the service lacks the release's own");
    cx.act(&goal, Budget::Api, newest).await?;
    Ok(wait_for_iso(cx, name, false).await?.unwrap_or_default())
}

/// Waits for the URL of the ISO. With `may_lack_version`, returns `None` if the service lacks that RHCOS version.
async fn wait_for_iso(cx: &Context, name: &str, may_lack_version: bool) -> Outcome<Option<String>> {
    cx.until(&format!("InfraEnv {name} has an ISO"), Budget::DiscoveryImage, |view| {
        let infra_env = exists(view.get::<InfraEnv>(&cx.names().hosts, name), name)?;
        let conditions = &infra_env.status.conditions;
        let created = conditions.get("ImageCreated");
        if may_lack_version && created.is_some_and(|created| created.message.contains("OSImageVersion is missing")) {
            return Ok(None);
        }
        condition(infra_env, conditions, "ImageCreated", true).map_err(|unmet| {
            if conditions.is_false("ImageCreated") { unmet.into_stuck().because(Cause::IsoNotCreated) } else { unmet }
        })?;
        // The condition can be set before there is a URL.
        Some(infra_env.status.iso_download_url.clone())
            .filter(|url| !url.is_empty())
            .map(Some)
            .ok_or_else(|| not_yet("an isoDownloadURL", "none"))
    })
    .await
}

/// A DataVolume source for the ISO. It trusts the site's authorities, and that of the cluster's ingress.
pub(super) async fn iso_source(cx: &Context, url: &str) -> Outcome<Value> {
    const NAME: &str = "ingress-ca";
    let mut source = json!({"http": {"url": url}});
    let authorities = [ingress_ca::find(cx.kube()).await?, cx.config().site.trusted_pem().map_err(Failure::error)?];
    if let Some(bundle) = authorities.into_iter().flatten().reduce(|ingress, site| format!("{ingress}\n{site}")) {
        let metadata = json!({"name": NAME, "namespace": cx.names().hosts});
        // The importer reads every key, but the nbdkit with which it first sizes an image reads only this one.
        let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"tls.crt": bundle}});
        cx.apply("copy the ingress certificate for CDI", &[copy]).await?;
        source["http"]["certConfigMap"] = NAME.into();
    }
    Ok(source)
}
