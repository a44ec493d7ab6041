//! Timed assertions, installers and reports for HyperShift's Agent platform on KubeVirt.
//!
//! A [`Scenario`] is a record and an async body. The body acts through a [`Context`], and waits on the run's
//! [`timeline`] with the predicates in [`assert`](mod@assert). The [`runner`] does the rest.

mod analysis;
pub mod assert;
pub mod cluster;
pub mod config;
pub mod fleet;
pub mod install;
mod k8s;
pub mod redfish;
pub mod report;
mod run;
pub mod scenario;
pub mod timeline;
mod types;
mod util;
pub mod vm;

pub use self::analysis::{diagnosis, inspect, lint};
use self::assert::trace;
pub use self::config::{manifest, names};
use self::fleet::pull_secret;
pub use self::fleet::removal;
use self::k8s::kubeconfig;
pub use self::k8s::{api, client, download, trust};
pub use self::report::{attest, compare, history, out};
pub use self::run::error::Error;
use self::run::evidence;
pub use self::run::{doctor, images, matrix, render, runner, scenario_file};
pub use self::scenario::{Context, Scenario};
pub use self::types::budget::{self, Budget};
pub use self::types::{CaseResult, Component, Failure, Need, Outcome, Suite};
pub use self::util::{files, image, redact};
use self::util::{program, yaml};
pub use self::vm::{bmc, bmc_gaps};

/// Property tests take the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
