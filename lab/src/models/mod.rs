//! The models of the operators.
//!
//! Each model has just the behaviour that scenarios observe, and keeps upstream's awkward parts. Delays are shortened
//! and keep their order. Models interact only as the real programs do: through Kubernetes objects, over Redfish, at an
//! ISO's URL, and on the guests' network.

pub(crate) mod assisted;
pub(crate) mod bmc;
pub(crate) mod capi;
pub(crate) mod cdi;
pub(crate) mod edge;
pub(crate) mod hco;
pub(crate) mod hypershift;
pub(crate) mod images;
pub(crate) mod kubevirt;
pub(crate) mod mce;
pub(crate) mod metal3;
pub(crate) mod olm;
pub(crate) mod probe_server;
mod states;
