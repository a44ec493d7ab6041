//! A pool with auto-repair replaces a host that has died.
//!
//! The pool takes all the hosts but one, which is the spare. A host dies by a ForceOff through its BMC.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, MACHINE_LABEL};
use bootproof_harness::api::builtin::{Node, node_is_ready};
use bootproof_harness::api::capi::Machine;
use bootproof_harness::assert::{Because, Check, condition, equal, exists, gone, not_yet};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Host, Hosted, Pool, PoolOf};
use bootproof_harness::names::SCENARIO_LABEL;
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;
use serde_json::json;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "host-replacement",
    Suite::Extended,
    "When a host dies, auto-repair deletes its Machine once its time is up, and a spare host joins in its place.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts, Need::VirtualMedia])
.on_any_host_set();

async fn run(cx: &Context) -> Outcome {
    if cx.config().hosts.0.len() < 2 {
        return Err(Failure::skipped("config has one host, and a replacement takes a spare: list two under `hosts`"));
    }
    if !cx.can_manage_hosts().await? {
        return Err(Failure::skipped(
            "only Metal3 boots a dead host into discovery again, and it cannot attach an ISO here",
        ));
    }
    let (hosted, hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_free_hosts())?;
    let pool = Pool::create(cx, "repaired", hosts.len() - 1, &[], PoolOf::SharedHosts).await?;
    pool.enable_auto_repair(cx).await?;
    let (members, spare) = cx
        .until("the pool takes every Agent but one", Budget::Binding, |view| {
            let taken = pool.agents(view);
            let is_taken = |host: &&Host| taken.iter().any(|agent| agent.hostname() == host.name());
            let (members, free): (Vec<_>, Vec<_>) = hosts.iter().partition(is_taken);
            equal("Agents:", hosts.len() - 1, members.len()).map(|()| (members, free[0]))
        })
        .await?;
    wait_for_nodes(cx, &hosted, &pool, &members).await?;
    // HyperShift makes the MachineHealthCheck only once a host of the pool has fetched its ignition.
    cx.until("the pool has its health check", Budget::Binding, |view| {
        let pool = pool.object(view)?;
        condition(pool, &pool.status.conditions, "AutorepairEnabled", true).because(Cause::MachineNotRepaired)
    })
    .await?;

    let (dead, others) = (members[0], &members[1..]);
    let machine = switch_off_and_wait(cx, &hosted, &pool, dead).await?;
    let mark = cx.mark().await?;
    let is_kept = |view: &View| match find_machine(view, &pool, &machine) {
        Some(found) if !found.is_deleting() => Ok(()),
        _ => Err(not_yet(format!("Machine {machine} kept"), "it is deleted")),
    };
    cx.never(mark, "its Machine is kept while the Node still has time", |view| {
        is_kept(view).because(Cause::MachineRepairedEarly)
    })
    .await?;

    pool.shorten_unhealthy_timeout(cx).await?;
    let deleted = cx
        .until("its Machine is deleted once the time is up", Budget::Repair, |view| match is_kept(view) {
            Ok(()) => {
                Err(not_yet(format!("Machine {machine} deleted"), "it is kept").because(Cause::MachineNotRepaired))
            }
            Err(_) => Ok(()),
        })
        .await;
    // A Node that joins is unready for a while, which the short limit would take for a death.
    let restored = pool.restore_unhealthy_timeout(cx).await;
    deleted.and(restored)?;

    // The provider lets the Machine go while the old Agent is still unbinding, so the Agent's state is not awaited.
    cx.until(&format!("the Machine and the Node of {} are gone", dead.name()), Budget::Removal, |view| {
        gone(find_machine(view, &pool, &machine))?;
        gone(find_node(view, &hosted, dead))
    })
    .await?;
    cx.until(&format!("a new Machine takes the Agent of {}", spare.name()), Budget::Binding, |view| {
        equal("taken:", true, pool.agents(view).iter().any(|agent| agent.hostname() == spare.name()))
    })
    .await?;
    wait_for_nodes(cx, &hosted, &pool, &[others, &[spare]].concat()).await?;
    cx.never(mark, "the other Nodes stay Ready", |view| {
        others.iter().try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))
    })
    .await?;
    dead.wait_until_discovered(cx).await.map(drop)
}

async fn wait_for_nodes(cx: &Context, hosted: &Hosted, pool: &Pool, hosts: &[&Host]) -> Outcome {
    try_join_all(hosts.iter().map(|host| host.wait_until_installed(cx))).await?;
    cx.until("the pool is ready, with each of its hosts as a Node", Budget::NodeReady, |view| {
        hosts.iter().try_for_each(|host| hosted.ready_node(view, host.name()).map(drop))?;
        pool.is_ready(view)
    })
    .await
}

/// Switches a host off, and waits until its Node is no longer Ready. Returns the name of its Machine.
async fn switch_off_and_wait(cx: &Context, hosted: &Hosted, pool: &Pool, host: &Host) -> Outcome<String> {
    let name = host.name();
    // Until the BareMetalHost is detached, Metal3 would switch the host on again.
    let names = |view: &View| -> Check<(String, String)> {
        equal("BareMetalHost", "detached", &host.bare_metal_host(view)?.status.operational_status)
            .because(Cause::HostNotDetached)?;
        let agent = host.agent(view)?;
        let is_its_own = |machine: &&Machine| agent.label(MACHINE_LABEL) == Some(&machine.spec.infrastructure_ref.name);
        let machine = exists(pool.machines(view).into_iter().find(is_its_own), &format!("of {name}"))?;
        Ok((agent.name().to_owned(), machine.name().to_owned()))
    };
    let (agent, machine) = cx.until(&format!("Metal3 lets go of {name}"), Budget::Power, names).await?;
    // Metal3 boots a released host again. Without the label, the pool cannot take this one as its own replacement.
    let unlabel = json!({"metadata": {"labels": {SCENARIO_LABEL: null}}});
    let unlabel = cx.kube().patch::<Agent>(&cx.names().hosts, &agent, unlabel);
    cx.act(&format!("take the Agent of {name} out of the pool's selector"), Budget::Api, unlabel).await?;

    host.bmc.power_off_and_wait(cx).await?;
    cx.until(&format!("Node {name} is no longer Ready"), Budget::NodeReady, |view| {
        equal("Ready:", false, find_node(view, hosted, host).is_some_and(node_is_ready))
    })
    .await?;
    Ok(machine)
}

fn find_machine<'a>(view: &View<'a>, pool: &Pool, name: &str) -> Option<&'a Machine> {
    pool.machines(view).into_iter().find(|machine| machine.name() == name)
}

fn find_node<'a>(view: &View<'a>, hosted: &Hosted, host: &Host) -> Option<&'a Node> {
    hosted.list::<Node>(view).into_iter().find(|node| node.name() == host.name())
}
