//! Chooses the scenarios of a run.

use super::Scenario;
use crate::config::{Config, ConfigError, unknown_name};
use crate::types::Suites;

/// The scenarios that config asks for, in the catalog's order. With no choice made, they are those of
/// the scenario files, or else the core suite.
pub fn select(catalog: &[Scenario], config: &Config) -> Result<Vec<Scenario>, ConfigError> {
    let names: Vec<_> = catalog.iter().map(|scenario| scenario.name).collect();
    if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
        return Err(ConfigError(format!("two scenarios are named {name}: rename one")));
    }
    crate::report::known_failures::check(&config.known_failures, &names)?;
    if let Some(unknown) = config.scenarios.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(unknown_name("scenario", unknown, &names, "bootproof list"));
    }
    let has_choice = config.suite.is_some() || !config.scenarios.is_empty();
    let suites = config.suite.or((!has_choice && config.file_scenarios.is_empty()).then_some(Suites::Core));
    let is_selected = |scenario: &&Scenario| {
        suites.is_some_and(|suites| suites.includes(scenario.suite))
            || config.scenarios.iter().any(|name| name == scenario.name)
            || (!has_choice && config.file_scenarios.iter().any(|file| *file.name == *scenario.name))
    };
    let selected: Vec<_> = catalog.iter().filter(is_selected).copied().collect();
    if selected.is_empty() {
        return Err(ConfigError("that suite has no scenarios: `bootproof list` shows each with its suite".into()));
    }
    Ok(selected)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Suite;

    fn selected(config: &str) -> Result<Vec<&'static str>, String> {
        let scenario = |name, suite| Scenario::new(name, suite, "", |_| Box::pin(async { Ok(()) }));
        let catalog = [
            scenario("iso-boot", Suite::Core),
            scenario("teardown", Suite::Core),
            scenario("boot-once", Suite::Extended),
        ];
        let selection = select(&catalog, &Config::parse(config).unwrap()).map_err(|error| error.0)?;
        Ok(selection.iter().map(|scenario| scenario.name).collect())
    }

    #[test]
    fn names_and_suites_add_up_in_the_catalogs_order() {
        assert_eq!(selected("").unwrap(), ["iso-boot", "teardown"]);
        assert_eq!(selected("scenarios: [teardown, iso-boot, teardown]").unwrap(), ["iso-boot", "teardown"]);
        assert_eq!(selected("{suite: extended, scenarios: [teardown]}").unwrap(), ["teardown", "boot-once"]);
        assert_eq!(selected("suite: all").unwrap().len(), 3);
    }

    #[test]
    fn a_misspelt_name_gets_the_nearest() {
        assert!(selected("scenarios: [iso_boot]").unwrap_err().contains("did you mean iso-boot?"));
    }
}
