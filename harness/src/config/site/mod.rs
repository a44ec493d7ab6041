//! What a site asks of everything that runs in it: a proxy, its own authorities, time servers, networks and nodes.

mod networks;
mod placement;
mod proxy;
#[cfg(test)]
mod tests;
mod trust;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::networks::{Cidr, Networks};
pub(super) use self::placement::check_labels;
pub use self::placement::{TaintEffect, Toleration, TolerationOperator};
pub use self::proxy::{NoProxy, Proxy, ProxyUrl};
use super::{Config, Publishing};
use crate::{Failure, Outcome};

/// The most entries that a HostedCluster takes in its node selector.
const SELECTOR_LIMIT: usize = 20;

/// The site's settings. Each reaches every object that needs it.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Site {
    /// The proxy through which operators, hosts and hosted clusters reach the outside.
    pub proxy: Option<Proxy>,
    /// A PEM file with the certificates of more authorities to trust.
    pub trust_bundle: Option<PathBuf>,
    /// The hosts' time servers, by name or address.
    pub ntp: Vec<TimeServer>,
    /// The hosted clusters' networks.
    pub networks: Networks,
    /// The labels of the management cluster's nodes on which operators, control planes and VMs run.
    pub node_selector: BTreeMap<String, String>,
    /// The taints that their pods tolerate.
    pub tolerations: Vec<Toleration>,
}

/// The host name or the address of an NTP server.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct TimeServer(String);

impl TryFrom<String> for TimeServer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // assisted-service takes only lower-case names with no final dot.
        let server = text.trim().trim_end_matches('.').to_ascii_lowercase();
        if server.parse::<IpAddr>().is_ok() || proxy::is_host_name(&server) {
            return Ok(Self(server));
        }
        Err(format!("{text:?} is not a time server: give one host name or address, with no scheme or port"))
    }
}

impl Config {
    /// Refuses site settings that an operator would refuse.
    pub(super) fn check_site(&self) -> Result<(), String> {
        let site = &self.site;
        site.proxy.iter().try_for_each(Proxy::check)?;
        check_labels("site.nodeSelector", &site.node_selector)?;
        if site.node_selector.len() > SELECTOR_LIMIT {
            return Err(format!(
                "`site.nodeSelector` has over {SELECTOR_LIMIT} labels, which HyperShift refuses: drop some"
            ));
        }
        for (index, toleration) in site.tolerations.iter().enumerate() {
            toleration.check().map_err(|complaint| format!("`site.tolerations[{index}]` {complaint}"))?;
        }
        let hosted = &self.hosted_cluster;
        let node_port_address = hosted.api_ip().filter(|_| hosted.publishing == Publishing::NodePort);
        let moves_api = self.patches.iter().any(|patch| patch.mentions("advertiseAddress"));
        site.networks.check(node_port_address, moves_api)
    }

    /// What the templates of an InfraEnv and a HostedCluster read as `site`. What is not set is null or empty.
    pub(crate) fn site_values(&self) -> Outcome<Value> {
        let (site, networks) = (&self.site, self.site.networks.completed());
        let entries = |cidrs: &[Cidr]| Vec::from_iter(cidrs.iter().map(|cidr| json!({"cidr": cidr.0.to_string()})));
        Ok(json!({
            "proxy": site.proxy.as_ref().map(|proxy| proxy.fields(self)),
            "trust_bundle": site.trusted_pem().map_err(Failure::error)?,
            "ntp": Vec::from_iter(site.ntp.iter().map(|server| &server.0)),
            "machine_config": site.chrony_machine_config(),
            "cluster_network": entries(&networks.cluster),
            "service_network": entries(&networks.service),
            "machine_network": entries(&networks.machine),
        }))
    }
}

impl Site {
    /// A MachineConfig that gives chrony the time servers, as JSON text. A NodePool has no field for them.
    fn chrony_machine_config(&self) -> Option<String> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'/').remove(b':');
        let servers: String = self.ntp.iter().map(|server| format!("server {} iburst\n", server.0)).collect();
        let text = format!("{servers}driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n");
        let contents = json!({"source": format!("data:,{}", utf8_percent_encode(&text, ESCAPED))});
        let file = json!({"path": "/etc/chrony.conf", "mode": 0o644, "overwrite": true, "contents": contents});
        let machine_config = json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfig",
            "metadata": {"name": "50-bootproof-ntp", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
            "spec": {"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}},
        });
        (!self.ntp.is_empty()).then(|| machine_config.to_string())
    }
}
