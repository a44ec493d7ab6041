//! `bootproof ote`: the openshift-tests extension protocol, at its version v1.1.
//!
//! openshift-tests reads standard output and standard error as one stream. So the commands that describe the extension
//! print nothing but their answer, and `run-test` prints its results last.

mod describe;
mod run_test;
mod target;

use std::path::Path;

use bootproof_harness::runner::Exit;
use bootproof_harness::{Error, Scenario};
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, ValueEnum};
use serde_json::{Value, json};

use self::target::Target;
use crate::options::{ClusterOptions, working_folder};
use crate::terminal::print;

/// Under this name the binary is the extension, and takes its commands without `ote`.
const PROGRAM: &str = "bootproof-tests-ext";

/// bootproof's scenarios as an extension of openshift-tests.
#[derive(Parser)]
#[command(name = PROGRAM)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    /// The extension's component; there is only one
    #[arg(long, global = true, value_name = "NAME", value_parser = ["default", describe::SOURCE])]
    component: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Describe the extension and its suites
    Info,
    /// List the tests
    List(describe::ListOptions),
    /// Run tests by name, and print their results
    RunTest(run_test::Options),
    /// List the images that the tests pull
    Images(ClusterOptions),
}

#[derive(Args)]
struct Output {
    /// How to print the answer
    #[arg(short = 'o', long = "output", value_enum, value_name = "FORMAT", default_value_t = Format::Json)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Jsonl,
    Names,
}

impl Output {
    fn print(&self, items: &[Value]) {
        match self.format {
            Format::Json => print(&format!("{:#}", json!(items))),
            Format::Jsonl => items.iter().for_each(|item| print(&item.to_string())),
            Format::Names => items.iter().filter_map(|item| item["name"].as_str()).for_each(print),
        }
    }
}

/// Whether this process was started under the extension's name.
pub(crate) fn is_program_name() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program).file_name().is_some_and(|name| name.to_string_lossy().starts_with(PROGRAM))
}

/// The whole command line of a binary that has the extension's name.
pub(crate) fn run_as_program(catalog: &[Scenario]) -> Result<Exit, Error> {
    let matches = crate::terminal::matches(Options::command());
    run(Options::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()), &matches, catalog)
}

/// Runs one of the extension's commands. `matches` are those from which `options` was made.
pub(crate) fn run(options: Options, matches: &ArgMatches, catalog: &[Scenario]) -> Result<Exit, Error> {
    let (matches, here) = (matches.subcommand().map_or(matches, |(_, matches)| matches), working_folder(false));
    let target = |options: &ClusterOptions| Target::of(options, matches, &here, catalog);
    match options.command {
        Command::Info => print(&format!("{:#}", describe::info())),
        Command::List(options) => describe::list(&options, &target(&options.cluster)?),
        Command::RunTest(options) => return run_test::run(&options, target(&options.cluster)?),
        Command::Images(options) => return describe::images(target(&options)?),
    }
    Ok(Exit::Passed)
}
