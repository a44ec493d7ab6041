//! The small types that every layer above shares.

pub mod budget;
mod cause;
mod component;
mod exit;
mod failure;
mod finding;
mod key;
mod need;
mod signal;
mod suite;
mod verdict;

pub use self::cause::{Blame, Cause};
pub use self::component::Component;
pub use self::exit::Exit;
pub(crate) use self::failure::Origin;
pub use self::failure::{CaseResult, Failure, Outcome};
pub use self::finding::{Finding, Level};
pub use self::key::{Key, Site};
pub use self::need::Need;
pub(crate) use self::signal::Signal;
pub use self::suite::{Suite, Suites};
pub use self::verdict::Verdict;
