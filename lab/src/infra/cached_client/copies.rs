//! The cache of one kind: the objects that a watch has delivered, and the newer versions that models have seen.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bootproof_harness::api::{Kind, Resource, drop_nulls};
use bootproof_harness::client::Kube;
use futures::StreamExt;
use futures::channel::mpsc;
use kube::api::DynamicObject;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// A namespace and a name.
pub(super) type Place = (String, String);

/// A new kind's first watch is refused until the API server's cache is warm.
const RETRY_AFTER: Duration = Duration::from_millis(50);

pub(super) struct Copies {
    resource: &'static Resource,
    pub(super) store: Store<DynamicObject>,
    /// The objects of which a model has written or read a later version than the store has.
    ahead: Mutex<HashMap<Place, Ahead>>,
    /// The latest version that the watch has delivered, or 0 before its first list.
    seen: AtomicU64,
    /// The objects of the store that a model has read, so that each version is converted once.
    converted: Mutex<HashMap<Place, Converted>>,
    pub(super) listeners: Mutex<Vec<mpsc::UnboundedSender<Arc<DynamicObject>>>>,
}

struct Converted {
    from: Arc<DynamicObject>,
    typed: Box<dyn Any + Send>,
}

#[derive(Default)]
struct Ahead {
    /// The resource version that the store must reach before it is read again.
    version: u64,
    /// The object at that version, if it is known.
    object: Option<Box<dyn Any + Send>>,
}

impl Copies {
    pub(super) fn start(kube: &Kube, resource: &'static Resource, stop: CancellationToken) -> Arc<Self> {
        let mut writer = reflector::store::Writer::new(resource.dynamic());
        let copies = Arc::new(Self {
            resource,
            store: writer.as_reader(),
            ahead: Mutex::default(),
            seen: AtomicU64::new(0),
            converted: Mutex::default(),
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
                if let watcher::Event::Apply(object) | watcher::Event::Delete(object) = &event {
                    let place = place_of(object);
                    own.converted.lock().remove(&place);
                    own.ahead.lock().retain(|other, known| *other != place || known.version > delivered);
                }
                match event {
                    watcher::Event::Apply(object) | watcher::Event::Delete(object) => own.announce(&object.into()),
                    watcher::Event::InitDone => {
                        own.converted.lock().clear();
                        before_list.iter().chain(&own.store.state()).for_each(|object| own.announce(object))
                    }
                    watcher::Event::Init | watcher::Event::InitApply(_) => {}
                }
            }
        });
        copies
    }

    pub(super) fn get(&self, (namespace, name): &Place) -> Option<Arc<DynamicObject>> {
        let mut reference = ObjectRef::new_with(name, self.resource.dynamic());
        reference.namespace = Some(namespace.clone()).filter(|namespace| !namespace.is_empty());
        self.store.get(&reference)
    }

    /// An object of the store as a `K`, unless it does not fit that type.
    pub(super) fn typed<K: Kind + Clone>(&self, object: &Arc<DynamicObject>) -> Option<K> {
        let place = place_of(object);
        if let Some(known) = self.converted.lock().get(&place).filter(|known| Arc::ptr_eq(&known.from, object))
            && let Some(typed) = known.typed.downcast_ref::<K>()
        {
            return Some(typed.clone());
        }
        let typed: K = typed(object)?;
        self.converted.lock().insert(place, Converted { from: object.clone(), typed: Box::new(typed.clone()) });
        Some(typed)
    }

    /// Whether the store has synced, and is as new as what the models have seen of the objects that `matter` selects.
    pub(super) fn has_caught_up(&self, matter: impl Fn(&Place) -> bool) -> bool {
        let (seen, mut ahead) = (self.seen.load(Ordering::SeqCst), self.ahead.lock());
        ahead.retain(|place, known| !matter(place) || self.version_of(place).unwrap_or(seen) < known.version);
        seen > 0 && !ahead.keys().any(matter)
    }

    /// The object as a model last wrote or read it, while the store has an older version.
    pub(super) fn latest<K: Kind + Clone>(&self, place: &Place) -> Option<K> {
        self.ahead.lock().get(place)?.object.as_ref()?.downcast_ref().cloned()
    }

    /// Records an object that the API server has returned, so that no later read gives an older version.
    pub(super) fn learn<K: Kind + Clone>(&self, object: &K) {
        let place = (object.namespace().to_owned(), object.name().to_owned());
        self.expect(place, version(&object.meta().resource_version), Some(Box::new(object.clone())));
    }

    pub(super) fn expect(&self, place: Place, version: u64, object: Option<Box<dyn Any + Send>>) {
        let mut ahead = self.ahead.lock();
        let known = ahead.entry(place).or_default();
        if version > known.version || (version == known.version && object.is_some()) {
            *known = Ahead { version, object };
        }
    }

    /// Marks the cached object as stale until a newer version arrives.
    pub(super) fn outdate(&self, place: Place) {
        let learnt = self.ahead.lock().get(&place).filter(|known| known.object.is_some()).map(|known| known.version);
        if let Some(latest) = self.version_of(&place).max(learnt) {
            self.expect(place, latest + 1, None);
        }
    }

    /// Stops waiting for expected versions that the watch has passed. Call it after a fresh list.
    pub(super) fn forget_passed(&self, matter: impl Fn(&Place) -> bool) {
        let seen = self.seen.load(Ordering::SeqCst);
        self.ahead.lock().retain(|place, known| !matter(place) || known.version > seen);
    }

    fn version_of(&self, place: &Place) -> Option<u64> {
        self.get(place).map(|object| version(&object.metadata.resource_version))
    }

    fn announce(&self, object: &Arc<DynamicObject>) {
        self.listeners.lock().retain(|listener| listener.unbounded_send(object.clone()).is_ok());
    }
}

pub(super) fn typed<K: Kind>(object: &DynamicObject) -> Option<K> {
    K::from_json(&Arc::new(serde_json::to_value(object).ok()?)).ok()
}

fn place_of(object: &DynamicObject) -> Place {
    (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
}

fn version(text: &Option<String>) -> u64 {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
