//! The networks of a hosted cluster, and HyperShift's rules for them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::Deserialize;

/// HyperShift's defaults, for IPv4 and for IPv6.
const DEFAULT_CLUSTER: [&str; 2] = ["10.132.0.0/14", "fd01::/48"];
const DEFAULT_SERVICE: [&str; 2] = ["172.31.0.0/16", "fd02::/112"];
/// The addresses at which HyperShift makes the API server appear on each node.
const ADVERTISED: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(172, 20, 0, 1)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1))];

/// The hosted clusters' networks. Each has one CIDR, or two for dual stack.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Networks {
    /// The pods' addresses. By default, HyperShift's for the IP families of the other two.
    pub cluster: Vec<Cidr>,
    /// The Services' addresses. By default, HyperShift's for the IP families of the other two.
    pub service: Vec<Cidr>,
    /// The hosts' addresses.
    pub machine: Vec<Cidr>,
}

/// An IPv4 or IPv6 network, such as `10.132.0.0/14`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Cidr(#[schemars(with = "String")] pub IpNet);

impl TryFrom<String> for Cidr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().parse::<IpNet>() {
            Ok(network) if network == network.trunc() => Ok(Self(network)),
            Ok(network) => Err(format!("{text:?} has bits set beyond its prefix: write {}", network.trunc())),
            Err(_) => Err(format!("{text:?} is not a CIDR: write it as in 10.132.0.0/14 or fd01::/48")),
        }
    }
}

impl Cidr {
    /// Whether this is an IPv6 network.
    pub fn is_ipv6(self) -> bool {
        self.0.addr().is_ipv6()
    }
}

impl Networks {
    /// These networks, with HyperShift's default for a cluster or service network that is left out beside another.
    pub(super) fn completed(&self) -> Self {
        let given = [&self.cluster, &self.service, &self.machine].into_iter().find(|cidrs| !cidrs.is_empty());
        let mut are_ipv6 = Vec::from_iter(given.into_iter().flatten().map(|cidr| cidr.is_ipv6()));
        are_ipv6.dedup();
        let or_default = |own: &[Cidr], defaults: [&str; 2]| {
            let default = |is_ipv6: &bool| Cidr(defaults[usize::from(*is_ipv6)].parse().expect("a default is a CIDR"));
            if own.is_empty() { are_ipv6.iter().map(default).collect() } else { own.to_vec() }
        };
        Self {
            cluster: or_default(&self.cluster, DEFAULT_CLUSTER),
            service: or_default(&self.service, DEFAULT_SERVICE),
            machine: self.machine.clone(),
        }
    }

    /// Whether the hosted clusters have addresses of the same IP family as `address`.
    pub fn has_family_of(&self, address: IpAddr) -> bool {
        let cluster = self.completed().cluster;
        (cluster.is_empty() && address.is_ipv4()) || cluster.iter().any(|cidr| cidr.is_ipv6() == address.is_ipv6())
    }

    /// Refuses what HyperShift or the hosted cluster would. `moves_api` says that a patch sets the advertised address.
    pub(super) fn check(&self, node_port_address: Option<IpAddr>, moves_api: bool) -> Result<(), String> {
        let all = self.completed();
        let lists = [
            ("cluster", &self.cluster, &all.cluster),
            ("service", &self.service, &all.service),
            ("machine", &self.machine, &all.machine),
        ];
        if let Some((key, own, _)) = lists.iter().find(|(_, own, _)| own.len() > 2) {
            return Err(format!(
                "`site.networks.{key}` has {} entries, and HyperShift takes at most two: keep one of each IP family",
                own.len()
            ));
        }
        let (mut entries, mut firsts) = (Vec::new(), Vec::new());
        for (key, own, cidrs) in lists {
            let origin = if own.is_empty() { "the default of " } else { "" };
            let described = |cidr: &Cidr| (cidr.0, format!("{} in {origin}`site.networks.{key}`", cidr.0));
            entries.extend(cidrs.iter().map(described));
            firsts.extend(cidrs.first().map(described));
        }
        for (index, (one, said)) in entries.iter().enumerate() {
            if let Some((_, other)) =
                entries[..index].iter().find(|(other, _)| one.contains(other) || other.contains(one))
            {
                return Err(format!("{said} overlaps {other}: give networks that share no address"));
            }
        }
        if let Some([(_, one), (_, other)]) =
            firsts.windows(2).find(|pair| pair[0].0.addr().is_ipv6() != pair[1].0.addr().is_ipv6())
        {
            return Err(format!(
                "{one} and {other} come first, and are of different IP families: begin each list with the same family"
            ));
        }
        let is_dual = |cidrs: &[Cidr]| matches!(cidrs, [one, other] if one.is_ipv6() != other.is_ipv6());
        if all.service.len() == 2 && !is_dual(&all.service) {
            return Err(
                "`site.networks.service` has two entries of one IP family, which Kubernetes refuses: keep one".into()
            );
        }
        if is_dual(&all.cluster) != is_dual(&all.service) {
            return Err("only one of `site.networks.cluster` and `site.networks.service` is dual stack: \
                        give both the same IP families"
                .into());
        }
        for address in ADVERTISED.iter().filter(|_| !moves_api) {
            if let Some((_, said)) = firsts.iter().find(|(network, _)| network.contains(address)) {
                return Err(format!(
                    "{said} holds {address}, which HyperShift takes for the API server: choose another network, \
                     or set the HostedCluster's `spec.networking.apiServer.advertiseAddress` under `patches`"
                ));
            }
        }
        match node_port_address.filter(|address| all.service.iter().any(|cidr| cidr.0.contains(address))) {
            Some(address) => Err(format!(
                "`hostedCluster.apiAddress` {address} lies in `site.networks.service`: choose another service network"
            )),
            None => Ok(()),
        }
    }
}
