//! Reads how far a hosted cluster has come with a release.

use crate::api::Kind;
use crate::api::builtin::{Pod, pod_is_ready, pod_phase};
use crate::api::hypershift::{HostedCluster, RELEASE_IMAGE_ANNOTATION};
use crate::api::platform::ClusterOperator;
use crate::assert::{Because, Check, Unmet, condition, equal, not_yet};
use crate::types::Cause;

const MOST_QUOTED: usize = 5;

/// Whether the latest entry of the history is for the desired release, and is complete.
pub(super) fn is_complete(cluster: &HostedCluster) -> bool {
    let version = &cluster.status.version;
    version.history.first().is_some_and(|latest| latest.state == "Completed" && latest.image == version.desired.image)
}

/// Met unless HyperShift says that it will not roll out the release in the cluster's spec.
pub(super) fn is_accepted(cluster: &HostedCluster) -> Check {
    let conditions = &cluster.status.conditions;
    let refusal = match () {
        () if conditions.is_false("ValidReleaseImage") => "ValidReleaseImage",
        () if conditions.reason("Progressing") == "Blocked" => "Progressing",
        () => return Ok(()),
    };
    condition(cluster, conditions, refusal, true).map_err(Unmet::into_stuck).because(Cause::ReleaseRefused)
}

/// Met when every pod that names its release names `image`, and is Ready. The pods of finished Jobs do not count.
pub(super) fn pods_run(pods: &[&Pod], image: &str) -> Check {
    let wanted = format!("Ready pods of {image}");
    let live = pods.iter().filter(|pod| !matches!(pod_phase(pod), "Succeeded" | "Failed"));
    let named: Vec<_> = live.filter_map(|pod| Some((*pod, pod.annotation(RELEASE_IMAGE_ANNOTATION)?))).collect();
    if named.is_empty() {
        return Err(not_yet(wanted, "no pod that names its release"));
    }
    let behind: Vec<_> = named.iter().filter(|(pod, release)| *release != image || !pod_is_ready(pod)).collect();
    let Some((pod, release)) = behind.first() else { return Ok(()) };
    let state = if *release == image { "is not Ready".into() } else { format!("runs {release}") };
    let saw = format!("{} of {} pods behind; {} {state}", behind.len(), named.len(), pod.name());
    Err(not_yet(wanted, saw).about(behind.iter().map(|(pod, _)| *pod)))
}

/// Met when the cluster has rolled out the release that it was created with.
pub(super) fn has_installed(cluster: &HostedCluster, operators: &[&ClusterOperator]) -> Check {
    if is_complete(cluster) {
        return Ok(());
    }
    let behind = operators_behind(operators, &cluster.status.version.desired.version);
    let cause = match behind[..] {
        [only] if only.name() == "console" => Cause::RouterUnreachable,
        _ => Cause::ClusterOperatorUnavailable,
    };
    Err(not_yet("a Completed rollout", describe(cluster, &behind)).because(cause))
}

/// Met, with the new version, when the cluster has completed a rollout to another version than `first`.
///
/// The entry of the first release is `Completed` too, and stays the latest until the cluster-version operator has been
/// replaced. An entry names its image by digest, so it is known by its version.
pub(super) fn has_upgraded(
    cluster: &HostedCluster,
    operators: &[&ClusterOperator],
    first: &str,
    wanted: Option<String>,
) -> Check<String> {
    let version = &cluster.status.version.desired.version;
    let behind = operators_behind(operators, version);
    let is_done = version != first && is_complete(cluster) && behind.is_empty() && !operators.is_empty();
    let progress = match wanted {
        Some(wanted) if version != first && *version != wanted => equal("the version", &wanted, version),
        _ if is_done => condition(cluster, &cluster.status.conditions, "Available", true),
        _ => Err(not_yet(format!("a Completed rollout after {first}"), describe(cluster, &behind))),
    };
    progress.map(|()| version.clone()).because(Cause::HostedUpgradeStalled)
}

/// The operators that are not Available at `version`. An operator with no conditions has nothing to do here.
fn operators_behind<'a>(operators: &[&'a ClusterOperator], version: &str) -> Vec<&'a ClusterOperator> {
    let is_behind = |operator: &&ClusterOperator| {
        let conditions = &operator.status.conditions;
        let is_there = conditions.is_true("Available") && operator.version() == Some(version);
        !conditions.0.is_empty() && !is_there
    };
    operators.iter().copied().filter(is_behind).collect()
}

fn describe(cluster: &HostedCluster, behind: &[&ClusterOperator]) -> String {
    let latest = cluster.status.version.history.first();
    let latest = latest.map_or("no history".into(), |entry| format!("{} {}", entry.version, entry.state));
    let operator = |operator: &&ClusterOperator| {
        let conditions = &operator.status.conditions;
        let state = match conditions.get("Available").filter(|_| !conditions.is_true("Available")) {
            Some(unavailable) => format!("has {unavailable}"),
            None => format!("is at {}", operator.version().unwrap_or("no version")),
        };
        format!("; the operator {} {state}", operator.name())
    };
    latest + &behind.iter().take(MOST_QUOTED).map(operator).collect::<String>()
}
