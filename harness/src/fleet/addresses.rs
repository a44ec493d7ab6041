//! Static addresses. A run claims each with a ConfigMap, so that two runs on one cluster never share one.

use std::net::{IpAddr, Ipv4Addr};

use futures::future::try_join_all;
use serde_json::json;

use super::Fleet;
use crate::api::Kind;
use crate::api::builtin::ConfigMap;
use crate::config::IpPool;
use crate::names::RUN_LABEL;
use crate::{Context, Failure, Outcome};

const CLAIM_LABEL: &str = "bootproof.io/address";

/// The name of the ConfigMap that claims an address.
pub(crate) fn claim_name(address: IpAddr) -> String {
    format!("address-{}", as_label(address))
}

/// An address in the characters that a name and a label may have.
fn as_label(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join("-"),
    }
}

impl Context {
    /// The static IPv4 address of a host of this run, if it has one.
    pub fn static_address(&self, host: &str) -> Option<Ipv4Addr> {
        self.static_addresses(host).into_iter().find_map(|address| match address {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        })
    }

    /// The static addresses of a host of this run: one from each of the network's pools, in their order.
    pub fn static_addresses(&self, host: &str) -> Vec<IpAddr> {
        self.run.shared::<Fleet>().addresses.lock().get(host).cloned().unwrap_or_default()
    }

    /// Gives each host that has none the lowest free address of each pool. It is an error if a pool runs out.
    pub(super) async fn claim_addresses(&self, hosts: &[&str]) -> Outcome {
        for pool in self.config().network.pools() {
            self.claim_from(pool, hosts).await?;
        }
        Ok(())
    }

    async fn claim_from(&self, pool: IpPool, hosts: &[&str]) -> Outcome {
        let namespace = &*self.config().probe.namespace;
        let has_one = |host: &str| self.static_addresses(host).iter().any(|own| own.is_ipv4() == pool.first.is_ipv4());
        loop {
            let waiting: Vec<_> = hosts.iter().filter(|host| !has_one(host)).collect();
            if waiting.is_empty() {
                return Ok(());
            }
            let claims = self.kube().list::<ConfigMap>(namespace, CLAIM_LABEL).await?;
            let is_free =
                |address: &IpAddr| claims.iter().all(|claim| claim.label(CLAIM_LABEL) != Some(&as_label(*address)));
            let free: Vec<_> = pool.addresses().filter(is_free).take(waiting.len()).collect();
            if free.len() < waiting.len() {
                return Err(Failure::error(format!(
                    "`network.staticPool` has no free address for the host {}: \
                     enlarge it, or remove the ConfigMaps `address-*` that other runs left in {namespace}",
                    waiting[free.len()]
                )));
            }
            let claim = async |(host, address): (&&str, IpAddr)| {
                let labels = json!({CLAIM_LABEL: as_label(address)});
                let metadata = json!({"namespace": namespace, "name": claim_name(address), "labels": labels});
                let claim = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
                let mut claim = self.customized(vec![claim])?.remove(0);
                claim["metadata"]["labels"][RUN_LABEL] = self.names().id.as_str().into();
                match self.kube().create(&claim).await {
                    // Another run claimed this address first.
                    Err(error) if error.is_conflict() => return Ok(()),
                    created => created?,
                }
                self.run.shared::<Fleet>().addresses.lock().entry((*host).to_owned()).or_default().push(address);
                Outcome::Ok(())
            };
            try_join_all(waiting.into_iter().zip(free).map(claim)).await?;
        }
    }
}
