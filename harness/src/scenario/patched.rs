//! Which of the user's patches a run has applied so far.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::Value;

use crate::names::EXAMPLE_ID;

/// The patches that were applied, and the objects that they could have matched.
#[derive(Default)]
pub(crate) struct Patched {
    applied: Mutex<BTreeSet<usize>>,
    /// The kind and the name of each object, with the run's id as `render` prints it.
    objects: Mutex<BTreeSet<(String, String)>>,
}

impl Patched {
    pub(super) fn record(&self, applied: Vec<usize>, objects: &[Value], run_id: &str) {
        let text = |value: &Value| value.as_str().unwrap_or_default().replace(run_id, EXAMPLE_ID);
        self.applied.lock().extend(applied);
        self.objects
            .lock()
            .extend(objects.iter().map(|object| (text(&object["kind"]), text(&object["metadata"]["name"]))));
    }

    pub(crate) fn has_applied(&self, index: usize) -> bool {
        self.applied.lock().contains(&index)
    }

    pub(crate) fn names_of(&self, kind: &str) -> Vec<String> {
        self.objects.lock().iter().filter(|(other, _)| other == kind).map(|(_, name)| name.clone()).collect()
    }
}
