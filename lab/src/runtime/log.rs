//! A container's log.

use std::sync::Arc;

use futures::Stream;
use tokio::sync::watch;

/// The most lines that a log keeps. Later lines are dropped.
const MOST_LINES: usize = 200_000;

#[derive(Default)]
struct Lines {
    lines: Vec<Arc<[u8]>>,
    is_closed: bool,
}

/// A container's log. Clones write to the same log.
#[derive(Clone, Default)]
pub(crate) struct Log(watch::Sender<Lines>);

impl Log {
    /// Appends one line, given without its newline.
    pub(crate) fn push(&self, line: &[u8]) {
        self.0.send_if_modified(|log| {
            let has_room = log.lines.len() < MOST_LINES;
            log.lines.extend(has_room.then(|| [line, b"\n"].concat().into()));
            has_room
        });
    }

    pub(crate) fn close(&self) {
        self.0.send_modify(|log| log.is_closed = true);
    }

    /// The last `tail` lines and, if `follow`, all later ones.
    pub(crate) fn read(&self, tail: Option<usize>, follow: bool) -> impl Stream<Item = Vec<u8>> + use<> {
        let start = tail.map_or(0, |tail| self.0.borrow().lines.len().saturating_sub(tail));
        futures::stream::unfold((self.0.subscribe(), start), move |(mut updates, next)| async move {
            let (chunk, end) = {
                let log = updates.wait_for(|log| !follow || log.is_closed || log.lines.len() > next).await.ok()?;
                (log.lines[next..].concat(), log.lines.len())
            };
            (end > next).then_some((chunk, (updates, end)))
        })
    }
}
