//! A static address gets into the discovery ISO, and from there onto the disk.
//!
//! An Agent's inventory comes from the discovery boot and is never refreshed, so only the Node shows the installed
//! system's address.

use bootproof_harness::api::builtin::node_internal_addresses;
use bootproof_harness::assert::{Because, Unmet, equal};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "static-ip",
    Suite::Extended,
    "Addresses from NMStateConfig show on each Agent and Node, and survive the disk boot.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts]);

async fn run(cx: &Context) -> Outcome {
    let pool = cx
        .config()
        .network
        .static_pool
        .as_ref()
        .ok_or_else(|| Failure::skipped("config has no `network.staticPool`"))?;
    cx.reads_back_from("assisted");
    let address = |name: &str| cx.static_address(name).map(|address| address.to_string()).unwrap_or_default();
    for host in cx.wait_for_hosts().await? {
        cx.until(&format!("the Agent of {} has its static address", host.name()), Budget::Discovery, |view| {
            let cards = host.agent(view)?.status.inventory.interfaces.iter();
            let own = cards
                .filter(|card| host.vm.mac.as_ref().is_some_and(|mac| mac.eq_ignore_ascii_case(&card.mac_address)));
            let found: Vec<_> = own.flat_map(|card| card.ip_v4_addresses.clone()).collect();
            let wanted = format!("{}/{}", address(host.name()), pool.prefix_length);
            equal("address", wanted, found.join(", ")).map_err(Unmet::into_stuck).because(Cause::StaticAddressMissing)
        })
        .await?;
    }

    let (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    for name in hosts.iter().map(|host| host.name()) {
        cx.until(&format!("Node {name} has the same address"), Budget::NodeReady, |view| {
            let found: Vec<_> = node_internal_addresses(hosted.ready_node(view, name)?)
                .into_iter()
                .filter(|found| !found.contains(':'))
                .collect();
            equal("InternalIP", address(name), found.join(", "))
                .map_err(Unmet::into_stuck)
                .because(Cause::StaticAddressMissing)
        })
        .await?;
    }
    Ok(())
}
