//! Static addresses. A run claims each with a ConfigMap, so that two runs on one cluster never share one.

use std::net::Ipv4Addr;

use futures::future::try_join_all;
use serde_json::json;

use super::Fleet;
use crate::api::Kind;
use crate::api::builtin::ConfigMap;
use crate::names::RUN_LABEL;
use crate::{Context, Failure, Outcome};

const CLAIM_LABEL: &str = "bootproof.io/address";

impl Context {
    /// The static address of a host of this run, if it has one.
    pub fn static_address(&self, host: &str) -> Option<Ipv4Addr> {
        self.run.shared::<Fleet>().addresses.lock().get(host).copied()
    }

    /// Gives each host that has none the lowest free address of the pool. It is an error if the pool runs out.
    pub(super) async fn claim_addresses(&self, hosts: &[&str]) -> Outcome {
        let (Some(pool), namespace) = (&self.config().network.static_pool, &*self.config().probe.namespace) else {
            return Ok(());
        };
        loop {
            let waiting: Vec<_> = hosts.iter().filter(|host| self.static_address(host).is_none()).collect();
            if waiting.is_empty() {
                return Ok(());
            }
            let claims = self.kube().list::<ConfigMap>(namespace, CLAIM_LABEL).await?;
            let is_free =
                |address: &Ipv4Addr| claims.iter().all(|claim| claim.label(CLAIM_LABEL) != Some(&address.to_string()));
            let free: Vec<_> = (pool.first..=pool.last).filter(is_free).take(waiting.len()).collect();
            if free.len() < waiting.len() {
                return Err(Failure::error(format!(
                    "`network.staticPool` has no free address for the host {}: \
                     enlarge it, or remove the ConfigMaps `address-*` that other runs left in {namespace}",
                    waiting[free.len()]
                )));
            }
            let claim = async |(host, address): (&&str, Ipv4Addr)| {
                let metadata = json!({
                    "namespace": namespace,
                    "name": format!("address-{address}"),
                    "labels": {CLAIM_LABEL: address, RUN_LABEL: self.names().id},
                });
                match self.kube().create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await
                {
                    // Another run claimed this address first.
                    Err(error) if error.is_conflict() => Ok(()),
                    created => created
                        .map(|()| self.run.shared::<Fleet>().addresses.lock().extend([((*host).to_owned(), address)])),
                }
            };
            try_join_all(waiting.into_iter().zip(free).map(claim)).await?;
        }
    }
}
