//! Checks of the management cluster.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use super::{Demand, Finding, capacity, dns, load_balancer, storage};
use crate::api::builtin::{Namespace, PersistentVolume, Secret};
use crate::api::kubevirt::VirtualMachine;
use crate::api::{Kind, Resource, assisted, hypershift, metal3};
use crate::client::{ApiError, Kube};
use crate::fleet::access::{may, may_bind_secrets};
use crate::install::{Install, mirrors, pins, upgrade};
use crate::{Context, Need, pull_secret};

/// Checks what scenarios with these needs would meet.
pub(crate) async fn examine(cx: &Context, needs: &[Need], demand: &Demand) -> Vec<Finding> {
    let (kube, config, needs_hosts) = (cx.kube(), cx.config(), needs.contains(&Need::Hosts));
    let unreadable =
        |subject| move |error: ApiError| Finding::warning(subject, error, "grant read access, or check this by hand");
    let (permissions, storage, capacity, load_balancer) = tokio::join!(
        permissions(kube, needs_hosts),
        storage::examine(kube, config, demand),
        capacity::examine(kube, config, demand),
        load_balancer::examine(cx, demand),
    );
    let mut findings = vec![permissions];
    for (subject, found) in
        [("storage", storage), ("capacity", capacity), ("load balancer", load_balancer.map(Vec::from_iter))]
    {
        findings.extend(found.unwrap_or_else(|error| vec![unreadable(subject)(error)]));
    }
    if needs_hosts {
        findings.push(match pull_secret::obtain(cx).await {
            Ok(_) => Finding::ok("pull secret", "there is one"),
            Err(failure) => Finding::error("pull secret", failure, "get one from console.redhat.com"),
        });
        findings.extend(dns::examine(cx, demand).await);
    }
    let mut missing = Install::plan(needs, config);
    findings.extend(pins::examine(cx, &missing).await.unwrap_or_else(|failure| {
        vec![Finding::warning("versions", failure, "grant read access, or check this by hand")]
    }));
    if !config.install.mirrors.is_empty() && !missing.is_empty() {
        missing.remove(&Install::Mirrors);
        findings.push(mirrors::examine(cx).await.unwrap_or_else(unreadable("mirrors")));
    }
    if demand.has(Need::Upgrade) {
        findings.extend(upgrade::examine(cx).await);
    }
    if cx.run.record.is_foreign() {
        for install in missing.clone() {
            findings
                .extend(what_is_there(cx, install).await.unwrap_or_else(|error| vec![unreadable("operators")(error)]));
            if install.is_present(kube).await.unwrap_or(false) {
                missing.remove(&install);
            }
        }
    }
    findings.extend(programs(&missing, config));
    findings
}

/// Checks for the programs with which the bundles of these installs are read.
pub(crate) fn programs(installs: &BTreeSet<Install>, config: &crate::config::Config) -> Vec<Finding> {
    let names: BTreeSet<_> = installs.iter().flat_map(|install| install.programs(config)).collect();
    let remedy = "install it, or give that bundle other sources under `install.manifests`";
    names.iter().map(|name| super::machine::program(name, remedy)).collect()
}

async fn permissions(kube: &Kube, needs_hosts: bool) -> Finding {
    let mut wanted: Vec<(&str, &Resource)> = vec![
        ("create", Namespace::RESOURCE),
        ("create", Secret::RESOURCE),
        ("create", VirtualMachine::RESOURCE),
        ("list", PersistentVolume::RESOURCE),
    ];
    if needs_hosts {
        wanted.extend(
            [metal3::BareMetalHost::RESOURCE, assisted::InfraEnv::RESOURCE, hypershift::HostedCluster::RESOURCE]
                .map(|resource| ("create", resource)),
        );
    }
    let attributes = wanted
        .iter()
        .map(|(verb, resource)| json!({"verb": verb, "group": resource.group, "resource": resource.plural}));
    let on_pods = [("get", "log"), ("create", "portforward")]
        .map(|(verb, part)| json!({"verb": verb, "resource": "pods", "subresource": part}));
    let denied = async |attributes: Value| {
        let is_allowed = may(kube, &attributes).await.unwrap_or(false)
            || (attributes["resource"] == Secret::RESOURCE.plural && may_bind_secrets(kube).await.unwrap_or(false));
        let words = ["verb", "resource", "subresource"].map(|field| attributes[field].as_str().unwrap_or_default());
        (!is_allowed).then(|| words.join(" ").trim_end().to_owned())
    };
    match join_all(attributes.chain(on_pods).map(denied)).await.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        denied if denied.is_empty() => Finding::ok("permissions", "enough to run scenarios"),
        denied => Finding::error(
            "permissions",
            format!("this user may not: {denied}"),
            "use a context that may, in every namespace",
        ),
    }
}

/// Whether an operator is installed, and each patch that a run would need on it.
async fn what_is_there(cx: &Context, install: Install) -> Result<Vec<Finding>, ApiError> {
    let (subject, existing) = (install.to_string(), &cx.config().existing);
    if !install.is_present(cx.kube()).await? {
        return Ok(vec![match existing.install || install.is_ours() {
            true => Finding::ok(&subject, "a run installs it, and removes it again"),
            false => Finding::error(
                &subject,
                "it is not installed",
                "install it, or give `--install` to have a run install and remove it",
            ),
        }]);
    }
    if install == Install::Virtualization && crate::install::cannot_hotplug(cx.kube()).await? {
        let message = "this CNV has no virtual media, so the scenarios that need it are skipped";
        return Ok(vec![Finding::warning(&subject, message, "upgrade to CNV 4.20 or later")]);
    }
    let changes = install.changes(cx.kube(), cx.config()).await?;
    let describe = |change: &crate::install::Change| match existing.reconfigure {
        true => Finding::ok(&subject, format!("a run will {}, and restore it: {change}", change.purpose)),
        false => Finding::warning(
            &subject,
            format!("scenarios may be skipped until you {}: {change}", change.purpose),
            "give `--reconfigure` to have a run apply and restore it",
        ),
    };
    Ok(if changes.is_empty() {
        vec![Finding::ok(&subject, "it is installed")]
    } else {
        changes.iter().map(describe).collect()
    })
}
