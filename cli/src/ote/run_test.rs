//! The extension's `run-test`: one run of the named scenarios, and a result for each.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::time::Duration;

use bootproof_harness::config::{ConfigError, Span};
use bootproof_harness::files::read_text_from;
use bootproof_harness::redact::mask;
use bootproof_harness::report::{Case, Summary, Verdict};
use bootproof_harness::runner::Exit;
use bootproof_harness::timeline::CaseKind;
use bootproof_harness::{CaseResult, Error};
use clap::Args;
use serde_json::{Value, json};

use super::Output;
use super::target::{REAL, Target};
use crate::options::{ClusterOptions, path_in};
use crate::runtime::block_on;

const NAMES_LIMIT: u64 = 1 << 20;

#[derive(Args)]
pub(super) struct Options {
    /// A test's name, as `list` prints it [default: a name on each line of standard input]
    name: Option<String>,
    /// A test's name; give it again for more
    #[arg(short, long, value_name = "NAME")]
    names: Vec<String>,
    /// How many tests may run at once [default: 4]
    #[arg(short = 'c', long, value_name = "N")]
    max_concurrency: Option<NonZeroUsize>,
    /// Stop, report and clean up after this long, such as 90m
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| Span::try_from(text.to_owned()))]
    timeout: Option<Span>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub(super) cluster: ClusterOptions,
}

pub(super) fn run(options: &Options, mut target: Target) -> Result<Exit, Error> {
    let tests = test_names(options)?;
    let scenarios = tests.iter().map(|test| target.scenario_of(test)).collect::<Result<Vec<_>, _>>()?;
    let config = &mut target.config;
    config.scenarios = scenarios.iter().map(ToString::to_string).collect();
    config.jobs = options.max_concurrency.or(config.jobs);
    config.deadline = options.timeout.or(config.deadline);
    // openshift-tests chooses and splits the tests, and writes the JUnit that Sippy reads.
    (config.suite, config.shard, config.junit_suite) = (None, None, None);
    config.require = config.require.min(Some(Verdict::Partial));
    // Every test is a process with the same variables, so each run makes a folder of its own.
    let shared = config.out.take();
    if let Some(parent) = path_in("EXTENSION_ARTIFACT_DIR").or(shared) {
        config.reports = parent;
    }

    let runner = target.runner()?;
    let timeline = runner.timeline();
    let exit = block_on(runner.run())?;
    let summary = Summary::of(&timeline.history());
    let result = |(test, scenario): (&String, &&str)| {
        let case = summary.cases_of(CaseKind::Scenario).find(|case| case.name == *scenario)?;
        Some(result(test, case, &summary, exit))
    };
    let results: Vec<_> = tests.iter().zip(&scenarios).filter_map(result).collect();
    options.output.print(&results);
    let has_failed = results.iter().any(|result| result["result"] == "failed");
    Ok(if exit == Exit::Passed && has_failed { Exit::Environment } else { exit })
}

/// The names that were asked for, each once. openshift-tests fails a result that it gets twice.
fn test_names(options: &Options) -> Result<Vec<String>, ConfigError> {
    let mut given: Vec<_> = options.names.iter().chain(&options.name).cloned().collect();
    if given.is_empty() && !std::io::stdin().is_terminal() {
        let text = read_text_from(std::io::stdin(), "standard input", NAMES_LIMIT).map_err(ConfigError)?;
        given.extend(text.lines().map(str::to_owned));
    }
    let mut seen = std::collections::HashSet::new();
    let names = given.iter().map(|name| name.trim()).filter(|name| !name.is_empty() && seen.insert(*name));
    let names: Vec<_> = names.map(str::to_owned).collect();
    if names.is_empty() {
        return Err(ConfigError("no test is named: give `-n NAME`, with a name from `bootproof ote list`".into()));
    }
    Ok(names)
}

fn result(test: &str, case: &Case, summary: &Summary, exit: Exit) -> Value {
    let seconds = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let time = |at| (summary.info.started + seconds(at)).strftime("%Y-%m-%d %H:%M:%S%.6f UTC").to_string();
    let steps =
        case.steps.iter().map(|step| format!("{} {}", if step.passed { "ok    " } else { "not ok" }, step.name));
    let output = steps.chain(summary.closing_lines()).chain([format!("reports: {}", summary.info.out)]);
    let mut result = json!({
        "name": test,
        "lifecycle": "blocking",
        "duration": seconds(case.seconds).as_millis() as u64,
        "startTime": time(case.started),
        "endTime": time(case.started + case.seconds),
        "result": "passed",
        "output": mask(&output.collect::<Vec<_>>().join("\n")),
    });
    if let Some(error) = failure(test, case, summary, exit) {
        (result["result"], result["error"]) = ("failed".into(), mask(&error).into());
    } else if case.result() != CaseResult::Passed {
        let reason = mask(&case.remark().unwrap_or_else(|| case.explanation.clone()));
        (result["result"], result["details"]) = ("skipped".into(), json!([{"name": "reason", "value": reason}]));
    }
    result
}

/// Why the test has failed, if it has. The protocol has no result for an error, so the text says whose fault it is.
fn failure(test: &str, case: &Case, summary: &Summary, exit: Exit) -> Option<String> {
    if test.starts_with(REAL) && summary.is_rehearsal() {
        return Some(format!(
            "environment error: this run was a rehearsal, so it has no result for a real test's name: \
             use a cluster with the real operators, or give `-n {}`",
            case.name
        ));
    }
    let is_red = |case: &&Case| case.went_wrong() && !case.is_excused();
    // A run can also be red for its set-up, its clean-up or an objection, and some test must then show that.
    let is_red_elsewhere = exit != Exit::Passed && !summary.cases_of(CaseKind::Scenario).any(|case| is_red(&case));
    let (is_product, reasons) = match case.result() {
        _ if is_red(&case) => (case.result() == CaseResult::Failed, vec![case.explanation.clone()]),
        result if result == CaseResult::NotRun || is_red_elsewhere => {
            let own = (result == CaseResult::NotRun).then(|| case.explanation.clone());
            let others = summary.cases.iter().filter(is_red).map(|case| case.explanation.clone());
            let objections = summary.decision().objections.into_iter().map(|objection| objection.message);
            (exit == Exit::Failed, own.into_iter().chain(others).chain(objections).collect())
        }
        _ => return None,
    };
    Some(format!("{}{}", if is_product { "" } else { "environment error: " }, reasons.join("\n")))
}
