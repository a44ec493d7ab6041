//! A matrix file, and the cells that it stands for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::config::{Config, ConfigError, FILE_LIMIT, Flow, RealSource, unknown_name};
use crate::files::{read_text, resolve};
use crate::names::COMPONENTS;
use crate::yaml::parse_settings;

const FORMAT: u32 = 1;
const MOST_CELLS: usize = 256;
const AXES: &str = "install.versions.NAME, install.images.NAME, install.OPERATOR.{csv,channel,catalogImage}, install.assisted.flow, hostedCluster.releaseImage, openshift.release, kind.image and local.real.COMPONENT";

/// Combinations of settings.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matrix {
    #[serde(default, rename = "format")]
    _format: Option<u32>,
    /// The config that every cell starts from.
    #[serde(default)]
    pub config: Option<PathBuf>,
    /// For a config key, the values to try.
    axes: BTreeMap<String, Vec<String>>,
    /// Combinations to leave out. A cell is excluded if it has all the values of one entry.
    #[serde(default)]
    exclude: Vec<BTreeMap<String, String>>,
    /// The folder of the file, from which a source's relative path starts.
    #[serde(skip)]
    folder: PathBuf,
}

/// One combination.
pub(super) struct Cell {
    pub(super) values: BTreeMap<String, String>,
    pub(super) config: Config,
}

impl Matrix {
    /// Reads a YAML file.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path, FILE_LIMIT).map_err(ConfigError)?;
        let mut matrix = Self::parse(&text).map_err(|cause| ConfigError(format!("{}: {cause}", path.display())))?;
        matrix.folder = path.parent().unwrap_or(Path::new("")).to_owned();
        matrix.config = matrix.config.map(|config| resolve(&config, &matrix.folder));
        Ok(matrix)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (matrix, _): (Self, _) = parse_settings(text, FORMAT)?;
        let line = |word: &str| {
            text.lines()
                .position(|line| line.contains(word))
                .map_or_else(String::new, |index| format!("line {}: ", index + 1))
        };
        for (key, values) in &matrix.axes {
            if values.is_empty() || (1..values.len()).any(|index| values[..index].contains(&values[index])) {
                return Err(format!("{}the axis {key} is empty or repeats a value: list each value once", line(key)));
            }
            values
                .iter()
                .try_for_each(|value| set(&mut Config::default(), key, value, &matrix.folder))
                .map_err(|cause| line(key) + &cause)?;
        }
        for (key, value) in matrix.exclude.iter().flatten() {
            if !matrix.axes.get(key).is_some_and(|values| values.contains(value)) {
                return Err(format!(
                    "{}`exclude` names {key}: {value}, which no axis has: correct it",
                    line("exclude")
                ));
            }
        }
        match matrix.axes.values().fold(1_usize, |count, values| count.saturating_mul(values.len())) {
            _ if matrix.axes.is_empty() => Err("`axes` is empty: give a config key and its values".into()),
            count if count > MOST_CELLS => {
                Err(format!("it has {count} cells, and the limit is {MOST_CELLS}: split it"))
            }
            _ if matrix.combinations().is_empty() => {
                Err(format!("{}`exclude` leaves no cell: remove an entry", line("exclude")))
            }
            _ => Ok(matrix),
        }
    }

    fn combinations(&self) -> Vec<BTreeMap<String, String>> {
        let mut cells = vec![BTreeMap::new()];
        for (key, values) in &self.axes {
            let with = |cell: &BTreeMap<_, _>, value: &String| {
                cell.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
            };
            cells = cells.iter().flat_map(|cell| values.iter().map(move |value| with(cell, value))).collect();
        }
        cells.retain(|cell| {
            !self.exclude.iter().any(|rule| rule.iter().all(|(key, value)| cell.get(key) == Some(value)))
        });
        cells
    }

    pub(super) fn cells(&self, base: &Config) -> Result<Vec<Cell>, ConfigError> {
        let cell = |values: BTreeMap<String, String>| {
            let mut config = base.clone();
            values
                .iter()
                .try_for_each(|(key, value)| set(&mut config, key, value, &self.folder))
                .map_err(ConfigError)?;
            config.check().map(|()| Cell { values, config })
        };
        self.combinations().into_iter().map(cell).collect()
    }
}

fn set(config: &mut Config, key: &str, value: &str, folder: &Path) -> Result<(), String> {
    let (install, text) = (&mut config.install, value.to_owned());
    let unknown = || format!("{key} cannot be an axis: these can: {AXES}");
    match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        ["install", "versions", name] => drop(install.versions.insert(name.into(), text)),
        ["install", "images", name] => drop(install.images.insert(name.into(), text)),
        ["install", "assisted", "flow"] => {
            install.assisted.flow = Flow::deserialize(value.into_deserializer())
                .map_err(|cause: serde::de::value::Error| format!("{key}: {cause}"))?;
        }
        ["install", operator, field] => {
            let operator = install.operator_mut(operator).ok_or_else(unknown)?;
            match field {
                "csv" => operator.csv = Some(text),
                "channel" => operator.channel = Some(text),
                "catalogImage" => operator.catalog_image = Some(text),
                _ => return Err(unknown()),
            }
        }
        ["hostedCluster", "releaseImage"] => config.hosted_cluster.release_image = text,
        ["openshift", "release"] => config.openshift.release = text,
        ["local", "real", component] if component != "all" && !COMPONENTS.contains(&component) => {
            return Err(unknown_name("component", component, COMPONENTS, "docs/real-programs.md").0);
        }
        ["local", "real", component] => {
            let source = RealSource::try_from(Some(text)).map_err(|cause| format!("{key}: {cause}"))?;
            config.local.real.insert(component.into(), source.relative_to(folder));
        }
        ["kind", "image"] => config.kind.image = Some(text),
        _ => return Err(unknown()),
    }
    config.check().map_err(|error| error.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unquoted_releases_stay_whole_and_exclusions_apply() {
        let text = "axes:\r\n  openshift.release: [4.20, &new 4.21] # both\r\n  install.assisted.flow: [converged, live-iso]\r\nexclude:\r\n  - {openshift.release: *new, install.assisted.flow: live-iso}\r\n";
        let cells = Matrix::parse(text).unwrap().cells(&Config::default()).unwrap();
        let settings: Vec<_> = cells
            .iter()
            .map(|cell| (cell.config.install.assisted.flow, cell.config.openshift.release.as_str()))
            .collect();
        assert_eq!(settings, [(Flow::Converged, "4.20"), (Flow::Converged, "4.21"), (Flow::LiveIso, "4.20")]);
    }

    #[test]
    fn a_mistake_has_its_line_and_cause() {
        for (text, words) in [
            ("axes:\n  install.cnv.cvs: [a]", "line 2: install.cnv.cvs cannot be an axis"),
            ("axes:\n  install.versions.kubevrt: [a]", "did you mean kubevirt?"),
            ("axes:\n  install.assisted.flow: [live]", "expected `converged` or `live-iso`"),
            ("axes:\n  local.real.metl3: [release]", "did you mean metal3?"),
            ("axes:\n  local.real.cdi: ['']", "line 2: local.real.cdi: the source is empty"),
            ("axes:\n  kind.image: [a, a]", "repeats a value"),
            ("axes: {kind.image: [a]}\nexclude: [{kind.image: b}]", "line 2: `exclude` names kind.image: b"),
            ("axes: {kind.image: [a]}\nexclude: [{kind.image: a}]", "leaves no cell"),
            ("axis: {}", "line 1"),
            ("format: 2\nlater: {}", "upgrade bootproof"),
        ] {
            let error = Matrix::parse(text).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_cells_are_every_combination_as_it_was_typed_but_the_excluded(
            releases in proptest::collection::btree_set(r"4\.[0-9]{1,2}0?", 2..5),
            images in proptest::collection::btree_set("[0-9]{1,3}(e[0-9])?|no|true", 1..4),
            end in "\n|\r\n| # why\n",
        ) {
            let [releases, images] = [releases, images].map(Vec::from_iter);
            let text = format!(
                "axes:{end}  kind.image: [{}]{end}  openshift.release: [{}]{end}exclude: [{{openshift.release: {}}}]",
                images.join(", "), releases.join(", "), releases[0]
            );
            let cells = Matrix::parse(&text).unwrap().cells(&Config::default()).unwrap();
            let found: Vec<_> = cells.iter().map(|cell| (cell.config.kind.image.as_ref().unwrap(), &cell.config.openshift.release)).collect();
            let wanted: Vec<_> = images.iter().flat_map(|image| releases[1..].iter().map(move |release| (image, release))).collect();
            assert_eq!(found, wanted);
        }
    }
}
