//! Config's `knownFailures`: which failure each entry excuses.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::Case;
use super::signature::Signature;
use crate::CaseResult;
use crate::config::{ConfigError, unknown_name};
use crate::types::{Blame, Cause};

/// An entry, whose key is `SCENARIO/DIAGNOSIS/DETAIL` or the first one or two of those.
struct Entry<'a> {
    key: &'a str,
    scenario: &'a str,
    diagnosis: Option<&'a str>,
    /// A component, or the goal of a step.
    detail: Option<&'a str>,
    reason: &'a str,
}

fn entries(config: &BTreeMap<String, String>) -> impl Iterator<Item = Entry<'_>> {
    config.iter().map(|(key, reason)| {
        let mut parts = key.splitn(3, '/');
        Entry { key, scenario: parts.next().unwrap_or(key), diagnosis: parts.next(), detail: parts.next(), reason }
    })
}

impl Entry<'_> {
    /// The diagnosis in the key. A key that is only a scenario stands for the diagnoses that its reason names.
    fn diagnoses(&self) -> Vec<&str> {
        let words = self.reason.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
        self.diagnosis.map_or_else(|| words.filter(|word| word.parse::<Cause>().is_ok()).collect(), |id| vec![id])
    }

    fn excuses(&self, cause: &Signature) -> bool {
        let diagnoses = self.diagnoses();
        (diagnoses.is_empty() || diagnoses.contains(&cause.id)) && self.detail.is_none_or(|detail| cause.has(detail))
    }
}

/// Refuses an entry that could never excuse anything, or a diagnosis entry beside one for the whole scenario.
pub(crate) fn check(config: &BTreeMap<String, String>, scenarios: &[&str]) -> Result<(), ConfigError> {
    for Entry { key, scenario, diagnosis, .. } in entries(config) {
        if !scenarios.contains(&scenario) {
            return Err(unknown_name("scenario", scenario, scenarios, "bootproof list"));
        }
        let Some(id) = diagnosis else { continue };
        let ids: Vec<_> = Cause::VARIANTS.iter().map(|cause| cause.id()).collect();
        let cause: Cause = id.parse().map_err(|_| unknown_name("diagnosis", id, &ids, "docs/diagnoses.md"))?;
        if cause.blame() == Blame::Environment {
            return Err(ConfigError(format!(
                "`knownFailures` has {key}, but {id} is an error of the environment, which is never excused: \
                 remove the entry"
            )));
        }
        if config.contains_key(scenario) {
            return Err(ConfigError(format!(
                "`knownFailures` has both {scenario} and {key}: give each entry of the scenario its diagnosis"
            )));
        }
    }
    Ok(())
}

/// Gives a case that has ended the reason of the entry that covers it, or else says why no entry does.
pub(super) fn apply(config: &BTreeMap<String, String>, case: &mut Case) {
    let own: Vec<_> = entries(config).filter(|entry| entry.scenario == case.name).collect();
    let Some(first) = own.first() else { return };
    if case.result() != CaseResult::Failed {
        case.known_failure = Some(first.reason.into());
        return;
    }
    let Some(cause) = Signature::of(case) else { return };
    let entry = own.iter().find(|entry| entry.excuses(&cause));
    let caveat = match entry {
        Some(entry) if entry.diagnoses().is_empty() => {
            let step = cause.step.map(|step| format!("/{step}")).unwrap_or_default();
            Some(format!(
                "the entry names no diagnosis, so it hides any other defect too: change its key to `{}/{}{step}`",
                case.name, cause.id
            ))
        }
        Some(_) => None,
        None => {
            let known = own.iter().map(|entry| match entry.key.split_once('/') {
                Some((_, cause)) => cause.to_owned(),
                None => entry.diagnoses().join(", "),
            });
            Some(format!(
                "not excused: its known failure is {}, and this is {cause}",
                known.collect::<Vec<_>>().join(", ")
            ))
        }
    };
    (case.known_failure, case.caveat) = (entry.map(|entry| entry.reason.into()), caveat);
}
