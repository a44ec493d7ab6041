//! Where a bundle's objects come from.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Location, Name};

/// A bundle's sources. Each is applied, and its Deployments awaited, before the next.
pub type Sources = Vec<Source>;

/// One source of objects. `{version}` in it stands for the bundle's version.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "SourceKeys", into = "SourceKeys")]
#[non_exhaustive]
pub enum Source {
    /// A YAML file, or a folder of them.
    Manifest(Location),
    /// What `kubectl kustomize` prints for it.
    Kustomization(Location),
    /// What `helm template` prints for it.
    Chart(Chart),
    /// What a program prints: its name, and then its arguments.
    Command(Vec<String>),
    /// Objects, written out.
    Objects(Vec<Value>),
    /// A source whose text must have a digest.
    Checked {
        /// Where the text comes from.
        source: Box<Source>,
        /// Its SHA-256, in hex.
        sha256: String,
    },
}

/// A source as config writes it: one of the first five keys, and perhaps a digest.
#[derive(Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SourceKeys {
    /// A YAML file, a folder of them, or a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<Location>,
    /// A folder or URL to build with `kubectl kustomize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    kustomization: Option<Location>,
    /// A chart to render with `helm template`.
    #[serde(skip_serializing_if = "Option::is_none")]
    chart: Option<Chart>,
    /// A program that prints manifests, and its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Vec<String>>,
    /// Kubernetes objects, written out in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    objects: Option<Vec<Value>>,
    /// The SHA-256 that the file, or what the program prints, must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

impl TryFrom<SourceKeys> for Source {
    type Error = &'static str;

    fn try_from(keys: SourceKeys) -> Result<Self, Self::Error> {
        let given = [
            keys.manifest.map(Self::Manifest),
            keys.kustomization.map(Self::Kustomization),
            keys.chart.map(Self::Chart),
            keys.command.map(Self::Command),
            keys.objects.map(Self::Objects),
        ];
        let Ok([source]) = <[Self; 1]>::try_from(given.into_iter().flatten().collect::<Vec<_>>()) else {
            return Err("give a source exactly one of `manifest`, `kustomization`, `chart`, `command` and `objects`");
        };
        match keys.sha256 {
            None => Ok(source),
            Some(_) if matches!(source, Self::Objects(_)) => Err("`objects` has no text to check: drop its `sha256`"),
            Some(sha256) if sha256.len() == 64 && hex::decode(&sha256).is_ok() => {
                Ok(Self::Checked { source: source.into(), sha256 })
            }
            Some(_) => Err("`sha256` is not a digest: give the 64 hex digits that `sha256sum` prints"),
        }
    }
}

impl From<Source> for SourceKeys {
    fn from(source: Source) -> Self {
        match source {
            Source::Manifest(location) => Self { manifest: Some(location), ..Self::default() },
            Source::Kustomization(location) => Self { kustomization: Some(location), ..Self::default() },
            Source::Chart(chart) => Self { chart: Some(chart), ..Self::default() },
            Source::Command(words) => Self { command: Some(words), ..Self::default() },
            Source::Objects(objects) => Self { objects: Some(objects), ..Self::default() },
            Source::Checked { source, sha256 } => Self { sha256: Some(sha256), ..Self::from(*source) },
        }
    }
}

/// A Helm chart.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Chart {
    /// A folder, an archive, or an `oci://` reference.
    pub location: Location,
    /// The namespace to install the chart in.
    pub namespace: Name,
    /// The chart's version, if `location` does not fix it.
    #[serde(default)]
    pub version: Option<String>,
    /// A file of values.
    #[serde(default)]
    pub values: Option<PathBuf>,
}

impl Source {
    /// The source without its digest.
    pub(crate) fn unchecked(&self) -> &Self {
        if let Self::Checked { source, .. } = self { source.unchecked() } else { self }
    }

    /// The name of the source in messages.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Manifest(location) | Self::Kustomization(location) => location.to_string(),
            Self::Chart(chart) => chart.location.to_string(),
            Self::Command(words) => format!("the output of `{}`", words.join(" ")),
            Self::Objects(_) => "a list of `objects`".into(),
            Self::Checked { source, .. } => source.describe(),
        }
    }

    /// The local paths in the source.
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        let (location, values) = match self {
            Self::Manifest(location) | Self::Kustomization(location) => (location, None),
            Self::Chart(chart) => (&mut chart.location, chart.values.as_mut()),
            Self::Command(_) | Self::Objects(_) => return Vec::new(),
            Self::Checked { source, .. } => return source.paths(),
        };
        let path = if let Location::Path(path) = location { Some(path) } else { None };
        path.into_iter().chain(values).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_source_is_stored_as_it_is_written() {
        for written in [json!({"manifest": "a.yaml"}), json!({"command": ["a"], "sha256": "ab".repeat(32)})] {
            let source: Source = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(serde_json::to_value(source).unwrap(), written);
        }
    }

    #[test]
    fn a_source_that_cannot_work_is_refused_with_the_remedy() {
        let digest = "ab".repeat(32);
        for (source, words) in [
            ("{manifest: a, command: [b]}".to_owned(), "exactly one of"),
            (format!("{{sha256: {digest}}}"), "exactly one of"),
            (format!("{{manifest: a, sha256: 'sha256:{digest}'}}"), "64 hex digits"),
            (format!("{{objects: [], sha256: {digest}}}"), "drop its `sha256`"),
            ("{manifests: a}".to_owned(), "manifests"),
        ] {
            let error = Config::parse(&format!("install: {{manifests: {{extra: [{source}]}}}}")).unwrap_err().0;
            assert!(error.contains(words), "{source}: {error}");
        }
    }
}
