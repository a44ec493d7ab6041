//! Upgrades an operator through OLM, one approved hop at a time.

mod approval;
mod path;

use serde_json::json;

use self::approval::Approval;
pub use self::path::PACKAGE_MANIFEST;
use self::path::UpgradePath;
use super::Install;
use super::installers::{mce, virtualization};
use crate::api::Kind;
use crate::api::kubevirt::HyperConverged;
use crate::api::olm::{ClusterServiceVersion, InstallPlan, Subscription};
use crate::api::platform::MultiClusterEngine;
use crate::assert::{Because, Check, equal, exists, hopeless, not_yet, stuck};
use crate::config::{Upgradable, Upgrade};
use crate::timeline::View;
use crate::types::{Cause, Finding};
use crate::{Budget, CaseResult, Context, Failure, Outcome};

/// The Subscription that config's `upgrade` is about.
pub struct Subscribed {
    upgrade: Upgrade,
    namespace: String,
    name: String,
    path: UpgradePath,
    approval: Approval,
}

// The released type had this trait, which the lock in `approval` would take away.
impl std::panic::RefUnwindSafe for Subscribed {}

/// Whether the catalog leads to `upgrade.to`. There is no finding where there is nothing to upgrade yet.
pub(crate) async fn examine(cx: &Context) -> Option<Finding> {
    match Subscribed::read(cx).await {
        Ok(subscribed) => Some(Finding::ok("upgrade", format!("the channel has {}", subscribed.upgrade.to))),
        Err(failure) if failure.result == CaseResult::Skipped => None,
        Err(failure) => Some(Finding::error("upgrade", failure, "correct that, or leave `operator-upgrade` out")),
    }
}

impl Subscribed {
    /// Finds the Subscription, or skips the scenario and says why there is nothing to upgrade.
    ///
    /// Fails, with nothing changed, if the catalog cannot lead to `upgrade.to`.
    pub async fn find(cx: &Context) -> Outcome<Self> {
        let subscribed = Self::read(cx).await?;
        let kinds = [Subscription::RESOURCE, InstallPlan::RESOURCE, ClusterServiceVersion::RESOURCE];
        cx.watch_all(&subscribed.namespace, &kinds).await?;
        Ok(subscribed)
    }

    async fn read(cx: &Context) -> Outcome<Self> {
        let upgrade = cx.config().upgrade.clone().ok_or_else(|| Failure::skipped("config names no `upgrade`"))?;
        if cx.run.record.is_foreign() && !cx.config().existing.reconfigure {
            return Err(Failure::skipped(
                "an upgrade cannot be taken back, so on an existing cluster it takes `--reconfigure`",
            ));
        }
        let package = if upgrade.operator == Upgradable::Cnv {
            virtualization::package(cx.config())
        } else {
            mce::package(cx.config())
        };
        let has_olm = cx.kube().serves(Subscription::RESOURCE.group).await?;
        let subscriptions =
            if has_olm { cx.kube().list::<Subscription>(&package.namespace, "").await? } else { Vec::new() };
        let subscription = subscriptions.into_iter().find(|subscription| subscription.spec.name == package.name);
        let subscription =
            subscription.ok_or_else(|| Failure::skipped(format!("{} was not installed through OLM", package.name)))?;
        if subscription.status.installed_csv == upgrade.to {
            return Err(Failure::skipped(format!("{} is installed already", upgrade.to)));
        }
        Ok(Self {
            path: UpgradePath::read(cx.kube(), &subscription, &upgrade).await?,
            approval: Approval::of(&subscription),
            name: subscription.name().to_owned(),
            namespace: package.namespace,
            upgrade,
        })
    }

    /// Gives the Subscription its approval setting back, and its channel too if no hop was approved.
    ///
    /// Call it after the last hop, and after a failure.
    pub async fn restore(&self, cx: &Context) -> Outcome {
        self.approval.restore(cx).await
    }

    /// Makes the next hop, and waits until the operand has followed. Returns whether that reached the target.
    pub async fn hop(&self, cx: &Context, number: usize) -> Outcome<bool> {
        self.approval.make_manual(cx, self.upgrade.channel.as_deref()).await?;
        cx.catch_up::<Subscription>(&self.namespace).await?;
        let (plan, csv) = cx
            .until(&format!("OLM plans hop {number}"), Budget::OperatorInstall, |view| {
                self.next_plan(view).because(Cause::UpgradeStalled)
            })
            .await?;
        self.path.check_hop(&csv)?;
        self.approval.keep_channel(cx).await?;
        let approve = cx.kube().patch::<InstallPlan>(&self.namespace, &plan, json!({"spec": {"approved": true}}));
        cx.act(&format!("approve hop {number}"), Budget::Api, approve).await?;
        let version = cx
            .until(&format!("the CSV of hop {number} succeeds"), Budget::OperatorInstall, |view| {
                self.succeeded(view, &csv).because(Cause::UpgradeStalled)
            })
            .await?;
        let reports =
            |view: &View| equal("version", version.as_str(), self.operand_version(view)).because(Cause::UpgradeStalled);
        cx.until(&format!("the operand reports the version of hop {number}"), Budget::OperandReady, reports).await?;
        let installs: &[_] = if self.upgrade.operator == Upgradable::Cnv {
            &[Install::Virtualization]
        } else {
            &[Install::Mce, Install::Assisted, Install::Hypershift]
        };
        for install in installs {
            install.await_ready(cx).await?;
        }
        Ok(csv == self.upgrade.to)
    }

    /// The plan that waits for approval, and its CSV. A plan that is left from another channel does not count.
    fn next_plan(&self, view: &View) -> Check<(String, String)> {
        let status = &exists(view.get::<Subscription>(&self.namespace, &self.name), &self.name)?.status;
        let (wanted, next) = (format!("a plan on the way to {}", self.upgrade.to), &status.current_csv);
        let is_for_next =
            |plan: &&InstallPlan| !plan.spec.approved && plan.spec.cluster_service_version_names.contains(next);
        let plan = view
            .list::<InstallPlan>(&self.namespace)
            .into_iter()
            .find(is_for_next)
            .filter(|_| *next != status.installed_csv && self.path.has(next));
        let none = || {
            stuck(
                wanted,
                format!("none; {} is installed, and the Subscription is {}", status.installed_csv, status.state),
            )
        };
        plan.map(|plan| (plan.name().to_owned(), next.clone())).ok_or_else(none)
    }

    fn succeeded(&self, view: &View, name: &str) -> Check<String> {
        let subscription = exists(view.get::<Subscription>(&self.namespace, &self.name), &self.name)?;
        if let Some(failed) =
            subscription.status.conditions.get("InstallPlanFailed").filter(|failed| failed.status == "True")
        {
            return Err(hopeless(format!("{name} installed"), failed));
        }
        let csv = exists(view.get::<ClusterServiceVersion>(&self.namespace, name), name)?;
        let (wanted, saw) = (
            format!("{name} Succeeded"),
            format!("{} {}: {}", csv.status.phase, csv.status.reason, csv.status.message),
        );
        match csv.status.phase.as_str() {
            "Succeeded" => {
                equal("installed CSV", name, &subscription.status.installed_csv).map(|()| csv.spec.version.clone())
            }
            "Failed" => Err(stuck(wanted, saw)),
            _ => Err(not_yet(wanted, saw)),
        }
    }

    fn operand_version<'a>(&self, view: &View<'a>) -> &'a str {
        let version = match self.upgrade.operator {
            Upgradable::Cnv => {
                let versions =
                    view.list::<HyperConverged>(&self.namespace).into_iter().flat_map(|hco| &hco.status.versions);
                versions.filter(|entry| entry.name == "operator").map(|entry| &entry.version).next()
            }
            Upgradable::Mce => view.list::<MultiClusterEngine>("").pop().map(|engine| &engine.status.current_version),
        };
        version.map_or("", |version| version.trim_start_matches('v'))
    }
}
