//! Conditions that may be Unknown, or that one object copies from another.

use bootproof_harness::api::{Condition, Conditions};
use serde_json::{Value, json};

use crate::runtime::objects::now;

/// A condition without its type and its time.
#[derive(Clone, Debug)]
pub(super) struct State {
    status: &'static str,
    pub(super) reason: String,
    pub(super) message: String,
}

impl State {
    pub(super) fn new(holds: bool, reason: &str) -> Self {
        Self { status: if holds { "True" } else { "False" }, reason: reason.into(), message: String::new() }
    }

    pub(super) fn unknown(reason: &str) -> Self {
        Self { status: "Unknown", ..Self::new(false, reason) }
    }

    /// The state of another object's condition.
    pub(super) fn copy(condition: &Condition) -> Self {
        let state = match condition.status.as_str() {
            "Unknown" => Self::unknown(&condition.reason),
            status => Self::new(status == "True", &condition.reason),
        };
        state.saying(&condition.message)
    }

    pub(super) fn saying(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub(super) fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub(super) fn is_false(&self) -> bool {
        self.status == "False"
    }
}

/// A list of conditions. A condition whose status is the same in `old` keeps its `lastTransitionTime`.
pub(super) fn list<'a>(old: &Conditions, states: impl IntoIterator<Item = (&'a str, State)>) -> Value {
    let condition = |(name, State { status, reason, message })| {
        let unchanged = old.get(name).filter(|old| old.status == status);
        let since = unchanged.map_or_else(now, |old| old.last_transition_time.clone());
        json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
    };
    states.into_iter().map(condition).collect()
}

/// A list of conditions without empty reasons and messages, which Cluster API's v1beta1 schema refuses.
pub(super) fn sparse_list<'a>(old: &Conditions, states: impl IntoIterator<Item = (&'a str, State)>) -> Value {
    let mut conditions = list(old, states);
    for condition in conditions.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        condition.retain(|_, value| value != "");
    }
    conditions
}
