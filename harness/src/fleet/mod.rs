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
mod upgrade;

use futures::future::try_join_all;
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};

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
use crate::api::Kind;
use crate::api::assisted::Agent;
use crate::api::hypershift::NodePool;
use crate::budget::Budget;
use crate::names::{HOST_LABEL, SCENARIO_LABEL};
use crate::timeline::{Mark, View};
use crate::{CaseResult, Context, Failure, Outcome};

/// The run's hosted cluster and hosts.
#[derive(Default)]
pub(crate) struct Fleet {
    clusters_namespace: OnceCell<()>,
    hosts_namespace: OnceCell<()>,
    first_addresses: OnceCell<()>,
    hosted_objects: OnceCell<()>,
    /// The static addresses of each host, by name.
    addresses: parking_lot::Mutex<std::collections::HashMap<String, Vec<std::net::IpAddr>>>,
    /// For each NodePool that nothing has edited, by name: a mark from just before its creation.
    pools_created: parking_lot::Mutex<std::collections::HashMap<String, Mark>>,
    hosted: CreatedOnce<Hosted>,
    hosts: CreatedOnce<Vec<Host>>,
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

    /// Waits until each of the run's hosts is an approved, unbound Agent, and gives it this scenario's label.
    ///
    /// Any NodePools that an earlier scenario made of these hosts are removed first. The scenario must have
    /// [`crate::Need::Hosts`].
    pub async fn wait_for_free_hosts(&self) -> Outcome<Vec<Host>> {
        let mut hosts = self.wait_for_hosts().await?;
        let earlier_pools: Vec<_> = self.look(|view| {
            let pools = view.list::<NodePool>(&self.names().clusters).into_iter();
            pools.filter(|pool| pool::takes_shared_hosts(pool)).map(|pool| pool.name().to_owned()).collect()
        });
        if !earlier_pools.is_empty() {
            release_pools_and_wait(self, &earlier_pools).await?;
            if hosts.iter().all(|host| host.is_managed) {
                try_join_all(hosts.iter().map(|host| host.wait_until_discovered(self))).await?;
            } else {
                // Without Metal3 nothing boots the hosts into discovery again, so they are recreated.
                removal::delete_hosts_only_and_wait(self).await?;
                *self.run.shared::<Fleet>().hosts.0.lock().await = None;
                hosts = self.wait_for_hosts().await?;
            }
        }
        let add_labels = async |host: &Host| {
            let name = self.look(|view| host.agent(view).map(|agent| agent.name().to_owned()));
            let name = name.map_err(|_| Failure::failed(format!("the Agent of {} is gone", host.name())))?;
            let label = json!({"metadata": {"labels": {SCENARIO_LABEL: self.name(), HOST_LABEL: host.name()}}});
            Outcome::Ok(self.kube().patch::<Agent>(&self.names().hosts, &name, label).await?)
        };
        self.act("label the Agents for this scenario", Budget::Api, try_join_all(hosts.iter().map(add_labels))).await?;
        Ok(hosts)
    }

    /// Joins all the run's hosts to its hosted cluster, unless an earlier scenario has, and waits for Ready Nodes.
    pub async fn wait_for_joined_hosts(&self) -> Outcome<(Hosted, Vec<Host>)> {
        let (hosted, mut hosts) = tokio::try_join!(self.wait_for_hosted_cluster(), self.wait_for_hosts())?;
        self.mark().await?;
        let has_joined = |view: &View, host: &Host| {
            hosted.ready_node(view, host.name()).is_ok() && host.agent(view).is_ok_and(|agent| agent.state() == JOINED)
        };
        if !self.look(|view| hosts.iter().all(|host| has_joined(view, host))) {
            hosts = self.wait_for_free_hosts().await?;
            Pool::create(self, "all", hosts.len(), &[], PoolOf::SharedHosts).await?;
            let joins = async |host: &Host| {
                host.wait_until_installed(self).await?;
                self.until(&format!("Node {} is Ready", host.name()), Budget::NodeReady, |view| {
                    hosted.ready_node(view, host.name()).map(drop)
                })
                .await
            };
            try_join_all(hosts.iter().map(joins)).await?;
        }
        Ok((hosted, hosts))
    }

    /// Creates the run's hosts on first use, and waits until each is an approved Agent. Later calls return the hosts
    /// as earlier scenarios left them. The scenario must have [`crate::Need::Hosts`].
    pub async fn wait_for_hosts(&self) -> Outcome<Vec<Host>> {
        self.fleet_namespaces().await?;
        let hosts = self.run.shared::<Fleet>().hosts.get_or_create(self, "the hosts", host::create_all(self)).await?;
        try_join_all(hosts.iter().map(|host| host.observe(self))).await?;
        Ok(hosts)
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
