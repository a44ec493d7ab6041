//! Keeps an API server that is away, or refuses the run's login, from passing for a fault of the product.

use std::time::Duration;

use crate::budget::brief;
use crate::diagnosis::Cause;
use crate::{Budget, CaseResult, Context, Failure, Outcome};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Runs `body` until an outage has lasted for the API's budget. A failure during an outage becomes an error.
pub(super) async fn guard(cx: &Context, body: impl Future<Output = Outcome>) -> Outcome {
    let limit = cx.run.budgets.limit(Budget::Api);
    let long_outage = async {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Some((_, cause)) = cx.outage().filter(|(length, _)| *length > limit) {
                let summary = format!("the API server could not be watched for {} (budget api): {cause}", brief(limit));
                return Err(Failure::error(summary).because(Cause::LostSight));
            }
        }
    };
    let outcome = tokio::select! {
        outcome = body => outcome,
        lost = long_outage => lost,
    };
    let Err(failure @ Failure { result: CaseResult::Failed, .. }) = outcome else { return outcome };
    match cx.kube().call_once(http::Method::GET, "/api", None).await {
        Err(error) => Err(failure.in_doubt(format!("the API server cannot be used ({})", error.message))),
        Ok(_) => Err(failure),
    }
}
