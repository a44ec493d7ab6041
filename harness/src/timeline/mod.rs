//! Everything that a run sees and does, in the order it learned of it.
//!
//! Assertions, diagnoses and reports all read the timeline and nothing else. Order holds within one object or one
//! console; across them, link by UID or boot id.

mod clock;
mod console;
mod event;
pub(crate) mod evidence;
mod history;
mod journal;
mod programs;
mod stored;
mod streams;
mod subjects;
mod view;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard};

pub(crate) use self::console::{follow_consoles, follow_consoles_of};
pub(crate) use self::event::NOT_USED;
pub use self::event::{
    CaseKind, Component, ConsoleLine, Entry, Event, FORMAT, KnownGap, Planned, RedfishCall, RunInfo, Source, Subject,
    WatchId,
};
pub use self::history::History;
pub(crate) use self::journal::{JOURNAL, id_in_journal, read_journal, write_journal};
pub use self::programs::{RealProgram, RealPrograms};
pub use self::stored::Stored;
pub(crate) use self::subjects::{is_named_in, subjects_of};
pub(crate) use self::view::Reads;
pub use self::view::View;
pub(crate) use self::watch::Watch;
use crate::client::NetworkFaults;
pub use crate::types::{Key, Site};

/// A superseded object stays parsed for about this many entries, while waits may still replay it.
const KEEP_PARSED: usize = 256;
/// The latest version of an object stays parsed for at least this many entries after it was last read.
const KEEP_UNREAD: usize = 512;

/// A shared handle on a run's history.
#[derive(Clone)]
pub struct Timeline(Arc<Shared>);

struct Shared {
    history: RwLock<History>,
    length: tokio::sync::watch::Sender<usize>,
    clock: clock::Clock,
    streams: streams::Streams,
    network_faults: NetworkFaults,
}

/// A position on the timeline. Take a mark before an action, to tell what came before the action from what followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub(crate) usize);

impl Default for Timeline {
    fn default() -> Self {
        let length = tokio::sync::watch::Sender::new(0);
        Self(Arc::new(Shared {
            history: RwLock::default(),
            length,
            clock: clock::Clock::start(),
            streams: Default::default(),
            network_faults: Default::default(),
        }))
    }
}

impl Timeline {
    /// Appends an event, and returns its number.
    pub fn record(&self, event: Event) -> usize {
        let mut history = self.0.history.write();
        let seq = history.entries().len();
        let microseconds = self.elapsed().as_micros();
        history.push(Entry::new(seq, microseconds as f64 / 1e6, event));
        self.0.length.send_replace(seq + 1);
        if seq.is_multiple_of(KEEP_PARSED) {
            history.unparse_superseded(seq.saturating_sub(KEEP_PARSED));
        }
        if seq.is_multiple_of(KEEP_UNREAD) {
            history.unparse_unread();
        }
        seq
    }

    /// The history so far. Nothing is recorded while the guard lives, so never hold it across an await.
    pub fn history(&self) -> RwLockReadGuard<'_, History> {
        self.0.history.read()
    }

    /// The calls of the run that failed because of the network.
    pub(crate) fn network_faults(&self) -> &NetworkFaults {
        &self.0.network_faults
    }

    /// The time since the run began, on the monotonic clock, without the time for which it was paused.
    pub fn elapsed(&self) -> Duration {
        self.0.clock.elapsed()
    }

    /// The end of the timeline as it stands, without waiting for the watches to catch up.
    pub fn end(&self) -> Mark {
        Mark(*self.0.length.borrow())
    }

    /// Waits until there is an entry after `mark`.
    pub(crate) async fn wait_for_entry_after(&self, mark: Mark) {
        // The sender lives in `self`, so the channel cannot close.
        let _ = self.0.length.subscribe().wait_for(|length| *length > mark.0).await;
    }

    /// Waits for the entries after `cursor`, and moves the cursor past them.
    pub async fn next_entries(&self, cursor: &mut Mark) -> Vec<Arc<Entry>> {
        self.wait_for_entry_after(*cursor).await;
        let entries = self.history().entries()[cursor.0..].to_vec();
        cursor.0 += entries.len();
        entries
    }
}

impl Mark {
    /// The start of the run.
    pub const START: Self = Self(0);
}
