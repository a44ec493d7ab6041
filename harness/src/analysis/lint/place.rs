//! Where an object is in the input. A repository holds sites, examples and variants that are never applied to one
//! cluster, so each object is paired only with the nearest ones.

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
    /// The places of a file that the user names or pipes in. All such files form one set.
    pub(super) fn named(file: &str) -> Self {
        Self([Place::of(("named", file)), Place::of("named"), Place::of("all")].into())
    }

    /// The places of a file that was found in a folder. One folder's files form a set, as for `kubectl apply -f`.
    pub(super) fn found(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        Self::within(Place::of(("file", file)), Place::of(("set", folder)), folder)
    }

    /// The places of a kustomization's output, which forms a set and counts as one file.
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

    /// The set that holds the object. A set is a group of objects that are assumed to be applied together.
    pub(super) fn set(&self) -> Place {
        self.0[1]
    }

    pub(super) fn outwards(&self) -> &[Place] {
        &self.0
    }
}
