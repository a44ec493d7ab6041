//! Compares the versions that config pins with those that run, before anything is installed.

use std::collections::{BTreeMap, BTreeSet};

use super::part::Part;
use super::{Install, olm, sources};
use crate::config::{Bundle, Config};
use crate::types::Finding;
use crate::{Component, Context, Outcome};

const SUBJECT: &str = "versions";

impl Install {
    /// The components whose versions this install records and so checks, including OLM if the install uses it.
    fn checked_components(self, config: &Config) -> Vec<Component> {
        self.components().iter().copied().chain((!self.packages(config).is_empty()).then_some(Component::Olm)).collect()
    }

    /// The OLM operators among this install's parts.
    fn packages(self, config: &Config) -> Vec<olm::Package> {
        let parts = self.parts(config).unwrap_or_default().into_iter();
        parts.filter_map(|part| if let Part::Operator(package) = part { Some(package) } else { None }).collect()
    }
}

/// An error for each pin that the cluster contradicts, and a warning for each that the run will never check.
pub(crate) async fn examine(cx: &Context, planned: &BTreeSet<Install>) -> Outcome<Vec<Finding>> {
    let (kube, config, is_foreign) = (cx.kube(), cx.config(), cx.run.record.is_foreign());
    let (mut findings, mut applied, mut running) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    if pins(config).is_empty() {
        return Ok(findings);
    }
    for install in planned {
        let is_present = install.is_present(kube).await?;
        // On a cluster of its own a run applies each bundle again, which changes the version.
        if !is_present || !is_foreign {
            applied.extend(install.bundles(config));
        }
        if !is_present {
            continue;
        }
        if is_foreign || install.bundles(config).next().is_none() {
            running.extend(install.checked_components(config).into_iter().map(|it| (it.as_str(), (it, install))));
        }
        for package in install.packages(config) {
            let remedy = "upgrade it first, or correct `csv`";
            findings.extend(package.other_csv(kube).await?.map(|other| Finding::error(SUBJECT, other, remedy)));
        }
    }
    sources::declare_sources_once(cx).await?;
    running.retain(|name, _| config.install.versions.contains_key(*name));
    for (component, install) in running.into_values() {
        let version = match component {
            Component::Olm => olm::version(kube).await?,
            _ => install.running_version(kube, component).await?,
        };
        let Some(version) = version.filter(|version| !version.is_empty()) else { continue };
        findings.push(match sources::other_version(cx, component.as_str(), &version) {
            Some(other) => Finding::error(SUBJECT, other, sources::REMEDY),
            None => Finding::ok(SUBJECT, format!("{component} runs at its pinned version")),
        });
    }
    let remedy = "check it by hand, or remove the pin";
    findings.extend(unchecked(config, planned, &applied).into_iter().map(|pin| {
        Finding::warning(SUBJECT, format!("config pins {pin}, which this run neither installs nor checks"), remedy)
    }));
    Ok(findings)
}

/// Every pin, as `NAME VERSION` or as the name of a CSV.
fn pins(config: &Config) -> Vec<String> {
    let install = &config.install;
    let versions = install.versions.iter().map(|(name, version)| format!("{name} {version}"));
    versions.chain(install.operators().into_iter().filter_map(|(_, operator)| operator.csv.clone())).collect()
}

/// The pins that have no effect on a run with these installs, which applies these bundles.
fn unchecked(config: &Config, planned: &BTreeSet<Install>, applied: &BTreeSet<Bundle>) -> Vec<String> {
    let takes_version = |bundle: &&Bundle| {
        config.install.manifests.get(*bundle).is_none_or(|sources| format!("{sources:?}").contains("{version}"))
    };
    let components = planned.iter().flat_map(|install| install.checked_components(config)).map(|it| it.to_string());
    let names = components.chain(applied.iter().filter(takes_version).map(ToString::to_string));
    let versions = names.filter_map(|name| Some(format!("{name} {}", config.install.versions.get(&name)?)));
    let packages = planned.iter().flat_map(|install| install.packages(config));
    let checked: Vec<_> = versions.chain(packages.filter_map(|package| package.pinned_csv().cloned())).collect();
    pins(config).into_iter().filter(|pin| !checked.contains(pin)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Need;

    fn unchecked_by(need: Need, applied: &[Bundle], install: &str) -> Vec<String> {
        let config = Config::parse(&format!("install: {install}")).unwrap();
        unchecked(&config, &Install::plan(&[need], &config), &applied.iter().copied().collect())
    }

    #[test]
    fn a_pin_is_named_unless_the_run_installs_or_checks_it() {
        let pins = "{versions: {cdi: v1, cert-manager: v2, metal3: v3}, cnv: {csv: cnv.v4}, mce: {csv: mce.v5}}";
        assert_eq!(unchecked_by(Need::Bmc, &[], pins), ["cert-manager v2", "metal3 v3", "mce.v5"]);
        assert_eq!(unchecked_by(Need::Hosts, &[Bundle::CertManager], pins), [""; 0]);
        for (file, count) in [("a.yaml", 1), ("'a-{version}.yaml'", 0)] {
            let own =
                format!("{{versions: {{cert-manager: v2}}, manifests: {{cert-manager: [{{manifest: {file}}}]}}}}");
            assert_eq!(unchecked_by(Need::Bmc, &[Bundle::CertManager], &own).len(), count, "{file}");
        }
    }

    #[test]
    fn a_run_with_hosts_checks_every_component() {
        let config = Config::default();
        let planned = Install::plan(&[Need::Hosts], &config);
        let checked: HashSet<_> = planned.iter().flat_map(|install| install.checked_components(&config)).collect();
        assert_eq!(checked, Component::UNDER_TEST.into());
    }
}
