//! Finds what is wrong in a timeline, a cluster or a folder of manifests.

pub mod diagnosis;
pub mod inspect;
pub mod lint;
