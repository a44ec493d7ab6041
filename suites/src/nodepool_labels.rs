//! A NodePool takes exactly the Agents that its selector matches.

use std::collections::BTreeMap;

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::node_provider_id;
use bootproof_harness::api::hypershift::NODE_POOL_KEY;
use bootproof_harness::assert::{Because, Check, equal, hopeless};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{Host, Hosted, Pool, PoolOf};
use bootproof_harness::names::ROLE_LABEL;
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};
use futures::future::try_join_all;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "nodepool-labels",
    Suite::Core,
    "Each NodePool gets exactly the Agents that it selects, one that matches nothing gets none, and the Nodes \
     are Ready with their labels.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.beside_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let (hosted, hosts) = futures::try_join!(cx.wait_for_hosted_cluster(), cx.wait_for_free_hosts())?;

    // The pool that matches nothing comes first, while every Agent is free to be taken. No role can have a dot in its
    // name.
    let mark = cx.mark().await?;
    let unmatched = Pool::create(cx, "unmatched", 1, &[(ROLE_LABEL, "no.such.role")], PoolOf::SharedHosts).await?;
    let takes_none = |view: &View| takes_exactly(view, &unmatched, &[]);
    cx.eventually(mark, "the pool that matches nothing finds no suitable Agent", Budget::Binding, |view| {
        takes_none(view)?;
        unmatched.finds_no_agent(view)
    })
    .await?;
    cx.never(mark, "the pool that matches nothing takes none of the free Agents", takes_none).await?;

    let mut roles = BTreeMap::<_, Vec<_>>::new();
    hosts.iter().for_each(|host| roles.entry(host.role()).or_default().push(host));
    try_join_all(roles.iter().map(|(role, hosts)| check_that_pool_joins_its_hosts(cx, &hosted, role, hosts)))
        .await
        .map(drop)
}

async fn check_that_pool_joins_its_hosts(cx: &Context, hosted: &Hosted, role: &str, hosts: &[&Host]) -> Outcome {
    let mark = cx.mark().await?;
    let pool = Pool::create(cx, role, hosts.len(), &[(ROLE_LABEL, role)], PoolOf::SharedHosts).await?;
    cx.eventually(mark, &format!("the {role} pool takes exactly the {role} Agents"), Budget::Binding, |view| {
        takes_exactly(view, &pool, hosts)
    })
    .await?;

    let joins = async |host: &&Host| {
        host.wait_until_installed(cx).await?;
        let goal = format!("Node {} is Ready with its labels and provider id", host.name());
        cx.until(&goal, Budget::NodeReady, |view| is_its_node(view, hosted, &pool, host)).await
    };
    try_join_all(hosts.iter().map(joins)).await?;
    cx.until(&format!("the {role} pool is ready, with the same Agents"), Budget::NodeReady, |view| {
        takes_exactly(view, &pool, hosts)?;
        pool.is_ready(view)
    })
    .await
}

fn takes_exactly(view: &View, pool: &Pool, hosts: &[&Host]) -> Check {
    let mut wanted: Vec<_> = hosts.iter().map(|host| host.name()).collect();
    let mut taken: Vec<_> = pool.agents(view).iter().map(|agent| agent.hostname()).collect();
    wanted.sort_unstable();
    taken.sort_unstable();
    let (is_wrong, wanted, taken) =
        (taken.iter().any(|name| !wanted.contains(name)), wanted.join(", "), taken.join(", "));
    if is_wrong {
        Err(hopeless(format!("Agents [{wanted}]"), format!("[{taken}]")))
    } else {
        equal("Agents", wanted, taken)
    }
}

fn is_its_node(view: &View, hosted: &Hosted, pool: &Pool, host: &Host) -> Check {
    let node = hosted.ready_node(view, host.name())?;
    equal("provider id", format!("agent://{}", host.agent(view)?.name()).as_str(), node_provider_id(node))
        .because(Cause::ProviderIdMissing)?;
    for (key, value) in
        host.labels.iter().map(|(key, value)| (key.as_str(), value)).chain([(NODE_POOL_KEY, &pool.name)])
    {
        equal(&format!("label {key}"), value.as_str(), node.label(key).unwrap_or_default())
            .because(Cause::NodeLabelsMissing)?;
    }
    Ok(())
}
