//! Reads a config file, and refuses what a run could not use.

use std::path::{Path, PathBuf};

use super::{Config, FORMAT, Location};
use crate::files::{read_text, resolve};
use crate::names::UNMANAGED_HOST;

const FILE_LIMIT: u64 = 1 << 20;
const BUDGET_SCALES: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// Bad flags or config. Nothing was touched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl Config {
    /// Reads a YAML file. Relative paths in it start from the file's folder.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path, FILE_LIMIT).map_err(ConfigError)?;
        let mut config = Self::parse(&text).map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.paths().for_each(|path| *path = resolve(path, folder));
        Ok(config)
    }

    /// Reads YAML text.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: u32,
        }
        // A later format's keys would otherwise be reported as misspelt.
        if let Ok(Versioned { format }) = serde_saphyr::from_str(text)
            && format != FORMAT
        {
            return Err(ConfigError(format!(
                "it has format {format}, and this bootproof reads format {FORMAT}: upgrade bootproof, or correct `format`"
            )));
        }
        let config: Option<Self> = serde_saphyr::from_str(text)
            .map_err(|error| ConfigError(error.to_string().trim_start_matches("error: ").to_owned()))?;
        let config = config.unwrap_or_default();
        config.check()?;
        Ok(config)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let manifests = self.install.manifests.values_mut().filter_map(|location| match location {
            Location::Path(path) => Some(path),
            Location::Url(_) => None,
        });
        [&mut self.out, &mut self.state, &mut self.pull_secret, &mut self.local.qemu]
            .into_iter()
            .flatten()
            .chain(manifests)
    }

    /// Checks what no single value can show.
    pub fn check(&self) -> Result<(), ConfigError> {
        let refuse = |message: String| Err(ConfigError(message));
        if self.hosts.0.is_empty() {
            return refuse(
                "`hosts` is empty: list at least one host, or leave the key out for the default three".into(),
            );
        }
        for (index, host) in self.hosts.0.iter().enumerate() {
            if &*host.name == UNMANAGED_HOST {
                return refuse(format!(
                    "the host name {UNMANAGED_HOST} is taken by agent-approval's own host: choose another"
                ));
            }
            for earlier in &self.hosts.0[..index] {
                if earlier.name == host.name {
                    return refuse(format!("two hosts are named {}: give each its own name", host.name));
                }
                if let Some(mac) = host.mac.filter(|_| host.mac == earlier.mac) {
                    return refuse(format!(
                        "hosts {} and {} have the same MAC {mac}, so their Agents could not be told apart: give each its own, or leave `mac` out",
                        earlier.name, host.name
                    ));
                }
            }
        }
        if let Some(scale) = self.budget_scale.filter(|scale| !BUDGET_SCALES.contains(scale)) {
            return refuse(format!(
                "`budgetScale` is {scale}: give a factor from {} to {}",
                BUDGET_SCALES.start(),
                BUDGET_SCALES.end()
            ));
        }
        for (key, operator) in [("cnv", &self.install.cnv), ("mce", &self.install.mce)] {
            if operator.catalog.is_some() && operator.catalog_image.is_some() {
                return refuse(format!("`install.{key}` has both `catalog` and `catalogImage`: keep one"));
            }
        }
        Ok(())
    }

    /// Checks that the files which the config names can be used.
    pub fn check_files(&self) -> Result<(), ConfigError> {
        for (bundle, location) in &self.install.manifests {
            if let Location::Path(path) = location
                && !path.exists()
            {
                return Err(ConfigError(format!(
                    "`install.manifests.{bundle}` names {location}, which does not exist: correct the path"
                )));
            }
        }
        self.pull_secret.as_deref().map(crate::pull_secret::read_file).transpose().map(drop).map_err(ConfigError)
    }
}
