//! bootproof's own code for the parts of a real component that cannot run as a plain process.

pub(crate) mod discovery;
pub(crate) mod dispatch;
pub(crate) mod importer;
pub(crate) mod launcher;
pub(crate) mod release_registry;
pub(crate) mod virt_handler;
pub(crate) mod virt_operator;
