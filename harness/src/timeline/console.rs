//! Puts the guests' serial output on the timeline.
//!
//! It comes from each launcher pod's log and not from KubeVirt's console websocket, which replays nothing and lets a
//! second client evict the first. The log goes with its pod, so it is followed from the moment the pod runs.

use std::collections::HashSet;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::task::JoinSet;

use super::{ConsoleLine, Event, Mark, Timeline};
use crate::api::Kind;
use crate::api::builtin::{Pod, container_statuses};
use crate::api::kubevirt::{CONSOLE_CONTAINER, CREATED_BY_LABEL, DOMAIN_ANNOTATION};
use crate::client::Kube;
use crate::names::RUN_LABEL;

/// Longer lines are split.
const LINE_LIMIT: u64 = 4096;
/// A guest that prints more than this in one boot is no longer followed.
const LINES_PER_VMI_LIMIT: usize = 100_000;
const REOPEN_AFTER: Duration = Duration::from_millis(250);

/// Follows the console of every launcher pod of the run that appears on the timeline.
pub(crate) async fn follow_consoles(kube: Kube, timeline: Timeline, run: String) {
    let (mut cursor, mut followed, mut followers) = (Mark::START, HashSet::new(), JoinSet::new());
    loop {
        for entry in timeline.next_entries(&mut cursor).await {
            let Some(pod) = entry.object::<Pod>().filter(|pod| pod.label(RUN_LABEL) == Some(&run)) else { continue };
            if console_state(pod).is_some_and(|state| state.waiting.is_none()) && followed.insert(pod.uid().to_owned())
            {
                followers.spawn(follow(kube.clone(), timeline.clone(), pod.clone()));
            }
        }
        while followers.try_join_next().is_some() {}
    }
}

fn console_state(pod: &Pod) -> Option<&k8s_openapi::api::core::v1::ContainerState> {
    container_statuses(pod).find(|status| status.name == CONSOLE_CONTAINER)?.state.as_ref()
}

async fn follow(kube: Kube, timeline: Timeline, pod: Pod) {
    let mut recorded = 0;
    loop {
        // Read before the log, so that the last lines of a container that ends meanwhile get one more pass.
        let current = timeline.history().view().get::<Pod>(pod.namespace(), pod.name()).cloned();
        let running = current.is_some_and(|now| {
            now.uid() == pod.uid() && console_state(&now).is_some_and(|state| state.running.is_some())
        });
        match kube.follow_log(pod.namespace(), pod.name(), CONSOLE_CONTAINER).await {
            Ok(log) => {
                let (mut log, mut read) = (Box::pin(log), 0);
                while read < LINES_PER_VMI_LIMIT
                    && let Some(line) = next_line(&mut log).await
                {
                    read += 1;
                    // A reopened log starts again from its first line.
                    if read > recorded {
                        recorded = read;
                        record(&timeline, &pod, &line);
                    }
                }
            }
            Err(error) => tracing::debug!("{error}"),
        }
        if !running || recorded >= LINES_PER_VMI_LIMIT {
            return;
        }
        tokio::time::sleep(REOPEN_AFTER).await;
    }
}

async fn next_line(log: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = log.take(LINE_LIMIT).read_until(b'\n', &mut line).await.ok()?;
    (line.ends_with(b"\n") || length as u64 == LINE_LIMIT).then_some(line)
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
