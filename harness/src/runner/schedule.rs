//! What runs beside what.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cases::case_on_cluster;
use crate::context::Run;
use crate::install::Install;
use crate::timeline::CaseKind;
use crate::{CaseResult, Failure, Need, Outcome, Scenario};

const DEFAULT_JOBS: usize = 4;

/// Runs each install as soon as those before it are done. The first failure stops the others.
pub(super) async fn install(run: &Arc<Run>, mut waiting: BTreeSet<Install>) -> Outcome {
    let stop = CancellationToken::new();
    let start = |install: Install| {
        let stop = stop.clone();
        async move {
            let name = install.case();
            let outcome = case_on_cluster(run, &name, CaseKind::Setup, move |cx| {
                Box::pin(async move {
                    let outcome = stop.run_until_cancelled(install.run(cx)).await;
                    outcome.unwrap_or_else(|| Err(Failure::not_run("another install failed"))).inspect_err(|failure| {
                        if failure.result != CaseResult::Skipped {
                            stop.cancel()
                        }
                    })
                })
            });
            match outcome.await {
                Err(failure) if failure.result != CaseResult::Skipped => Err(failure),
                _ => Ok(install),
            }
        }
    };
    let (mut done, mut running, mut outcome) = (BTreeSet::new(), FuturesUnordered::new(), Ok(()));
    loop {
        let is_ready = |install: &Install| {
            outcome.is_ok() && install.after(&run.config).iter().all(|earlier| done.contains(earlier))
        };
        running.extend(waiting.extract_if(.., is_ready).map(start));
        match running.next().await {
            Some(Ok(install)) => drop(done.insert(install)),
            Some(Err(failure)) => outcome = outcome.and(Err(failure)),
            None => return outcome,
        }
    }
}

/// Runs the scenarios side by side, except that those which need the hosts take turns and the last ones come last.
pub(super) async fn scenarios(run: &Arc<Run>, selected: &[Scenario]) {
    let jobs = Semaphore::new(run.config.jobs.map_or(DEFAULT_JOBS, usize::from).min(selected.len()));
    let in_turn = async |lane: Vec<&Scenario>| {
        for scenario in lane {
            let _job = jobs.acquire().await;
            // The result is on the timeline.
            let _ = case_on_cluster(run, scenario.name, CaseKind::Scenario, |cx| {
                Box::pin(super::crashes::guard(cx, scenario.needs, (scenario.body)(cx)))
            })
            .await;
        }
    };
    let (last, earlier): (Vec<_>, Vec<&Scenario>) = selected.iter().partition(|scenario| scenario.is_last);
    let (on_hosts, independent): (Vec<_>, Vec<_>) = earlier
        .into_iter()
        .partition(|scenario| scenario.needs.iter().any(|need| matches!(need, Need::Hosts | Need::Agents)));
    join_all(independent.into_iter().map(|scenario| vec![scenario]).chain([on_hosts]).map(&in_turn)).await;
    in_turn(last).await;
}
