//! HyperShift's rules for which release a HostedCluster or a NodePool may have.
//!
//! Follows openshift/hypershift `3ee96155`, `support/supportedversion/version.go`.

use bootproof_harness::api::hypershift::{HostedCluster, HostedControlPlane, NodePool};

use super::release_version;
use crate::models::states::State;

/// The newest minor version that the operator supports, which is 5.1.
const LATEST_MINOR: u32 = 24;
/// How many minor versions a pool may be behind its cluster.
const MOST_SKEW: u32 = 3;

/// A version's minor and patch numbers. Upstream counts 5.0 as 4.23.
pub(super) fn numbers(version: &str) -> (u32, u32) {
    let mut parts = version.split('.').map(|part| part.parse::<u32>().unwrap_or_default());
    let [major, minor, patch] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    (if major > 4 { minor + 23 } else { minor }, patch)
}

fn invalid(wanted: &str, current: &str, latest_minor: u32) -> Option<String> {
    match numbers(wanted).0 {
        minor if minor < numbers(current).0 => Some(format!("a y-stream downgrade from {current} is not supported")),
        minor if minor > latest_minor => Some(format!("{wanted} is newer than the latest version supported")),
        _ => None,
    }
}

/// The conditions with which the operator refuses to change a cluster's release. There are none if it may go on.
pub(super) fn cluster_refusal(
    cluster: &HostedCluster,
    control_plane: &HostedControlPlane,
) -> Vec<(&'static str, State)> {
    if control_plane.json["spec"]["releaseImage"] == cluster.release_image() {
        return Vec::new();
    }
    let (wanted, current) = (release_version(cluster.release_image()), &cluster.status.version.desired.version);
    let blocked = |why: &str| ("Progressing", State::new(false, "Blocked").saying(why));
    let is_upgradeable = cluster.status.conditions.is_true("ClusterVersionUpgradeable");
    let is_unknown = !cluster.release_image().contains(&format!(":{wanted}"));
    let unknown = is_unknown.then(|| "the lab's model knows a release only by the version in its tag".to_owned());
    match unknown.or_else(|| invalid(wanted, current, LATEST_MINOR)) {
        Some(why) => vec![blocked(&why), ("ValidReleaseImage", State::new(false, "InvalidImage").saying(why))],
        None if !is_upgradeable && numbers(wanted).0 != numbers(current).0 => {
            vec![blocked("cluster version is not upgradeable")]
        }
        None => Vec::new(),
    }
}

/// The version that a cluster's pools are held to: the last that it completed, and not the one that it is rolling out.
fn completed_version(cluster: &HostedCluster) -> &str {
    let history = &cluster.status.version.history;
    let entry = history.iter().find(|entry| entry.state == "Completed").or(history.last());
    entry.map_or(release_version(cluster.release_image()), |entry| &entry.version)
}

/// A false `ValidReleaseImage`, which stops the pool's reconcile. Only minor versions are compared for it.
pub(super) fn pool_refusal(pool: &NodePool, cluster: &HostedCluster) -> Option<State> {
    let latest = numbers(completed_version(cluster)).0;
    let why = invalid(release_version(pool.release_image()), &pool.status.version, latest)?;
    Some(State::new(false, "ValidationFailed").saying(format!("Failed to get release image: {why}")))
}

/// The condition `SupportedVersionSkew`. It stops nothing, so a pool that is ahead by a patch upgrades all the same.
pub(super) fn skew(pool: &NodePool, cluster: &HostedCluster) -> State {
    let (own, clusters) = (release_version(pool.release_image()), completed_version(cluster));
    let unsupported = |relation| {
        State::new(false, "UnsupportedSkew").saying(format!("NodePool version {own} is {relation} {clusters}"))
    };
    match (numbers(own), numbers(clusters)) {
        (own, clusters) if own > clusters => unsupported("higher than the HostedCluster version"),
        (own, clusters) if clusters.0 - own.0 > MOST_SKEW => unsupported("too far behind the HostedCluster version"),
        _ => State::new(true, "AsExpected"),
    }
}

#[cfg(test)]
mod tests {
    use bootproof_harness::api::Kind;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pool_is_held_to_the_version_that_its_cluster_completed() {
        let history = json!([{"version": "5.0.0", "state": "Partial"}, {"version": "4.22.1", "state": "Completed"}]);
        let cluster = HostedCluster::from_json(&json!({"status": {"version": {"history": history}}}).into()).unwrap();
        for (version, is_valid, has_supported_skew) in [
            ("4.22.1", true, true),
            ("4.22.2", true, false),
            ("5.0.0", false, false),
            ("4.19.0", true, true),
            ("4.18.9", true, false),
        ] {
            let pool = json!({"spec": {"release": {"image": format!("release:{version}-x86_64")}}});
            let pool = NodePool::from_json(&pool.into()).unwrap();
            let found = (pool_refusal(&pool, &cluster).is_none(), skew(&pool, &cluster).is_true());
            assert_eq!(found, (is_valid, has_supported_skew), "{version}");
        }
    }
}
