//! One file for each component that `--real` can name.

mod assisted;
mod capi_agent;
mod cdi;
mod hypershift;
mod kubevirt;
mod kubevirtbmc;
mod metal3;

use super::preset::Preset;

/// Every preset, in the order of the boot chain.
pub(super) const ALL: &[&Preset] = &[
    &kubevirt::PRESET,
    &cdi::PRESET,
    &kubevirtbmc::PRESET,
    &metal3::PRESET,
    &assisted::PRESET,
    &capi_agent::PRESET,
    &hypershift::PRESET,
];

#[cfg(test)]
mod tests {
    #[test]
    fn a_release_is_pinned_to_the_version_that_a_cluster_gets() {
        let pins = bootproof_harness::manifest::parse(bootproof_fixtures::VERSIONS).unwrap().remove(0);
        let pinned = super::ALL
            .iter()
            .filter_map(|preset| Some((preset.release, pins[preset.component.as_str()]["version"].as_str()?)));
        let (presets, clusters): (Vec<_>, Vec<_>) = pinned.unzip();
        assert!(presets.len() >= 5 && presets == clusters, "{presets:?} against {clusters:?}");
    }
}
