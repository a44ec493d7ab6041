//! Boots a lab, and offers it to the harness as a cluster.

mod crds;
mod platform;
pub(crate) mod provider;
mod sequence;
pub(crate) mod supervisor;
pub(crate) mod with_models;
