//! The installers. To add one, write a file in this folder that implements [`Installer`], and list it in `installers!`.

use async_trait::async_trait;

use super::Change;
use super::part::Part;
use crate::client::{ApiError, Kube};
use crate::config::{Config, InstallMethod};
use crate::{Component, Context, Failure, Need, Outcome};

pub(super) mod assisted;
mod bmc_gaps;
mod cert_manager;
mod extra;
mod hive;
mod hypershift;
mod kind_addons;
mod kubevirtbmc;
pub(super) mod mce;
mod metal3;
pub(crate) mod metallb;
pub(crate) mod mirrors;
mod multus;
pub mod probe;
pub(super) mod virtualization;
mod wildcard_routes;

macro_rules! installers {
    ($($module:ident::$installer:ident,)*) => {
        /// Names an installer, and has all the methods of its [`Installer`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
        pub(crate) enum Install {
            $($installer,)*
        }

        impl std::ops::Deref for Install {
            type Target = dyn Installer;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$installer => &$module::$installer,)*
                }
            }
        }
    };
}

// Each installer is listed below those that it depends on. `render` prints their objects in this order.
installers! {
    mirrors::Mirrors,
    extra::Extra,
    virtualization::Virtualization,
    probe::Probe,
    cert_manager::CertManager,
    multus::Multus,
    kind_addons::KindAddons,
    metallb::Metallb,
    kubevirtbmc::Kubevirtbmc,
    bmc_gaps::BmcGaps,
    metal3::Metal3,
    mce::Mce,
    hive::Hive,
    assisted::Assisted,
    hypershift::Hypershift,
    wildcard_routes::WildcardRoutes,
}

impl std::fmt::Display for Install {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}

/// Installs one operator or add-on, as one timed case of a run's set-up.
///
/// `run`, `doctor` and `render` all work from these methods. An installer must be able to run again on its own result.
#[async_trait]
pub(crate) trait Installer: Sync {
    /// The name that reports and `doctor` show, in kebab case.
    fn name(&self) -> &'static str;

    /// Whether a scenario with this need calls for the install. Return false if only other installs depend on it.
    fn is_needed_for(&self, _need: Need, _config: &Config) -> bool {
        false
    }

    /// The installs that must be ready before this one starts.
    fn dependencies(&self, _config: &Config) -> Vec<Install> {
        Vec::new()
    }

    /// What to apply, in order. This needs no cluster, so that `render` can print it.
    fn parts(&self, config: &Config) -> Outcome<Vec<Part>>;

    /// The parts for a cluster that is up. Implement this only if they depend on what the cluster serves.
    async fn parts_for_cluster(&self, cx: &Context) -> Outcome<Vec<Part>> {
        self.parts(cx.config())
    }

    /// Whether the cluster already has this install or does not need it, whoever installed it.
    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError>;

    /// Waits until the install works, and records the versions that run. By then each part has been waited for: an
    /// operator until its CSV succeeded, and a bundle until its Deployments rolled out.
    async fn await_ready(&self, _cx: &Context) -> Outcome {
        Ok(())
    }

    /// The settings that the install needs and lacks. An existing cluster gets them only with `--reconfigure`.
    async fn changes(&self, _kube: &Kube, _config: &Config) -> Result<Vec<Change>, ApiError> {
        Ok(Vec::new())
    }

    /// Adds objects to an install that an existing cluster already had.
    async fn add_to_existing(&self, _cx: &Context) -> Outcome {
        Ok(())
    }

    /// The components whose versions `await_ready` records, and which `install.versions` can therefore pin.
    fn components(&self) -> &'static [Component] {
        &[]
    }

    /// The version that `await_ready` will record for one of the `components`, if the cluster shows one already.
    async fn running_version(&self, _kube: &Kube, _component: Component) -> Result<Option<String>, ApiError> {
        Ok(None)
    }

    /// Whether this install is bootproof's own and not an operator, so that it needs no `--install`.
    fn is_ours(&self) -> bool {
        false
    }

    /// The name of this install's case in the reports.
    fn case(&self) -> String {
        format!("install {}", self.name())
    }

    /// Does the install, or checks the one that an existing cluster has.
    async fn run(&self, cx: &Context) -> Outcome {
        let (existing, is_foreign) = (&cx.config().existing, cx.run.record.is_foreign());
        let is_there = is_foreign && self.is_present(cx.kube()).await?;
        if is_foreign && !is_there && !existing.install && !self.is_ours() {
            return Err(Failure::error(format!("{} is not installed: install it, or give `--install`", self.name())));
        }
        for part in self.parts_for_cluster(cx).await? {
            if is_there { part.check_pin(cx).await? } else { part.install(cx).await? }
        }
        if is_there {
            self.add_to_existing(cx).await?;
        }
        self.await_ready(cx).await?;
        if !is_there || existing.reconfigure {
            for change in self.changes(cx.kube(), cx.config()).await? {
                change.apply(cx).await?;
                self.await_ready(cx).await?;
            }
        }
        Ok(())
    }
}

/// Whether a part is installed as on OpenShift, which is the default when `install.from` leaves it out.
fn is_openshift(method: Option<InstallMethod>) -> bool {
    matches!(method, None | Some(InstallMethod::Openshift))
}
