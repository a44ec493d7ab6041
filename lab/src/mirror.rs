//! The models' client. It reads objects from one shared watch for each kind, and never misses a model's own write.
//!
//! Controllers are woken by the same watches, after the copy has been updated. Another process's write may be seen late,
//! as it is by any controller's cache, and then wakes the controller again.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bootproof_harness::api::{Kind, Resource, drop_nulls};
use bootproof_harness::client::{ApiError, Kube};
use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

type Result<T> = std::result::Result<T, ApiError>;
/// A namespace and a name.
type Place = (String, String);

/// Only models create these, so one that the copy lacks does not exist.
const MADE_BY_MODELS: [&str; 4] = ["VirtualMachineInstance", "Pod", "PersistentVolumeClaim", "PersistentVolume"];
/// A new kind's first watch is refused until the API server's cache is warm.
const RETRY_AFTER: Duration = Duration::from_millis(50);

/// It dereferences to [`Kube`] for lists that must be fresh, and for calls that are not about one object.
pub(crate) struct Mirror {
    kube: Kube,
    kinds: Mutex<HashMap<&'static str, Arc<Copies>>>,
    /// Ends the watches.
    stop: CancellationToken,
}

/// The objects of one kind.
struct Copies {
    store: Store<DynamicObject>,
    /// For an object that a model wrote: the version that the store must reach before it is read again.
    awaited: Mutex<HashMap<Place, u64>>,
    /// The latest version that the watch has delivered, or 0 before its first list.
    seen: AtomicU64,
    listeners: Mutex<Vec<mpsc::UnboundedSender<DynamicObject>>>,
}

impl std::ops::Deref for Mirror {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.kube
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl Mirror {
    pub(crate) fn new(kube: Kube) -> Self {
        Self { kube, kinds: Mutex::default(), stop: CancellationToken::new() }
    }

    /// The objects of a kind, and a stream of each one now and of each later change, deletions included.
    pub(crate) fn follow(
        &self,
        resource: &'static Resource,
    ) -> (Store<DynamicObject>, impl Stream<Item = DynamicObject> + Send + use<>) {
        let copies = self.copies(resource);
        let (listener, changes) = mpsc::unbounded();
        copies.listeners.lock().push(listener);
        let present: Vec<_> = copies.store.state().iter().map(|object| DynamicObject::clone(object)).collect();
        (copies.store.clone(), futures::stream::iter(present).chain(changes))
    }

    fn copies(&self, resource: &'static Resource) -> Arc<Copies> {
        self.kinds
            .lock()
            .entry(resource.kind)
            .or_insert_with(|| Copies::start(&self.kube, resource, self.stop.clone()))
            .clone()
    }

    /// An object that the copy lacks is asked for, if another process may have created it a moment ago.
    pub(crate) async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let copies = self.kinds.lock().get(K::RESOURCE.kind).cloned();
        let place = (namespace.to_owned(), name.to_owned());
        match copies
            .filter(|copies| copies.has_own_writes(K::RESOURCE, |written| *written == place))
            .map(|copies| copies.get(K::RESOURCE, &place))
        {
            Some(None) if MADE_BY_MODELS.contains(&K::RESOURCE.kind) => Ok(None),
            Some(Some(object)) if let Some(object) = typed(&object) => Ok(Some(object)),
            _ => self.kube.get(namespace, name).await,
        }
    }

    /// The objects of a namespace, or of all, that are `wanted`. It may lack another process's latest writes.
    pub(crate) async fn select<K: Kind>(
        &self,
        namespace: &str,
        wanted: impl Fn(&DynamicObject) -> bool,
    ) -> Result<Vec<K>> {
        let (copies, is_within) = (self.copies(K::RESOURCE), |own: &str| namespace.is_empty() || own == namespace);
        // Waiting for the watch costs less than a list, unless it is broken.
        for _ in 0..50 {
            if copies.has_own_writes(K::RESOURCE, |(own, _)| is_within(own)) {
                let mut objects = copies.store.state();
                objects.retain(|object| {
                    is_within(object.metadata.namespace.as_deref().unwrap_or_default()) && wanted(object)
                });
                objects.sort_by(|left, right| left.metadata.name.cmp(&right.metadata.name));
                return Ok(objects.iter().filter_map(|object| typed(object)).collect());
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
        copies
            .awaited
            .lock()
            .retain(|(own, _), version| !is_within(own) || *version > copies.seen.load(Ordering::SeqCst));
        Ok(listed.filter(wanted).filter_map(|object| typed(&object)).collect())
    }

    pub(crate) async fn create(&self, object: &Value) -> Result<()> {
        self.stored(&self.kube.create_and_read(object).await?);
        Ok(())
    }

    fn stored(&self, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        self.await_version(
            text("/kind"),
            text("/metadata/namespace"),
            text("/metadata/name"),
            text("/metadata/resourceVersion").parse().unwrap_or(0),
        );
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
        let copies = self.kinds.lock().get(resource.kind).cloned();
        if let Some(object) = copies.and_then(|copies| copies.get(resource, &(namespace.to_owned(), name.to_owned()))) {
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
        self.stored(&stored);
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
        // Deleting again changes nothing, so there would be no version to wait for.
        let copies = self.kinds.lock().get(resource.kind).cloned();
        let copy = copies.and_then(|copies| copies.get(resource, &(namespace.to_owned(), name.to_owned())));
        if copy.is_none_or(|copy| copy.metadata.deletion_timestamp.is_none()) {
            self.outdate(resource, namespace, name);
        }
        self.kube.delete_with(resource, namespace, name, options).await
    }
}

impl Copies {
    fn start(kube: &Kube, resource: &'static Resource, stop: CancellationToken) -> Arc<Self> {
        let mut writer = reflector::store::Writer::new(resource.dynamic());
        let copies = Arc::new(Self {
            store: writer.as_reader(),
            awaited: Mutex::default(),
            seen: AtomicU64::new(0),
            listeners: Mutex::default(),
        });
        let events = watcher(
            kube::Api::<DynamicObject>::all_with(kube.client(), &resource.dynamic()),
            watcher::Config::default(),
        );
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
            while let Some(Some(event)) = stop.run_until_cancelled(events.next()).await {
                let Ok(event) = event else {
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                };
                let before_list =
                    if matches!(event, watcher::Event::InitDone) { own.store.state() } else { Vec::new() };
                writer.apply_watcher_event(&event);
                let delivered = match &event {
                    watcher::Event::Apply(object) | watcher::Event::Delete(object) => {
                        version(&object.metadata.resource_version)
                    }
                    watcher::Event::InitDone => own
                        .store
                        .state()
                        .iter()
                        .map(|object| version(&object.metadata.resource_version))
                        .max()
                        .unwrap_or(1),
                    watcher::Event::Init | watcher::Event::InitApply(_) => 0,
                };
                own.seen.fetch_max(delivered, Ordering::SeqCst);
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

    fn get(&self, resource: &Resource, (namespace, name): &Place) -> Option<Arc<DynamicObject>> {
        let mut reference = ObjectRef::new_with(name, resource.dynamic());
        reference.namespace = Some(namespace.clone()).filter(|namespace| !namespace.is_empty());
        self.store.get(&reference)
    }

    /// Whether the copy is there, and has every write by a model to the objects that `matter`.
    fn has_own_writes(&self, resource: &Resource, matter: impl Fn(&Place) -> bool) -> bool {
        let (seen, mut awaited) = (self.seen.load(Ordering::SeqCst), self.awaited.lock());
        awaited.retain(|place, wanted| {
            !matter(place)
                || self.get(resource, place).map_or(seen, |object| version(&object.metadata.resource_version)) < *wanted
        });
        seen > 0 && !awaited.keys().any(matter)
    }

    fn announce(&self, object: &DynamicObject) {
        self.listeners.lock().retain(|listener| listener.unbounded_send(object.clone()).is_ok());
    }
}

fn typed<K: Kind>(object: &DynamicObject) -> Option<K> {
    K::from_json(&Arc::new(serde_json::to_value(object).ok()?)).ok()
}

fn version(text: &Option<String>) -> u64 {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
