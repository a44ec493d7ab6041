//! The commands that use every layer below.

pub mod doctor;
pub(crate) mod error;
pub(crate) mod evidence;
pub mod images;
pub mod matrix;
mod patch_targets;
pub mod render;
pub mod runner;
pub mod scenario_file;
