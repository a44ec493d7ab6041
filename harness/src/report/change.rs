//! Describes one timeline entry in a few lines, for its mark on a host's lane in `report.html`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::lanes::Happening;
use crate::api::assisted::AgentState;
use crate::redact::Redactor;
use crate::timeline::{Event, Stored};

const MOST_LINES: usize = 14;
const LONGEST_VALUE: usize = 240;
/// The fields to leave out, since they change with every write or only timestamp another change.
const NOISE: [&str; 9] = [
    "resourceVersion",
    "generation",
    "observedGeneration",
    "lastTransitionTime",
    "lastProbeTime",
    "lastHeartbeatTime",
    "lastUpdated",
    "phaseTransitionTimestamps",
    "operationHistory",
];
/// Where objects keep their state, each with the test for a state that is trouble.
const STATES: [(&str, IsTrouble); 4] = [
    ("/status/printableStatus", |status| {
        matches!(status, "ErrorUnschedulable" | "ErrorPvcNotFound" | "ErrorDataVolumeNotFound" | "DataVolumeError")
    }),
    // A BareMetalHost reports its errors beside its state, in `errorMessage`.
    ("/status/provisioning/state", |_| false),
    ("/status/debugInfo/state", |state| AgentState::from(state).needs_attention()),
    ("/status/phase", |phase| matches!(phase, "Failed" | "Error")),
];

type IsTrouble = fn(&str) -> bool;

pub(super) struct Change {
    pub(super) headline: String,
    pub(super) lines: Vec<String>,
    pub(super) is_trouble: bool,
}

/// Describes one timeline entry, or returns `None` if only noise changed. Secrets are masked before a value is
/// shortened, or half of a secret could be left.
pub(super) fn describe(happening: &Happening, redactor: &Redactor) -> Option<Change> {
    let short = |text: &str| shorten(&redactor.apply(text));
    match &happening.entry.event {
        Event::Console(line) => {
            Some(Change { headline: short(&line.line), lines: vec![format!("VMI {}", line.vmi)], is_trouble: false })
        }
        Event::Redfish(call) => {
            let call = &call.exchange;
            let status = call.status.map_or("no answer".into(), |status| status.to_string());
            let lines =
                call.request.iter().map(Value::to_string).chain(call.answer.clone()).map(|line| short(&line)).collect();
            Some(Change {
                headline: short(&format!("{} {}: {status}", call.method, call.path)),
                lines,
                is_trouble: call.status.is_none_or(|status| status >= 400),
            })
        }
        Event::Object { key, deleted, object } => {
            let masked =
                |stored: &Stored| serde_json::from_str::<Value>(&redactor.apply(stored.text())).unwrap_or_default();
            let now = masked(object);
            let (state, is_bad_state) = STATES
                .iter()
                .find_map(|(pointer, is_trouble)| {
                    now.pointer(pointer)?.as_str().map(|state| (state, is_trouble(state)))
                })
                .unwrap_or_default();
            let (verb, lines) = match &happening.before {
                _ if *deleted => ("deleted", Vec::new()),
                None => ("appeared", differences(&Value::Null, &now)),
                Some(before) => {
                    ("changed", Some(differences(&masked(before), &now)).filter(|lines| !lines.is_empty())?)
                }
            };
            let has_error = now["status"]["errorMessage"].as_str().is_some_and(|message| !message.is_empty());
            Some(Change {
                headline: shorten(format!("{} {} {verb}: {state}", key.kind, key.name).trim_end_matches([':', ' '])),
                lines,
                is_trouble: has_error || is_bad_state,
            })
        }
        _ => None,
    }
}

fn differences(before: &Value, now: &Value) -> Vec<String> {
    let mut fields = BTreeMap::<String, [Option<&Value>; 2]>::new();
    for (side, object) in [before, now].into_iter().enumerate().filter(|(_, object)| !object.is_null()) {
        leaves(object, String::new(), &mut |path, value| fields.entry(path).or_default()[side] = Some(value));
    }
    let show = |value: Option<&Value>| value.map_or("none".into(), |value| shorten(&value.to_string()));
    // Put the status first: it says most, and would otherwise sort last.
    let mut changed: Vec<_> = fields.iter().filter(|(_, [old, new])| old != new).collect();
    changed.sort_by_key(|(path, _)| (!path.starts_with("status"), path.matches('.').count()));
    let line = |(path, [old, new]): &(&String, &[Option<&Value>; 2])| match old {
        None => format!("{path}: {}", show(*new)),
        Some(_) => format!("{path}: {} → {}", show(*old), show(*new)),
    };
    let more = changed
        .len()
        .checked_sub(MOST_LINES)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more, in events.jsonl"));
    changed.iter().take(MOST_LINES).map(line).chain(more).collect()
}

/// Calls `found` with each leaf and its path. List items are keyed by name or type, so that a new condition does not
/// seem to change the others.
fn leaves<'a>(value: &'a Value, path: String, found: &mut impl FnMut(String, &'a Value)) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|(name, _)| !NOISE.contains(&name.as_str())) {
                leaves(field, if path.is_empty() { name.clone() } else { format!("{path}.{name}") }, found);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                let name =
                    item["name"].as_str().or(item["type"].as_str()).map_or_else(|| index.to_string(), str::to_owned);
                leaves(item, format!("{path}[{name}]"), found);
            }
        }
        _ => found(path, value),
    }
}

fn shorten(text: &str) -> String {
    text.char_indices().nth(LONGEST_VALUE).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
