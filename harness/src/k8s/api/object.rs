//! What every Kubernetes kind has in common.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ObjectMeta;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// Where a kind's status is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusWrite {
    Subresource,
    Inline,
}

/// Where the API server keeps a kind.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub scope: Scope,
    pub status: StatusWrite,
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The name that kubectl and a CustomResourceDefinition use, such as `agents.agent-install.openshift.io`.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() { self.plural.to_owned() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// The URL path of the collection. An empty namespace means all of them.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scoped = self.scope == Scope::Namespaced && !namespace.is_empty();
        let within = if scoped { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{within}/{}", self.api_version(), self.plural)
    }

    /// This resource as the `ApiResource` that kube's watchers take.
    pub fn dynamic(&self) -> kube::core::ApiResource {
        let kind = kube::core::GroupVersionKind::gvk(self.group, self.version, self.kind);
        kube::core::ApiResource::from_gvk_with_plural(&kind, self.plural)
    }
}

/// A typed Kubernetes object.
pub trait Kind: Sized + Send + Sync + 'static {
    const RESOURCE: &'static Resource;

    fn meta(&self) -> &ObjectMeta;

    fn from_json(json: &Arc<Value>) -> serde_json::Result<Self>;

    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.meta().generation.unwrap_or_default()
    }

    fn labels(&self) -> &super::Labels {
        static NONE: super::Labels = super::Labels::new();
        self.meta().labels.as_ref().unwrap_or(&NONE)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn finalizers(&self) -> &[String] {
        self.meta().finalizers.as_deref().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }
}

/// A custom resource: the typed subset, and the whole of what the API server sent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default, Status: Default> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
    #[serde(skip)]
    pub json: Arc<Value>,
}

impl<Spec: Default + DeserializeOwned, Status: Default + DeserializeOwned> Object<Spec, Status> {
    pub(super) fn read(json: &Arc<Value>) -> serde_json::Result<Self> {
        Ok(Self { json: json.clone(), ..Self::deserialize(&**json)? })
    }
}

/// Removes the `null` that Go writes for an empty list or time, so that it reads as absent.
pub fn drop_nulls(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
