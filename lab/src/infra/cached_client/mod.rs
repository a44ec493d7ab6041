//! The models' client. It reads objects from one shared watch for each kind. It never misses a model's own write, and
//! never gives an older version of an object after a newer one.
//!
//! Those watches also trigger the controllers, after the cache has been updated. Another process's write may be seen
//! late, as it is by any controller's cache, and then triggers the controller again.

mod copies;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bootproof_harness::api::{Kind, Resource, drop_nulls};
use bootproof_harness::client::{ApiError, Kube};
use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::copies::{Copies, Place, typed};

type Result<T> = std::result::Result<T, ApiError>;

/// Only models create these kinds, so an object that is not in the cache does not exist.
const MADE_BY_MODELS: [&str; 4] = ["VirtualMachineInstance", "Pod", "PersistentVolumeClaim", "PersistentVolume"];

/// These kinds are applied once and then written often, and `managedFields` doubles what each write costs the API
/// server.
const UNTRACKED: [&str; 7] = [
    "VirtualMachine",
    "VirtualMachineInstance",
    "PersistentVolumeClaim",
    "BareMetalHost",
    "Agent",
    "Machine",
    "AgentMachine",
];

/// A caching client. It dereferences to [`Kube`] for lists that must be fresh, and for calls that are not about one
/// object.
pub(crate) struct CachedClient {
    kube: Kube,
    kinds: Mutex<HashMap<&'static str, Arc<Copies>>>,
    /// Ends the watches.
    stop: CancellationToken,
}

impl std::ops::Deref for CachedClient {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.kube
    }
}

impl Drop for CachedClient {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl CachedClient {
    pub(crate) fn new(kube: Kube) -> Self {
        Self { kube, kinds: Mutex::default(), stop: CancellationToken::new() }
    }

    /// The store of a kind, and a stream of its current objects and then of every change, deletions included.
    pub(crate) fn follow(
        &self,
        resource: &'static Resource,
    ) -> (Store<DynamicObject>, impl Stream<Item = Arc<DynamicObject>> + Send + use<>) {
        let copies = self.copies(resource);
        let (listener, changes) = mpsc::unbounded();
        copies.listeners.lock().push(listener);
        (copies.store.clone(), futures::stream::iter(copies.store.state()).chain(changes))
    }

    fn copies(&self, resource: &'static Resource) -> Arc<Copies> {
        self.kinds
            .lock()
            .entry(resource.kind)
            .or_insert_with(|| Copies::start(&self.kube, resource, self.stop.clone()))
            .clone()
    }

    fn followed(&self, kind: &str) -> Option<Arc<Copies>> {
        self.kinds.lock().get(kind).cloned()
    }

    /// Gets an object. A cache miss goes to the API server if another process may have just created the object.
    pub(crate) async fn get<K: Kind + Clone>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let Some(copies) = self.followed(K::RESOURCE.kind) else { return self.kube.get(namespace, name).await };
        let place = place(namespace, name);
        if copies.has_caught_up(|other| *other == place) {
            match copies.get(&place) {
                None if MADE_BY_MODELS.contains(&K::RESOURCE.kind) => return Ok(None),
                Some(object) if let Some(object) = copies.typed(&object) => return Ok(Some(object)),
                _ => {}
            }
        } else if let Some(latest) = copies.latest(&place) {
            return Ok(Some(latest));
        }
        Ok(self.kube.get(namespace, name).await?.inspect(|fresh| copies.learn(fresh)))
    }

    /// The `wanted` objects of a namespace, or of all namespaces. The result may lack another process's latest writes.
    pub(crate) async fn select<K: Kind + Clone>(
        &self,
        namespace: &str,
        wanted: impl Fn(&DynamicObject) -> bool,
    ) -> Result<Vec<K>> {
        let (copies, is_within) = (self.copies(K::RESOURCE), |own: &str| namespace.is_empty() || own == namespace);
        // Waiting for the watch costs less than a list, unless the watch is broken.
        for _ in 0..50 {
            if copies.has_caught_up(|(own, _)| is_within(own)) {
                let mut objects = copies.store.state();
                objects.retain(|object| {
                    is_within(object.metadata.namespace.as_deref().unwrap_or_default()) && wanted(object)
                });
                objects.sort_by(|left, right| left.metadata.name.cmp(&right.metadata.name));
                return Ok(objects.iter().filter_map(|object| copies.typed(object)).collect());
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let listed = self
            .kube
            .list_json(K::RESOURCE, namespace, "")
            .await?
            .0
            .into_iter()
            .filter_map(|json| serde_json::from_value(json).ok());
        copies.forget_passed(|(own, _)| is_within(own));
        Ok(listed.filter(wanted).filter_map(|object| typed(&object)).collect())
    }

    pub(crate) async fn create(&self, object: &Value) -> Result<()> {
        self.stored(&self.kube.create_and_read(object).await?);
        Ok(())
    }

    fn stored(&self, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        if let Some(copies) = self.followed(text("/kind")) {
            let place = place(text("/metadata/namespace"), text("/metadata/name"));
            copies.expect(place, text("/metadata/resourceVersion").parse().unwrap_or(0), None);
        }
    }

    fn wrote<K: Kind + Clone>(&self, namespace: &str, name: &str, outcome: Result<K>) -> Result<K> {
        match (self.followed(K::RESOURCE.kind), &outcome) {
            // Removing the last finalizer deletes the object, and answers with the version from before.
            (Some(copies), Ok(object)) if !object.is_deleting() => copies.learn(object),
            (Some(copies), _) => copies.outdate(place(namespace, name)),
            (None, _) => {}
        }
        outcome
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<Value> {
        // A model writes null for a field that it has no value for, and a real schema refuses that.
        let mut object = object.clone();
        drop_nulls(&mut object);
        let stored = self.kube.apply(&object).await?;
        self.stored(&stored);
        Ok(stored)
    }

    pub(crate) async fn patch<K: Kind + Clone>(&self, namespace: &str, name: &str, patch: Value) -> Result<K> {
        self.wrote(namespace, name, self.kube.patch(namespace, name, untracked::<K>(patch)).await)
    }

    pub(crate) async fn update<K: Kind + Clone>(&self, object: &K, patch: Value) -> Result<K> {
        self.wrote(object.namespace(), object.name(), self.kube.update(object, untracked::<K>(patch)).await)
    }

    pub(crate) async fn patch_status<K: Kind + Clone>(&self, object: &K, status: Value) -> Result<K> {
        self.wrote(object.namespace(), object.name(), self.kube.patch_status(object, status).await)
    }

    pub(crate) async fn update_status<K: Kind + Clone>(&self, object: &K, status: Value) -> Result<K> {
        self.wrote(object.namespace(), object.name(), self.kube.update_status(object, status).await)
    }

    pub(crate) async fn delete<K: Kind>(&self, namespace: &str, name: &str) -> Result<()> {
        self.delete_with(K::RESOURCE, namespace, name, serde_json::json!({})).await
    }

    pub(crate) async fn delete_with(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        options: Value,
    ) -> Result<()> {
        // Deleting again changes nothing, so there would be no version to wait for.
        if let Some(copies) = self.followed(resource.kind)
            && copies.get(&place(namespace, name)).is_none_or(|copy| copy.metadata.deletion_timestamp.is_none())
        {
            copies.outdate(place(namespace, name));
        }
        self.kube.delete_with(resource, namespace, name, options).await
    }
}

/// Makes a patch clear `managedFields` for the `UNTRACKED` kinds. One empty entry clears the list, and the API server
/// then stops tracking fields.
fn untracked<K: Kind>(mut patch: Value) -> Value {
    if UNTRACKED.contains(&K::RESOURCE.kind) {
        patch["metadata"]["managedFields"] = serde_json::json!([{}]);
    }
    patch
}

fn place(namespace: &str, name: &str) -> Place {
    (namespace.to_owned(), name.to_owned())
}
