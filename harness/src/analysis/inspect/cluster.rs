//! Lists the objects of a cluster. It sends nothing but GET.

use serde_json::Value;

use super::Snapshot;
use crate::client::{ApiError, Kube};
use crate::config::ExistingCluster;
use crate::redact::Redactor;
use crate::trace::{list, text};

/// The built-in kinds whose trouble can block a host.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("v1", &["events", "nodes", "persistentvolumeclaims", "persistentvolumes", "pods", "services"]),
    ("apps/v1", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
    ("batch/v1", &["jobs"]),
    ("storage.k8s.io/v1", &["storageclasses"]),
];
/// The suffixes of the API groups whose kinds are all listed.
const GROUPS: &[&str] = &[
    "agent-install.openshift.io",
    "cluster.x-k8s.io",
    "hive.openshift.io",
    "hypershift.openshift.io",
    "kubevirt.io",
    "metal3.io",
    "multicluster.openshift.io",
    "operators.coreos.com",
];
/// The prefixes of the groups among those that store no objects, and so are skipped.
const NOT_STORED: &[&str] = &["packages.", "subresources.", "upload.", "admission."];

impl Snapshot {
    /// Reads the cluster that kubectl would use. A kind that the account may not list is skipped, with the reason.
    pub async fn from_cluster(login: &ExistingCluster) -> Result<Self, String> {
        let login = login.origin()?.read()?;
        let read = async {
            let (kube, mut snapshot) = (Kube::connect(login, Redactor::of_process()).await?, Self::default());
            let groups = kube.get_path("/apis").await?;
            let is_read = |group: &&Value| {
                let name = text(group, "/name");
                GROUPS.iter().any(|ending| name.ends_with(ending))
                    && !NOT_STORED.iter().any(|start| name.starts_with(start))
            };
            let custom = list(&groups, "/groups")
                .iter()
                .filter(is_read)
                .map(|group| (text(group, "/preferredVersion/groupVersion"), &[][..]));
            for (version, only) in BUILT_IN.iter().copied().chain(custom) {
                snapshot.add_group(&kube, version, only).await?;
            }
            Ok(snapshot)
        };
        read.await.map_err(|error: ApiError| error.to_string())
    }

    /// Adds the kinds of an API version: those in `only`, or all if that is empty.
    async fn add_group(&mut self, kube: &Kube, version: &str, only: &[&str]) -> Result<(), ApiError> {
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let Some(served) = self.read_or_skip(kube, &root).await? else { return Ok(()) };
        for resource in list(&served, "/resources") {
            let plural = text(resource, "/name");
            if !list(resource, "/verbs").contains(&"list".into()) || !(only.is_empty() || only.contains(&plural)) {
                continue;
            }
            let mut next = Some(String::new());
            while let Some(token) = next.take() {
                // OLM copies each CSV into every namespace.
                let pairs = [("limit", "500"), ("labelSelector", "!olm.copiedFrom"), ("continue", &token)];
                let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                let Some(page) = self.read_or_skip(kube, &format!("{root}/{plural}?{query}")).await? else { break };
                for mut object in list(&page, "/items").iter().filter(|object| object.is_object()).cloned() {
                    (object["apiVersion"], object["kind"]) = (version.into(), resource["kind"].clone());
                    self.add(object);
                }
                next = Some(text(&page, "/metadata/continue").to_owned()).filter(|token| !token.is_empty());
            }
        }
        Ok(())
    }

    /// Reads a path, or records why it was skipped. A broken operator can make its own API fail, for example through a
    /// conversion webhook, and the other APIs must still be read.
    async fn read_or_skip(&mut self, kube: &Kube, path: &str) -> Result<Option<Value>, ApiError> {
        match kube.get_path(path).await {
            Err(error) if matches!(error.code, Some(403 | 404 | 500 | 503)) => {
                self.skipped.push(error.to_string());
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }
}
