//! Puts the guests' serial output on the timeline.
//!
//! The output comes from each launcher pod's log and not from KubeVirt's console websocket, which replays nothing and
//! lets a second client evict the first. A log is deleted with its pod, so it is followed as soon as the pod runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::streams::{LAG_LIMIT, Stream};
use super::{ConsoleLine, Event, Mark, Timeline, WatchId};
use crate::api::Kind;
use crate::api::builtin::{Pod, container_statuses};
use crate::api::kubevirt::{CONSOLE_CONTAINER, CREATED_BY_LABEL, DOMAIN_ANNOTATION};
use crate::client::{ApiError, Kube, error_chain};
use crate::names::RUN_LABEL;

/// The longest console line, in bytes. Longer lines are split.
const LINE_LIMIT: u64 = 4096;
/// A guest that prints more than this in one boot is no longer followed.
const LINES_PER_VMI_LIMIT: usize = 100_000;
const ALL: usize = usize::MAX;
const REOPEN_AFTER: Duration = Duration::from_millis(250);

/// Follows the console of every launcher pod of the run that appears on the timeline.
pub(crate) async fn follow_consoles(kube: Kube, timeline: Timeline, run: String) {
    follow_consoles_of(kube, timeline, |pod| pod.label(RUN_LABEL) == Some(&run)).await
}

/// Follows the console of every launcher pod that appears on the timeline and `is_wanted`.
pub(crate) async fn follow_consoles_of(kube: Kube, timeline: Timeline, is_wanted: impl Fn(&Pod) -> bool) {
    let (mut cursor, mut followed, mut followers) = (Mark::START, HashSet::new(), JoinSet::new());
    loop {
        for entry in timeline.next_entries(&mut cursor).await {
            let Some(pod) = entry.object::<Pod>().filter(|pod| is_wanted(pod)) else { continue };
            if console_state(pod).is_some_and(|state| state.waiting.is_none()) && followed.insert(pod.uid().to_owned())
            {
                followers.spawn(Follower::run(kube.clone(), timeline.clone(), pod.clone()));
            }
        }
        while followers.try_join_next().is_some() {}
    }
}

fn console_state(pod: &Pod) -> Option<&k8s_openapi::api::core::v1::ContainerState> {
    container_statuses(pod).find(|status| status.name == CONSOLE_CONTAINER)?.state.as_ref()
}

/// Follows the console of one launcher pod.
struct Follower {
    kube: Kube,
    timeline: Timeline,
    pod: Pod,
    /// How many lines of the log are on the timeline, or `ALL` once no more will come.
    recorded: watch::Sender<usize>,
    reopen: Notify,
}

/// How one reading of the log ended.
enum Reading {
    /// The log ended.
    Whole,
    /// The API server has no such log, or does not show it.
    Refused,
    /// Lines may be missing, for this reason.
    Cut(String),
}

impl Follower {
    async fn run(kube: Kube, timeline: Timeline, pod: Pod) {
        let id = WatchId::console(pod.namespace(), pod.annotation(DOMAIN_ANNOTATION).unwrap_or_default());
        let this = Arc::new(Self { kube, timeline, pod, recorded: watch::Sender::new(0), reopen: Notify::new() });
        this.timeline.0.streams.add(id.clone(), Arc::<Self>::downgrade(&this));
        if let Some(cause) = this.follow().await {
            this.timeline.record(Event::Gap { watch: id, cause });
        }
        this.recorded.send_replace(ALL);
    }

    /// Reads the log until the container has ended. Returns a reason if lines may have been lost with the pod.
    async fn follow(&self) -> Option<String> {
        let (mut cut, mut has_seen_end) = (None, false);
        loop {
            // Check the state before the log, so that a container which ends meanwhile has its last lines read again.
            let is_running = self.is_running();
            let reading = tokio::select! {
                reading = self.read_log() => reading,
                () = self.reopen.notified() => Reading::Cut("it went silent".into()),
            };
            let is_over = match &reading {
                Reading::Cut(_) => is_running.is_none(),
                Reading::Whole | Reading::Refused => is_running != Some(true),
            };
            match reading {
                Reading::Whole => (cut, has_seen_end) = (None, true),
                // The log and then the container have ended, so this last pass had nothing to add.
                Reading::Cut(_) if has_seen_end && is_running != Some(true) => return None,
                Reading::Cut(cause) => (cut, has_seen_end) = (Some(cause), false),
                Reading::Refused => {}
            }
            if is_over || *self.recorded.borrow() >= LINES_PER_VMI_LIMIT {
                return cut;
            }
            tokio::time::sleep(REOPEN_AFTER).await;
        }
    }

    /// Whether the console's container runs, or `None` if the pod has gone.
    fn is_running(&self) -> Option<bool> {
        let history = self.timeline.history();
        let now = history.view().get::<Pod>(self.pod.namespace(), self.pod.name())?;
        (now.uid() == self.pod.uid()).then(|| console_state(now).is_some_and(|state| state.running.is_some()))
    }

    async fn read_log(&self) -> Reading {
        let mut log = match self.kube.follow_log(self.pod.namespace(), self.pod.name(), CONSOLE_CONTAINER).await {
            Ok(log) => Box::pin(log),
            Err(error) if error.is_network_fault() => return Reading::Cut(error.message),
            Err(error) => {
                tracing::debug!("{error}");
                return Reading::Refused;
            }
        };
        for number in 1..=LINES_PER_VMI_LIMIT {
            match next_line(&mut log).await {
                // A reopened log starts again from its first line.
                Ok(Some(line)) if number > *self.recorded.borrow() => {
                    record(&self.timeline, &self.pod, &line);
                    self.recorded.send_replace(number);
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(cause) => return Reading::Cut(error_chain(&cause)),
            }
        }
        Reading::Whole
    }
}

impl Stream for Follower {
    fn confirm(&self) -> BoxFuture<'_, Result<(), ApiError>> {
        Box::pin(async {
            let wanted = match self.kube.whole_log(self.pod.namespace(), self.pod.name(), CONSOLE_CONTAINER).await {
                Ok(log) => log.matches('\n').count(),
                Err(error) if error.is_not_found() || self.is_running() != Some(true) => ALL,
                Err(error) => return Err(error),
            };
            let mut recorded = self.recorded.subscribe();
            while tokio::time::timeout(LAG_LIMIT, recorded.wait_for(|lines| *lines >= wanted)).await.is_err() {
                self.reopen.notify_one();
            }
            Ok(())
        })
    }
}

async fn next_line(log: &mut (impl AsyncBufRead + Unpin)) -> std::io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = log.take(LINE_LIMIT).read_until(b'\n', &mut line).await?;
    Ok((line.ends_with(b"\n") || length as u64 == LINE_LIMIT).then_some(line))
}

fn record(timeline: &Timeline, pod: &Pod, bytes: &[u8]) {
    let line = String::from_utf8_lossy(&strip_ansi_escapes::strip(bytes)).trim().to_owned();
    if !line.is_empty() {
        timeline.record(Event::Console(ConsoleLine {
            namespace: pod.namespace().to_owned(),
            vm: pod.annotation(DOMAIN_ANNOTATION).unwrap_or_default().to_owned(),
            vmi: pod.label(CREATED_BY_LABEL).unwrap_or_default().to_owned(),
            line,
        }));
    }
}
