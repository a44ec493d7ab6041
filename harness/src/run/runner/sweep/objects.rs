//! Finds objects of any kind by their labels. It sends nothing but GET.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use crate::api::Resource;
use crate::client::{ApiError, Kube};
use crate::run::runner::output::say;
use crate::trace::{list, text};

const CALLS_AT_ONCE: usize = 8;
/// Kinds that may carry a copy of another object's labels, and have no owner to show it.
const COPY_LABELS: &[&str] = &["Endpoints", "Event", "Node", "PersistentVolume"];

/// An object on the cluster, of which only the metadata is kept.
#[derive(Clone)]
pub(super) struct Found {
    /// The object's URL path.
    pub(super) path: String,
    pub(super) kind: String,
    pub(super) metadata: Value,
}

impl Found {
    pub(super) fn name(&self) -> &str {
        text(&self.metadata, "/name")
    }

    pub(super) fn namespace(&self) -> &str {
        text(&self.metadata, "/namespace")
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.metadata["labels"][key].as_str()
    }

    pub(super) fn has_owner(&self) -> bool {
        !list(&self.metadata, "/ownerReferences").is_empty()
    }

    /// When the object was created, by the API server's clock.
    pub(super) fn created(&self) -> Timestamp {
        text(&self.metadata, "/creationTimestamp").parse().unwrap_or_default()
    }

    /// When the object was last written, by the API server's clock.
    pub(super) fn written(&self) -> Timestamp {
        let times = list(&self.metadata, "/managedFields").iter().filter_map(|entry| text(entry, "/time").parse().ok());
        times.fold(self.created(), Timestamp::max)
    }
}

impl std::fmt::Display for Found {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind, [self.namespace(), self.name()].join("/").trim_start_matches('/'))
    }
}

/// A kind that the cluster serves.
pub(super) struct Served {
    /// The URL path of its API version.
    root: String,
    plural: String,
    pub(super) kind: String,
    /// Its plural and its group, as in the name of a CustomResourceDefinition.
    pub(super) full_name: String,
}

impl Served {
    pub(super) fn of(resource: &Resource) -> Self {
        Self::new(&resource.api_version(), resource.plural, resource.kind)
    }

    fn new(api_version: &str, plural: &str, kind: &str) -> Self {
        let (root, full_name) = match api_version.split_once('/') {
            Some((group, _)) => (format!("/apis/{api_version}"), format!("{plural}.{group}")),
            None => (format!("/api/{api_version}"), plural.to_owned()),
        };
        Self { root, plural: plural.to_owned(), kind: kind.to_owned(), full_name }
    }

    fn path(&self, namespace: &str) -> String {
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("{}{within}/{}", self.root, self.plural)
    }

    /// The objects of this kind that match a label selector. There are none if the kind is no longer served.
    pub(super) async fn list(&self, kube: &Kube, namespace: &str, labels: &str) -> Result<Vec<Found>, ApiError> {
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", labels).finish();
        let listed = kube.find_path(&format!("{}?{query}", self.path(namespace))).await?.unwrap_or_default();
        Ok(list(&listed, "/items").iter().map(|object| self.found(object)).collect())
    }

    pub(super) fn found(&self, object: &Value) -> Found {
        let path = format!("{}/{}", self.path(text(object, "/metadata/namespace")), text(object, "/metadata/name"));
        Found { path, kind: self.kind.clone(), metadata: object["metadata"].clone() }
    }
}

/// Searches every kind of a cluster.
pub(super) struct Search {
    pub(super) kube: Kube,
    /// Each kind that can be listed and deleted, in one of its versions.
    pub(super) kinds: Vec<Served>,
    /// Why some kinds could not be searched.
    pub(super) refusals: Vec<ApiError>,
}

impl Search {
    pub(super) async fn new(kube: &Kube) -> Result<Self, ApiError> {
        let groups = kube.get_path("/apis").await?;
        let versions = list(&groups, "/groups").iter().flat_map(|group| list(group, "/versions"));
        let versions = ["v1"].into_iter().chain(versions.map(|version| text(version, "/groupVersion")));
        let calls: Vec<_> = versions.map(|version| kinds_of(kube, version)).collect();
        let (mut kinds, mut seen) = (Vec::new(), HashSet::new());
        for answer in stream::iter(calls).buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(served) => kinds.extend(served.into_iter().filter(|kind| seen.insert(kind.full_name.clone()))),
                // An aggregated API answers so while its server is down. A run creates nothing in such an API.
                Err(error) if error.code == Some(503) => say(&format!("skipped: {error}")),
                Err(error) => return Err(error),
            }
        }
        Ok(Self { kube: kube.clone(), kinds, refusals: Vec::new() })
    }

    /// The objects that have a label with this key.
    pub(super) async fn labelled(&mut self, key: &str) -> Result<Vec<Found>, ApiError> {
        let kinds = self.kinds.iter().filter(|served| !COPY_LABELS.contains(&served.kind.as_str()));
        let calls: Vec<_> = kinds.map(|served| served.list(&self.kube, "", key)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for answer in answers {
            found.extend(self.unless_refused(answer)?);
        }
        // OpenShift shows some objects under two kinds, such as a Namespace also as a Project.
        found.retain(|object| object.label(key).is_some() && seen.insert(text(&object.metadata, "/uid").to_owned()));
        Ok(found)
    }

    /// Every object of one kind.
    pub(super) async fn all(&mut self, resource: &Resource) -> Result<Vec<Found>, ApiError> {
        if self.kinds.iter().all(|served| served.full_name != resource.full_name()) {
            return Ok(Vec::new());
        }
        let answer = Served::of(resource).list(&self.kube, "", "").await;
        self.unless_refused(answer)
    }

    /// A role may lack a kind, and a broken conversion webhook takes one down. The other kinds must still be searched.
    fn unless_refused(&mut self, answer: Result<Vec<Found>, ApiError>) -> Result<Vec<Found>, ApiError> {
        match answer {
            Err(error) if matches!(error.code, Some(403 | 500 | 503)) => {
                if self.refusals.iter().all(|known| known.action != error.action) {
                    self.refusals.push(error);
                }
                Ok(Vec::new())
            }
            other => other,
        }
    }
}

async fn kinds_of(kube: &Kube, api_version: &str) -> Result<Vec<Served>, ApiError> {
    let served = kube.find_path(&Served::new(api_version, "", "").root).await?.unwrap_or_default();
    let is_stored =
        |kind: &&Value| ["list", "delete"].iter().all(|verb| list(kind, "/verbs").contains(&(*verb).into()));
    let kinds = list(&served, "/resources").iter().filter(is_stored);
    Ok(kinds.map(|kind| Served::new(api_version, text(kind, "/name"), text(kind, "/kind"))).collect())
}
