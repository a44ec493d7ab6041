//! Installs what the selected scenarios need. Every installer can be run again on its own result.

mod assisted;
mod bundle;
mod changes;
mod emulation;
mod engine;
mod fetch;
pub(crate) mod ingress_ca;
mod ironic;
mod ledger;
mod metal3;
pub(crate) mod metallb;
pub(crate) mod mirrors;
mod olm;
pub(crate) mod os_images;
mod parts;
pub(crate) mod pins;
mod prefetch;
pub mod probe;
mod rollout;
mod sources;
mod storage_profile;
pub mod upgrade;
mod virtualization;

use std::collections::BTreeSet;

pub(crate) use self::changes::Change;
pub(crate) use self::fetch::Fetched;
pub(crate) use self::ledger::undo_all;
pub use self::mirrors::TAG_MIRROR_SET;
pub(crate) use self::mirrors::mirror_list;
pub(crate) use self::parts::{assisted_namespace, configured_sources};
pub(crate) use self::sources::declare_sources;
pub(crate) use self::virtualization::cannot_hotplug;
use crate::api::Kind;
use crate::api::assisted::AgentServiceConfig;
use crate::api::kubevirt::KubeVirt;
use crate::api::platform::MultiClusterEngine;
use crate::client::{ApiError, Kube};
use crate::config::{ClusterKind, Config, Route};
use crate::{Context, Failure, Need, Outcome};

const BMC_DEPLOYMENT: &[&str] = &["kubevirtbmc-controller-manager", "kubevirtbmc"];

/// One timed case of the set-up. Each variant is listed after the installs that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Install {
    Mirrors,
    Extra,
    Virtualization,
    Probe,
    CertManager,
    Multus,
    KindAddons,
    Metallb,
    Kubevirtbmc,
    BmcGaps,
    Metal3,
    Mce,
    Hive,
    Assisted,
    Hypershift,
    WildcardRoutes,
}

/// Whether a part is installed as on OpenShift, which is the default when no route is set.
fn is_openshift(route: Option<Route>) -> bool {
    matches!(route, None | Some(Route::Openshift))
}

impl Install {
    /// The installs that must be ready before this one.
    pub(crate) fn after(self, config: &Config) -> Vec<Self> {
        let (install, from) = (&config.install, config.install.from);
        let own = match self {
            Self::Mirrors => return Vec::new(),
            Self::Kubevirtbmc => vec![Self::Virtualization, Self::CertManager],
            Self::BmcGaps => vec![Self::Kubevirtbmc],
            Self::Metal3 if !is_openshift(from.metal3) => vec![Self::CertManager],
            // assisted-service chooses its flow once, from the Metal3 that it finds when it starts.
            Self::Assisted => match from.assisted {
                None | Some(Route::Openshift) => vec![Self::Metal3, Self::Mce],
                Some(Route::Community) => vec![Self::Metal3, Self::Hive],
                Some(Route::Manifests) => vec![Self::Metal3, Self::CertManager],
            },
            Self::Hypershift if is_openshift(from.hypershift) => vec![Self::Mce],
            _ => Vec::new(),
        };
        // A kind node takes its mirrors from the cluster's config instead.
        let is_kind = config.cluster == Some(ClusterKind::Kind);
        let mirrors = (!install.mirrors.is_empty() && !is_kind).then_some(Self::Mirrors);
        let extra = (self != Self::Extra && install.manifests.contains_key(&crate::config::Bundle::Extra))
            .then_some(Self::Extra);
        let is_on_kinds_network = config.kind.hosts_network && is_kind;
        let addons =
            (is_on_kinds_network && matches!(self, Self::Assisted | Self::Hypershift)).then_some(Self::KindAddons);
        own.into_iter().chain(addons).chain(mirrors).chain(extra).collect()
    }

    /// The installs that meet `needs`, with all their dependencies.
    pub(crate) fn plan(needs: &[Need], config: &Config) -> BTreeSet<Self> {
        let has_own_network = config.network.attachment.is_some() || config.network.bridge.is_some();
        let metallb = (!config.install.load_balancer_addresses.is_empty()).then_some(Self::Metallb);
        let direct = |need: &Need| match need {
            Need::Virtualization => vec![Self::Virtualization],
            Need::Probe => vec![Self::Virtualization, Self::Probe],
            Need::Bmc => vec![Self::Kubevirtbmc],
            Need::Hosts => {
                let multus = (has_own_network && !is_openshift(config.install.from.metal3)).then_some(Self::Multus);
                [Self::Kubevirtbmc, Self::Assisted, Self::Hypershift].into_iter().chain(multus).chain(metallb).collect()
            }
            Need::Metal3 => vec![Self::Kubevirtbmc, Self::Metal3],
            Need::Agents => [Self::Assisted, Self::Hypershift].into_iter().chain(metallb).collect(),
            Need::KubevirtPlatform => {
                [Self::Virtualization, Self::Hypershift, Self::WildcardRoutes].into_iter().chain(metallb).collect()
            }
            Need::LoweredRequirements | Need::Upgrade | Need::ExtraHost | Need::VirtualMedia => Vec::new(),
        };
        let (mut planned, mut open) = (BTreeSet::new(), needs.iter().flat_map(direct).collect::<Vec<_>>());
        while let Some(install) = open.pop() {
            if planned.insert(install) {
                open.extend(install.after(config));
            }
        }
        planned
    }

    /// Whether this install is bootproof's own and not an operator, so that it needs no `--install`.
    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Self::Probe | Self::BmcGaps)
    }

    /// The name of this install's case in the reports.
    pub(crate) fn case(self) -> String {
        if self == Self::BmcGaps { "probe BMC".into() } else { format!("install {self}") }
    }

    /// Whether the cluster already has this install or does not need it, whoever installed it.
    pub(crate) async fn is_present(self, kube: &Kube) -> Result<bool, ApiError> {
        let runs = async |names| Ok::<_, ApiError>(rollout::find(kube, names).await?.is_some());
        Ok(match self {
            Self::Mirrors | Self::Extra | Self::KindAddons | Self::Probe | Self::BmcGaps => false,
            Self::Virtualization => any::<KubeVirt>(kube).await?.is_some(),
            Self::CertManager => kube.serves("cert-manager.io").await? || runs(BMC_DEPLOYMENT).await?,
            Self::Multus => kube.serves("k8s.cni.cncf.io").await?,
            Self::Metallb => metallb::find(kube).await?.is_some(),
            Self::Kubevirtbmc => runs(BMC_DEPLOYMENT).await?,
            Self::Metal3 => runs(metal3::DEPLOYMENTS).await?,
            Self::Mce => {
                any::<MultiClusterEngine>(kube).await?.is_some()
                    || (any::<AgentServiceConfig>(kube).await?.is_some() && engine::has_hypershift(kube).await?)
            }
            // Look for Hive's Deployment, since its CRDs stay after an uninstall.
            Self::Hive => runs(&["hive-operator"]).await? || any::<AgentServiceConfig>(kube).await?.is_some(),
            Self::Assisted => any::<AgentServiceConfig>(kube).await?.is_some(),
            Self::Hypershift => engine::has_hypershift(kube).await?,
            Self::WildcardRoutes => true,
        })
    }

    /// The changes that an existing install needs.
    pub(crate) async fn changes(self, kube: &Kube, config: &Config) -> Result<Vec<Change>, ApiError> {
        match self {
            Self::Virtualization => {
                let (gates, profile) =
                    tokio::try_join!(virtualization::changes(kube, config), storage_profile::changes(kube, config))?;
                let emulation = emulation::change(kube, config.install.emulation).await?;
                Ok(gates.into_iter().chain(profile).chain(emulation).collect())
            }
            Self::Metal3 => metal3::changes(kube).await,
            Self::Assisted => Ok(Vec::from_iter(ironic::trust_change(kube).await?)),
            Self::WildcardRoutes => engine::wildcard_changes(kube).await,
            _ => Ok(Vec::new()),
        }
    }

    pub(crate) async fn run(self, cx: &Context) -> Outcome {
        if self == Self::Mirrors {
            return mirrors::install(cx).await;
        }
        let (existing, is_foreign) = (&cx.config().existing, cx.run.record.is_foreign());
        let is_there = is_foreign && self.is_present(cx.kube()).await?;
        if is_foreign && !is_there && !existing.install && !self.is_ours() {
            return Err(Failure::error(format!("{self} is not installed: install it, or give `--install`")));
        }
        for part in self.parts(cx.config(), probe::assigns_users(cx, self).await)? {
            if is_there { part.check_pin(cx).await? } else { part.install(cx).await? }
        }
        if is_there && self == Self::Metallb {
            metallb::add_addresses(cx).await?;
        }
        self.await_ready(cx).await?;
        if !is_foreign || !is_there || existing.reconfigure {
            for change in self.changes(cx.kube(), cx.config()).await? {
                change.apply(cx).await?;
                self.await_ready(cx).await?;
            }
        }
        Ok(())
    }

    /// Waits until this install works, and records the versions that run.
    async fn await_ready(self, cx: &Context) -> Outcome {
        match self {
            Self::Mirrors
            | Self::Extra
            | Self::CertManager
            | Self::Multus
            | Self::KindAddons
            | Self::Metallb
            | Self::Hive
            | Self::WildcardRoutes => Ok(()),
            Self::Virtualization => {
                virtualization::await_ready(cx).await?;
                emulation::await_devices(cx).await
            }
            Self::Probe => rollout::await_deployment(cx, &cx.config().probe.namespace, "probe").await.map(drop),
            Self::Kubevirtbmc => rollout::await_component(cx, "kubevirtbmc", BMC_DEPLOYMENT).await,
            Self::BmcGaps => crate::bmc_gaps::probe(cx).await,
            Self::Metal3 => metal3::await_ready(cx).await,
            Self::Mce => engine::await_ready(cx).await,
            Self::Assisted => {
                assisted::await_ready(cx).await?;
                // Ironic restarts when it is given assisted-service's CA.
                ironic::await_ready(cx).await
            }
            Self::Hypershift => engine::await_hypershift(cx).await,
        }
    }
}

/// Any one object of a kind, in any namespace. There is none if the kind is not served.
async fn any<K: Kind>(kube: &Kube) -> Result<Option<K>, ApiError> {
    match kube.list::<K>("", "").await {
        Err(error) if error.is_not_found() => Ok(None),
        listed => Ok(listed?.pop()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(needs: &[Need], config: &str) -> String {
        let config = Config::parse(config).unwrap();
        let planned = Install::plan(needs, &config);
        assert!(planned.iter().all(|install| install.after(&config).iter().all(|earlier| earlier < install)));
        planned.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_the_needs_and_routes_call_for_is_planned() {
        assert_eq!(plan(&[Need::Probe], ""), "virtualization probe");
        assert_eq!(plan(&[Need::Hosts], ""), "virtualization cert-manager kubevirtbmc metal3 mce assisted hypershift");
        let community = "install: {from: {assisted: community, hypershift: manifests}, mirrors: {a: [b]}, loadBalancerAddresses: [x]}";
        assert_eq!(
            plan(&[Need::Hosts], community),
            "mirrors virtualization cert-manager metallb kubevirtbmc metal3 hive assisted hypershift"
        );
    }

    #[test]
    fn the_kind_of_cluster_decides_on_mirror_sets_and_no_route_does() {
        let install = "install: {from: {metal3: manifests}, mirrors: {a: [b]}}";
        assert_eq!(plan(&[Need::Probe], install), "mirrors virtualization probe");
        assert_eq!(plan(&[Need::Probe], &format!("cluster: kind\n{install}")), "virtualization probe");
    }
}
