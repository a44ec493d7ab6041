//! Ends a case as an error when the run cannot watch the cluster, or cannot read what it watches.

use std::time::Duration;

use crate::timeline::{CaseKind, Event};
use crate::types::Cause;
use crate::util::duration::brief;
use crate::{Budget, CaseResult, Context, Failure, Outcome};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Runs `body` until an outage has lasted for the API's budget. A failure during an outage becomes an error.
pub(super) async fn guard(cx: &Context, kind: CaseKind, body: impl Future<Output = Outcome>) -> Outcome {
    // A clean-up must remove an object whatever its fields hold.
    let objects_fit = || if kind == CaseKind::Cleanup { Ok(()) } else { check_objects_fit(cx) };
    let look_out = async {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            cx.timeline().wait_while_paused().await;
            check_watches_are_open(cx).and_then(|()| objects_fit())?;
        }
    };
    let outcome = tokio::select! {
        outcome = body => outcome,
        lost = look_out => lost,
    };
    objects_fit()?;
    let Err(failure @ Failure { result: CaseResult::Failed, .. }) = outcome else { return outcome };
    match cx.kube().get_path("/api").await {
        Err(error) => Err(failure.in_doubt(format!("the API server cannot be used ({})", error.message))),
        Ok(_) => Err(failure),
    }
}

fn check_watches_are_open(cx: &Context) -> Outcome {
    let limit = cx.run.budgets.limit(Budget::Api);
    let Some((_, cause)) = cx.outage().filter(|(length, _)| *length > limit) else { return Ok(()) };
    let summary = format!("the API server could not be watched for {} (budget api): {cause}", brief(limit));
    Err(Failure::error(summary).because(Cause::LostSight))
}

/// Fails if a watched object has a field of an unexpected type. Such a field reads as its zero value, which could pass
/// or fail an assertion wrongly.
fn check_objects_fit(cx: &Context) -> Outcome {
    let watches = cx.watch_ids();
    for entry in cx.timeline().history().entries() {
        if let (Some(misfit), Event::Object { key, .. }) = (entry.misfit.get(), &entry.event)
            && watches.iter().any(|watch| watch.covers(key))
        {
            let summary = format!("{} {} has a field of an unexpected type: {misfit}", key.kind, key.name);
            return Err(Failure::error(summary).because(Cause::FieldTypeChanged));
        }
    }
    Ok(())
}
