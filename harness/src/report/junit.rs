//! `junit.xml`.

mod sippy;

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::{Case, Objection, Summary};
use crate::config::FlakeFormat;
use crate::redact::Redactor;
use crate::timeline::CaseKind;
use crate::util::duration::brief_seconds;
use crate::{CaseResult, Failure};

pub(crate) const FILE: &str = "junit.xml";

/// Renders one JUnit file for all `runs`. Each run has a label, which is empty for a run that stands alone.
pub(crate) fn render(runs: &[(&str, &Summary)], redactor: &Redactor) -> io::Result<String> {
    let mut report = Report::new(product(runs.iter().any(|(_, summary)| !summary.models().is_empty())));
    report.set_time(duration(runs.iter().map(|(_, summary)| summary.seconds).sum()));
    for (label, summary) in runs {
        let writer = Writer { label, summary, redactor };
        if let Some(name) = &summary.info.junit_suite {
            report.add_test_suite(sippy::suite(&writer, name));
            continue;
        }
        let suites = [CaseKind::Setup, CaseKind::Scenario, CaseKind::Cleanup].map(|kind| writer.suite(kind));
        report.add_test_suites(suites.into_iter().chain([writer.objections()]).filter(|suite| suite.tests > 0));
    }
    report.to_string().map_err(io::Error::other)
}

/// The prefix of JUnit's names. It marks a run on models, since some JUnit viewers show no properties.
fn product(has_models: bool) -> &'static str {
    if has_models { "bootproof-on-models" } else { "bootproof" }
}

struct Writer<'a> {
    label: &'a str,
    summary: &'a Summary,
    redactor: &'a Redactor,
}

impl Writer<'_> {
    /// A suite for one part of the run with no case yet, and the class name of its cases.
    fn empty_suite(&self, part: &str) -> (TestSuite, String) {
        let name = format!("{}.{part}", product(self.summary.is_rehearsal()));
        (self.suite_named(&self.labelled(&name)), name)
    }

    /// A suite with the run's properties and no case.
    fn suite_named(&self, name: &str) -> TestSuite {
        let summary = self.summary;
        let mut suite = TestSuite::new(self.clean(name));
        let run = [
            ("verdict".to_owned(), summary.verdict().to_string()),
            ("cluster".to_owned(), summary.info.cluster.clone()),
        ];
        let components = summary
            .components
            .iter()
            .map(|one| (format!("component.{}", one.name), format!("{} {}", one.source, one.version)));
        let gaps =
            summary.gaps.iter().map(|gap| (format!("gap.{}.{}", gap.component, gap.name), gap.description.clone()));
        let programs = summary.programs.iter().flat_map(|(component, real)| {
            let programs = real.programs.iter().map(move |program| {
                (format!("program.{component}.{}", program.name), format!("{} {}", program.version, program.digest))
            });
            programs.chain(
                (!real.stand_ins.is_empty()).then(|| (format!("stand-ins.{component}"), real.stand_ins.join(", "))),
            )
        });
        let release = summary.observed.hosted_release.clone().map(|release| ("hosted-release".to_owned(), release));
        let required = summary.required.map(|required| ("required".to_owned(), required.to_string()));
        for (name, value) in
            run.into_iter().chain(required).chain(components).chain(programs).chain(gaps).chain(release)
        {
            suite.add_property((name, self.clean(&value)));
        }
        suite
    }

    fn objections(&self) -> TestSuite {
        let (mut suite, name) = self.empty_suite("run");
        suite.set_time(Duration::ZERO);
        let objections = self.summary.decision().objections;
        suite.add_test_cases(objections.iter().map(|objection| self.objection_case(objection, &name)));
        suite
    }

    fn objection_case(&self, objection: &Objection, classname: &str) -> TestCase {
        let (mut status, message) =
            (TestCaseStatus::non_success(severity(objection.result)), self.clean(&objection.message));
        status.set_message(message.replace('\n', "; ")).set_description(message);
        let mut test = TestCase::new(self.labelled(&objection.name), status);
        test.set_classname(classname).set_time(Duration::ZERO);
        test
    }

    fn suite(&self, kind: CaseKind) -> TestSuite {
        let (summary, (mut suite, name)) = (self.summary, self.empty_suite(&kind.to_string()));
        suite.set_time(duration(summary.cases_of(kind).map(|case| case.seconds).sum()));
        for case in summary.cases_of(kind) {
            let as_pair = case.is_flaky() && summary.info.flakes == FlakeFormat::Prow;
            let tries = case.earlier.iter().filter(|_| as_pair).chain([case]);
            suite.add_test_cases(tries.map(|attempt| self.test_case(attempt, &name)));
        }
        suite
    }

    fn test_case(&self, case: &Case, classname: &str) -> TestCase {
        let is_excused = case.is_excused();
        let mut status = match case.result() {
            CaseResult::Passed => TestCaseStatus::success(),
            result if case.is_red() => TestCaseStatus::non_success(severity(result)),
            _ => TestCaseStatus::skipped(),
        };
        if let Some(failure) = &case.failure {
            // Jenkins shows the message and GitLab the body, so each carries the cause.
            let message = case.remark().filter(|_| is_excused).unwrap_or_else(|| message(failure));
            status.set_message(self.clean(&message)).set_description(self.clean(&case.explanation));
            if let Some(diagnosis) = &case.diagnosis {
                status.set_type(diagnosis.id);
            }
        }
        if self.summary.info.flakes == FlakeFormat::Jenkins && self.summary.info.junit_suite.is_none() {
            status.add_reruns(case.earlier.iter().map(|attempt| self.rerun(attempt)));
        }
        let steps = case.steps.iter().map(|step| {
            let (used, limit) = (brief_seconds(step.seconds), brief_seconds(step.budget_seconds));
            format!(
                "{} {} ({used} of {limit}, budget {})",
                if step.passed { "ok    " } else { "not ok" },
                step.name,
                step.budget
            )
        });
        let earlier =
            (1..).zip(&case.earlier).map(|(number, attempt)| format!("try {number}: {}", attempt.explanation));
        let output: String = case.remark().into_iter().chain(earlier).chain(steps).map(|line| line + "\n").collect();
        let mut test = TestCase::new(self.labelled(&case.name), status);
        test.set_classname(classname).set_time(duration(case.seconds)).set_system_out(self.clean(&output));
        test
    }

    fn rerun(&self, attempt: &Case) -> TestRerun {
        let mut rerun = TestRerun::new(severity(attempt.result()));
        rerun.set_time(duration(attempt.seconds)).set_stack_trace(self.clean(&attempt.explanation));
        rerun.set_message(self.clean(&attempt.failure.as_ref().map(message).unwrap_or_default()));
        rerun.set_type(attempt.diagnosis.as_ref().map_or("error", |found| found.id));
        rerun
    }

    /// Adds the run's label to a name, since GitLab keeps only the first of several cases with one name.
    fn labelled(&self, name: &str) -> String {
        self.clean(&if self.label.is_empty() { name.to_owned() } else { format!("{name} [{}]", self.label) })
    }

    /// Masks secrets, and replaces U+FFFE and U+FFFF. XML forbids both, and quick-junit removes only escapes and
    /// controls.
    fn clean(&self, text: &str) -> String {
        self.redactor.apply(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
    }
}

fn severity(result: CaseResult) -> NonSuccessKind {
    if result == CaseResult::Failed { NonSuccessKind::Failure } else { NonSuccessKind::Error }
}

fn message(failure: &Failure) -> String {
    match (failure.result, &failure.saw) {
        (CaseResult::NotRun, _) => format!("not run: {}", failure.summary),
        (_, Some(saw)) => format!("{}; saw: {saw}", failure.summary),
        (_, None) => failure.summary.clone(),
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
