//! Follows an object's dependencies to the deepest one that reports a problem.
//!
//! The trace knows no particular failure. It reads the usual forms in which Kubernetes objects report errors, so it
//! also works for a reason or a condition that is new.

mod complaints;
pub(crate) mod components;
mod fields;
mod graph;
mod item;
mod links;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::complaints::Complaint;
pub(crate) use self::complaints::Gravity;
pub(crate) use self::fields::{key, list, text};
use self::graph::{Graph, Reached};
use self::item::Item;
pub(crate) use self::item::is_ready;
pub(crate) use self::links::macs;
use crate::Component;
use crate::timeline::{Entry, Event, History, Key, Site};

const MOST_QUOTES: usize = 3;

/// The part of the timeline that a wait covers.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// The position at which the wait's case began.
    pub(crate) case: usize,
    /// The position at which the wait's step began.
    pub(crate) step: usize,
    pub(crate) end: usize,
}

/// What one object, in its status and its Events, reports to be wrong.
#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) object: Key,
    pub(crate) component: Component,
    /// Whether the complaint itself points to `component`, which need not own the object.
    pub(crate) names_component: bool,
    pub(crate) gravity: Gravity,
    /// The reason of the most serious complaint.
    pub(crate) reason: String,
    /// The complaints as text, the most serious first.
    quotes: Vec<String>,
    /// The message of each complaint that has one.
    pub(crate) messages: Vec<String>,
    /// The objects that depend on this object, from the awaited one down.
    pub(crate) path: Vec<Key>,
    /// Whether the object is the pod of an operator that should have acted.
    pub(crate) is_operator: bool,
    /// Whether the message of the most serious complaint describes an error.
    is_plain: bool,
    /// When the problem was last reported, if only an Event reports it.
    event_at: Option<Duration>,
}

/// What was found among the awaited objects and their dependencies.
pub(crate) struct Trace {
    pub(crate) problem: Option<Problem>,
    /// A different error, on an object between the awaited one and `problem`.
    pub(crate) symptom: Option<Problem>,
    /// The state of each object that was reached. While this stays the same, nothing is making progress.
    pub(crate) states: Vec<(Key, String)>,
}

/// Makes traces on one timeline. It caches what it has read of each live object, since many waits trace at once.
#[derive(Clone, Default)]
pub(crate) struct Tracer(Arc<Mutex<HashMap<usize, Arc<Item>>>>);

impl Tracer {
    pub(crate) fn trace(&self, history: &History, awaited: &[Key], span: Span) -> Trace {
        let items = self.items(history, span.end);
        let graph = Graph::new(&items);
        let reached = graph.walk(awaited);
        let mut problems: Vec<_> =
            reached.iter().filter_map(|one| Some((problem(history, &graph, one, span)?, one.depth))).collect();
        // The sort is stable, so among equals the one nearest to the awaited object stays first.
        problems.sort_by_key(|(problem, depth)| std::cmp::Reverse((problem.gravity, *depth)));
        let mut problems = problems.into_iter().map(|(problem, _)| problem);
        let problem = problems.next();
        let symptom = problem.as_ref().and_then(|cause| {
            let adds_to_it = |other: &Problem| other.messages.first().is_some_and(|it| !cause.is_echoed_by(it));
            problems.find(|it| it.gravity >= Gravity::Error && cause.path.contains(&it.object) && adds_to_it(it))
        });
        Trace {
            problem,
            symptom,
            states: reached.iter().map(|one| (one.item.key.clone(), one.item.state.clone())).collect(),
        }
    }

    fn items(&self, history: &History, end: usize) -> Vec<Arc<Item>> {
        let mut known = self.0.lock();
        let read = |entry: &Entry| known.get(&entry.seq).cloned().or_else(|| item_of(entry).map(Arc::new));
        let items: Vec<_> = history.all_live(end).filter_map(read).collect();
        *known = items.iter().map(|item| (item.recorded.0, item.clone())).collect();
        items
    }
}

impl Problem {
    fn is_echoed_by(&self, message: &str) -> bool {
        self.messages.iter().any(|own| own.contains(message) || message.contains(own))
    }

    /// Whether this is an error that is still being reported. If it lasts, the wait can end early.
    pub(crate) fn may_end_a_wait(&self, now: Duration, grace: Duration) -> bool {
        // The waits for Agents and BareMetalHosts have their own rules for errors that are slow to clear.
        let has_own_rules = matches!(self.object.kind.as_str(), "Agent" | "BareMetalHost");
        self.gravity >= Gravity::Error
            && self.is_plain
            && !has_own_rules
            && self.event_at.is_none_or(|at| now < at + grace)
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {} has {}", self.object.kind, self.object.name, self.quotes.join("; "))
    }
}

fn item_of(entry: &Entry) -> Option<Item> {
    let Event::Object { key, object, deleted: false } = &entry.event else { return None };
    let recorded = (entry.seq, Duration::from_secs_f64(entry.at));
    (key.site == Site::Management && key.kind != "Secret").then(|| Item::new(key, &object.parse(), recorded))
}

/// Combines the complaints of one object and of its Events, if there are any.
fn problem(history: &History, graph: &Graph, reached: &Reached, span: Span) -> Option<Problem> {
    let item = reached.item;
    let version_at = |key: &Key, at| history.versions(key, at).next_back().and_then(item_of);
    let is_older_than_case = |item: &Item| version_at(&item.key, span.case).is_some_and(|then| then.uid == item.uid);
    let was_there_before = |speaker: &Item, complaint: &Complaint| {
        let says_it = |then: Item| then.complaints.iter().any(|other| other.reason == complaint.reason);
        match speaker.event_about {
            Some(_) if is_older_than_case(item) => speaker.recorded.0 < span.step,
            Some(_) => speaker.recorded.0 < span.case,
            // A complaint of the awaited object itself always counts, however old it is.
            None => {
                !reached.path.is_empty()
                    && is_older_than_case(item)
                    && version_at(&item.key, span.step).is_some_and(says_it)
            }
        }
    };
    let events = graph.events_about(item).filter(|_| !item.is_ready);
    let speakers = [item].into_iter().chain(events);
    let mut said: Vec<_> = speakers
        .flat_map(|speaker| speaker.complaints.iter().map(move |complaint| (speaker, complaint)))
        .filter_map(|(speaker, complaint)| {
            let is_doubtful = reached.is_behind_ready || was_there_before(speaker, complaint);
            let gravity = match complaint.gravity {
                gravity if !is_doubtful => gravity,
                gravity if gravity >= Gravity::Error => Gravity::Doubtful,
                _ => return None,
            };
            Some((gravity, speaker, complaint))
        })
        .collect();
    // An object's own status is current, so it comes before its Events, of which the latest comes first.
    said.sort_by_key(|(gravity, speaker, _)| {
        std::cmp::Reverse((*gravity, speaker.event_about.is_none(), speaker.recorded.0))
    });
    let &(gravity, speaker, first) = said.first()?;
    let mut quotes: Vec<&Complaint> = Vec::new();
    // Quote long messages first: a kubelet explains a failed pull in one long Event, and then only says that it backs
    // off.
    said[1..].sort_by_key(|(gravity, _, complaint)| {
        std::cmp::Reverse((*gravity != Gravity::Lacking, complaint.message.len()))
    });
    let least = if gravity >= Gravity::Error { Gravity::Doubtful } else { gravity };
    for (_, _, complaint) in said.iter().filter(|(other, ..)| *other >= least) {
        if quotes.len() < MOST_QUOTES && quotes.iter().all(|quoted| !quoted.repeats(complaint)) {
            quotes.push(complaint);
        }
    }
    Some(Problem {
        object: item.key.clone(),
        component: first.component.unwrap_or(reached.component),
        names_component: first.component.is_some(),
        gravity,
        reason: first.reason.clone(),
        quotes: quotes.iter().map(ToString::to_string).collect(),
        messages: quotes.iter().map(|it| it.message.clone()).filter(|message| !message.is_empty()).collect(),
        path: reached.path.clone(),
        is_operator: reached.is_operator,
        is_plain: first.is_plain(),
        event_at: speaker.event_about.is_some().then_some(speaker.recorded.1),
    })
}
