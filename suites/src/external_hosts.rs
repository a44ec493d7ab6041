//! Machines outside the cluster join a hosted cluster of their own.
//!
//! No operator compares a host's architecture with its InfraEnv or its pool, so the scenario does, before any install.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{ARCHITECTURE_LABEL, Agent};
use bootproof_harness::api::builtin::{Service, node_provider_id};
use bootproof_harness::api::platform::MirrorSet;
use bootproof_harness::assert::{Because, Unmet, condition, equal, exists, not_yet};
use bootproof_harness::config::{ExternalHost, ExternalHosts, Publishing};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{
    ClusterSpec, Hosted, JOINED, Pool, PoolOf, agent_state, create_external_iso, is_known_unbound,
};
use bootproof_harness::names::SCENARIO_LABEL;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::future::{join_all, try_join_all};
use serde_json::json;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "external-hosts",
    Suite::Extended,
    "Machines that are not KubeVirt VMs boot the ISO, are approved by hand with a hostname and an install disk, \
     and join under their own architecture.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Agents])
.with_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let external =
        cx.config().external_hosts.as_ref().ok_or_else(|| Failure::skipped("config has no `externalHosts`"))?;
    let joined = join(cx, external).await;
    // The clean-up handles only Kubernetes objects, so the machines are switched off here, even after a failure.
    let switched_off = join_all(external.hosts.iter().map(|host| host.shut_down(cx))).await;
    joined.and(switched_off.into_iter().collect())
}

async fn join(cx: &Context, external: &ExternalHosts) -> Outcome {
    let (iso, architecture) =
        (create_external_iso(cx, external.architecture).await?, external.architecture.to_string());
    let approved = try_join_all(external.hosts.iter().map(|host| discover_and_approve(cx, host, &iso, &architecture)));
    let (hosted, _) = futures::try_join!(create_cluster_and_wait(cx, external), approved)?;

    let selector = [(SCENARIO_LABEL, cx.name()), (ARCHITECTURE_LABEL, &architecture)];
    let pool = Pool::create_in(cx, &hosted, "own", external.hosts.len(), &selector, PoolOf::OwnHosts).await?;
    cx.until("the release supports the pool's architecture", Budget::Binding, |view| {
        let object = pool.object(view)?;
        condition(object, &object.status.conditions, "ValidArchPlatform", true)
            .map_err(Unmet::into_stuck)
            .because(Cause::WrongArchitecture)
    })
    .await?;
    let joins = async |host: &ExternalHost| {
        let name = &host.name;
        cx.until(&format!("{name} installs and joins"), Budget::Install, |view| {
            equal("Agent", JOINED, agent_state(host.agent(cx, view)?, JOINED)?)
        })
        .await?;
        cx.until(&format!("Node {name} is Ready with its architecture and provider id"), Budget::NodeReady, |view| {
            let node = hosted.ready_node(view, name)?;
            equal(
                "architecture",
                external.architecture.in_kubernetes(),
                node.label("kubernetes.io/arch").unwrap_or_default(),
            )
            .because(Cause::WrongArchitecture)?;
            equal("provider id", format!("agent://{}", host.agent(cx, view)?.name()).as_str(), node_provider_id(node))
                .because(Cause::ProviderIdMissing)
        })
        .await
    };
    try_join_all(external.hosts.iter().map(joins)).await?;
    pool.release_and_wait(cx).await?;
    try_join_all(external.hosts.iter().map(|host| withdraw_approval(cx, host))).await.map(drop)
}

/// Withdraws an Agent's approval, so that a later scenario's pool cannot take it. A released Agent returns to
/// discovery, and counts as connected for minutes after its machine is switched off.
async fn withdraw_approval(cx: &Context, host: &ExternalHost) -> Outcome {
    let Ok(agent) = cx.look(|view| host.agent(cx, view).map(|agent| agent.name().to_owned())) else { return Ok(()) };
    let patch = cx.kube().patch::<Agent>(&cx.names().hosts, &agent, json!({"spec": {"approved": false}}));
    cx.act(&format!("withdraw the approval of {}", host.name), Budget::Api, patch).await.map(drop)
}

async fn create_cluster_and_wait(cx: &Context, external: &ExternalHosts) -> Outcome<Hosted> {
    let spec = ClusterSpec::external(cx, external);
    spec.create(cx).await?;
    let hosted = spec.wait_until_available(cx).await?;
    cx.watch::<Service>(hosted.control_plane()).await?;
    let wanted = if external.hosted_cluster.publishing == Publishing::NodePort { "NodePort" } else { "LoadBalancer" };
    cx.until("the API server is published as configured", Budget::Api, |view| {
        let service = exists(view.get::<Service>(hosted.control_plane(), "kube-apiserver"), "kube-apiserver")?;
        equal("type", wanted, service.spec.as_ref().and_then(|spec| spec.type_.as_deref()).unwrap_or_default())
    })
    .await?;
    let has_mirrors = || async {
        let sets = hosted.kube().list::<MirrorSet>("", "").await.map_err(|error| not_yet("mirror sets", error))?;
        let has = |source: &&String| {
            sets.iter().flat_map(|set| &set.spec.image_digest_mirrors).any(|mirror| mirror.source == **source)
        };
        external
            .mirrors
            .keys()
            .find(|source| !has(source))
            .map_or(Ok(()), |source| Err(not_yet(format!("mirrors for {source}"), "none")))
    };
    if !external.mirrors.is_empty() {
        cx.poll("the hosted cluster has the mirrors", Budget::OperandReady, has_mirrors).await?;
    }
    Ok(hosted)
}

async fn discover_and_approve(cx: &Context, host: &ExternalHost, iso: &str, architecture: &str) -> Outcome {
    let name = &host.name;
    host.boot(cx, iso).await?;
    let agent = cx
        .until(&format!("{name} becomes an unbound Agent"), Budget::Discovery, |view| {
            let agent = host.agent(cx, view).because(Cause::NoAgent)?;
            is_known_unbound(agent)?;
            equal("architecture", architecture, &agent.status.inventory.cpu.architecture)
                .map_err(Unmet::into_hopeless)
                .because(Cause::WrongArchitecture)?;
            Ok(agent.name().to_owned())
        })
        .await?;
    host.leave_iso(cx).await?;

    let approval = json!({"spec": {"approved": true, "hostname": name, "installation_disk_id": host.install_disk}});
    cx.act(
        &format!("approve the Agent of {name}"),
        Budget::Api,
        cx.kube().patch::<Agent>(&cx.names().hosts, &agent, approval),
    )
    .await?;
    // The status has the disk's id, whether the spec names the disk by id or by path.
    cx.until(&format!("the Agent of {name} takes its install disk"), Budget::Api, |view| {
        let agent = host.agent(cx, view)?;
        agent_state(agent, "with its disk")?;
        let named =
            agent.status.inventory.disks.iter().find(|disk| [&disk.id, &disk.path].contains(&&host.install_disk));
        equal("install disk", named.map_or(&host.install_disk, |disk| &disk.id), &agent.status.installation_disk_id)
            .map_err(Unmet::into_stuck)
            .because(Cause::AgentSpecIgnored)
    })
    .await
}
