//! The objects and consoles as they were at one point of the timeline.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{ConsoleLine, Entry, Event, History, Key, Mark, Site, WatchId};
use crate::api::Kind;
use crate::api::builtin::Pod;
use crate::api::kubevirt::VirtualMachine;

/// What a predicate looks at. A view notes what was read, so that a wait wakes only when one of those things changes.
///
/// Reading a kind that is not watched panics, since the view cannot know whether such an object exists.
pub struct View<'a> {
    history: &'a History,
    end: usize,
    reads: RefCell<Reads>,
}

/// What one evaluation of a predicate depended on.
#[derive(Default)]
pub(crate) struct Reads {
    objects: Vec<Key>,
    lists: Vec<WatchId>,
    consoles: Vec<(String, String)>,
    /// Objects that the predicate is about, although it did not read them.
    subjects: Vec<Key>,
}

impl Reads {
    /// The objects that the predicate read by name, or said that it is about.
    pub(crate) fn objects(&self) -> Vec<Key> {
        let of_console = |(namespace, vm): &(String, String)| Key::of::<VirtualMachine>(namespace, vm);
        let all = self.objects.iter().chain(&self.subjects).cloned().chain(self.consoles.iter().map(of_console));
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether the event can change the predicate's answer.
    pub(crate) fn depend_on(&self, event: &Event) -> bool {
        match event {
            Event::Object { key, .. } => self.objects.contains(key) || self.lists.iter().any(|list| list.covers(key)),
            Event::Console(line) => {
                self.consoles.iter().any(|(namespace, vm)| *namespace == line.namespace && *vm == line.vm)
            }
            Event::Gap { watch, .. } => self.rest_on(watch),
            _ => false,
        }
    }

    pub(crate) fn rest_on(&self, watch: &WatchId) -> bool {
        // A console is found through its pod.
        let feeds = |(namespace, vm): &(String, String)| {
            *watch == WatchId::console(namespace, vm) || *watch == WatchId::of::<Pod>(Site::Management, namespace)
        };
        self.lists.contains(watch)
            || self.objects.iter().any(|key| watch.covers(key))
            || self.consoles.iter().any(feeds)
    }
}

impl<'a> View<'a> {
    pub(super) fn new(history: &'a History, end: usize) -> Self {
        Self { history, end, reads: RefCell::default() }
    }

    pub(crate) fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    /// Says that the predicate is about an object that it does not read, as when it finds a VM's Agent in a list.
    pub(crate) fn is_about<K: Kind>(&self, namespace: &str, name: &str) {
        self.reads.borrow_mut().subjects.push(Key::of::<K>(namespace, name));
    }

    /// An object of the management cluster.
    pub fn get<K: Kind>(&self, namespace: &str, name: &str) -> Option<&'a K> {
        self.get_in(Site::Management, namespace, name)
    }

    /// A watched object of any kind, as JSON.
    pub(crate) fn json(&self, key: &Key) -> Option<serde_json::Value> {
        match &self.entries_of(key.clone()).next_back()?.event {
            Event::Object { object, deleted: false, .. } => Some(object.parse()),
            _ => None,
        }
    }

    /// An object of the hosted cluster.
    pub fn get_hosted<K: Kind>(&self, namespace: &str, name: &str) -> Option<&'a K> {
        self.get_in(Site::Hosted, namespace, name)
    }

    /// The objects of a kind in the management cluster, by name.
    pub fn list<K: Kind>(&self, namespace: &str) -> Vec<&'a K> {
        self.list_in(Site::Management, namespace)
    }

    /// The objects of a kind in the hosted cluster, by name.
    pub fn list_hosted<K: Kind>(&self, namespace: &str) -> Vec<&'a K> {
        self.list_in(Site::Hosted, namespace)
    }

    /// Every version so far of an object of the management cluster, oldest first.
    pub fn versions<K: Kind>(&self, namespace: &str, name: &str) -> Vec<&'a K> {
        self.entries_of(self.watch::<K>(Site::Management, namespace).key(name)).filter_map(Entry::object).collect()
    }

    /// Everything that a VM's guests have printed so far. Each line names its VMI.
    pub fn console(&self, namespace: &str, vm: &str) -> Vec<&'a ConsoleLine> {
        self.reads.borrow_mut().consoles.push((namespace.to_owned(), vm.to_owned()));
        let line = |entry: &'a Entry| if let Event::Console(line) = &entry.event { Some(line) } else { None };
        self.history.console(namespace, vm, self.end).filter_map(line).collect()
    }

    /// Whether the management cluster's objects of this kind and namespace are on the timeline.
    pub fn watches<K: Kind>(&self, namespace: &str) -> bool {
        self.history.is_watched(&WatchId::of::<K>(Site::Management, namespace))
    }

    fn get_in<K: Kind>(&self, site: Site, namespace: &str, name: &str) -> Option<&'a K> {
        let latest = self.entries_of(self.watch::<K>(site, namespace).key(name)).next_back()?;
        if matches!(latest.event, Event::Object { deleted: true, .. }) { None } else { latest.object() }
    }

    fn list_in<K: Kind>(&self, site: Site, namespace: &str) -> Vec<&'a K> {
        let watch = self.watch::<K>(site, namespace);
        let objects = self.history.live(&watch, self.end).into_iter().filter_map(Entry::object).collect();
        self.reads.borrow_mut().lists.push(watch);
        objects
    }

    fn entries_of(&self, key: Key) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        let entries = self.history.versions(&key, self.end);
        self.reads.borrow_mut().objects.push(key);
        entries
    }

    fn watch<K: Kind>(&self, site: Site, namespace: &str) -> WatchId {
        let watch = WatchId::of::<K>(site, namespace);
        assert!(
            self.history.is_watched(&watch),
            "{} in {namespace:?} is read but not watched: call `watch` first",
            watch.kind
        );
        watch
    }
}

impl History {
    /// A view of the state just before `at`.
    pub fn view_at(&self, at: Mark) -> View<'_> {
        View::new(self, at.0)
    }

    /// A view of the current state.
    pub fn view(&self) -> View<'_> {
        View::new(self, self.entries().len())
    }
}
