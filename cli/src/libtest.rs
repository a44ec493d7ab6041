//! The scenarios as libtest tests. A single run executes them all and shows its progress, and each test then reports
//! its scenario's result.

use std::io::Write;
use std::panic::AssertUnwindSafe;

use bootproof_harness::redact::Redactor;
use bootproof_harness::report::Summary;
use bootproof_harness::runner::{Exit, Runner};
use bootproof_harness::scenario::select;
use bootproof_harness::{CaseResult, Error, Scenario};
use clap::{CommandFactory, FromArgMatches, Parser};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::options::{RunOptions, working_folder};
use crate::runtime::{block_on, provider};

/// Runs bootproof's scenarios.
#[derive(Parser)]
#[command(name = "cargo test --", bin_name = "cargo test --")]
struct Options {
    #[command(flatten)]
    run: RunOptions,
    /// libtest's newer spelling of --nocapture
    #[arg(long, hide = true)]
    no_capture: bool,
    #[command(flatten)]
    libtest: Arguments,
}

pub(crate) fn run(catalog: &[Scenario]) -> Result<Exit, Error> {
    let matches = crate::terminal::matches(Options::command());
    let Options { run: options, mut libtest, .. } =
        Options::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(exit) = options.exit_with_nothing_to_rerun(&matches, &working_folder(true))? {
        return Ok(exit);
    }
    let (mut config, catalog) = options.config_and_catalog(&matches, &working_folder(true), catalog)?;
    config.jobs = config.jobs.or(libtest.test_threads.and_then(std::num::NonZeroUsize::new));

    // A test filter applies to every suite, unless scenarios or a suite were also selected.
    let is_open = config.scenarios.is_empty() && config.suite.is_none() && libtest.filter.is_some();
    let offered = if is_open { catalog.clone() } else { select(&catalog, &config)? };
    let idle = |scenario: &Scenario| Trial::test(scenario.name, || Err("it was not meant to run".into()));
    let is_wanted =
        |scenario: &&Scenario| !libtest.is_filtered_out(&idle(scenario)) && !libtest.is_ignored(&idle(scenario));
    let selected: Vec<_> = offered.iter().filter(is_wanted).copied().collect();
    if libtest.list || selected.is_empty() {
        if let Some(filter) = libtest.filter.as_ref().filter(|_| !libtest.list) {
            let _ = writeln!(
                std::io::stderr(),
                "warning: no scenario matches {filter:?}; `cargo test -- --list` shows them"
            );
        }
        let _ = libtest_mimic::run(&libtest, offered.iter().map(idle).collect());
        return Ok(Exit::Passed);
    }

    // nextest runs each scenario in a process of its own, all with the same variables.
    if let (Some(_), [scenario]) = (std::env::var_os("NEXTEST_RUN_ID"), &selected[..]) {
        config.out = config.out.map(|out| out.join(scenario.name));
    }
    let command = format!("cargo test --{}", options.to_command_line(&config));
    let runner = Runner::new(config, &catalog, selected.clone(), command, provider)?;
    let (timeline, redactor) = (runner.timeline(), runner.redactor());
    let exit = block_on(runner.run())?;
    let summary = Summary::of(&timeline.history());
    let trial = |scenario: &Scenario| {
        let result = result_of(scenario.name, &summary, &redactor);
        Trial::ignorable_test(scenario.name, || result)
    };
    libtest.test_threads = Some(1);
    let mut trials: Vec<_> = offered.iter().map(trial).collect();
    // The set-up, the clean-up and `--require` can fail a run too, and libtest must not then say "ok".
    if exit != Exit::Passed && selected.iter().all(|scenario| result_of(scenario.name, &summary, &redactor).is_ok()) {
        let failures = summary.cases.iter().filter(|case| case.went_wrong()).map(|case| case.explanation.clone());
        let reasons = redactor.apply(&failures.chain(summary.closing_lines()).collect::<Vec<_>>().join("\n"));
        trials =
            selected.iter().map(trial).chain([Trial::test("the run as a whole", || Err(reasons.into()))]).collect();
        (libtest.filter, libtest.skip) = (None, Vec::new());
    }
    // libtest-mimic panics on a closed stdout, which must not change the exit code.
    let _ = std::panic::catch_unwind(AssertUnwindSafe(|| libtest_mimic::run(&libtest, trials)));
    Ok(exit)
}

fn result_of(name: &str, summary: &Summary, redactor: &Redactor) -> Result<Completion, Failed> {
    let Some(case) = summary.cases.iter().rfind(|case| case.name == name) else {
        return Ok(Completion::ignored_with("it is in another shard"));
    };
    match case.result() {
        CaseResult::Passed => Ok(Completion::Completed),
        _ if case.is_excused() => Ok(Completion::ignored_with(case.remark().unwrap_or_default())),
        CaseResult::Skipped => Ok(Completion::ignored_with(redactor.apply(&case.explanation))),
        _ => Err(redactor.apply(&case.explanation).into()),
    }
}
