//! Schedules the installs and the scenarios: which run in parallel, and which in turn.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::{Either, join_all, select};
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cases::case_on_cluster;
use super::crashes;
use crate::config::{ConfigError, HostSet, Keep, Shard};
use crate::fleet::Fleet;
use crate::install::Install;
use crate::report::Summary;
use crate::scenario::{Run, Turns};
use crate::timeline::CaseKind;
use crate::{CaseResult, Failure, Outcome, Scenario, out, removal};

const DEFAULT_JOBS: usize = 4;

/// Runs each install as soon as its dependencies are done. The first failure stops the other installs.
pub(super) async fn install(run: &Arc<Run>, mut waiting: BTreeSet<Install>) -> Outcome {
    let stop = CancellationToken::new();
    let start = |install: Install| {
        let stop = stop.clone();
        async move {
            let name = install.case();
            let outcome = case_on_cluster(run, &name, CaseKind::Setup, move |cx| {
                Box::pin(async move {
                    let outcome = stop.run_until_cancelled(crashes::guard_install(cx, install.run(cx))).await;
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

/// Runs the scenarios in the order that [`Turns`] gives them.
pub(super) async fn scenarios(run: &Arc<Run>, selected: &[Scenario]) {
    one_round(run, selected, 0).await
}

/// Runs each selected scenario once. `round` is 0 for the first try.
async fn one_round(run: &Arc<Run>, selected: &[Scenario], round: u8) {
    // Keep a failure's objects only in the last round, since a retry removes the objects of the round before.
    let keeps_failures = run.config.keep == Keep::OnFailure && round == run.config.retries;
    let turns = Turns::of(selected, run.config.allowed_host_sets());
    if let Some(name) = turns.prevents_copies.filter(|_| round == 0) {
        tracing::warn!(
            "`hostSets` makes no copies, since {name} could take their free Agents: give it a run of its own, or say \
             which hosts it takes, as docs/pipelines.md describes"
        );
    }
    let default_jobs = DEFAULT_JOBS + turns.sets.len() - 1;
    let jobs = Semaphore::new(run.config.jobs.map_or(default_jobs, usize::from).min(selected.len()));
    // A scenario reuses or removes the objects of earlier scenarios in its lane, and the last lane removes those of all
    // lanes. So a lane stops at a failure whose objects are to be kept. `kept` names that scenario.
    let in_turn = async |lane: Vec<Scenario>, mut kept: Option<&'static str>| {
        if lane.is_empty() {
            return kept;
        }
        // A lane keeps its job, so that it does not queue again after each scenario.
        let _job = jobs.acquire().await;
        for scenario in lane {
            let outcome = case_on_cluster(run, scenario.name, CaseKind::Scenario, |cx| {
                if let Some(reason) = cx.config().unserved.get(scenario.name) {
                    return Box::pin(std::future::ready(Err(Failure::skipped(reason))));
                }
                if let Some(failed) = kept {
                    let reason = format!("it would change what `--keep-on-failure` keeps of {failed}");
                    return Box::pin(std::future::ready(Err(Failure::not_run(reason))));
                }
                let (needs, body) = (scenario.needs, (scenario.body)(cx));
                Box::pin(crashes::guard(cx, move |component| needs.iter().any(|need| need.rests_on(component)), body))
            })
            .await;
            if keeps_failures && outcome.is_err() && kept.is_none() {
                let summary = Summary::of(&run.timeline.history());
                let is_red =
                    summary.cases_of(CaseKind::Scenario).any(|case| case.name == scenario.name && case.is_red());
                kept = is_red.then_some(scenario.name);
            }
        }
        kept
    };
    let side_by_side = async |scenarios: &[Scenario]| {
        let lanes = scenarios.iter().map(|scenario| in_turn(vec![*scenario], None));
        join_all(lanes).await.into_iter().flatten().next()
    };
    let fleet = run.shared::<Fleet>();
    // Runs the scenarios on the copies and on hosts of their own.
    let on_other_hosts = async || {
        let on_copy = |(index, lane): (usize, &Vec<Scenario>)| {
            fleet.assign(lane, HostSet(index));
            in_turn(lane.clone(), None)
        };
        let on_copies = join_all(turns.sets.iter().enumerate().skip(1).map(on_copy));
        let (kept_copies, kept_own) = futures::join!(on_copies, side_by_side(&turns.own_hosts));
        kept_copies.into_iter().flatten().next().or(kept_own)
    };
    let on_hosts = async {
        let kept = match turns.first {
            None => {
                let (kept, kept_others) = futures::join!(in_turn(turns.sets[0].clone(), None), on_other_hosts());
                kept.or(kept_others)
            }
            Some(first) => {
                let mut leading = Box::pin(in_turn(vec![first], None));
                match select(pin!(fleet.others_may_start.cancelled()), &mut leading).await {
                    Either::Left(_) => {
                        let followers = async { in_turn(turns.sets[0].clone(), leading.await).await };
                        let (kept, kept_others) = futures::join!(followers, on_other_hosts());
                        kept.or(kept_others)
                    }
                    // Its pool may still take any Agent. The next scenario on the same hosts removes that pool.
                    Either::Right((kept, _)) => {
                        let shared = turns.sets.iter().cycle().skip(1).take(turns.sets.len()).flatten();
                        let kept = in_turn(shared.copied().collect(), kept).await;
                        if kept.is_none() && !turns.own_hosts.is_empty() {
                            empty_pools_of(run, first).await;
                        }
                        in_turn(turns.own_hosts.clone(), kept).await
                    }
                }
            }
        };
        in_turn(turns.exclusive.clone(), kept).await
    };
    // The scenarios on hosts take longest, so they ask for their jobs first.
    let (kept_hosts, kept_others) = futures::join!(on_hosts, side_by_side(&turns.independent));
    in_turn(turns.last.clone(), kept_others.or(kept_hosts)).await;
}

/// Scales to 0 each pool that `scenario` has left, which happens if every scenario after it has skipped itself.
async fn empty_pools_of(run: &Arc<Run>, scenario: Scenario) {
    let name = format!("empty the pools of {}", scenario.name);
    // A failure is on the timeline, and the other scenarios are still worth a try.
    let _ = case_on_cluster(run, &name, CaseKind::Cleanup, |cx| Box::pin(cx.empty_pools_of(scenario.name))).await;
}

/// Runs again what went wrong, as often as config allows. Each round starts with none of the run's objects.
pub(super) async fn retry(run: &mut Arc<Run>, selected: &[Scenario]) {
    for round in 1..=run.config.retries {
        let summary = Summary::of(&run.timeline.history());
        let is_open = |scenario: &&Scenario| {
            summary.cases_of(CaseKind::Scenario).any(|case| case.name == scenario.name && case.needs_another_try())
        };
        let open: Vec<_> = selected.iter().filter(is_open).copied().collect();
        if open.is_empty() {
            return;
        }
        let name = format!("remove objects before retry {round}");
        let removed =
            case_on_cluster(run, &name, CaseKind::Cleanup, |cx| Box::pin(removal::delete_everything_and_wait(cx)));
        if removed.await.is_err() {
            return;
        }
        if let Some(folder) = &run.out {
            for case in summary.cases.iter().filter(|case| case.needs_another_try()) {
                out::evidence::set_aside(folder, &case.name, case.earlier.len() + 1);
            }
        }
        *run = Arc::new(run.without::<Fleet>());
        one_round(run, &open, round).await;
    }
}

/// Splits the selection into the scenarios of `shard` and those of the other shards.
pub(super) fn split(
    selected: Vec<Scenario>,
    shard: Option<Shard>,
) -> Result<(Vec<Scenario>, Vec<Scenario>), ConfigError> {
    let Some(shard) = shard.filter(|_| !selected.is_empty()) else { return Ok((selected, Vec::new())) };
    if shard.count > selected.len() {
        return Err(ConfigError(format!(
            "shard {shard} asks for more shards than the {} selected scenarios can fill: use fewer",
            selected.len()
        )));
    }
    let mut places = 0..;
    Ok(selected.into_iter().partition(|_| places.next().is_some_and(|place| shard.has(place))))
}
