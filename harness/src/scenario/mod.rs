//! A scenario as a record, what its steps work through, and the choice among scenarios.

mod context;
mod run;
mod selection;

use futures::future::BoxFuture;

pub use self::context::Context;
pub(crate) use self::run::Run;
pub use self::selection::select;
use crate::Outcome;
pub use crate::config::unknown_name;
pub use crate::types::{Need, Suite, Suites};

/// A scenario's steps. Write it as `|cx| Box::pin(run(cx))`.
pub type Body = for<'a> fn(&'a Context) -> BoxFuture<'a, Outcome>;

/// One claim about the operators, and the steps that prove it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Scenario {
    /// A stable name in kebab case.
    pub name: &'static str,
    /// The suite that the scenario belongs to.
    pub suite: Suite,
    /// What a pass proves.
    pub claim: &'static str,
    /// What the runner must install first.
    pub needs: &'static [Need],
    /// Whether the scenario waits for all others to end.
    pub is_last: bool,
    /// The scenario's steps.
    pub body: Body,
}

impl Scenario {
    /// A scenario that needs nothing installed.
    pub const fn new(name: &'static str, suite: Suite, claim: &'static str, body: Body) -> Self {
        Self { name, suite, claim, needs: &[], is_last: false, body }
    }

    /// Says what the runner must install first.
    #[must_use]
    pub const fn needs(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    /// Makes the scenario wait for all others to end.
    #[must_use]
    pub const fn last(self) -> Self {
        Self { is_last: true, ..self }
    }
}
