//! Follows what an object waits on, to the deepest thing that says it is unwell.
//!
//! Nothing here knows a particular failure. It reads the forms in which any Kubernetes object complains, so it works
//! for a reason or a condition that nobody has seen before.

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
    /// Where its case began.
    pub(crate) case: usize,
    /// Where its step began.
    pub(crate) step: usize,
    pub(crate) end: usize,
}

/// What one object says is wrong.
#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) object: Key,
    pub(crate) component: Component,
    /// Whether its words point to that component, which need not own the object.
    pub(crate) names_component: bool,
    pub(crate) gravity: Gravity,
    /// The reason of its gravest complaint.
    pub(crate) reason: String,
    /// Its complaints, the gravest first.
    quotes: Vec<String>,
    /// The message of each that has one.
    pub(crate) messages: Vec<String>,
    /// The objects that wait on it, from the awaited one down.
    pub(crate) path: Vec<Key>,
    /// Whether it is the pod of an operator that should have acted.
    pub(crate) is_operator: bool,
    /// Whether its gravest complaint says in plain words that something went wrong.
    is_plain: bool,
    /// When it was last reported, if only an Event tells of it.
    event_at: Option<Duration>,
}

/// What was found behind the awaited objects.
pub(crate) struct Trace {
    pub(crate) finding: Option<Finding>,
    /// An error in other words, on the way to the finding.
    pub(crate) symptom: Option<Finding>,
    /// The state of each object that was reached. While this stays the same, nothing is making progress.
    pub(crate) states: Vec<(Key, String)>,
}

/// Traces on one timeline. It keeps what it has read of each live object, since many waits ask at once.
#[derive(Clone, Default)]
pub(crate) struct Tracer(Arc<Mutex<HashMap<usize, Arc<Item>>>>);

impl Tracer {
    pub(crate) fn trace(&self, history: &History, awaited: &[Key], span: Span) -> Trace {
        let items = self.items(history, span.end);
        let graph = Graph::new(&items);
        let reached = graph.walk(awaited);
        let mut findings: Vec<_> =
            reached.iter().filter_map(|one| Some((finding(history, &graph, one, span)?, one.depth))).collect();
        // Of equals the nearest stays first, as in the walk.
        findings.sort_by_key(|(finding, depth)| std::cmp::Reverse((finding.gravity, *depth)));
        let mut findings = findings.into_iter().map(|(finding, _)| finding);
        let finding = findings.next();
        let symptom = finding.as_ref().and_then(|cause| {
            let adds_to_it = |other: &Finding| other.messages.first().is_some_and(|it| !cause.is_echoed_by(it));
            findings.find(|it| it.gravity >= Gravity::Error && cause.path.contains(&it.object) && adds_to_it(it))
        });
        Trace {
            finding,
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

impl Finding {
    fn is_echoed_by(&self, message: &str) -> bool {
        self.messages.iter().any(|own| own.contains(message) || message.contains(own))
    }

    /// Whether it is an error that is still being reported, so that a wait is in vain if it lasts.
    pub(crate) fn may_end_a_wait(&self, now: Duration, grace: Duration) -> bool {
        // The waits for these two know which of their errors upstream is slow to clear.
        let has_own_rules = matches!(self.object.kind.as_str(), "Agent" | "BareMetalHost");
        self.gravity >= Gravity::Error
            && self.is_plain
            && !has_own_rules
            && self.event_at.is_none_or(|at| now < at + grace)
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {} has {}", self.object.kind, self.object.name, self.quotes.join("; "))
    }
}

fn item_of(entry: &Entry) -> Option<Item> {
    let Event::Object { key, object, deleted: false } = &entry.event else { return None };
    let recorded = (entry.seq, Duration::from_secs_f64(entry.at));
    (key.site == Site::Management && key.kind != "Secret").then(|| Item::new(key, &object.parse(), recorded))
}

/// The complaints of one object and of its Events.
fn finding(history: &History, graph: &Graph, reached: &Reached, span: Span) -> Option<Finding> {
    let item = reached.item;
    let version_at = |key: &Key, at| history.versions(key, at).next_back().and_then(item_of);
    let is_older_than_case = |item: &Item| version_at(&item.key, span.case).is_some_and(|then| then.uid == item.uid);
    let was_there_before = |speaker: &Item, complaint: &Complaint| {
        let says_it = |then: Item| then.complaints.iter().any(|other| other.reason == complaint.reason);
        match speaker.event_about {
            Some(_) if is_older_than_case(item) => speaker.recorded.0 < span.step,
            Some(_) => speaker.recorded.0 < span.case,
            // What the awaited object itself says is the matter in hand, however old.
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
    // A kubelet says why a pull failed in one long Event, and from then on only that it backs off.
    said[1..].sort_by_key(|(gravity, _, complaint)| {
        std::cmp::Reverse((*gravity != Gravity::Lacking, complaint.message.len()))
    });
    let least = if gravity >= Gravity::Error { Gravity::Doubtful } else { gravity };
    for (_, _, complaint) in said.iter().filter(|(other, ..)| *other >= least) {
        if quotes.len() < MOST_QUOTES && quotes.iter().all(|quoted| !quoted.repeats(complaint)) {
            quotes.push(complaint);
        }
    }
    Some(Finding {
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
