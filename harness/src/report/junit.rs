//! `junit.xml`.

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Case, Summary};
use crate::budget::brief_seconds;
use crate::timeline::CaseKind;
use crate::{CaseResult, Failure};

pub(super) fn render(summary: &Summary) -> io::Result<String> {
    // Some readers show no properties, so a run on models says so in every name.
    let product = if summary.models().is_empty() { "bootproof" } else { "bootproof-on-models" };
    let mut report = Report::new(product);
    report.set_time(duration(summary.seconds));
    for kind in [CaseKind::Setup, CaseKind::Scenario, CaseKind::Cleanup] {
        let name = format!("{product}.{kind}");
        let mut suite = TestSuite::new(&name);
        suite.add_property(("verdict".to_owned(), summary.verdict().to_string()));
        suite.add_property(("cluster", summary.info.cluster.as_str()));
        for component in &summary.components {
            suite.add_property((
                format!("component.{}", component.name),
                legal(&format!("{} {}", component.source, component.version)),
            ));
        }
        for gap in &summary.gaps {
            suite.add_property((format!("gap.{}.{}", gap.component, gap.name), legal(&gap.description)));
        }
        suite.set_time(duration(summary.cases_of(kind).map(|case| case.seconds).sum()));
        suite.add_test_cases(summary.cases_of(kind).map(|case| test_case(case, &name)));
        if suite.tests > 0 {
            report.add_test_suite(suite);
        }
    }
    report.to_string().map_err(io::Error::other)
}

fn test_case(case: &Case, classname: &str) -> TestCase {
    let mut status = match case.result() {
        CaseResult::Passed => TestCaseStatus::success(),
        CaseResult::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        CaseResult::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        CaseResult::Skipped | CaseResult::NotRun => TestCaseStatus::skipped(),
    };
    if let Some(failure) = &case.failure {
        // Jenkins shows the message and GitLab the body, so each carries the cause.
        status.set_message(legal(&message(failure))).set_description(legal(&case.explanation));
        if let Some(diagnosis) = &case.diagnosis {
            status.set_type(diagnosis.id);
        }
    }
    let steps = case.steps.iter().map(|step| {
        let (used, limit) = (brief_seconds(step.seconds), brief_seconds(step.budget_seconds));
        format!(
            "{} {} ({used} of {limit}, budget {})\n",
            if step.passed { "ok    " } else { "not ok" },
            step.name,
            step.budget
        )
    });
    let mut test = TestCase::new(legal(&case.name), status);
    test.set_classname(classname).set_time(duration(case.seconds)).set_system_out(legal(&steps.collect::<String>()));
    test
}

fn message(failure: &Failure) -> String {
    match (failure.result, &failure.saw) {
        (CaseResult::NotRun, _) => format!("not run: {}", failure.summary),
        (_, Some(saw)) => format!("{}; saw: {saw}", failure.summary),
        (_, None) => failure.summary.clone(),
    }
}

/// quick-junit removes escapes and control characters, but not these two, which XML forbids as well.
fn legal(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
