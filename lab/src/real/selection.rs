//! Which components `local.real` selects, and from which source.

use bootproof_harness::Component;
use bootproof_harness::config::{Config, ConfigError, RealSource};
use bootproof_harness::scenario::unknown_name;

use super::preset::Preset;
use super::presets;

const ALL: &str = "all";
/// `all=DIR` takes this component only if the folder has its main program, since few can build it.
const OPTIONAL_IN_A_FOLDER: Component = Component::Kubevirtbmc;

/// Each selected component's preset and source. A component's own entry overrides `all`, and so does `local.attach`.
pub(crate) fn selected(config: &Config) -> Vec<(&'static Preset, &RealSource)> {
    let from_all = |preset: &Preset| {
        config.local.real.get(ALL).filter(|source| match source {
            _ if config.local.attach.contains_key(preset.component.as_str()) => false,
            RealSource::Folder(folder) if preset.component == OPTIONAL_IN_A_FOLDER => {
                folder.join(preset.programs[0].name).exists()
            }
            _ => true,
        })
    };
    let select = |preset: &&'static Preset| {
        Some((*preset, config.local.real.get(preset.component.as_str()).or(from_all(preset))?))
    };
    presets::ALL.iter().filter_map(select).collect()
}

/// Refuses a name or a source that could never work.
pub(crate) fn check(config: &Config) -> Result<(), ConfigError> {
    let names: Vec<_> = presets::ALL.iter().map(|preset| preset.component.as_str()).chain([ALL]).collect();
    for (name, source) in &config.local.real {
        let refuse = |complaint: String| Err(ConfigError(format!("`--real {name}={source}`: {complaint}")));
        if !names.contains(&name.as_str()) {
            return Err(unknown_name("component with real programs", name, &names, "docs/real-programs.md"));
        }
        if config.local.attach.contains_key(name) {
            return refuse(format!("`local.attach` also has {name}: keep one of them"));
        }
        match source {
            RealSource::Image(_) if name == ALL => {
                return refuse("`all` takes a folder, whose path starts with / or ./, and no image".into());
            }
            RealSource::Image(image) => crate::cache::image::check_reference(image)
                .or_else(|error| refuse(format!("{error:#}. A folder's path starts with / or ./")))?,
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(local: &str) -> Config {
        Config::parse(&format!("local: {local}")).unwrap()
    }

    #[test]
    fn a_component_of_its_own_or_an_attachment_beats_all() {
        let config = config("{real: {all: /none, cdi: release}, attach: {metal3: {processes: []}}}");
        let sources: Vec<_> =
            selected(&config).iter().map(|(preset, source)| format!("{}={source}", preset.component)).collect();
        assert_eq!(
            sources,
            ["kubevirt=/none", "cdi=release", "assisted=/none", "capi-agent=/none", "hypershift=/none"]
        );
    }

    #[test]
    fn a_mistake_has_its_cause() {
        for (local, words) in [
            ("{real: {kubevrt: }}", "did you mean kubevirt?"),
            ("{real: {olm: }}", "docs/real-programs.md"),
            ("{real: {all: bin}}", "`all` takes a folder"),
            ("{real: {cdi: My Folder}}", "A folder's path starts with"),
            ("{real: {cdi: }, attach: {cdi: {processes: []}}}", "keep one of them"),
        ] {
            let error = check(&config(local)).unwrap_err().0;
            assert!(error.contains(words), "{error}");
        }
    }
}
