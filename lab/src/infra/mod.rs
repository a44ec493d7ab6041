//! The processes, clients and networks that a lab is made of.

pub(crate) mod cached_client;
pub(crate) mod control_plane;
pub(crate) mod guest_network;
pub(crate) mod link;
pub(crate) mod network;
pub(crate) mod qemu;
pub(crate) mod sandbox;
