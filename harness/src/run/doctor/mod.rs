//! Checks, in seconds, what would otherwise fail an hour into a run.

mod capacity;
mod cluster;
mod dns;
mod load_balancer;
pub(crate) mod static_pool;
mod storage;
pub(crate) mod verdict;

pub(crate) use self::cluster::{examine, programs};
use crate::cluster::gibibytes;
pub use crate::cluster::{Demand, machine};
pub use crate::types::{Finding, Level};
use crate::{Failure, Outcome, Scenario};

impl Demand {
    pub(crate) fn of(scenarios: &[Scenario], config: &crate::config::Config) -> Self {
        let host_sets = crate::scenario::Turns::of(scenarios, config.allowed_host_sets()).sets.len();
        Self::new(&Vec::from_iter(scenarios.iter().map(|scenario| (scenario.suite, scenario.needs))), host_sets, config)
    }
}

/// Turns the errors of the checks under `ignoreChecks` into warnings. An estimate must not bar a cluster that works.
pub(crate) fn with_ignored(findings: Vec<Finding>, config: &crate::config::Config) -> Vec<Finding> {
    let is_ignored =
        |finding: &Finding| config.ignore_checks.iter().any(|name| name.trim().eq_ignore_ascii_case(&finding.subject));
    findings
        .into_iter()
        .map(|finding| if is_ignored(&finding) { finding.at_most_a_warning() } else { finding })
        .collect()
}

/// Logs the warnings among `findings`, and fails if there is any error.
pub(crate) fn stop_on_errors(findings: &[Finding]) -> Outcome {
    let at = |level| findings.iter().filter(move |finding| finding.level == level).map(ToString::to_string);
    at(Level::Warning).for_each(|warning| tracing::warn!("{warning}"));
    let errors: Vec<_> = at(Level::Error).collect();
    let cause = findings.iter().filter(|finding| finding.level == Level::Error).find_map(|finding| finding.cause);
    if errors.is_empty() { Ok(()) } else { Err(Failure::error(errors.join("\n")).because(cause)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ignored_check_lets_a_run_go_on() {
        let config = crate::config::Config::parse("ignoreChecks: [kvm]").unwrap();
        let goes_on = |subject| stop_on_errors(&with_ignored(vec![Finding::error(subject, "no", "")], &config)).is_ok();
        assert_eq!([goes_on("KVM"), goes_on("capacity")], [true, false]);
    }
}
