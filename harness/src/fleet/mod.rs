//! What is slow to make, and so is made once and lent to each scenario in turn: the hosted cluster and its hosts.

mod agent;
mod host;
mod hosted;
mod infra_env;
mod objects;
mod pool;

use futures::future::try_join_all;
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};

pub use self::agent::{INSTALL_STAGES, agent_state, find_agent};
pub use self::host::{Host, unmanaged_host};
pub use self::hosted::Hosted;
pub(crate) use self::hosted::watch_machines;
pub(crate) use self::objects::{example_objects, ssh_key};
pub(crate) use self::pool::release;
pub use self::pool::{Pool, PoolOf};
use crate::api::Kind;
use crate::api::assisted::Agent;
use crate::api::hypershift::NodePool;
use crate::budget::Budget;
use crate::names::{HOST_LABEL, SCENARIO_LABEL};
use crate::{CaseResult, Context, Failure, Outcome};

/// The run's hosted cluster and hosts.
#[derive(Default)]
pub(crate) struct Fleet {
    namespaces: OnceCell<()>,
    hosted: Made<Hosted>,
    hosts: Made<Vec<Host>>,
}

/// Something that one scenario makes for all. If that fails, no other spends its budget on it again.
struct Made<T>(Mutex<Option<Result<T, String>>>);

impl<T> Default for Made<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Made<T> {
    async fn get(&self, cx: &Context, what: &str, make: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let mut slot = self.0.lock().await;
        if let Some(made) = &*slot {
            return made.clone().map_err(|maker| Failure::not_run(format!("{maker} could not set up {what}")));
        }
        // Stands if `make` fails, or is dropped half-way.
        *slot = Some(Err(cx.name().to_owned()));
        let made = make.await;
        match &made {
            Ok(made) => *slot = Some(Ok(made.clone())),
            Err(failure) if failure.result == CaseResult::Skipped => *slot = None,
            Err(_) => {}
        }
        made
    }
}

impl Context {
    /// The run's hosted cluster, with an available control plane. Needs [`crate::Need::Hosts`].
    pub async fn hosted_cluster(&self) -> Outcome<Hosted> {
        self.fleet_namespaces().await?;
        let hosted = self.run.fleet.hosted.get(self, "the hosted cluster", Hosted::create(self)).await?;
        hosted.observe(self).await?;
        Ok(hosted)
    }

    /// The run's hosts, each an approved, unbound Agent that carries this scenario's label. Needs [`crate::Need::Hosts`].
    ///
    /// Pools that an earlier scenario made of them are removed first.
    pub async fn free_hosts(&self) -> Outcome<Vec<Host>> {
        let mut hosts = self.hosts().await?;
        let earlier_pools: Vec<_> = self.look(|view| {
            let pools = view.list::<NodePool>(&self.names().clusters).into_iter();
            pools.filter(|pool| pool::takes_shared_hosts(pool)).map(|pool| pool.name().to_owned()).collect()
        });
        if !earlier_pools.is_empty() {
            release(self, &earlier_pools).await?;
            if hosts.iter().all(|host| host.is_managed) {
                try_join_all(hosts.iter().map(|host| host.is_discovered(self))).await?;
            } else {
                // With no Metal3 to boot them into discovery again, they are made anew.
                crate::removal::hosts_only(self).await?;
                *self.run.fleet.hosts.0.lock().await = None;
                hosts = self.hosts().await?;
            }
        }
        let lend = async |host: &Host| {
            let name = self.look(|view| host.agent(view).map(|agent| agent.name().to_owned()));
            let name = name.map_err(|_| Failure::failed(format!("the Agent of {} is gone", host.name())))?;
            let label = json!({"metadata": {"labels": {SCENARIO_LABEL: self.name(), HOST_LABEL: host.name()}}});
            Outcome::Ok(self.kube().patch::<Agent>(&self.names().hosts, &name, label).await?)
        };
        self.act("label the Agents for this scenario", Budget::Api, try_join_all(hosts.iter().map(lend))).await?;
        Ok(hosts)
    }

    /// The run's hosts, as earlier scenarios left them. Needs [`crate::Need::Hosts`].
    pub async fn hosts(&self) -> Outcome<Vec<Host>> {
        self.fleet_namespaces().await?;
        let hosts = self.run.fleet.hosts.get(self, "the hosts", host::create_all(self)).await?;
        try_join_all(hosts.iter().map(|host| host.observe(self))).await?;
        Ok(hosts)
    }

    fn objects(&self) -> objects::Objects<'_> {
        objects::Objects { config: self.config(), names: self.names() }
    }

    async fn fleet_namespaces(&self) -> Outcome {
        let names = self.names();
        let create =
            || async { self.create_objects("create the namespaces and the network", self.objects().ground()?).await };
        self.run.fleet.namespaces.get_or_try_init(create).await?;
        tokio::try_join!(
            self.watch::<Agent>(&names.hosts),
            self.watch::<NodePool>(&names.clusters),
            watch_machines(self)
        )?;
        Ok(())
    }
}
