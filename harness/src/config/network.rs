//! What a real host needs in order to join: a network, an address, a resolver and a cluster to find.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::Name;

/// The hosts' network.
#[derive(Clone, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Network {
    /// An existing NetworkAttachmentDefinition for the hosts, as `namespace/name`.
    pub attachment: Option<String>,
    /// In place of `attachment`, a Linux bridge that every node has, or `br-ex` on OpenShift. The run then creates the
    /// attachment. With neither key, the hosts sit behind the pod network's NAT.
    pub bridge: Option<String>,
    /// Static addresses: one for each of `hosts`, and one each for `agent-approval`, `uefi-boot` and `early-binding` if
    /// they are selected. Without a pool, the hosts use DHCP.
    pub static_pool: Option<StaticPool>,
    /// The DNS server for hosts with static addresses. `staticPool` requires it.
    pub resolver: Option<Ipv4Addr>,
}

/// Addresses that follow each other.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StaticPool {
    /// The pool's first address.
    pub first: Ipv4Addr,
    /// The pool's last address.
    pub last: Ipv4Addr,
    /// The length of the network's prefix, up to 30.
    pub prefix_length: u8,
    /// The hosts' default gateway.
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
    /// The cluster's name, as its DNS records have it. By default, the run's id.
    pub name: Option<Name>,
    /// The image of the cluster's OpenShift release.
    pub release_image: String,
    /// The domain that the cluster's DNS names end in.
    pub base_domain: String,
    /// How the hosts reach the control plane. `node-port` requires a node's address in `apiAddress`.
    pub publishing: Publishing,
    /// The address that the cluster's `api` and `api-int` names lead to.
    pub api_address: Option<Ipv4Addr>,
    /// The address that the cluster's `*.apps` names lead to. Its router runs on the hosts.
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
