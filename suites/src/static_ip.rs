//! A static address gets into the discovery ISO, and from there onto the disk.
//!
//! An Agent's inventory comes from the discovery boot and is never refreshed, so only the Node shows the installed
//! system's address.

use bootproof_harness::api::builtin::node_internal_addresses;
use bootproof_harness::assert::{Because, Unmet, equal};
use bootproof_harness::config::IpPool;
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "static-ip",
    Suite::Extended,
    "Addresses from NMStateConfig show on each Agent and Node, and survive the disk boot.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.beside_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let pools = cx.config().network.pools();
    if pools.is_empty() {
        return Err(Failure::skipped("config has no `network.staticPool`"));
    }
    cx.reads_back_from("assisted");
    let address = |name: &str, pool: &IpPool| {
        let own = cx.static_addresses(name).into_iter().find(|own| own.is_ipv4() == pool.first.is_ipv4());
        own.map(|address| address.to_string()).unwrap_or_default()
    };
    for host in cx.wait_for_hosts().await? {
        cx.until(&format!("the Agent of {} has its static address", host.name()), Budget::Discovery, |view| {
            let cards = host.agent(view)?.status.inventory.interfaces.iter();
            let own = cards
                .filter(|card| host.vm.mac.as_ref().is_some_and(|mac| mac.eq_ignore_ascii_case(&card.mac_address)));
            pools.iter().try_for_each(|pool| {
                let found: Vec<_> = (own.clone())
                    .flat_map(|card| if pool.first.is_ipv4() { &card.ip_v4_addresses } else { &card.ip_v6_addresses })
                    .map(String::as_str)
                    .collect();
                let wanted = format!("{}/{}", address(host.name(), pool), pool.prefix_length);
                equal("address", wanted, found.join(", "))
                    .map_err(Unmet::into_stuck)
                    .because(Cause::StaticAddressMissing)
            })
        })
        .await?;
    }

    // A Node shows only addresses of its cluster's IP families.
    let shown: Vec<_> = pools.iter().filter(|pool| cx.config().site.networks.has_family_of(pool.first)).collect();
    if shown.is_empty() {
        return Err(Failure::error("`site.networks` has no IP family of `network.staticPool`: give both the same"));
    }
    let (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    for name in hosts.iter().map(|host| host.name()) {
        cx.until(&format!("Node {name} has the same address"), Budget::NodeReady, |view| {
            let all = node_internal_addresses(hosted.ready_node(view, name)?);
            shown.iter().try_for_each(|pool| {
                let found: Vec<_> =
                    all.iter().copied().filter(|found| found.contains(':') == pool.first.is_ipv6()).collect();
                equal("InternalIP", address(name, pool), found.join(", "))
                    .map_err(Unmet::into_stuck)
                    .because(Cause::StaticAddressMissing)
            })
        })
        .await?;
    }
    Ok(())
}
