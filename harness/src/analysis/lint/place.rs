//! Where an object is kept. A repository holds sites, examples and variants that never meet in one cluster, so an
//! object is paired with those that are nearest to it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

/// A file, a folder, a kustomization's output, or the whole input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place(u64);

impl Place {
    fn of(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// The places that hold an object, from the inside out: its file, its set, the folders above, and the whole input.
#[derive(Clone)]
pub(super) struct Places(Arc<[Place]>);

impl Places {
    /// All the files that the user names or pipes in make one set.
    pub(super) fn named(file: &str) -> Self {
        Self([Place::of(("named", file)), Place::of("named"), Place::of("all")].into())
    }

    /// The files of one folder make a set, as for `kubectl apply -f`.
    pub(super) fn found(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        Self::within(Place::of(("file", file)), Place::of(("set", folder)), folder)
    }

    /// All that a kustomization builds makes a set, and counts as one file.
    pub(super) fn built(folder: &Path) -> Self {
        let output = Place::of(("output", folder));
        Self::within(Place::of(("stream", folder)), output, folder)
    }

    fn within(file: Place, set: Place, folder: &Path) -> Self {
        let folders = folder.ancestors().map(Place::of);
        Self([file, set].into_iter().chain(folders).chain([Place::of("all")]).collect())
    }

    pub(super) fn file(&self) -> Place {
        self.0[0]
    }

    /// The objects of one set are taken to be applied together.
    pub(super) fn set(&self) -> Place {
        self.0[1]
    }

    pub(super) fn outwards(&self) -> &[Place] {
        &self.0
    }
}
