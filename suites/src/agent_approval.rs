//! A BareMetalHost approves its Agent, and nothing binds an Agent that is not approved.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, AgentState, BMH_LABEL, MACHINE_LABEL};
use bootproof_harness::assert::{Check, condition, equal, not_yet};
use bootproof_harness::bmc::unmet;
use bootproof_harness::fleet::{Host, Pool, PoolOf, agent_state, create_unmanaged_host, find_agent, is_known_unbound};
use bootproof_harness::names::{ROLE_LABEL, UNMANAGED_HOST};
use bootproof_harness::timeline::View;
use bootproof_harness::vm::Vm;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;
use serde_json::json;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "agent-approval",
    Suite::Core,
    "A host under a BareMetalHost boots the discovery ISO through its BMC and becomes an approved Agent; one \
     without is not bound until it is approved.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts, Need::ExtraHost, Need::VirtualMedia])
.on_any_host_set();

async fn run(cx: &Context) -> Outcome {
    if let Some(gap) = cx.virtual_media_gap().await? {
        return Err(Failure::skipped(format!("Metal3 cannot boot an ISO through a BMC here: {gap}")));
    }
    let managed = async {
        let hosts = cx.wait_for_free_hosts().await?;
        // A host gets no BareMetalHost where its BMC's virtual media is broken, and that must fail this scenario.
        try_join_all(hosts.iter().filter(|host| !host.is_managed).map(|host| host.bmc.wait_for_virtual_media(cx)))
            .await?;
        try_join_all(hosts.iter().map(|host| wait_for_approval_through_bmc(cx, host))).await
    };
    let (_, (vm, agent), _) = futures::try_join!(managed, discover_unmanaged(cx), cx.wait_for_hosted_cluster())?;
    check_that_binding_needs_approval(cx, &vm, &agent).await
}

async fn wait_for_approval_through_bmc(cx: &Context, host: &Host) -> Outcome {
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

/// Boots a VM that has no BareMetalHost into discovery. Returns the VM and the name of its Agent.
async fn discover_unmanaged(cx: &Context) -> Outcome<(Vm, String)> {
    let vm = create_unmanaged_host(cx).await?;
    vm.start(cx).await?;
    vm.wait_until_imported(cx).await?;
    let known = |view: &View| {
        let agent = find_agent(view, &vm)?;
        is_known_unbound(agent).map(|()| agent.name().to_owned())
    };
    let agent = cx.until("unmanaged becomes a known, unbound Agent", Budget::Discovery, known).await?;
    Ok((vm, agent))
}

async fn check_that_binding_needs_approval(cx: &Context, vm: &Vm, agent: &str) -> Outcome {
    let waits_for_approval = |view: &View| -> Check {
        let agent = find_agent(view, vm)?;
        equal("approved", false, agent.spec.approved)?;
        match agent.label(MACHINE_LABEL) {
            Some(machine) => Err(not_yet("an unapproved Agent left unbound", format!("bound to {machine}"))),
            None => equal("Agent", AgentState::KnownUnbound, agent.parsed_state()),
        }
    };
    let mark = cx.mark().await?;
    let pool = Pool::create(cx, "own", 1, &[(ROLE_LABEL, UNMANAGED_HOST)], PoolOf::OwnHosts).await?;
    // Wait until the provider has looked for an Agent. From then on, only the missing approval prevents a binding.
    cx.eventually(mark, "the pool's Machine finds no suitable Agent", Budget::Binding, |view| {
        waits_for_approval(view).map_err(|unmet| unmet.into_hopeless())?;
        pool.finds_no_agent(view)
    })
    .await?;
    cx.never(mark, "unmanaged stays unapproved and unbound", waits_for_approval).await?;

    // The control: approval is the only change, and now the same pool takes the Agent.
    let mark = cx.mark().await?;
    let approve = cx.kube().patch::<Agent>(&vm.namespace, agent, json!({"spec": {"approved": true}}));
    cx.act("approve the Agent of unmanaged", Budget::Api, approve).await?;
    cx.eventually(mark, "the pool binds unmanaged", Budget::Binding, |view| {
        let taken: Vec<_> = pool.agents(view).iter().map(|agent| agent.name()).collect();
        equal("Agent", agent, &taken.join(", "))?;
        // The provider only asks for a binding. assisted-service makes it, and can refuse.
        let agent = find_agent(view, vm)?;
        let is_bound = condition(agent, &agent.status.conditions, "Bound", true);
        is_bound.or_else(|unmet| agent_state(agent, "bound").and(Err(unmet)))
    })
    .await
}
