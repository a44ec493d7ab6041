//! The cluster that the extension tests, and the names that its tests have there.

use std::path::Path;

use bootproof_harness::cluster::StateFolder;
use bootproof_harness::config::{ClusterKind, Config, ConfigError, unknown_name};
use bootproof_harness::runner::Runner;
use bootproof_harness::{Scenario, scenario_file};
use clap::ArgMatches;

use crate::options::{ClusterOptions, path_in};
use crate::runtime::provider;

/// What the names of tests begin with, on the real operators and in a rehearsal.
pub(super) const REAL: &str = "[bootproof] ";
pub(super) const REHEARSAL: &str = "[bootproof-on-models] ";

/// The settings and the scenarios of one call of the extension.
pub(super) struct Target {
    pub(super) config: Config,
    pub(super) catalog: Vec<Scenario>,
    /// Whether neither the settings, a state folder nor `KUBECONFIG` names a cluster.
    pub(super) is_unnamed: bool,
    /// Whether the settings show that a run would be a rehearsal.
    is_rehearsal: bool,
    /// The command that repeats a run once `--scenario NAME` is added to it.
    command: String,
}

impl Target {
    pub(super) fn of(
        options: &ClusterOptions,
        matches: &ArgMatches,
        here: &Path,
        catalog: &[Scenario],
    ) -> Result<Self, ConfigError> {
        let (mut config, mut command) = (options.config(matches, here)?, "bootproof run".to_owned());
        let catalog = scenario_file::load(catalog, &mut config)?;
        let kind_in = |folder: &Path| Some(StateFolder::new(folder).read().ok()??.cluster);
        let mut kind = config.cluster.or_else(|| kind_in(config.state.as_ref()?));
        let kubeconfig = config.existing.kubeconfig.clone().or_else(|| path_in("KUBECONFIG"));
        // The protocol names the cluster under test with `KUBECONFIG` alone.
        if kind.is_none() && kubeconfig.is_some() {
            kind = Some(ClusterKind::Existing);
            config.cluster = kind;
            command += " --cluster existing";
        }
        let is_lab = match kind {
            // A lab's kubeconfig is in its state folder.
            Some(ClusterKind::Existing) => {
                kubeconfig.and_then(|file| kind_in(file.parent()?)) == Some(ClusterKind::Local)
            }
            _ => kind.unwrap_or_default() == ClusterKind::Local,
        };
        command += &options.to_command_line();
        let is_rehearsal = is_lab || !config.models.is_empty();
        Ok(Self { config, catalog, is_unnamed: kind.is_none(), is_rehearsal, command })
    }

    /// The name under which `list` gives a scenario.
    pub(super) fn test_name(&self, scenario: &Scenario) -> String {
        format!("{}{}", if self.is_rehearsal { REHEARSAL } else { REAL }, scenario.name)
    }

    /// The scenario with that test name, or with that name of its own.
    pub(super) fn scenario_of(&self, test: &str) -> Result<&'static str, ConfigError> {
        let name = [REAL, REHEARSAL].into_iter().find_map(|prefix| test.strip_prefix(prefix)).unwrap_or(test);
        let known: Vec<_> = self.catalog.iter().map(|scenario| scenario.name).collect();
        let found = known.iter().copied().find(|known| *known == name);
        found.ok_or_else(|| unknown_name("test", name, &known, "bootproof ote list -o names"))
    }

    /// A run of the scenarios that `config` selects.
    pub(super) fn runner(self) -> Result<Runner, ConfigError> {
        let selected = bootproof_harness::scenario::select(&self.catalog, &self.config)?;
        Runner::new(self.config, &self.catalog, selected, self.command, provider)
    }
}
