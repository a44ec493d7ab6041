//! Diagnoses a cluster that bootproof did not set up, from its objects as they stand.
//!
//! The objects are recorded on a timeline, with a failed wait for each one that is not ready. The rules that diagnose a
//! run can then be used unchanged.

mod cluster;
mod folder;
mod hosts;
mod subject;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use self::hosts::Hosts;
use self::subject::Subject;
use crate::Failure;
use crate::diagnosis::{Diagnosis, diagnose_with};
use crate::redact::Redactor;
use crate::timeline::{CaseKind, Event, Key, Mark, Timeline};
use crate::trace::{Gravity, Span, Tracer, key, text};
use crate::types::Origin;

/// How many objects one call diagnoses.
pub const MOST_SUBJECTS: usize = 50;
/// An Event is old if it was last reported this long before the newest Event. A kubelet repeats an Event every 5
/// minutes.
const RECENT: SignedDuration = SignedDuration::from_mins(15);

/// The objects of a cluster at one time. It holds no Secret and no ConfigMap.
#[derive(Default)]
pub struct Snapshot {
    objects: BTreeMap<Key, Value>,
    skipped: Vec<String>,
}

/// Why one object is not ready.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, which is empty for a cluster-scoped kind.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// What keeps the object from being ready.
    pub diagnosis: Diagnosis,
}

impl Snapshot {
    fn add(&mut self, mut object: Value) {
        let own = key(text(&object, "/kind"), text(&object, "/metadata/namespace"), text(&object, "/metadata/name"));
        // Open Cluster Management has a Subscription too.
        let is_namesake = own.kind == "Subscription" && !text(&object, "/apiVersion").starts_with("operators.");
        if own.kind == "Secret" {
            Redactor::of_process().hide_in(&object);
        } else if !own.kind.is_empty() && !own.name.is_empty() && own.kind != "ConfigMap" && !is_namesake {
            object["metadata"]["managedFields"].take();
            crate::api::drop_nulls(&mut object);
            self.objects.insert(own, object);
        }
    }

    /// What could not be read, each with the reason.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// Diagnoses the objects that are not ready, or just the one that `wanted` names as `KIND/NAME`.
    ///
    /// Also returns the number of objects that were left out beyond the first [`MOST_SUBJECTS`]. The error is ready to
    /// show.
    pub fn diagnose(&self, wanted: Option<&str>, namespace: Option<&str>) -> Result<(Vec<Answer>, usize), String> {
        let mut subjects = subject::choose(&Hosts::of(&self.objects), wanted, namespace)?;
        let left_out = subjects.split_off(subjects.len().min(MOST_SUBJECTS)).len();
        let (timeline, tracer) = (Timeline::default(), Tracer::default());
        let newest = self.objects.values().filter_map(last_reported).max();
        let is_old = |object: &Value| {
            last_reported(object).zip(newest).is_some_and(|(at, newest)| newest.duration_since(at) > RECENT)
        };
        let (old, current): (Vec<_>, Vec<_>) = self.objects.iter().partition(|(_, object)| is_old(object));
        let record = |mut objects: Vec<(&Key, &Value)>| {
            objects.sort_by_cached_key(|(_, object)| last_reported(object));
            for (key, object) in objects {
                timeline.record(Event::Object { key: key.clone(), deleted: false, object: object.clone().into() });
            }
        };
        record(old);
        let begun = timeline.end().0;
        let waits: Vec<_> =
            subjects.iter().enumerate().map(|(index, subject)| start(&timeline, index.to_string(), subject)).collect();
        record(current);
        let answer = |(subject, (case, failure)): (Subject, (String, Failure))| {
            let span = Span { case: begun, step: begun, end: timeline.end().0 };
            let finding = || tracer.trace(&timeline.history(), std::slice::from_ref(&subject.key), span).problem;
            if subject.is_finished && finding().is_none_or(|finding| finding.gravity < Gravity::Error) {
                return None;
            }
            let end = Mark(timeline.record(Event::CaseEnded { case: case.clone(), failure: Some(failure) }));
            let Key { kind, namespace, name, .. } = subject.key;
            Some(Answer { kind, namespace, name, diagnosis: diagnose_with(&timeline.history(), &case, end, &tracer)? })
        };
        Ok((subjects.into_iter().zip(waits).filter_map(answer).collect(), left_out))
    }
}

/// Begins a case that waits for the subject, and returns its name and the failure that it will end with.
fn start(timeline: &Timeline, case: String, subject: &Subject) -> (String, Failure) {
    timeline.record(Event::CaseStarted { case: case.clone(), kind: CaseKind::Scenario });
    if let Some(host) = &subject.host {
        timeline.record(Event::Involves { case: case.clone(), subject: host.clone() });
    }
    let (name, budget) = (format!("{} {} is ready", subject.key.kind, subject.key.name), subject.budget.to_string());
    let failure = Failure::failed(&name).with(subject.next, "");
    let step = timeline.record(Event::StepStarted { case: case.clone(), name, budget, budget_seconds: 0.0 });
    let host = subject.host.as_ref().map(|host| host.vm.clone());
    (case, failure.at(Origin { step: Some(step), host, awaited: vec![subject.key.clone()], timed_out: true }))
}

fn last_reported(object: &Value) -> Option<Timestamp> {
    let fields = [
        "/series/lastObservedTime",
        "/lastTimestamp",
        "/deprecatedLastTimestamp",
        "/eventTime",
        "/metadata/creationTimestamp",
    ];
    fields.into_iter().filter(|_| object["kind"] == "Event").find_map(|field| text(object, field).parse().ok())
}
