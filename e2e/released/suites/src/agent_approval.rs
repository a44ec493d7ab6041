//! A BareMetalHost approves its Agent, and nothing binds an Agent that is not approved.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, BMH_LABEL, MACHINE_LABEL};
use bootproof_harness::assert::{Check, equal, not_yet};
use bootproof_harness::bmc::unmet;
use bootproof_harness::fleet::{Host, Pool, PoolOf, agent_state, find_agent, unmanaged_host};
use bootproof_harness::names::{ROLE_LABEL, UNMANAGED_HOST};
use bootproof_harness::timeline::View;
use bootproof_harness::vm::Vm;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;
use serde_json::json;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "agent-approval",
    Suite::Core,
    "A host under a BareMetalHost boots the discovery ISO through its BMC and becomes an approved Agent; one without is not bound until it is approved.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts]);

async fn run(cx: &Context) -> Outcome {
    if let Some(gap) = cx.virtual_media_gap().await? {
        return Err(Failure::skipped(format!("Metal3 cannot boot an ISO through a BMC here: {gap}")));
    }
    let managed = async {
        let hosts = cx.free_hosts().await?;
        // Hosts do without a BareMetalHost where the BMC's tray is broken, and here that breaks the claim.
        try_join_all(hosts.iter().filter(|host| !host.is_managed).map(|host| host.bmc.offers_virtual_media(cx)))
            .await?;
        try_join_all(hosts.iter().map(|host| is_approved_through_its_bmc(cx, host))).await
    };
    let (_, (vm, agent), _) = futures::try_join!(managed, discover_unmanaged(cx), cx.hosted_cluster())?;
    is_bound_only_once_approved(cx, &vm, &agent).await
}

async fn is_approved_through_its_bmc(cx: &Context, host: &Host) -> Outcome {
    let name = host.name();
    // The Agent was found by the host's MAC, which its own inventory reports.
    cx.until(&format!("the Agent of {name} has its hostname and bmh label"), Budget::Api, |view| {
        let agent = host.agent(view)?;
        equal("approved", true, agent.spec.approved)?;
        equal("hostname", name, &agent.spec.hostname)?;
        equal("bmh label", name, agent.label(BMH_LABEL).unwrap_or_default())
    })
    .await?;
    // The VM was made with an empty tray and stopped, so only Metal3, through the BMC, can have done this.
    cx.poll(&format!("the BMC of {name} holds an ISO and reports On"), Budget::Api, || async {
        let system = host.bmc.system().await?;
        let tray = host.bmc.client().tray(&system).await.map_err(|error| unmet("the tray", &error))?;
        equal("Inserted", true, tray.inserted)?;
        equal("PowerState", "On", &system.power_state)
    })
    .await
}

/// Returns the VM and the name of its Agent.
async fn discover_unmanaged(cx: &Context) -> Outcome<(Vm, String)> {
    let vm = unmanaged_host(cx).await?;
    vm.start(cx).await?;
    vm.imports(cx).await?;
    let known = |view: &View| {
        let agent = find_agent(view, &vm)?;
        equal("Agent", "known-unbound", agent_state(agent, "known-unbound")?).map(|()| agent.name().to_owned())
    };
    let agent = cx.until("unmanaged becomes a known, unbound Agent", Budget::Discovery, known).await?;
    Ok((vm, agent))
}

async fn is_bound_only_once_approved(cx: &Context, vm: &Vm, agent: &str) -> Outcome {
    let waits_for_approval = |view: &View| -> Check {
        let agent = find_agent(view, vm)?;
        equal("approved", false, agent.spec.approved)?;
        match agent.label(MACHINE_LABEL) {
            Some(machine) => Err(not_yet("an unapproved Agent left unbound", format!("bound to {machine}"))),
            None => equal("Agent", "known-unbound", agent.state()),
        }
    };
    let mark = cx.mark().await?;
    let pool = Pool::create(cx, "own", 1, &[(ROLE_LABEL, UNMANAGED_HOST)], PoolOf::OwnHosts).await?;
    // The window opens only once the provider has looked, with the Agent fit in every other way.
    cx.eventually(mark, "the pool's Machine finds no suitable Agent", Budget::Binding, |view| {
        waits_for_approval(view).map_err(|unmet| unmet.into_hopeless())?;
        pool.finds_no_agent(view)
    })
    .await?;
    cx.never(mark, "unmanaged stays unapproved and unbound", waits_for_approval).await?;

    // The control: approval is the only change, and now the same pool takes it.
    let mark = cx.mark().await?;
    let approve = cx.kube().patch::<Agent>(&vm.namespace, agent, json!({"spec": {"approved": true}}));
    cx.act("approve the Agent of unmanaged", Budget::Api, approve).await?;
    cx.eventually(mark, "the pool binds unmanaged", Budget::Binding, |view| {
        let taken: Vec<_> = pool.agents(view).iter().map(|agent| agent.name()).collect();
        equal("Agent", agent, &taken.join(", "))?;
        equal("a cluster in its spec:", true, find_agent(view, vm)?.spec.cluster_deployment_name.is_some())
    })
    .await
}
