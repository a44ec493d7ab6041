//! What every model is written against.

pub(crate) mod controller;
pub(crate) mod crds;
mod lab;
mod log;
mod nodes;
pub(crate) mod objects;
mod program;
pub(crate) mod serve;
mod services;
pub(crate) mod storage;
mod task;
pub(crate) mod webhook;

pub(crate) use self::lab::Lab;
pub(crate) use self::log::Log;
pub(crate) use self::nodes::{HOSTNAME_LABEL, NODE_NAME, leave_to_scheduler, node_names};
pub(crate) use self::program::{Program, REGISTRY};
pub(crate) use self::task::Task;
