//! A local cluster for bootproof: a real control plane, real QEMU guests and models of the operators.
//!
//! The harness gets a kubeconfig and ordinary settings from [`Local`], and nothing else. Each model runs as the pod of
//! its operator's Deployment on the lab's one Node, so it acts only once that operator is installed.

mod attach;
mod boot;
mod cache;
mod infra;
mod models;
mod node;
mod options;
mod rack;
mod real;
mod runtime;
mod stand_ins;

pub use self::boot::provider::Local;
pub use self::boot::supervisor::supervise_if_asked;
pub use self::boot::with_models::WithModels;
pub use self::cache::assets;
pub use self::options::fault::Fault;
pub use self::real::{PresetNeeds, presets};

/// Property tests take the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
