//! What a real host needs in order to join: a network, an address, a resolver and a cluster to find.
//!
//! In a file, each key for an address takes either IP family. The public fields of those names hold only IPv4, so each
//! has a twin for IPv6, and a method that gives whichever is set.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde::{Deserialize, Serialize};

use super::Name;

/// The hosts' network.
#[derive(Clone, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "NetworkKeys", into = "NetworkKeys")]
#[non_exhaustive]
pub struct Network {
    /// An existing NetworkAttachmentDefinition for the hosts, as `namespace/name`.
    pub attachment: Option<String>,
    /// A Linux bridge on every node, for which bootproof makes the attachment.
    pub bridge: Option<String>,
    /// IPv4 addresses for the hosts. [`Network::pools`] has those of both families.
    pub static_pool: Option<StaticPool>,
    /// The DNS server, if its address is IPv4. [`Network::resolver_ip`] gives either family.
    pub resolver: Option<Ipv4Addr>,
    pub(crate) ipv6_pool: Option<IpPool>,
    pub(crate) ipv6_resolver: Option<Ipv6Addr>,
}

/// The hosts' network.
#[derive(Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NetworkKeys {
    /// An existing NetworkAttachmentDefinition for the hosts, as `namespace/name`.
    attachment: Option<String>,
    /// In place of `attachment`, a Linux bridge that every node has, or `br-ex` on OpenShift. The run then creates the
    /// attachment. With neither key, the hosts sit behind the pod network's NAT.
    bridge: Option<String>,
    /// Static addresses: one for each of `hosts`, and one each for `agent-approval`, `uefi-boot` and `early-binding` if
    /// they are selected. For dual stack, list an IPv4 and an IPv6 pool. Without a pool, the hosts use DHCP.
    #[serde(deserialize_with = "super::values::one_or_many", serialize_with = "one_or_list")]
    #[schemars(with = "Option<super::values::OneOrMany<IpPool>>")]
    static_pool: Vec<IpPool>,
    /// The DNS server for hosts with static addresses. `staticPool` requires it.
    resolver: Option<IpAddr>,
}

/// Writes a single pool without a list around it, as state folders have it.
fn one_or_list<S: serde::Serializer>(pools: &[IpPool], writer: S) -> Result<S::Ok, S::Error> {
    if pools.len() > 1 { pools.serialize(writer) } else { pools.first().serialize(writer) }
}

impl TryFrom<NetworkKeys> for Network {
    type Error = &'static str;

    fn try_from(keys: NetworkKeys) -> Result<Self, Self::Error> {
        let (resolver, ipv6_resolver) = by_family(keys.resolver);
        let mut network =
            Self { attachment: keys.attachment, bridge: keys.bridge, resolver, ipv6_resolver, ..Self::default() };
        for pool in keys.static_pool {
            let is_second = match (pool.first, pool.last, pool.gateway) {
                (IpAddr::V4(first), IpAddr::V4(last), IpAddr::V4(gateway)) => network
                    .static_pool
                    .replace(StaticPool { first, last, prefix_length: pool.prefix_length, gateway })
                    .is_some(),
                (IpAddr::V6(_), IpAddr::V6(_), IpAddr::V6(_)) => network.ipv6_pool.replace(pool).is_some(),
                _ => return Err("a pool of `network.staticPool` mixes IPv4 and IPv6: list one pool for each family"),
            };
            if is_second {
                return Err("`network.staticPool` has two pools of one IP family: keep one");
            }
        }
        Ok(network)
    }
}

impl From<Network> for NetworkKeys {
    fn from(network: Network) -> Self {
        let (static_pool, resolver) = (network.pools(), network.resolver_ip());
        Self { attachment: network.attachment, bridge: network.bridge, static_pool, resolver }
    }
}

impl Network {
    /// The pools of static addresses, IPv4 first. Each host takes an address from each.
    pub fn pools(&self) -> Vec<IpPool> {
        let ipv4 = self.static_pool.iter().map(|pool| IpPool {
            first: pool.first.into(),
            last: pool.last.into(),
            prefix_length: pool.prefix_length,
            gateway: pool.gateway.into(),
        });
        ipv4.chain(self.ipv6_pool).collect()
    }

    /// The address of the hosts' DNS server.
    pub fn resolver_ip(&self) -> Option<IpAddr> {
        either(self.resolver, self.ipv6_resolver)
    }

    /// Refuses a network that cannot serve this many hosts.
    pub(super) fn check(&self, hosts: usize) -> Result<(), String> {
        if self.attachment.is_some() && self.bridge.is_some() {
            return Err("`network` has both `attachment` and `bridge`: keep one".into());
        }
        if self.attachment.as_ref().is_some_and(|name| !name.contains('/')) {
            return Err("`network.attachment` lacks its namespace: write it as namespace/name".into());
        }
        for pool in self.pools() {
            let (length, longest) = (pool.prefix_length, if pool.first.is_ipv4() { 30 } else { 126 });
            if pool.addresses().take(hosts).count() < hosts {
                return Err(format!("`network.staticPool` needs {hosts} addresses, one for each host: raise `last`"));
            }
            if length > longest {
                return Err(format!("`network.staticPool.prefixLength` is {length}: give one up to {longest}"));
            }
            if self.resolver_ip().is_none() {
                return Err("`network.staticPool` leaves the hosts without DNS: set `network.resolver`".into());
            }
        }
        let pools = self.pools();
        let is_out_of_reach = |resolver: &IpAddr| pools.iter().all(|pool| pool.first.is_ipv4() != resolver.is_ipv4());
        match self.resolver_ip().filter(|resolver| !pools.is_empty() && is_out_of_reach(resolver)) {
            Some(resolver) => Err(format!(
                "`network.staticPool` has no address of the IP family of `network.resolver` {resolver}: \
                 give another resolver"
            )),
            None => Ok(()),
        }
    }
}

/// Addresses of one IP family that follow each other.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct IpPool {
    /// The pool's first address.
    pub first: IpAddr,
    /// The pool's last address.
    pub last: IpAddr,
    /// The length of the network's prefix, up to 30 for IPv4 and 126 for IPv6.
    pub prefix_length: u8,
    /// The hosts' default gateway.
    pub gateway: IpAddr,
}

impl IpPool {
    /// Each address, from the lowest.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> + use<> {
        let range: Option<IpAddrRange> = match (self.first, self.last) {
            (IpAddr::V4(first), IpAddr::V4(last)) => Some(Ipv4AddrRange::new(first, last).into()),
            (IpAddr::V6(first), IpAddr::V6(last)) => Some(Ipv6AddrRange::new(first, last).into()),
            _ => None,
        };
        range.into_iter().flatten()
    }

    /// How many addresses there are, or `u64::MAX` if there are more.
    pub(crate) fn size(&self) -> u64 {
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let size: u128 = bits(self.last).saturating_add(1).saturating_sub(bits(self.first));
        size.try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn subnet(&self) -> Option<IpNet> {
        IpNet::new(self.last, self.prefix_length).ok().map(|subnet| subnet.trunc())
    }
}

/// IPv4 addresses that follow each other.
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
#[serde(from = "HostedClusterKeys", into = "HostedClusterKeys")]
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
    /// Where `api` and `api-int` lead, if that is IPv4. [`HostedCluster::api_ip`] gives either family.
    pub api_address: Option<Ipv4Addr>,
    /// Where `*.apps` leads, if that is IPv4. [`HostedCluster::ingress_ip`] gives either family.
    pub ingress_address: Option<Ipv4Addr>,
    pub(crate) ipv6_api_address: Option<Ipv6Addr>,
    pub(crate) ipv6_ingress_address: Option<Ipv6Addr>,
}

/// The cluster that the hosts join.
#[derive(Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct HostedClusterKeys {
    /// The cluster's name, as its DNS records have it. By default, the run's id.
    name: Option<Name>,
    /// The image of the cluster's OpenShift release.
    release_image: String,
    /// The domain that the cluster's DNS names end in.
    base_domain: String,
    /// How the hosts reach the control plane. `node-port` requires a node's address in `apiAddress`.
    publishing: Publishing,
    /// The address that the cluster's `api` and `api-int` names lead to.
    api_address: Option<IpAddr>,
    /// The address that the cluster's `*.apps` names lead to. Its router runs on the hosts.
    ingress_address: Option<IpAddr>,
}

impl Default for HostedClusterKeys {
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

impl Default for HostedCluster {
    fn default() -> Self {
        HostedClusterKeys::default().into()
    }
}

impl From<HostedClusterKeys> for HostedCluster {
    fn from(keys: HostedClusterKeys) -> Self {
        let HostedClusterKeys { name, release_image, base_domain, publishing, api_address, ingress_address } = keys;
        let ((api_address, ipv6_api_address), (ingress_address, ipv6_ingress_address)) =
            (by_family(api_address), by_family(ingress_address));
        Self {
            name,
            release_image,
            base_domain,
            publishing,
            api_address,
            ingress_address,
            ipv6_api_address,
            ipv6_ingress_address,
        }
    }
}

impl From<HostedCluster> for HostedClusterKeys {
    fn from(cluster: HostedCluster) -> Self {
        let (api_address, ingress_address) = (cluster.api_ip(), cluster.ingress_ip());
        let HostedCluster { name, release_image, base_domain, publishing, .. } = cluster;
        Self { name, release_image, base_domain, publishing, api_address, ingress_address }
    }
}

impl HostedCluster {
    /// Where `api` and `api-int` lead.
    pub fn api_ip(&self) -> Option<IpAddr> {
        either(self.api_address, self.ipv6_api_address)
    }

    /// Where `*.apps` leads.
    pub fn ingress_ip(&self) -> Option<IpAddr> {
        either(self.ingress_address, self.ipv6_ingress_address)
    }

    pub(super) fn complaint(&self) -> Option<String> {
        (self.publishing == Publishing::NodePort && self.api_ip().is_none()).then(|| {
            "`hostedCluster.publishing: node-port` needs an address: \
             set `hostedCluster.apiAddress` to that of a node"
                .into()
        })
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

fn by_family(address: Option<IpAddr>) -> (Option<Ipv4Addr>, Option<Ipv6Addr>) {
    match address {
        Some(IpAddr::V4(address)) => (Some(address), None),
        Some(IpAddr::V6(address)) => (None, Some(address)),
        None => (None, None),
    }
}

/// The address that is set. IPv6 comes first, since only the user sets it, and a cluster's defaults are IPv4.
fn either(ipv4: Option<Ipv4Addr>, ipv6: Option<Ipv6Addr>) -> Option<IpAddr> {
    ipv6.map(IpAddr::V6).or(ipv4.map(IpAddr::V4))
}
