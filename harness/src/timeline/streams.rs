//! Confirms that the watches and consoles have delivered all that has happened.
//!
//! A stream that has stalled looks like an operator that does nothing. So a wait confirms the streams that it reads
//! before it fails.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::{Site, Timeline, WatchId};
use crate::client::ApiError;

/// A stream that is this far behind a fresh read has probably stalled.
pub(super) const LAG_LIMIT: Duration = Duration::from_secs(2);
/// How long to let a reopened watch deliver. The server sends the missed events at once, but does not mark the last.
const SETTLE: Duration = Duration::from_millis(50);
const CONSOLE: &str = "the console of ";

/// A watch, or the follower of a console.
pub(super) trait Stream: Send + Sync {
    /// Reads the current state from the API server, and waits until the timeline has caught up with it.
    fn confirm(&self) -> BoxFuture<'_, Result<(), ApiError>>;
}

/// The streams that feed a timeline.
#[derive(Default)]
pub(super) struct Streams(Mutex<Vec<(WatchId, Weak<dyn Stream>)>>);

impl Streams {
    pub(super) fn add(&self, id: WatchId, stream: Weak<dyn Stream>) {
        let mut streams = self.0.lock();
        streams.retain(|(_, stream)| stream.strong_count() > 0);
        streams.push((id, stream));
    }

    fn select(&self, is_wanted: impl Fn(&WatchId) -> bool) -> Vec<Arc<dyn Stream>> {
        self.0.lock().iter().filter(|(id, _)| is_wanted(id)).filter_map(|(_, stream)| stream.upgrade()).collect()
    }
}

impl WatchId {
    /// The name under which a gap in a VM's console is recorded.
    pub(crate) fn console(namespace: &str, vm: &str) -> Self {
        Self { site: Site::Management, kind: format!("{CONSOLE}{vm}"), namespace: namespace.to_owned() }
    }
}

impl Timeline {
    /// Waits until the streams that `matter` have delivered every change so far. The error says why a stream has not.
    pub(crate) async fn confirm(&self, limit: Duration, matter: impl Fn(&WatchId) -> bool) -> Result<(), String> {
        let confirmed = async {
            // A console is followed only once its pod is on the timeline, so the watches go first.
            for is_console in [false, true] {
                let streams = self.0.streams.select(|id| id.kind.starts_with(CONSOLE) == is_console && matter(id));
                try_join_all(streams.iter().map(|stream| stream.confirm())).await?;
                if !is_console && !streams.is_empty() {
                    tokio::time::sleep(SETTLE).await;
                }
            }
            Ok::<(), ApiError>(())
        };
        match tokio::time::timeout(limit, confirmed).await {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err("a watch or a console did not catch up with the API server (budget api)".into()),
        }
    }
}
