//! Finds the objects that another one refers to, without a search through all of them.
//!
//! Rules reach other objects only through this index, which keeps lint's time proportional to its input.

use std::collections::HashMap;

use serde_json::Value;

use super::Document;
use super::place::Place;

/// A property by which objects are looked up.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    Kind(&'a str),
    DataVolumeNamed(&'a str),
    VmNamed(&'a str),
    /// A VM with this MAC, which is in lower case and has colons.
    VmWithMac(String),
    /// A VM with a volume on this DataVolume or claim.
    VmUsing(&'a str),
    BmcOfVm(&'a str),
    BmcWithSecret(&'a str),
    /// The first BareMetalHost of a set with this MAC.
    HostWithMac(String, Place),
    /// A BareMetalHost of a set with this MAC, whose name differs from that of the first host with the MAC.
    OtherHostWithMac(String, Place),
    /// A BareMetalHost that boots this VM from an ISO.
    IsoHostOf(*const Document),
    /// A BareMetalHost with this label, and without the annotation that would pass it to its Agent.
    HostOnlyLabelled(&'a str),
    InfraEnvWithAgentLabel(&'a str),
    InfraEnvWithUnknownAgentLabels,
    /// An NMStateConfig with this label, and with this value if one is given.
    ConfigLabelled(&'a str, Option<&'a str>),
    ConfigWithUnknownLabels,
    /// An NMStateConfig that no InfraEnv selects.
    UnselectedConfig,
    /// An InfraEnv that may select some NMStateConfig.
    SelectingInfraEnv,
    InfraEnvWithUnknownSelector,
    /// A NodePool with a selector, by its `clusterName`.
    SelectingPoolOf(&'a Value),
}

/// The objects under each key, in the order of the input.
#[derive(Default)]
pub(super) struct Index<'a>(HashMap<Key<'a>, Group<'a>>);

#[derive(Default)]
struct Group<'a> {
    all: Vec<&'a Document>,
    /// The first position in `all`, and the number of objects, for each place and choice of namespaces.
    by_place: HashMap<(Place, Namespaces<'a>), (usize, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Namespaces<'a> {
    All,
    /// One namespace. `None` holds the objects whose namespace is unknown, and so could be any.
    Only(Option<&'a str>),
}

/// The objects under a key that are nearest to another one.
pub(super) struct Near<'a> {
    pub(super) first: &'a Document,
    pub(super) count: usize,
    place: Place,
}

impl<'a> Index<'a> {
    pub(super) fn add(&mut self, key: Key<'a>, document: &'a Document) {
        let group = self.0.entry(key).or_default();
        if group.all.last().is_some_and(|last| std::ptr::eq(*last, document)) {
            return;
        }
        let choices = [Namespaces::All, Namespaces::Only(document.known_namespace())];
        for place in document.places.outwards() {
            for namespaces in choices {
                group.by_place.entry((*place, namespaces)).or_insert((group.all.len(), 0)).1 += 1;
            }
        }
        group.all.push(document);
    }

    pub(super) fn all(&self, key: &Key<'a>) -> &[&'a Document] {
        self.0.get(key).map_or(&[], |group| &group.all)
    }

    pub(super) fn first(&self, key: &Key<'a>) -> Option<&'a Document> {
        self.all(key).first().copied()
    }

    /// The objects under `key` that are nearest to `other`, among those that may be in `namespace`.
    pub(super) fn nearest(&self, key: &Key<'a>, other: &Document, namespace: Option<&'a str>) -> Option<Near<'a>> {
        other.places.outwards().iter().find_map(|place| self.within(key, *place, namespace))
    }

    /// The objects under `key` that are nearest to `other`, among those that may be in its namespace.
    pub(super) fn beside(&self, key: &Key<'a>, other: &'a Document) -> Option<Near<'a>> {
        self.nearest(key, other, other.known_namespace())
    }

    /// The objects under `key` in one place that may be in `namespace`.
    pub(super) fn within(&self, key: &Key<'a>, place: Place, namespace: Option<&'a str>) -> Option<Near<'a>> {
        let group = self.0.get(key)?;
        let choices = match namespace {
            Some(_) => &[Namespaces::Only(namespace), Namespaces::Only(None)][..],
            None => &[Namespaces::All],
        };
        let found = choices.iter().filter_map(|namespaces| group.by_place.get(&(place, *namespaces)).copied());
        let (first, count) = found.reduce(|one, other| (one.0.min(other.0), one.1 + other.1))?;
        Some(Near { first: group.all[first], count, place })
    }

    /// Whether two objects belong together: they are in one set, or neither has a nearer object of the other's kind.
    pub(super) fn are_nearest_of_their_kinds(&self, one: &'a Document, other: &'a Document) -> bool {
        let is_nearest = |from: &'a Document, to: &'a Document| {
            let near = self.nearest(&Key::Kind(to.kind()), from, to.known_namespace());
            near.is_some_and(|near| to.places.outwards().contains(&near.place))
        };
        one.places.set() == other.places.set() || (is_nearest(one, other) && is_nearest(other, one))
    }
}
