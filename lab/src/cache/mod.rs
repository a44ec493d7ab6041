//! What the lab downloads once for a machine.

pub mod assets;
pub(crate) mod image;
