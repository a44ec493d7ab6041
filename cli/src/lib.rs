//! End-to-end conformance harness for HyperShift's Agent platform on KubeVirt.
//!
//! This crate only wires the harness, the scenarios and the lab together. Another crate calls [`main`] or
//! [`test_main`] with scenarios of its own, and gets the same command line, reports and lab.

mod attest;
mod commands;
mod console;
mod diagnose;
mod history;
mod images;
#[cfg(all(feature = "lab", target_os = "linux"))]
mod lab;
#[cfg(not(all(feature = "lab", target_os = "linux")))]
#[path = "no_lab.rs"]
mod lab;
mod libtest;
mod lint;
mod options;
mod ote;
mod results;
mod runtime;
mod sweep;
mod terminal;

use std::process::ExitCode;

pub use bootproof_fixtures as fixtures;
pub use bootproof_harness as harness;
use bootproof_harness::runner::Exit;
use bootproof_harness::{Error, Scenario};

/// The `bootproof` command, with `extra` scenarios beside the built-in ones. It must be all that `main` does.
pub fn main(extra: &[Scenario]) -> ExitCode {
    enter(extra, if ote::is_program_name() { ote::run_as_program } else { commands::run })
}

/// Like [`main`], for a test target with `harness = false`. Takes libtest's options and those of `bootproof run`.
pub fn test_main(extra: &[Scenario]) -> ExitCode {
    enter(extra, libtest::run)
}

fn enter(extra: &[Scenario], run: fn(&[Scenario]) -> Result<Exit, Error>) -> ExitCode {
    let filter =
        tracing_subscriber::EnvFilter::try_from_env("BOOTPROOF_LOG").unwrap_or_else(|_| "bootproof=warn".into());
    // The subscriber would report a closed stderr on stderr, and panic.
    let subscriber = tracing_subscriber::fmt().log_internal_errors(false).with_env_filter(filter);
    let _ = subscriber.with_writer(|| terminal::MaskedStderr).try_init();
    terminal::mask_panics();
    if let Some(code) = lab::supervise_if_asked() {
        return code;
    }
    let mut catalog = [bootproof_suites::SCENARIOS, extra].concat();
    catalog.sort_by_key(|scenario| scenario.is_last);
    let exit = run(&catalog).unwrap_or_else(|error| {
        terminal::complain(&format!("error: {error}"));
        error.exit()
    });
    exit.into()
}
