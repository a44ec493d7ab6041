//! The hosted cluster and its hosts. They are slow to create, so a run creates them once and scenarios share them.

pub(crate) mod access;
mod addresses;
mod agent;
pub(crate) mod applied;
mod deprecated;
mod external;
mod external_bmc;
mod host;
mod hosted;
mod infra_env;
mod objects;
mod own_hosts;
mod pool;
pub(crate) mod pull_secret;
mod reclaim;
pub mod removal;
mod repair;
mod shared_hosts;
mod upgrade;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};
use tokio_util::sync::CancellationToken;

pub(crate) use self::addresses::claim_name;
pub use self::agent::{INSTALL_STAGES, JOINED, agent_state, find_agent, is_known_unbound};
#[allow(deprecated)]
pub use self::deprecated::{early_bound_host, external_iso, live_iso_host, uefi_host, unmanaged_host};
pub use self::external::create_external_iso;
pub(crate) use self::external_bmc::ExternalBmcs;
pub use self::host::Host;
pub(crate) use self::hosted::watch_machines;
pub use self::hosted::{ClusterSpec, Hosted};
pub(crate) use self::objects::{EXAMPLE, PLACEHOLDER, example_clusters, example_objects};
pub use self::own_hosts::{
    create_early_bound_host, create_live_iso_host, create_uefi_host, create_unmanaged_host, lowered_requirements,
};
pub(crate) use self::pool::release_pools_and_wait;
pub use self::pool::{Pool, PoolOf};
pub(crate) use self::reclaim::abandon;
pub use self::upgrade::TargetRelease;
use crate::api::assisted::Agent;
use crate::api::hypershift::NodePool;
use crate::config::HostSet;
use crate::timeline::Mark;
use crate::{CaseResult, Context, Failure, Outcome};

/// The run's hosted cluster and hosts.
#[derive(Default)]
pub(crate) struct Fleet {
    clusters_namespace: OnceCell<()>,
    hosts_namespace: OnceCell<()>,
    first_addresses: OnceCell<()>,
    hosted_objects: OnceCell<()>,
    /// The static addresses of each host, by name.
    addresses: parking_lot::Mutex<HashMap<String, Vec<std::net::IpAddr>>>,
    /// For each NodePool that nothing has edited, by name: a mark from just before its creation.
    pools_created: parking_lot::Mutex<HashMap<String, Mark>>,
    hosted: CreatedOnce<Hosted>,
    hosts: parking_lot::Mutex<HashMap<HostSet, Arc<CreatedOnce<Vec<Host>>>>>,
    set_of_scenario: parking_lot::Mutex<HashMap<&'static str, HostSet>>,
    /// Cancelled by [`Context::let_others_start`].
    pub(crate) others_may_start: CancellationToken,
}

/// A value that one scenario creates and all share. If its creation fails, later scenarios do not try again.
struct CreatedOnce<T>(Mutex<Option<Result<T, String>>>);

impl<T> Default for CreatedOnce<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> CreatedOnce<T> {
    /// The value, unless no scenario has created it or failed to.
    async fn get(&self, what: &str) -> Option<Outcome<T>> {
        Some(or_not_run(self.0.lock().await.clone()?, what))
    }

    async fn get_or_create(&self, cx: &Context, what: &str, make: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let mut slot = self.0.lock().await;
        if let Some(made) = &*slot {
            return or_not_run(made.clone(), what);
        }
        // If the scenario fails for another reason meanwhile, the half-created value is lost.
        *slot = Some(Err(cx.name().to_owned()));
        let made = make.await;
        match &made {
            Ok(made) => *slot = Some(Ok(made.clone())),
            Err(failure) if failure.result == CaseResult::Skipped => *slot = None,
            Err(_) => *slot = Some(Err(cx.name().to_owned())),
        }
        made
    }
}

fn or_not_run<T>(made: Result<T, String>, what: &str) -> Outcome<T> {
    made.map_err(|maker| Failure::not_run(format!("{maker} could not set up {what}")))
}

impl Context {
    /// Creates the run's hosted cluster on first use, and waits until its control plane is available.
    ///
    /// The scenario must have [`crate::Need::Hosts`].
    pub async fn wait_for_hosted_cluster(&self) -> Outcome<Hosted> {
        self.fleet_namespaces().await?;
        let (fleet, what) = (self.run.shared::<Fleet>(), "the hosted cluster");
        let hosted = match fleet.hosted.get(what).await {
            Some(hosted) => hosted?,
            None => {
                // Scenarios that run side by side each wait in a step of their own, so that a failure is each one's.
                let spec = ClusterSpec::shared(self.config(), self.names());
                let own = match fleet.hosted_objects.get_or_try_init(|| spec.create(self)).await {
                    Ok(()) => spec.wait_until_available(self).await,
                    Err(failure) => Err(failure),
                };
                let first = fleet.hosted.get_or_create(self, what, std::future::ready(own.clone())).await;
                own.map(|own| first.unwrap_or(own))?
            }
        };
        hosted.observe(self).await?;
        Ok(hosted)
    }

    fn objects(&self) -> objects::Objects<'_> {
        objects::Objects { config: self.config(), names: self.names() }
    }

    async fn clusters_namespace(&self) -> Outcome {
        let create = || async {
            self.create_objects("create the clusters' namespace", self.objects().clusters_namespace()?).await?;
            access::grant_secrets(self, &self.names().clusters).await
        };
        self.run.shared::<Fleet>().clusters_namespace.get_or_try_init(create).await?;
        Ok(self.watch::<NodePool>(&self.names().clusters).await?)
    }

    async fn agent_namespaces(&self) -> Outcome {
        let create = || async {
            self.create_objects("create the hosts' namespace and network", self.objects().namespace_and_network()?)
                .await?;
            access::grant_secrets(self, &self.names().hosts).await
        };
        let fleet = self.run.shared::<Fleet>();
        tokio::try_join!(fleet.hosts_namespace.get_or_try_init(create), self.clusters_namespace())?;
        Ok(self.watch::<Agent>(&self.names().hosts).await?)
    }

    async fn fleet_namespaces(&self) -> Outcome {
        // The configured hosts get the pool's first addresses, to which DNS records may lead.
        let claim = || async {
            let hosts: Vec<_> = self.config().hosts.0.iter().map(|host| &*host.name).collect();
            self.claim_addresses(&hosts).await
        };
        let machines = async { Ok(watch_machines(self, &self.names().control_plane).await?) };
        let fleet = self.run.shared::<Fleet>();
        tokio::try_join!(self.agent_namespaces(), fleet.first_addresses.get_or_try_init(claim), machines).map(drop)
    }
}
