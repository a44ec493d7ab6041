//! What was really running, read from the objects on the timeline and never from config.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::timeline::Stored;

/// Versions and digests. Each is empty where the cluster showed none.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Observed {
    /// The ClusterServiceVersions that succeeded.
    pub csvs: BTreeSet<String>,
    /// For the image of each pod in a watched namespace, the digest that ran.
    pub images: BTreeMap<String, String>,
    /// The release of the hosted cluster, before any upgrade.
    pub hosted_release: Option<String>,
    /// The operating system of the hosted cluster's Nodes, before any upgrade.
    pub node_os: Option<String>,
}

/// The fields that are read from an object. Parsing all of each pod's versions would slow down a long run's report.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Value,
    container_statuses: Value,
    version: Value,
    node_info: Value,
}

impl Observed {
    pub(super) fn take_in(&mut self, kind: &str, object: &Stored) {
        if !["ClusterServiceVersion", "Pod", "HostedCluster", "Node"].contains(&kind) {
            return;
        }
        let Ok(Fields { metadata, status }) = serde_json::from_str(object.text()) else { return };
        let text = |json: &Value| json.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        match kind {
            "ClusterServiceVersion" if status.phase == "Succeeded" => self.csvs.extend(text(&metadata.name)),
            "Pod" => {
                let containers = status.container_statuses.as_array().into_iter().flatten();
                self.images.extend(
                    containers.filter_map(|container| text(&container["image"]).zip(text(&container["imageID"]))),
                );
            }
            "HostedCluster" => {
                self.hosted_release = self.hosted_release.take().or(text(&status.version["desired"]["version"]))
            }
            "Node" => self.node_os = self.node_os.take().or(text(&status.node_info["osImage"])),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_what_ran_is_recorded() {
        let mut observed = super::Observed::default();
        for object in [
            json!({"kind": "ClusterServiceVersion", "metadata": {"name": "op.v1"}, "status": {"phase": "Succeeded"}}),
            json!({"kind": "ClusterServiceVersion", "metadata": {"name": "op.v2"}, "status": {"phase": "Pending"}}),
            json!({
                "kind": "Pod",
                "status": {"containerStatuses": [
                    {"image": "a:1", "imageID": "a@sha256:0"},
                    {"image": "b", "imageID": ""},
                ]},
            }),
            json!({"kind": "HostedCluster", "status": {"version": {"desired": {"version": "4.21.3"}}}}),
            json!({"kind": "Node", "status": {"nodeInfo": {"osImage": "RHCOS 9.6"}}}),
            json!({"kind": "Node"}),
            // Shards are merged only if they agree on these, and one shard may have run the upgrade scenarios.
            json!({"kind": "HostedCluster", "status": {"version": {"desired": {"version": "4.22.0"}}}}),
            json!({"kind": "Node", "status": {"nodeInfo": {"osImage": "RHCOS 9.8"}}}),
        ] {
            observed.take_in(object["kind"].as_str().unwrap(), &object.clone().into());
        }
        assert_eq!(
            json!(observed),
            json!({
                "csvs": ["op.v1"],
                "images": {"a:1": "a@sha256:0"},
                "hosted_release": "4.21.3",
                "node_os": "RHCOS 9.6",
            })
        );
    }
}
