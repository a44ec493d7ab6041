//! Ends a scenario when a component that it needs has crashed, since no wait could succeed.

use std::collections::HashMap;

use tokio::time::Instant;

use crate::api::Kind;
use crate::api::builtin::Pod;
use crate::diagnosis::{Cause, operators};
use crate::timeline::{Event, Mark};
use crate::{Budget, Context, Failure, Need, Outcome};

/// Runs `body` until a crash has lasted for the grace period. One that lasts to its end fails it too.
pub(super) async fn guard(cx: &Context, needs: &[Need], body: impl Future<Output = Outcome>) -> Outcome {
    let (mut body, mut cursor, mut crashes) = (std::pin::pin!(body), Mark::START, HashMap::new());
    let grace = cx.run.budgets.limit(Budget::Grace);
    loop {
        let oldest = crashes.values().min_by_key(|(since, _)| *since).cloned();
        let outlasts_grace = tokio::time::sleep_until(
            oldest.as_ref().map_or_else(Instant::now, |(since, _): &(Instant, Failure)| *since + grace),
        );
        let entries = tokio::select! {
            outcome = &mut body => return oldest.map_or(outcome, |(_, crash)| Err(crash)),
            () = outlasts_grace, if oldest.is_some() => return oldest.map_or(Ok(()), |(_, crash)| Err(crash)),
            entries = cx.timeline().next_entries(&mut cursor) => entries,
        };
        for (entry, pod) in entries.iter().filter_map(|entry| Some((entry, entry.object::<Pod>()?))) {
            let exists = !matches!(entry.event, Event::Object { deleted: true, .. });
            match operators::crashed(pod)
                .filter(|(component, _)| exists && needs.iter().any(|need| need.rests_on(component)))
            {
                Some((component, evidence)) => {
                    let crash = Failure::failed(format!("{component} has crashed"))
                        .with(format!("{component} running"), evidence);
                    crashes
                        .entry(pod.uid().to_owned())
                        .or_insert((Instant::now(), crash.because(Cause::OperatorCrash)));
                }
                None => drop(crashes.remove(pod.uid())),
            }
        }
    }
}
