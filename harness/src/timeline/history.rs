//! The entries of a timeline, indexed by object and by console.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Entry, Event, Key, WatchId};

/// A run's entries so far.
#[derive(Default)]
pub struct History {
    entries: Vec<Arc<Entry>>,
    objects: BTreeMap<Key, Vec<usize>>,
    consoles: HashMap<(String, String), Vec<usize>>,
    watched: HashSet<WatchId>,
}

impl History {
    pub(super) fn push(&mut self, entry: Entry) {
        let seq = self.entries.len();
        match &entry.event {
            Event::Object { key, .. } => self.objects.entry(key.clone()).or_default().push(seq),
            Event::Console(line) => {
                self.consoles.entry((line.namespace.clone(), line.vm.clone())).or_default().push(seq)
            }
            Event::Watching(watch) => drop(self.watched.insert(watch.clone())),
            _ => {}
        }
        self.entries.push(Arc::new(entry));
    }

    /// Frees the parsed form of each object before `end` that has a later version. It is parsed again when read.
    pub(super) fn unparse_superseded(&mut self, end: usize) {
        for seq in self.objects.values().flat_map(|seqs| &seqs[..seqs.len() - 1]).filter(|seq| **seq < end) {
            if let Some(unparsed) = self.entries[*seq].unparsed() {
                self.entries[*seq] = Arc::new(unparsed);
            }
        }
    }

    /// Frees the parsed form of each latest version that nothing has read since the last call.
    pub(super) fn unparse_unread(&mut self) {
        for seq in self.objects.values().filter_map(|seqs| seqs.last()) {
            if !self.entries[*seq].take_was_read()
                && let Some(unparsed) = self.entries[*seq].unparsed()
            {
                self.entries[*seq] = Arc::new(unparsed);
            }
        }
    }

    /// Drops the entries in `range` that are no longer current: superseded and deleted objects, Events, console lines
    /// and calls.
    pub(super) fn forget(&mut self, range: Range<usize>) {
        let forgotten = Arc::new(Entry::new(0, 0.0, Event::Unknown));
        for seq in range {
            let is_past = match &self.entries[seq].event {
                Event::Object { key, deleted, .. } => {
                    *deleted || key.kind == "Event" || self.objects[key].last() != Some(&seq)
                }
                Event::Console(_) | Event::Redfish(_) | Event::StepWaiting { .. } | Event::Unknown => true,
                _ => false,
            };
            if is_past {
                self.entries[seq] = forgotten.clone();
            }
        }
        let is_kept = |seq: &usize| !Arc::ptr_eq(&self.entries[*seq], &forgotten);
        for seqs in self.objects.values_mut() {
            // When dropping old entries, do not let an older version become current again.
            if seqs.last().is_some_and(is_kept) { seqs.retain(is_kept) } else { seqs.clear() }
        }
        self.objects.retain(|_, seqs| !seqs.is_empty());
        self.consoles.values_mut().for_each(|seqs| seqs.retain(is_kept));
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    /// Whether the timeline holds the objects of this watch.
    pub fn is_watched(&self, watch: &WatchId) -> bool {
        self.watched.contains(watch)
    }

    /// The entries about one object that come before `end`.
    pub(crate) fn versions(&self, key: &Key, end: usize) -> impl DoubleEndedIterator<Item = &Entry> + use<'_> {
        self.before(self.objects.get(key), end)
    }

    pub(crate) fn console(
        &self,
        namespace: &str,
        vm: &str,
        end: usize,
    ) -> impl DoubleEndedIterator<Item = &Entry> + use<'_> {
        self.before(self.consoles.get(&(namespace.to_owned(), vm.to_owned())), end)
    }

    /// The latest entry before `end` of each object of a watch that exists then.
    pub(crate) fn live<'a>(&'a self, watch: &WatchId, end: usize) -> Vec<&'a Entry> {
        let members = self.objects.range(watch.key("")..).take_while(|(key, _)| watch.covers(key));
        let latest = members.filter_map(|(_, seqs)| self.before(Some(seqs), end).next_back());
        latest.filter(|entry| !matches!(entry.event, Event::Object { deleted: true, .. })).collect()
    }

    /// The latest entry before `end` of every object that exists then.
    pub(crate) fn all_live(&self, end: usize) -> impl Iterator<Item = &Entry> {
        let latest = self.objects.values().filter_map(move |seqs| self.before(Some(seqs), end).next_back());
        latest.filter(|entry| !matches!(entry.event, Event::Object { deleted: true, .. }))
    }

    /// Like `all_live`, for one kind of the management cluster, in every namespace.
    pub(crate) fn live_of_kind(&self, kind: &str, end: usize) -> Vec<&Entry> {
        let first =
            Key { site: super::Site::Management, kind: kind.to_owned(), namespace: String::new(), name: String::new() };
        let members = self.objects.range(&first..).take_while(|(key, _)| key.site == first.site && key.kind == kind);
        let latest = members.filter_map(|(_, seqs)| self.before(Some(seqs), end).next_back());
        latest.filter(|entry| !matches!(entry.event, Event::Object { deleted: true, .. })).collect()
    }

    fn before<'a>(
        &'a self,
        seqs: Option<&'a Vec<usize>>,
        end: usize,
    ) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        let seqs = seqs.map_or(&[][..], Vec::as_slice);
        seqs[..seqs.partition_point(|seq| *seq < end)].iter().map(|seq| &*self.entries[*seq])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Kind;
    use crate::api::builtin::Pod;
    use crate::timeline::Site;

    #[test]
    fn an_object_stays_parsed_only_while_it_is_read() {
        let mut history = History::default();
        for (seq, name) in ["busy", "idle"].into_iter().enumerate() {
            let key = Key { site: Site::Management, kind: "Pod".into(), namespace: "a".into(), name: name.into() };
            let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}).into();
            history.push(Entry::new(seq, 0.0, Event::Object { key, deleted: false, object }));
        }
        let read = |history: &History, seq: usize| history.entries[seq].object::<Pod>().unwrap().name().to_owned();
        let parsed = |history: &History| [0, 1].map(|seq| history.entries[seq].unparsed().is_some());
        assert_eq!([read(&history, 0), read(&history, 1)], ["busy", "idle"]);
        history.unparse_unread();
        assert_eq!(parsed(&history), [true, true]);
        read(&history, 0);
        history.unparse_unread();
        assert_eq!(parsed(&history), [true, false]);
        assert_eq!(read(&history, 1), "idle");
    }
}
