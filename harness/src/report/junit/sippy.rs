//! The form of `junit.xml` that Sippy reads correctly, which `junitSuite` turns on.
//!
//! Sippy takes `<error>` for a pass, drops a skipped case, and tells tests apart only by their suite and their name.
//! It also joins all the files of a job, and takes a failure and a pass of one test for a flake.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Writer, product};
use crate::CaseResult;
use crate::report::summary::is_unbooted_lab;
use crate::report::{Case, Summary};
use crate::timeline::CaseKind;

/// One suite of that `name`, with every case of the run and a test of the environment.
pub(super) fn suite(writer: &Writer, name: &str) -> TestSuite {
    let summary = writer.summary;
    let mut suite = writer.suite_named(name);
    suite.set_time(Duration::try_from_secs_f64(summary.seconds).unwrap_or_default());
    let class = |part: &str| format!("{}.{part}", product(is_rehearsal(summary)));
    // Sippy ignores the class name, so that goes into the test's name too.
    let mut add = |mut test: TestCase, suffix: &str| {
        test.name = format!("{}: {}{suffix}", test.classname.as_deref().unwrap_or_default(), test.name.as_str()).into();
        suite.add_test_case(test);
    };
    let command = command_suffix(writer);
    for case in &summary.cases {
        let failed_tries = case.earlier.iter().filter(|one| case.is_flaky() && one.result() == CaseResult::Failed);
        for attempt in failed_tries.chain([case]) {
            let mut test = writer.test_case(attempt, &class(&case.kind.to_string()));
            if attempt.result() == CaseResult::Error {
                test.status = TestCaseStatus::skipped();
                test.status.set_message("the environment broke, so the product was not judged");
            }
            add(test, if case.kind == CaseKind::Scenario { "" } else { &command });
        }
    }
    for objection in summary.decision().objections.iter().filter(|one| one.result == CaseResult::Failed) {
        add(writer.objection_case(objection, &class("run")), &command);
    }
    for status in environment_statuses(writer) {
        let mut test = TestCase::new(writer.labelled("the environment works"), status);
        test.set_classname(class("environment")).set_time(Duration::ZERO);
        add(test, &command);
    }
    suite
}

/// A failure with every error of the environment, or a pass. If retries got past all the errors, there are both.
fn environment_statuses(writer: &Writer) -> Vec<TestCaseStatus> {
    let summary = writer.summary;
    let is_error = |case: &&Case| case.result() == CaseResult::Error;
    let objections = summary.decision().objections.into_iter().filter(|one| one.result == CaseResult::Error);
    let lasting = summary.cases.iter().filter(is_error).map(|case| case.explanation.clone());
    let lasting: Vec<_> = lasting.chain(objections.map(|objection| objection.message)).collect();
    let retried = summary.cases.iter().flat_map(|case| &case.earlier).filter(is_error);
    let errors: Vec<_> =
        lasting.iter().chain(retried.map(|attempt| &attempt.explanation)).map(String::as_str).collect();

    let failure = errors.first().map(|first| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(writer.clean(first.lines().next().unwrap_or_default()));
        status.set_description(writer.clean(&errors.join("\n\n")));
        status
    });
    failure.into_iter().chain(lasting.is_empty().then(TestCaseStatus::success)).collect()
}

/// The suffix for tests that each command of a job has. Without it, a pass in `up` or in another shard would turn a
/// failure into a flake.
fn command_suffix(writer: &Writer) -> String {
    let info = &writer.summary.info;
    match info.shard {
        _ if writer.label.is_empty() && !info.scenarios.iter().any(|planned| planned.selected) => " (up)".into(),
        Some(shard) => format!(" (shard {shard})"),
        None => String::new(),
    }
}

fn is_rehearsal(summary: &Summary) -> bool {
    summary.is_rehearsal() || is_unbooted_lab(&summary.info.cluster, summary.components.len())
}

#[cfg(test)]
mod tests {
    use crate::Failure;
    use crate::redact::Redactor;
    use crate::report::tests::{case, run, summary};
    use crate::report::{Summary, junit};
    use crate::timeline::{CaseKind, Event, Source};

    /// Each test as `status name`, with the status that Sippy gives to each element.
    fn read(mut summary: Summary) -> Vec<String> {
        summary.info.junit_suite = Some("lp-interop--x".into());
        let xml = junit::render(&[("", &summary)], &Redactor::default()).unwrap();
        let document = roxmltree::Document::parse(&xml).unwrap();
        let describe = |test: roxmltree::Node| {
            assert_eq!(test.parent().unwrap().attribute("name"), Some("lp-interop--x"));
            let has = |tag: &&str| test.children().any(|child| child.has_tag_name(*tag));
            format!(
                "{} {}",
                ["skipped", "failure"].into_iter().find(has).unwrap_or("pass"),
                test.attribute("name").unwrap()
            )
        };
        document.descendants().filter(|node| node.has_tag_name("testcase")).map(describe).collect()
    }

    fn tries(source: Source, failures: &[Option<Failure>]) -> Summary {
        let timeline = run(&["iso-boot"], source);
        failures.iter().for_each(|failure| case(&timeline, "iso-boot", CaseKind::Scenario, failure.clone()));
        summary(&timeline)
    }

    #[test]
    fn an_error_fails_the_environments_test_and_is_no_result_of_the_products() {
        let (failed, error) = (Some(Failure::failed("no")), Some(Failure::error("no")));
        for (failures, product, environment) in [
            (vec![None], "pass", "pass"),
            (vec![failed.clone()], "failure", "pass"),
            (vec![error.clone()], "skipped", "failure"),
            (vec![failed, None], "failure pass", "pass"),
            (vec![error, None], "pass", "failure pass"),
        ] {
            let product = product.split(' ').map(|status| format!("{status} bootproof.scenario: iso-boot"));
            let environment =
                environment.split(' ').map(|status| format!("{status} bootproof.environment: the environment works"));
            assert_eq!(read(tries(Source::Real, &failures)), product.chain(environment).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_killed_run_is_the_environments_failure_and_a_leftover_is_the_products() {
        let killed = Summary { is_unfinished: true, ..tries(Source::Real, &[None]) };
        assert_eq!(read(killed)[1..], ["failure bootproof.environment: the environment works"]);
        let timeline = run(&["iso-boot"], Source::Real);
        case(&timeline, "iso-boot", CaseKind::Scenario, None);
        timeline.record(Event::Leftover { what: "Namespace x".into() });
        assert_eq!(read(summary(&timeline))[1], "failure bootproof.run: nothing is left behind");
    }

    #[test]
    fn a_rehearsal_shares_no_name_with_a_real_run_even_if_its_lab_did_not_boot() {
        let mut unbooted = tries(Source::Real, &[]);
        (unbooted.info.cluster, unbooted.components) = ("local".into(), Vec::new());
        let tests = [read(tries(Source::Model, &[None])), read(unbooted)].concat();
        assert!(tests.len() == 4 && tests.iter().all(|test| test.contains(" bootproof-on-models.")), "{tests:?}");
    }

    #[test]
    fn up_and_each_shard_have_an_environment_test_of_their_own() {
        assert_eq!(read(summary(&run(&[], Source::Real))), ["pass bootproof.environment: the environment works (up)"]);
        let mut shard = tries(Source::Real, &[None]);
        shard.info.shard = "1/2".parse().ok();
        assert_eq!(
            read(shard),
            ["pass bootproof.scenario: iso-boot", "pass bootproof.environment: the environment works (shard 1/2)"]
        );
    }
}
