//! A host joins a hosted cluster to which its InfraEnv binds it from the start.
//!
//! The ignition server answers only to a NodePool's token, so there is a pool, which stays at zero replicas.

use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, ClusterDeployment, MACHINE_LABEL};
use bootproof_harness::api::builtin::{Secret, secret_text};
use bootproof_harness::api::hypershift::NODE_POOL_KEY;
use bootproof_harness::assert::{Because, Check, Unmet, equal, exists, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{
    Hosted, JOINED, Pool, PoolOf, agent_state, create_early_bound_host, find_agent, lowered_requirements,
};
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use serde_json::{Value, json};

const TOKEN_SECRET: &str = "early-token";

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "early-binding",
    Suite::Extended,
    "An InfraEnv with clusterRef adds a worker that no NodePool has a Machine for, under lowered hardware \
     requirements.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts, Need::ExtraHost, Need::LoweredRequirements])
.with_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let size = lowered_requirements(cx)
        .await?
        .ok_or_else(|| Failure::skipped("this assisted-service has its default hardware requirements"))?;
    let hosted = cx.wait_for_hosted_cluster().await?;
    let pool = Pool::create(cx, "token", 0, &[], PoolOf::OwnHosts).await?;
    // The InfraEnv names the ClusterDeployment, which the provider makes some seconds after the cluster is available.
    cx.watch::<ClusterDeployment>(hosted.control_plane()).await?;
    cx.until("the agent provider has made the ClusterDeployment", Budget::Binding, |view| {
        exists(view.get::<ClusterDeployment>(hosted.control_plane(), hosted.name()), hosted.name()).map(drop)
    })
    .await?;
    let vm = create_early_bound_host(cx, &hosted, &size).await?;
    let mark = cx.mark().await?;
    vm.start(cx).await?;
    vm.wait_until_imported(cx).await?;
    let agent = cx
        .until("early registers, bound to the cluster", Budget::Discovery, |view| {
            let agent = find_agent(view, &vm)?;
            let cluster = agent.spec.cluster_deployment_name.as_ref().map_or("", |cluster| &cluster.name);
            equal("cluster", hosted.name(), cluster).map_err(Unmet::into_stuck).because(Cause::AgentNotBound)?;
            Ok(agent.name().to_owned())
        })
        .await?;

    let mut spec = copy_ignition_token(cx, &hosted, &pool).await?;
    (spec["approved"], spec["role"], spec["hostname"]) = (true.into(), "worker".into(), vm.name.as_str().into());
    cx.act(
        "approve the Agent of early",
        Budget::Api,
        cx.kube().patch::<Agent>(&vm.namespace, &agent, json!({"spec": spec})),
    )
    .await?;
    cx.until("early installs and joins", Budget::Install, |view| {
        let agent = find_agent(view, &vm)?;
        hardware_is_enough(agent)?;
        equal("Agent", JOINED, agent_state(agent, JOINED)?)
    })
    .await?;
    cx.until("Node early is Ready", Budget::NodeReady, |view| hosted.ready_node(view, &vm.name).map(drop)).await?;
    cx.never(mark, "no Machine has a part in it", |view: &View| {
        equal("Machines:", 0, pool.machines(view).len())?;
        equal(
            "taken by a Machine:",
            false,
            find_agent(view, &vm).is_ok_and(|agent| agent.label(MACHINE_LABEL).is_some()),
        )
    })
    .await
}

/// Checks that no hardware validation fails. The host is as small as the lowered requirements allow, and so too small
/// for the default requirements.
fn hardware_is_enough(agent: &Agent) -> Check {
    match agent.failed_validations().find(|check| ["cpu", "memory", "disks"].iter().any(|part| check.id.contains(part)))
    {
        Some(check) => Err(stuck("the lowered requirements", format!("{}: {}", check.id, check.message))
            .because(Cause::RequirementsIgnored)),
        None => Ok(()),
    }
}

/// Does what the agent provider would: takes the pool's token, and returns the Agent's fields that use it.
async fn copy_ignition_token(cx: &Context, hosted: &Hosted, pool: &Pool) -> Outcome<Value> {
    let key = format!("{}/{}", cx.names().clusters, pool.name);
    let read = || async {
        let secrets = hosted_secrets(cx, hosted).await?;
        let is_user_data = |secret: &&Secret| {
            secret.name().starts_with("user-data-") && secret.annotation(NODE_POOL_KEY) == Some(&key)
        };
        let text = secrets.iter().find(is_user_data).and_then(|secret| secret_text(secret, "value"));
        let ignition: Option<Value> = text.and_then(|text| serde_json::from_str(&text).ok());
        ignition
            .map(|ignition| ignition["ignition"]["config"]["merge"][0].clone())
            .ok_or_else(|| not_yet("its user-data Secret", "none"))
    };
    let source = cx.poll("the pool has an ignition token", Budget::Binding, read).await?;
    let header = |header: &Value| Some((header["name"].as_str()?.to_owned(), header["value"].clone()));
    let mut headers: serde_json::Map<_, _> =
        source["httpHeaders"].as_array().into_iter().flatten().filter_map(header).collect();
    let bearer = headers.remove("Authorization").unwrap_or_default();
    let token = bearer.as_str().unwrap_or_default().trim_start_matches("Bearer ");
    cx.hide(token);

    let reference = json!({"name": TOKEN_SECRET, "namespace": cx.names().hosts});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": reference, "stringData": {"ignition-token": token}});
    cx.create_objects("copy the token beside the Agent", vec![secret]).await?;
    let machine_config_pool = source["source"].as_str().and_then(|url| url.rsplit('/').next());
    Ok(json!({
        "machineConfigPool": machine_config_pool,
        "ignitionEndpointTokenReference": reference,
        "ignitionEndpointHTTPHeaders": headers,
    }))
}

/// Lists the control plane's Secrets from the API server, because the timeline does not record a Secret's data.
async fn hosted_secrets(cx: &Context, hosted: &Hosted) -> Check<Vec<Secret>> {
    cx.kube().list(hosted.control_plane(), "").await.map_err(|error| not_yet("the control plane's Secrets", error))
}
