//! Runs one case, and records how it ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::scenario::Run;
use crate::timeline::{CaseKind, Event, Timeline};
use crate::{CaseResult, Context, Failure, Outcome, evidence};

/// Runs `body` as a case. A panic costs only this case.
pub(super) async fn case<T>(
    timeline: &Timeline,
    name: &str,
    kind: CaseKind,
    body: impl Future<Output = Outcome<T>>,
) -> Outcome<T> {
    timeline.record(Event::CaseStarted { case: name.to_owned(), kind });
    let outcome = AssertUnwindSafe(body).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure::error(format!("it panicked: {}", message.unwrap_or("with no message"))))
    });
    let outcome = outcome.map_err(|failure| match (kind, failure.result) {
        // A set-up that fails says nothing about the scenarios' claims.
        (CaseKind::Setup, CaseResult::Failed) => failure.as_result(CaseResult::Error),
        (CaseKind::Cleanup, CaseResult::Error) if !failure.has_lost_sight() => failure.as_result(CaseResult::Failed),
        _ => failure,
    });
    timeline.record(Event::CaseEnded { case: name.to_owned(), failure: outcome.as_ref().err().cloned() });
    outcome
}

/// Like [`case`], but gives the body a [`Context`], and gathers evidence if the case goes wrong.
pub(super) async fn case_on_cluster(
    run: &Arc<Run>,
    name: &str,
    kind: CaseKind,
    body: impl for<'a> FnOnce(&'a Context) -> BoxFuture<'a, Outcome>,
) -> Outcome {
    let cx = Context::new(run, name);
    let outcome = case(&run.timeline, name, kind, super::outages::guard(&cx, kind, async { body(&cx).await })).await;
    if outcome.as_ref().is_err_and(|failure| matches!(failure.result, CaseResult::Failed | CaseResult::Error)) {
        evidence::gather(&cx).await;
        if run.config.pause_on_failure {
            run.pause(name, "after it went wrong").await;
        }
    }
    outcome
}

/// The cases that have begun and not ended.
pub(super) fn unfinished(timeline: &Timeline) -> Vec<String> {
    let mut open = Vec::new();
    for entry in timeline.history().entries() {
        match &entry.event {
            Event::CaseStarted { case, .. } => open.push(case.clone()),
            Event::CaseEnded { case, .. } => open.retain(|other| other != case),
            _ => {}
        }
    }
    open
}
