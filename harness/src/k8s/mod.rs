//! Kubernetes' objects, and the clients that fetch them.

pub mod api;
pub mod client;
pub mod download;
pub(crate) mod kubeconfig;
pub mod trust;
