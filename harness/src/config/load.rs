//! Reads a config file, and refuses what a run could not use.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::site::check_labels;
use super::{Bundle, Config, ConfigError, FORMAT, InstallMethod, Source, unknown_name};
use crate::files::{read_text, resolve};
use crate::names::{COMPONENTS, OWN_HOSTS};
use crate::redact::Redactor;
use crate::yaml::parse_settings;

pub(crate) const FILE_LIMIT: u64 = 1 << 20;
const BUDGET_SCALES: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

impl Config {
    /// Reads a YAML file. Relative paths in it start from the file's folder.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path, FILE_LIMIT).map_err(ConfigError)?;
        let mut config = Self::parse(&text).map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.paths().for_each(|path| *path = resolve(path, folder));
        config.local.attach.values_mut().for_each(|attachment| attachment.resolve_paths(folder));
        config.local.real.values_mut().for_each(|source| *source = source.clone().relative_to(folder));
        super::attach::resolve_program(&mut config.evidence_command, folder);
        for host in config.external_hosts.iter_mut().flat_map(|external| &mut external.hosts) {
            [&mut host.command, &mut host.off_command]
                .into_iter()
                .for_each(|command| super::attach::resolve_program(command, folder));
            host.bmc.iter_mut().flat_map(|bmc| &mut bmc.password_file).for_each(|path| *path = resolve(path, folder));
        }
        Ok(config)
    }

    /// Reads YAML text.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let (config, json) = parse_settings::<Option<Self>>(text, FORMAT).map_err(ConfigError)?;
        let mut config = config.unwrap_or_default();
        config.take_untyped_values(&json);
        config.check()?;
        Ok(config)
    }

    /// Replaces free-form values with those in `json`, where the YAML was read by the rules for a manifest.
    fn take_untyped_values(&mut self, json: &Value) {
        let install = &json["install"];
        for (bundle, sources) in &mut self.install.manifests {
            for (index, source) in sources.iter_mut().enumerate() {
                let written = install["manifests"][bundle.to_string()][index]["objects"].as_array();
                if let (Source::Objects(objects), Some(written)) = (source, written) {
                    objects.clone_from(written);
                }
            }
        }
        for (index, patch) in self.patches.iter_mut().enumerate() {
            patch.patch.clone_from(&json["patches"][index]["patch"]);
        }
        let spec = self.install.assisted.spec.iter_mut().map(|field| (field, &install["assisted"]["spec"]));
        // Leave floats as written, since kcli treats the versions 5.0 and 5 as different.
        let parameters = self.openshift.parameters.iter_mut().filter(|(_, value)| !value.is_f64());
        for ((key, value), written) in spec.chain(parameters.map(|field| (field, &json["openshift"]["parameters"]))) {
            if let Some(written) = written.get(key) {
                value.clone_from(written);
            }
        }
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let sources = self.install.manifests.values_mut().flatten().flat_map(Source::paths);
        let files = [
            &mut self.pull_secret,
            &mut self.ssh_key,
            &mut self.site.trust_bundle,
            &mut self.local.qemu,
            &mut self.local.crds,
            &mut self.local.ovmf,
            &mut self.kind.config,
            &mut self.existing.kubeconfig,
        ];
        [&mut self.out, &mut self.state]
            .into_iter()
            .chain(files)
            .flatten()
            .chain(sources)
            .chain(&mut self.scenario_files)
    }

    /// Checks the rules that involve more than one value.
    pub fn check(&self) -> Result<(), ConfigError> {
        let refuse = |message: String| Err(ConfigError(message));
        if self.hosts.0.is_empty() {
            return refuse(
                "`hosts` is empty: list at least one host, or leave the key out for the default three".into(),
            );
        }
        for (index, host) in self.hosts.0.iter().enumerate() {
            if OWN_HOSTS.contains(&&*host.name) {
                return refuse(format!(
                    "the host name {} is taken by a scenario's own host: choose another",
                    host.name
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
        self.check_host_sets().map_err(ConfigError)?;
        if let Some((name, _)) = self.known_failures.iter().find(|(_, reason)| reason.trim().is_empty()) {
            return refuse(format!("`knownFailures.{name}` has no reason: give one, such as the bug's URL"));
        }
        if let Some(scale) = self.budget_scale.filter(|scale| !BUDGET_SCALES.contains(scale)) {
            return refuse(format!(
                "`budgetScale` is {scale}: give a factor from {} to {}",
                BUDGET_SCALES.start(),
                BUDGET_SCALES.end()
            ));
        }
        if let Some(complaint) = self.hosted_cluster.complaint().or_else(|| self.external_hosts.as_ref()?.complaint()) {
            return refuse(complaint);
        }
        if let Some(complaint) = self.hosted_upgrade.as_ref().and_then(|upgrade| upgrade.complaint()) {
            return refuse(complaint);
        }
        self.vm_node_selector
            .iter()
            .try_for_each(|labels| check_labels("vmNodeSelector", labels))
            .map_err(ConfigError)?;
        self.check_site().map_err(ConfigError)?;
        for (index, patch) in self.patches.iter().enumerate() {
            patch.check().map_err(|complaint| ConfigError(format!("`patches[{index}]` {complaint}")))?;
        }
        self.network.check(self.hosts.0.len()).map_err(ConfigError)?;
        self.check_install()
    }

    fn check_install(&self) -> Result<(), ConfigError> {
        let (install, refuse) = (&self.install, |message: String| Err(ConfigError(message)));
        let from = install.from;
        if [from.virtualization, from.metal3, from.hypershift, from.metallb].contains(&Some(InstallMethod::Community)) {
            return refuse(
                "only `install.from.assisted` can be `community`; for community CNV, set `install.cnv.package`".into(),
            );
        }
        let bundles: Vec<_> = <Bundle as strum::VariantArray>::VARIANTS.iter().map(ToString::to_string).collect();
        let known: Vec<_> = bundles.iter().map(String::as_str).chain(COMPONENTS.iter().copied()).collect();
        if let Some(name) = install.versions.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(unknown_name("component or bundle", name, &known, "docs/configuration.md"));
        }
        for (key, operator) in install.operators() {
            if operator.catalog.is_some() && operator.catalog_image.is_some() {
                return refuse(format!("`install.{key}` has both `catalog` and `catalogImage`: keep one"));
            }
        }
        Ok(())
    }

    /// Checks that the files which the config names can be used. From now on it hides the secrets in them, and this
    /// process trusts the site's authorities.
    pub fn check_files(&self) -> Result<(), ConfigError> {
        let mut sources = self.install.manifests.clone();
        let sources = sources.values_mut().flatten().flat_map(Source::paths).map(|path| &*path);
        let external = self.external_hosts.iter().flat_map(|external| &external.hosts);
        let passwords = external.filter_map(|host| host.bmc.as_ref()?.password_file.as_ref());
        for password in passwords.clone().filter(|path| path.is_file()).flat_map(|path| read_text(path, FILE_LIMIT)) {
            Redactor::of_process().hide_in(&serde_json::json!({"password": password}));
        }
        let files = [&self.ssh_key, &self.kind.config, &self.existing.kubeconfig]
            .into_iter()
            .flatten()
            .chain(sources)
            .chain(passwords);
        if let Some(missing) =
            files.into_iter().find(|path| !path.exists() && !path.to_string_lossy().contains("{version}"))
        {
            return Err(ConfigError(format!("{} does not exist: correct the path", missing.display())));
        }
        if let Some(program) = self.evidence_command.first().filter(|program| which::which(program).is_err()) {
            return Err(ConfigError(format!(
                "`evidenceCommand` begins with {program}, which is not a program: correct it"
            )));
        }
        super::ssh_key(self).map_err(ConfigError)?;
        crate::trust::add(self.site.trusted().map_err(ConfigError)?);
        self.pull_secret.as_deref().map(super::pull_secret::read_file).transpose().map(drop).map_err(ConfigError)
    }
}
