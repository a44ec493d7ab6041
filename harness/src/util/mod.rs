//! Plumbing that knows nothing of Kubernetes.

pub(crate) mod duration;
pub mod files;
pub mod image;
pub(crate) mod program;
pub mod redact;
pub(crate) mod renamed;
pub(crate) mod yaml;
