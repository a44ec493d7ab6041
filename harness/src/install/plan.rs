//! Which installs a run needs, in which order, and what they consist of. None of this needs a cluster.

use std::collections::BTreeSet;

use serde_json::Value;
use strum::VariantArray;

use super::part::Part;
use super::{Install, bundle};
use crate::config::{Bundle, ClusterKind, Config, Location, Source};
use crate::{Need, Outcome};

impl Install {
    /// The installs that meet `needs`, with all their dependencies.
    pub(crate) fn plan(needs: &[Need], config: &Config) -> BTreeSet<Self> {
        let is_needed = |install: &Self| needs.iter().any(|need| install.is_needed_for(*need, config));
        let (mut planned, mut open) =
            (BTreeSet::new(), Vec::from_iter(Self::VARIANTS.iter().copied().filter(is_needed)));
        while let Some(install) = open.pop() {
            if planned.insert(install) {
                open.extend(install.after(config));
            }
        }
        planned
    }

    /// The installs that must be ready before this one: its own dependencies, the mirrors and the `extra` bundle.
    pub(crate) fn after(self, config: &Config) -> Vec<Self> {
        // A kind node takes its mirrors from the cluster's config instead.
        let has_mirror_sets = !config.install.mirrors.is_empty() && config.cluster != Some(ClusterKind::Kind);
        let has_extra = config.install.manifests.contains_key(&Bundle::Extra);
        let first = [has_mirror_sets.then_some(Self::Mirrors), has_extra.then_some(Self::Extra)];
        self.dependencies(config).into_iter().chain(first.into_iter().flatten().filter(|first| *first < self)).collect()
    }

    /// The bundles among this install's parts.
    pub(crate) fn bundles(self, config: &Config) -> impl Iterator<Item = Bundle> + use<> {
        let parts = self.parts(config).unwrap_or_default().into_iter();
        parts.filter_map(|part| if let Part::Bundle(bundle) = part { Some(bundle) } else { None })
    }

    /// The programs that are needed to read this install's sources.
    pub(crate) fn programs(self, config: &Config) -> BTreeSet<String> {
        let program = |source: Source| match source.unchecked() {
            Source::Kustomization(Location::Url(_)) => vec!["kubectl".to_owned(), "git".to_owned()],
            Source::Kustomization(_) => vec!["kubectl".to_owned()],
            Source::Chart(_) => vec!["helm".to_owned()],
            Source::Command(words) => Vec::from_iter(words.first().cloned()),
            _ => Vec::new(),
        };
        self.bundles(config)
            .flat_map(|bundle| bundle::resolve(config, bundle).map(|resolved| resolved.sources).unwrap_or_default())
            .flat_map(program)
            .collect()
    }

    /// Every object that this install applies. Bundles are read only if `with_bundles`, since that downloads them.
    pub(crate) async fn objects(self, config: &Config, with_bundles: bool) -> Outcome<Vec<Value>> {
        let mut objects = Vec::new();
        for part in self.parts(config)? {
            match part {
                Part::Operator(package) => objects.extend(package.objects(config, true)?),
                Part::Objects(_, own) => objects.extend(own),
                Part::Bundle(bundle) if with_bundles => {
                    objects.extend(bundle::bundle_objects(config, bundle, |_| true).await?)
                }
                Part::Bundle(_) => {}
            }
        }
        Ok(objects)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(needs: &[Need], config: &str) -> String {
        let config = Config::parse(config).unwrap();
        let planned = Install::plan(needs, &config);
        assert!(planned.iter().all(|install| install.after(&config).iter().all(|earlier| earlier < install)));
        planned.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_the_needs_and_routes_call_for_is_planned() {
        assert_eq!(plan(&[Need::Probe], ""), "virtualization probe");
        assert_eq!(plan(&[Need::Hosts], ""), "virtualization cert-manager kubevirtbmc metal3 mce assisted hypershift");
        let community = "install: {from: {assisted: community, hypershift: manifests}, mirrors: {a: [b]}, \
                         loadBalancerAddresses: [x]}";
        assert_eq!(
            plan(&[Need::Hosts], community),
            "mirrors virtualization cert-manager metallb kubevirtbmc metal3 hive assisted hypershift"
        );
    }

    #[test]
    fn every_install_has_its_own_name_and_is_listed_after_its_dependencies() {
        let names: BTreeSet<_> = Install::VARIANTS.iter().map(|install| install.name()).collect();
        assert_eq!(names.len(), Install::VARIANTS.len());
        let on_kind =
            "{cluster: kind, kind: {hostsNetwork: true}, install: {from: {metal3: manifests, assisted: manifests}}}";
        for config in ["", "install: {from: {assisted: community}}", on_kind].map(|text| Config::parse(text).unwrap()) {
            for install in Install::VARIANTS {
                let later: Vec<_> = install.after(&config).into_iter().filter(|other| other >= install).collect();
                assert_eq!(later, [], "in `installers!`, list {install} below these");
            }
        }
    }

    #[test]
    fn the_kind_of_cluster_decides_on_mirror_sets_and_no_route_does() {
        let install = "install: {from: {metal3: manifests}, mirrors: {a: [b]}}";
        assert_eq!(plan(&[Need::Probe], install), "mirrors virtualization probe");
        assert_eq!(plan(&[Need::Probe], &format!("cluster: kind\n{install}")), "virtualization probe");
    }
}
