//! What a real host needs in order to join: a network, an address, a resolver and a cluster to find.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::Name;

/// The hosts' network.
#[derive(Clone, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Network {
    /// A NetworkAttachmentDefinition that exists, as `namespace/name`.
    pub attachment: Option<String>,
    /// A Linux bridge on every node, for which bootproof makes the attachment. With neither, hosts sit behind NAT.
    pub bridge: Option<String>,
    /// Addresses for the hosts. Without them, they use DHCP.
    pub static_pool: Option<StaticPool>,
    /// The DNS server that knows the hosted cluster's names, if it is not the one from DHCP.
    pub resolver: Option<Ipv4Addr>,
}

/// Addresses that follow each other.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct StaticPool {
    pub first: Ipv4Addr,
    pub last: Ipv4Addr,
    pub prefix_length: u8,
    pub gateway: Ipv4Addr,
}

impl StaticPool {
    /// The address at `index`, if the pool has that many.
    pub fn address(&self, index: usize) -> Option<Ipv4Addr> {
        (self.first..=self.last).nth(index)
    }
}

/// The cluster that the hosts join.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct HostedCluster {
    /// Its name, where DNS records fix it. Otherwise the run's id.
    pub name: Option<Name>,
    /// The OpenShift release.
    pub release_image: String,
    /// The domain that its names end in.
    pub base_domain: String,
    /// How the hosts reach its control plane.
    pub publishing: Publishing,
    /// Where `api` and `api-int` lead.
    pub api_address: Option<Ipv4Addr>,
    /// Where `*.apps` leads. The router runs on the hosts.
    pub ingress_address: Option<Ipv4Addr>,
}

impl HostedCluster {
    pub(super) fn complaint(&self) -> Option<String> {
        (self.publishing == Publishing::NodePort && self.api_address.is_none()).then(|| "`hostedCluster.publishing: node-port` needs an address: set `hostedCluster.apiAddress` to that of a node".into())
    }
}

impl Default for HostedCluster {
    fn default() -> Self {
        Self {
            name: None,
            release_image: "quay.io/openshift-release-dev/ocp-release:4.21.0-x86_64".into(),
            base_domain: "bootproof.test".into(),
            publishing: Publishing::default(),
            api_address: None,
            ingress_address: None,
        }
    }
}

/// How a hosted control plane is exposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Publishing {
    /// A LoadBalancer for the API server, and Routes for the rest.
    #[default]
    LoadBalancer,
    /// Node ports on `apiAddress`, as the `hypershift` CLI does it.
    NodePort,
}
