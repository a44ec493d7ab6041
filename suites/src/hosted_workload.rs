//! The hosted cluster can be used.
//!
//! HyperShift itself writes some ClusterOperators as always Available, so the check requires two operators that need
//! workers.

use std::collections::BTreeSet;

use bootproof_fixtures::manifests;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Pod, container_statuses, pod_is_ready, pod_node, pod_phase};
use bootproof_harness::api::platform::ClusterOperator;
use bootproof_harness::assert::{Because, Check, condition, equal, exists, not_yet};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::manifest::render;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};
use serde_json::json;

const NAMESPACE: &str = "bootproof-workload";
const REPLICAS: usize = 3;
const NEED_WORKERS: [&str; 2] = ["network", "dns"];
/// The console operator is Available only if `*.apps` leads to the one Node that happens to run the router.
const NEEDS_INGRESS: &str = "console";

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "hosted-workload",
    Suite::Extended,
    "The hosted cluster's operators but its console are Available, and three replicas become Ready across the workers.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts])
.beside_own_hosts();

async fn run(cx: &Context) -> Outcome {
    let (hosted, hosts) = cx.wait_for_joined_hosts().await?;
    let served =
        || async { hosted.watch::<ClusterOperator>(cx, "").await.map_err(|error| not_yet("ClusterOperators", error)) };
    cx.poll("the hosted cluster serves ClusterOperators", Budget::OperandReady, served).await?;
    cx.until("the hosted cluster's operators are Available", Budget::OperandReady, |view| {
        are_available(&hosted.list(view)).because(Cause::ClusterOperatorUnavailable)
    })
    .await?;

    hosted.watch::<Pod>(cx, NAMESPACE).await?;
    let names: Vec<_> = hosts.iter().map(|host| host.name()).collect();
    let objects = render(
        manifests::WORKLOAD,
        &json!({"namespace": NAMESPACE, "replicas": REPLICAS, "nodes": names, "image": cx.config().probe.image}),
    )?;
    let objects = cx.customized(objects)?;
    let create = async {
        for object in &objects {
            hosted.kube().apply(object).await?;
        }
        Outcome::Ok(())
    };
    cx.act("create a Deployment in the hosted cluster", Budget::Api, create).await?;
    cx.until("three replicas are Ready across the workers", Budget::NodeReady, |view| {
        are_spread(&view.list_hosted(NAMESPACE), REPLICAS.min(hosts.len())).because(Cause::WorkloadNotReady)
    })
    .await
}

/// Checks that the operators are Available. An operator with no conditions has nothing to do on this platform.
fn are_available(operators: &[&ClusterOperator]) -> Check {
    for name in NEED_WORKERS {
        exists(
            operators
                .iter()
                .copied()
                .find(|operator| operator.name() == name && !operator.status.conditions.0.is_empty()),
            name,
        )?;
    }
    let mut active = operators
        .iter()
        .filter(|operator| !operator.status.conditions.0.is_empty() && operator.name() != NEEDS_INGRESS);
    active.try_for_each(|operator| condition(*operator, &operator.status.conditions, "Available", true))
}

fn are_spread(pods: &[&Pod], nodes: usize) -> Check {
    equal("pods:", REPLICAS, pods.len())?;
    if let Some(pod) = pods.iter().find(|pod| !pod_is_ready(pod)) {
        let waiting =
            container_statuses(pod).find_map(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        return Err(not_yet(
            "Ready pods",
            format!("one is {} on node {:?}: {}", pod_phase(pod), pod_node(pod), waiting.unwrap_or("no reason")),
        ));
    }
    equal("nodes with a replica:", nodes, pods.iter().map(|pod| pod_node(pod)).collect::<BTreeSet<_>>().len())
}
