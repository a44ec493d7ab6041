//! Whether MetalLB has an address for each hosted API server that is published through a LoadBalancer.

use std::net::Ipv4Addr;

use super::Demand;
use crate::api::platform::ipv4_range;
use crate::config::Config;
use crate::types::{Cause, Finding};

pub(crate) const SUBJECT: &str = "load balancer";

pub(crate) const REMEDY: &str = "set `install.loadBalancerAddresses` to free addresses of the nodes' network, for MetalLB (on an existing cluster, with `--install`), or set `hostedCluster.publishing: node-port`";

/// For the MetalLB that a run installs: whether config lists enough addresses.
pub(crate) fn configured(config: &Config, demand: &Demand) -> Option<Finding> {
    let addresses = &config.install.load_balancer_addresses;
    (demand.load_balancer_addresses() > 0 && !addresses.is_empty())
        .then(|| judge(count_free(addresses, &[]), demand, "add some to `install.loadBalancerAddresses`"))
}

pub(crate) fn judge(free: u64, demand: &Demand, remedy: &str) -> Finding {
    let wanted = demand.load_balancer_addresses();
    match free < wanted {
        true => demand
            .shortage(SUBJECT, format!("MetalLB has {free} of the {wanted} addresses that the run needs"), remedy)
            .because(Cause::NoLoadBalancerAddress),
        false => Finding::ok(SUBJECT, "MetalLB has an address for each hosted cluster"),
    }
}

/// Counts the addresses in `ranges` that are not `taken`. A range that is not IPv4 counts as plenty.
pub(crate) fn count_free(ranges: &[String], taken: &[Ipv4Addr]) -> u64 {
    let free = |text: &String| {
        let Some(range) = ipv4_range(text) else { return u32::MAX.into() };
        let held: std::collections::BTreeSet<_> = taken.iter().filter(|address| range.contains(*address)).collect();
        u64::from(range.end().to_bits() - range.start().to_bits()) + 1 - held.len() as u64
    };
    ranges.iter().map(free).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Need;

    #[test]
    fn each_cluster_behind_a_load_balancer_needs_an_address() {
        let is_ok = |more: &str| {
            let config = format!("install: {{loadBalancerAddresses: [192.0.2.9-192.0.2.9]}}\n{more}");
            let demand = Demand::of_needs(&[Need::Hosts, Need::KubevirtPlatform], &config);
            configured(&Config::parse(&config).unwrap(), &demand).unwrap().is_ok()
        };
        assert!(!is_ok("") && is_ok("hostedCluster: {publishing: node-port, apiAddress: 192.0.2.1}"));
    }

    #[test]
    fn a_shared_address_is_taken_once() {
        let taken = ["192.0.2.1", "192.0.2.1", "192.0.2.99"].map(|text| text.parse().unwrap());
        assert_eq!(count_free(&["192.0.2.0/30".into(), "192.0.2.8 - 192.0.2.9".into()], &taken), 5);
    }
}
