//! The hosts that scenarios take turns with. "The run's hosts" are those of the set that the scenario was given.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;

use super::{CreatedOnce, Fleet, Host, Hosted, JOINED, Pool, PoolOf, host, release_pools_and_wait};
use crate::api::Kind;
use crate::api::assisted::Agent;
use crate::api::bmc::{NAME_LABEL, VirtualMachineBmc};
use crate::api::builtin::{PersistentVolumeClaim, Pod};
use crate::api::cdi::DataVolume;
use crate::api::hypershift::NodePool;
use crate::api::kubevirt::VirtualMachine;
use crate::assert::gone;
use crate::config::HostSet;
use crate::names::{HOST_LABEL, SCENARIO_LABEL};
use crate::timeline::View;
use crate::{Budget, Context, Failure, Outcome, Scenario};

impl Fleet {
    /// Gives these scenarios a set of hosts. A scenario that is given none uses the configured hosts.
    pub(crate) fn assign(&self, scenarios: &[Scenario], set: HostSet) {
        self.set_of_scenario.lock().extend(scenarios.iter().map(|scenario| (scenario.name, set)));
    }
}

impl Context {
    /// Waits until each of the run's hosts is an approved, unbound Agent, and gives it this scenario's label.
    ///
    /// Any NodePools that an earlier scenario made of these hosts are removed first. The scenario must have
    /// [`crate::Need::Hosts`].
    pub async fn wait_for_free_hosts(&self) -> Outcome<Vec<Host>> {
        let mut hosts = self.wait_for_hosts().await?;
        let earlier_pools: Vec<_> =
            self.look(|view| Pool::of_shared_hosts(self, view)).into_iter().map(|pool| pool.name).collect();
        if !earlier_pools.is_empty() {
            release_pools_and_wait(self, &earlier_pools).await?;
            if hosts.iter().all(|host| host.is_managed) {
                try_join_all(hosts.iter().map(|host| host.wait_until_discovered(self))).await?;
            } else {
                // Without Metal3 nothing boots the hosts into discovery again, so they are recreated.
                try_join_all(hosts.iter().map(|host| delete_and_wait(self, host))).await?;
                *self.shared_hosts().0.lock().await = None;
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
        let hosts = self.shared_hosts().get_or_create(self, "the hosts", host::create_all(self)).await?;
        try_join_all(hosts.iter().map(|host| host.observe(self))).await?;
        Ok(hosts)
    }

    /// Says that this scenario's pools will take no further Agent. See [`Scenario::exclusive_until_bound`].
    pub fn let_others_start(&self) {
        self.run.shared::<Fleet>().others_may_start.cancel();
    }

    /// Scales the pools that a scenario has made of the run's hosts to 0, so that they take no further Agent.
    pub(crate) async fn empty_pools_of(&self, scenario: &str) -> Outcome {
        let pools = self.look(|view| match view.watches::<NodePool>(&self.names().clusters) {
            true => Pool::of_shared_hosts(self, view),
            false => Vec::new(),
        });
        let own = pools.iter().filter(|pool| pool.name.starts_with(scenario));
        try_join_all(own.map(|pool| pool.scale(self, 0))).await.map(drop)
    }

    pub(super) fn host_set(&self) -> HostSet {
        self.run.shared::<Fleet>().set_of_scenario.lock().get(self.name()).copied().unwrap_or_default()
    }

    fn shared_hosts(&self) -> Arc<CreatedOnce<Vec<Host>>> {
        self.run.shared::<Fleet>().hosts.lock().entry(self.host_set()).or_default().clone()
    }
}

/// Deletes a host that has no BareMetalHost: its BMC, its VM, its volumes and its Agent, in that order.
async fn delete_and_wait(cx: &Context, host: &Host) -> Outcome {
    let (kube, namespace, name) = (cx.kube(), &host.vm.namespace, host.name());
    // An old KubeVirtBMC has no such kind, and removes the BMC with its VM.
    if cx.look(|view| view.watches::<VirtualMachineBmc>(namespace)) {
        kube.delete::<VirtualMachineBmc>(namespace, name).await?;
        cx.until(&format!("the BMC of {name} is gone"), Budget::Removal, |view| {
            gone(view.get::<VirtualMachineBmc>(namespace, name))?;
            gone(view.list::<Pod>(namespace).into_iter().filter(|pod| pod.label(NAME_LABEL) == Some(name)))
        })
        .await?;
    }
    kube.delete::<VirtualMachine>(namespace, name).await?;
    // KubeVirtBMC gives the volume of inserted media the VM's own name.
    let volumes = [name.to_owned(), format!("{name}-disk"), format!("{name}-cd")];
    try_join_all(volumes.iter().map(|volume| kube.delete::<DataVolume>(namespace, volume))).await?;
    cx.until(&format!("the VM and the volumes of {name} are gone"), Budget::Removal, |view| {
        gone(view.get::<VirtualMachine>(namespace, name))?;
        gone(host.vm.instance(view))?;
        gone(volumes.iter().filter_map(|volume| view.get::<DataVolume>(namespace, volume)))?;
        gone(volumes.iter().filter_map(|volume| view.get::<PersistentVolumeClaim>(namespace, volume)))
    })
    .await?;
    let Ok(agent) = cx.look(|view| host.agent(view).map(|agent| agent.name().to_owned())) else { return Ok(()) };
    kube.delete::<Agent>(namespace, &agent).await?;
    cx.until(&format!("the Agent of {name} is gone"), Budget::Removal, |view| {
        gone(view.get::<Agent>(namespace, &agent))
    })
    .await
}
