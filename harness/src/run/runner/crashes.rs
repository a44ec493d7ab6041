//! Ends a case when a component that it needs has crashed, since no wait could succeed.

use std::collections::HashMap;
use std::time::Duration;

use crate::api::Kind;
use crate::api::builtin::Pod;
use crate::diagnosis::operators;
use crate::timeline::{Event, Key, Mark};
use crate::types::{Cause, Origin};
use crate::{Budget, Component, Context, Failure, Outcome};

/// Runs a scenario until a component that it `rests_on` has crashed for the grace period, or could not start.
/// A crash that lasts to the scenario's end fails it too.
pub(super) async fn guard(
    cx: &Context,
    rests_on: impl Fn(Component) -> bool,
    body: impl Future<Output = Outcome>,
) -> Outcome {
    let (outcome, crash) = watch(cx, rests_on, body).await;
    crash.map_or(outcome, Err)
}

/// Runs an install until any component has crashed for the grace period, or could not start. A shorter crash is no
/// failure, since an operator may crash a few times while the objects that it needs are still being created.
pub(super) async fn guard_install(cx: &Context, body: impl Future<Output = Outcome>) -> Outcome {
    // On a cluster that others use, the pod may have nothing to do with this run.
    watch(cx, |_| !cx.run.record.is_foreign(), body).await.0
}

/// Returns how `body` ended, and the oldest crash that had not been recovered from by then.
async fn watch(
    cx: &Context,
    rests_on: impl Fn(Component) -> bool,
    body: impl Future<Output = Outcome>,
) -> (Outcome, Option<Failure>) {
    let (mut body, mut cursor) = (std::pin::pin!(body), Mark::START);
    // For the UID of each pod that has crashed: when that ends the case, and with which failure.
    let mut crashes = HashMap::<String, (Duration, Failure)>::new();
    let grace = cx.run.budgets.limit(Budget::Grace);
    loop {
        let (due, crash) = crashes.values().min_by_key(|(due, _)| *due).cloned().unzip();
        let entries = tokio::select! {
            outcome = &mut body => return (outcome, crash),
            () = cx.timeline().sleep_until(due.unwrap_or_default()), if due.is_some() => {
                return (crash.map_or(Ok(()), Err), None);
            }
            entries = cx.timeline().next_entries(&mut cursor) => entries,
        };
        for (entry, pod) in entries.iter().filter_map(|entry| Some((entry, entry.object::<Pod>()?))) {
            let exists = !matches!(entry.event, Event::Object { deleted: true, .. });
            let Some((component, evidence)) =
                operators::crashed(pod).filter(|(component, _)| exists && rests_on(*component))
            else {
                crashes.remove(pod.uid());
                continue;
            };
            let wanted = format!("{component} running");
            let origin = Origin { awaited: vec![Key::of::<Pod>(pod.namespace(), pod.name())], ..Origin::default() };
            let explain = |failure: Failure| failure.with(wanted, evidence).because(Cause::OperatorCrash).at(origin);
            if operators::did_not_start(pod) {
                // A failure to start says nothing about the program's behaviour, and waiting will not help.
                let error = explain(Failure::error(format!("{component} did not start")));
                crashes.insert(pod.uid().to_owned(), (cx.timeline().elapsed(), error));
            } else {
                let failure = explain(Failure::failed(format!("{component} has crashed")));
                crashes.entry(pod.uid().to_owned()).or_insert((cx.timeline().elapsed() + grace, failure));
            }
        }
    }
}
