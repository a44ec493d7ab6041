//! The versions that a run saw, in a form in which two runs can be compared.

use std::collections::BTreeMap;

use super::run_json::RunFile;
use crate::image::ImageReference;
use crate::timeline::Source;

/// Something that has a version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Versioned {
    /// A component, a ClusterServiceVersion, the hosted release or the nodes' operating system.
    Release(String),
    /// An image's repository. Its version is a digest.
    Image(String),
}

/// What ran as one [`Versioned`] thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version {
    /// For a component: whether it was real, attached or a model.
    pub(super) source: Option<Source>,
    /// The version. If several ran, as in an upgrade, they are separated by commas.
    pub(super) number: String,
}

impl Version {
    /// The version with its source, as in `model v1.9.0`.
    pub(super) fn with_source(&self) -> String {
        self.source.map_or_else(|| self.number.clone(), |source| format!("{source} {}", self.number).trim().to_owned())
    }
}

impl RunFile {
    /// Every version and digest that the run recorded.
    pub(super) fn versions(&self) -> BTreeMap<Versioned, Version> {
        let mut versions = BTreeMap::<Versioned, Version>::new();
        let mut note = |subject, source, number: &str| {
            versions
                .entry(subject)
                .and_modify(|known| known.number.extend([", ", number]))
                .or_insert_with(|| Version { source, number: number.to_owned() });
        };
        for component in self.components() {
            note(Versioned::Release(component.name.clone()), Some(component.source), &component.version);
        }
        for csv in &self.observed.csvs {
            note(Versioned::Release(format!("CSV {}", csv.split('.').next().unwrap_or(csv))), None, csv);
        }
        for (name, value) in [("hosted release", &self.observed.hosted_release), ("node OS", &self.observed.node_os)] {
            value.iter().for_each(|value| note(Versioned::Release(name.into()), None, value));
        }
        for (image, ran) in &self.observed.images {
            let repository = ImageReference::split(image).repository.to_owned();
            note(Versioned::Image(repository), None, ImageReference::split(ran).digest.unwrap_or(ran));
        }
        versions
    }
}
