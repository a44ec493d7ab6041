//! The models' client. It reads objects from one shared watch for each kind, and never misses a model's own write.
//!
//! Controllers are woken by the same watches, after the copy has been updated. Another process's write may be seen late,
//! as it is by any controller's cache, and then wakes the controller again.

use std::collections::HashMap;
use std::sync::Arc;

use bootproof_harness::api::{Kind, Resource, drop_nulls};
use bootproof_harness::client::{ApiError, Kube};
use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serde_json::Value;

type Result<T> = std::result::Result<T, ApiError>;
/// A namespace and a name.
type Place = (String, String);

/// It dereferences to [`Kube`] for lists, which are always fresh, and for calls that are not about one object.
pub(crate) struct Mirror {
    kube: Kube,
    kinds: Mutex<HashMap<&'static str, Arc<Copies>>>,
}

/// The objects of one kind.
struct Copies {
    store: Store<DynamicObject>,
    /// For an object that a model wrote: the version that the store must reach before it is read again.
    awaited: Mutex<HashMap<Place, u64>>,
    listeners: Mutex<Vec<mpsc::UnboundedSender<DynamicObject>>>,
}

impl std::ops::Deref for Mirror {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.kube
    }
}

impl Mirror {
    pub(crate) fn new(kube: Kube) -> Self {
        Self { kube, kinds: Mutex::default() }
    }

    /// The objects of a kind, and a stream of each one now and of each later change, deletions included.
    pub(crate) fn follow(
        &self,
        resource: &'static Resource,
    ) -> (Store<DynamicObject>, impl Stream<Item = DynamicObject> + Send + use<>) {
        let copies =
            self.kinds.lock().entry(resource.kind).or_insert_with(|| Copies::start(&self.kube, resource)).clone();
        let (listener, changes) = mpsc::unbounded();
        copies.listeners.lock().push(listener);
        let present: Vec<_> = copies.store.state().iter().map(|object| DynamicObject::clone(object)).collect();
        (copies.store.clone(), futures::stream::iter(present).chain(changes))
    }

    fn copy(&self, resource: &Resource, namespace: &str, name: &str) -> Option<(Arc<Copies>, Arc<DynamicObject>)> {
        let copies = self.kinds.lock().get(resource.kind)?.clone();
        let mut reference = ObjectRef::new_with(name, resource.dynamic());
        reference.namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
        copies.store.get(&reference).map(|object| (copies.clone(), object))
    }

    /// An object that the copy lacks is asked for, since it may have been created a moment ago.
    pub(crate) async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let current = self.copy(K::RESOURCE, namespace, name).filter(|(copies, object)| {
            copies
                .awaited
                .lock()
                .get(&(namespace.to_owned(), name.to_owned()))
                .is_none_or(|awaited| version(&object.metadata.resource_version) >= *awaited)
        });
        let typed = current.and_then(|(_, object)| K::from_json(&Arc::new(serde_json::to_value(&*object).ok()?)).ok());
        if typed.is_some() { Ok(typed) } else { self.kube.get(namespace, name).await }
    }

    fn await_version(&self, kind: &str, namespace: &str, name: &str, version: u64) {
        if let Some(copies) = self.kinds.lock().get(kind) {
            let mut awaited = copies.awaited.lock();
            let entry = awaited.entry((namespace.to_owned(), name.to_owned())).or_default();
            *entry = version.max(*entry);
        }
    }

    /// Stops trusting the copy of an object until it changes.
    fn outdate(&self, resource: &Resource, namespace: &str, name: &str) {
        if let Some((_, object)) = self.copy(resource, namespace, name) {
            self.await_version(resource.kind, namespace, name, version(&object.metadata.resource_version) + 1);
        }
    }

    fn wrote<K: Kind>(&self, namespace: &str, name: &str, outcome: Result<K>) -> Result<K> {
        match &outcome {
            // Removing the last finalizer deletes the object, and answers with the version from before.
            Ok(object) if !object.is_deleting() => {
                self.await_version(K::RESOURCE.kind, namespace, name, version(&object.meta().resource_version))
            }
            _ => self.outdate(K::RESOURCE, namespace, name),
        }
        outcome
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<Value> {
        // A model writes null for a field that it has no value for, and a real schema refuses that.
        let mut object = object.clone();
        drop_nulls(&mut object);
        let stored = self.kube.apply(&object).await?;
        let text = |pointer| stored.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        self.await_version(
            text("/kind"),
            text("/metadata/namespace"),
            text("/metadata/name"),
            text("/metadata/resourceVersion").parse().unwrap_or(0),
        );
        Ok(stored)
    }

    pub(crate) async fn patch<K: Kind>(&self, namespace: &str, name: &str, patch: Value) -> Result<K> {
        self.wrote(namespace, name, self.kube.patch(namespace, name, patch).await)
    }

    pub(crate) async fn update<K: Kind>(&self, object: &K, patch: Value) -> Result<K> {
        self.wrote(object.namespace(), object.name(), self.kube.update(object, patch).await)
    }

    pub(crate) async fn patch_status<K: Kind>(&self, object: &K, status: Value) -> Result<K> {
        self.wrote(object.namespace(), object.name(), self.kube.patch_status(object, status).await)
    }

    pub(crate) async fn update_status<K: Kind>(&self, object: &K, status: Value) -> Result<K> {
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
        self.outdate(resource, namespace, name);
        self.kube.delete_with(resource, namespace, name, options).await
    }
}

impl Copies {
    fn start(kube: &Kube, resource: &'static Resource) -> Arc<Self> {
        let mut writer = reflector::store::Writer::new(resource.dynamic());
        let copies =
            Arc::new(Self { store: writer.as_reader(), awaited: Mutex::default(), listeners: Mutex::default() });
        let events = watcher(
            kube::Api::<DynamicObject>::all_with(kube.client(), &resource.dynamic()),
            watcher::Config::default(),
        )
        .default_backoff();
        let mut events = events
            .modify(move |object| {
                object.types =
                    Some(kube::core::TypeMeta { api_version: resource.api_version(), kind: resource.kind.into() });
                object.metadata.managed_fields = None;
                drop_nulls(&mut object.data);
            })
            .boxed();
        let own = copies.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let Ok(event) = event else { continue };
                let before_list =
                    if matches!(event, watcher::Event::InitDone) { own.store.state() } else { Vec::new() };
                writer.apply_watcher_event(&event);
                match event {
                    watcher::Event::Apply(object) | watcher::Event::Delete(object) => own.announce(&object),
                    watcher::Event::InitDone => {
                        before_list.iter().chain(&own.store.state()).for_each(|object| own.announce(object))
                    }
                    watcher::Event::Init | watcher::Event::InitApply(_) => {}
                }
            }
        });
        copies
    }

    fn announce(&self, object: &DynamicObject) {
        self.listeners.lock().retain(|listener| listener.unbounded_send(object.clone()).is_ok());
    }
}

fn version(text: &Option<String>) -> u64 {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
