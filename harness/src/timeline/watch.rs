//! Puts every change of one kind in one namespace on the timeline.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use futures::{AsyncBufReadExt, AsyncReadExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::stored::resource_version as version;
use super::streams::{LAG_LIMIT, Stream};
use super::{Entry, Event, History, Site, Stored, Timeline, WatchId};
use crate::api::{Resource, drop_nulls};
use crate::client::{ANSWER_LIMIT, ApiError, Kube, error_chain, too_long};

/// The server is asked to end a watch after this long, so a connection that stays silent for longer is dead.
const RENEW_AFTER: Duration = Duration::from_secs(30);
const SILENCE_LIMIT: Duration = Duration::from_secs(35);

/// A running watch. It stops when dropped.
pub(crate) struct Watch {
    feed: Arc<Feed>,
    _task: AbortOnDropHandle<()>,
}

struct Feed {
    id: WatchId,
    resource: &'static Resource,
    kube: Kube,
    timeline: Timeline,
    reopen: Notify,
    opened: Notify,
    /// Since when the watch could not be opened, and the latest cause.
    outage: Mutex<Option<(Instant, String)>>,
}

#[derive(Deserialize)]
struct Change {
    r#type: String,
    object: Value,
}

/// Why a watch stopped delivering.
enum Break {
    /// The watch can resume from its last resource version, and loses nothing.
    Resumable(String),
    /// The watch cannot resume from its last resource version, so the objects must be listed again.
    Expired(String),
}

impl Watch {
    /// Lists, and then watches from that list. Returns once the list is on the timeline.
    pub(crate) async fn start(
        kube: &Kube,
        timeline: &Timeline,
        site: Site,
        resource: &'static Resource,
        namespace: &str,
    ) -> Result<Arc<Self>, ApiError> {
        let id = WatchId { site, kind: resource.kind.to_owned(), namespace: namespace.to_owned() };
        let feed = Arc::new(Feed {
            id,
            resource,
            kube: kube.clone(),
            timeline: timeline.clone(),
            reopen: Notify::new(),
            opened: Notify::new(),
            outage: Mutex::default(),
        });
        let version = feed.list().await?;
        timeline.record(Event::Watching(feed.id.clone()));
        let watch = Arc::new(Self { _task: AbortOnDropHandle::new(tokio::spawn(feed.clone().run(version))), feed });
        timeline.0.streams.add(watch.id().clone(), Arc::<Self>::downgrade(&watch));
        Ok(watch)
    }

    /// Lists the objects again, and waits until the watch has caught up with that list.
    pub(crate) async fn catch_up(&self) -> Result<(), ApiError> {
        self.feed.catch_up().await
    }

    /// For how long the watch could not be opened, and why.
    pub(crate) fn outage(&self) -> Option<(Duration, String)> {
        self.feed.outage.lock().as_ref().map(|(since, cause)| (since.elapsed(), cause.clone()))
    }

    pub(crate) fn id(&self) -> &WatchId {
        &self.feed.id
    }
}

impl Stream for Watch {
    fn confirm(&self) -> BoxFuture<'_, Result<(), ApiError>> {
        Box::pin(async {
            self.feed.renew().await;
            self.feed.catch_up().await
        })
    }
}

impl Feed {
    /// Lists the objects again, and waits until the watch has caught up with that list.
    async fn catch_up(&self) -> Result<(), ApiError> {
        let Feed { id, resource, kube, timeline, .. } = self;
        let (items, list_version) = kube.list_json(resource, &id.namespace, "").await?;
        let listed = items.into_iter().map(|item| (name(&item).to_owned(), version(&item))).collect();
        let mut lagging = tokio::time::interval_at(Instant::now() + LAG_LIMIT, LAG_LIMIT);
        loop {
            let seen = timeline.end();
            if has_delivered(&timeline.history(), id, &listed, list_version.parse().unwrap_or(0)) {
                return Ok(());
            }
            tokio::select! {
                () = timeline.wait_for_entry_after(seen) => {}
                _ = lagging.tick() => self.reopen.notify_one(),
            }
        }
    }

    /// Reopens the watch from its last resource version. A list would miss an object that came and went during a stall.
    async fn renew(&self) {
        let mut opened = std::pin::pin!(self.opened.notified());
        // The new connection may stall before it opens.
        let mut patience = LAG_LIMIT;
        self.reopen.notify_one();
        while tokio::time::timeout(patience, &mut opened).await.is_err() {
            self.reopen.notify_one();
            patience *= 2;
        }
    }

    async fn run(self: Arc<Self>, mut version: String) {
        let policy =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(2));
        let mut pauses = policy.without_max_times().build();
        loop {
            let before = version.clone();
            let Some(broken) = self.stream_until_reopened(&mut version).await else { continue };
            let cause = match broken {
                Break::Resumable(cause) => cause,
                Break::Expired(cause) => {
                    self.timeline.record(Event::Gap { watch: self.id.clone(), cause: cause.clone() });
                    if let Ok(listed) = self.list().await {
                        version = listed;
                    }
                    cause
                }
            };
            tracing::debug!("reopening the watch on {} in {:?}: {cause}", self.id.kind, self.id.namespace);
            if version == before {
                tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            } else {
                pauses = policy.without_max_times().build();
            }
        }
    }

    async fn stream_until_reopened(&self, version: &mut String) -> Option<Break> {
        tokio::select! {
            broken = self.stream(version) => Some(broken),
            () = self.reopen.notified() => None,
        }
    }

    fn note_outage(&self, cause: String) -> Break {
        let mut outage = self.outage.lock();
        *outage = Some((outage.take().map_or_else(Instant::now, |(since, _)| since), cause.clone()));
        Break::Resumable(cause)
    }

    /// Records how a fresh list differs from the timeline, and returns its version.
    async fn list(&self) -> Result<String, ApiError> {
        let (items, list_version) = self.kube.list_json(self.resource, &self.id.namespace, "").await?;
        let mut known: HashMap<String, Stored> = {
            let history = self.timeline.history();
            let live = history.live(&self.id, usize::MAX).into_iter().filter_map(stored);
            live.map(|(name, object)| (name.to_owned(), object.clone())).collect()
        };
        for item in items {
            if known.remove(name(&item)).is_none_or(|old| old.version() != version(&item)) {
                self.record(item, false);
            }
        }
        for gone in known.into_values() {
            let mut gone = gone.parse();
            gone["metadata"]["resourceVersion"] = list_version.clone().into();
            self.record(gone, true);
        }
        Ok(list_version)
    }

    async fn stream(&self, version: &mut String) -> Break {
        let (path, renew) = (self.resource.path(&self.id.namespace), RENEW_AFTER.as_secs());
        let uri =
            format!("{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={renew}&resourceVersion={version}");
        let client = self.kube.client();
        let open = async {
            client.request_stream(http::Request::get(uri).body(Vec::new()).map_err(kube::Error::HttpError)?).await
        };
        let mut changes = match tokio::time::timeout(SILENCE_LIMIT, open).await {
            Ok(Ok(body)) => Box::pin(body),
            Ok(Err(kube::Error::Api(status))) if status.code == 410 => return Break::Expired(status.message),
            Ok(Err(kube::Error::Api(status))) => {
                return self.note_outage(format!("{} {}", status.code, status.message));
            }
            Ok(Err(error)) => return self.note_outage(error_chain(&error)),
            Err(_) => return self.note_outage("no answer".into()),
        };
        *self.outage.lock() = None;
        self.opened.notify_waiters();
        loop {
            let (mut line, mut limited) = (Vec::new(), (&mut changes).take(ANSWER_LIMIT as u64));
            match tokio::time::timeout(SILENCE_LIMIT, limited.read_until(b'\n', &mut line)).await {
                Ok(Ok(0)) => return Break::Resumable("it ended".into()),
                // Resuming would meet the same oversized line again.
                Ok(Ok(ANSWER_LIMIT)) => return Break::Expired(too_long()),
                Ok(Ok(_)) => {}
                Ok(Err(cause)) => return Break::Resumable(error_chain(&cause)),
                Err(_) => return Break::Resumable("it went silent".into()),
            }
            let Ok(Change { r#type, object }) = serde_json::from_slice(&line) else {
                return Break::Resumable("it was cut mid-line".into());
            };
            if r#type == "ERROR" {
                let message = object["message"].as_str().unwrap_or_default().to_owned();
                return if object["code"] == 410 { Break::Expired(message) } else { Break::Resumable(message) };
            }
            *version = object["metadata"]["resourceVersion"].as_str().unwrap_or(version).to_owned();
            if r#type != "BOOKMARK" {
                self.record(object, r#type == "DELETED");
            }
        }
    }

    fn record(&self, mut object: Value, deleted: bool) {
        object["apiVersion"] = self.resource.api_version().into();
        object["kind"] = self.resource.kind.into();
        object["metadata"]["managedFields"] = Value::Null;
        if self.resource.kind == "Secret" {
            object["data"] = Value::Null;
            // kubectl keeps a copy of a Secret's data in an annotation.
            object["metadata"]["annotations"] = Value::Null;
        }
        drop_nulls(&mut object);
        self.timeline.record(Event::Object { key: self.id.key(name(&object)), deleted, object: object.into() });
    }
}

/// Whether the timeline has every listed object at its listed version or later, and has seen every deletion that came
/// before the list.
fn has_delivered(history: &History, id: &WatchId, listed: &HashMap<String, u64>, list_version: u64) -> bool {
    let latest =
        |name| history.versions(&id.key(name), usize::MAX).next_back().and_then(Entry::stored).map(Stored::version);
    let mut live = history.live(id, usize::MAX).into_iter().filter_map(stored);
    listed.iter().all(|(name, wanted)| latest(name) >= Some(*wanted))
        && live.all(|(name, object)| listed.contains_key(name) || object.version() > list_version)
}

fn stored(entry: &Entry) -> Option<(&str, &Stored)> {
    if let Event::Object { key, object, .. } = &entry.event { Some((&key.name, object)) } else { None }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
