//! [`Scenario`], the [`Context`] that its steps use, and the selection of a run's scenarios.

mod access;
mod context;
mod patched;
mod pause;
mod run;
mod selection;
mod turns;

use futures::future::BoxFuture;

pub use self::context::Context;
pub(crate) use self::patched::Patched;
pub(crate) use self::pause::Pauses;
pub(crate) use self::run::Run;
pub use self::selection::select;
pub(crate) use self::turns::Turns;
use crate::Outcome;
pub use crate::config::unknown_name;
pub use crate::types::{Need, Suite, Suites};

/// A scenario's steps. Write it as `|cx| Box::pin(run(cx))`.
pub type Body = for<'a> fn(&'a Context) -> BoxFuture<'a, Outcome>;

/// One claim about the operators, and the steps that prove it.
///
/// # Examples
///
/// ```
/// use bootproof_fixtures::probe::Source;
/// use bootproof_harness::config::Config;
/// use bootproof_harness::scenario::select;
/// use bootproof_harness::vm::{Disk, Instance, Vm};
/// use bootproof_harness::{Context, Need, Outcome, Scenario, Suite};
///
/// const BLANK_DISK: Scenario =
///     Scenario::new("blank-disk", Suite::Extended, "A VM with a blank disk boots its CD.", |cx| Box::pin(run(cx)))
///         .needs(&[Need::Probe]);
///
/// async fn run(cx: &Context) -> Outcome {
///     let vm = Vm::probe(cx, "blank", Disk::Blank, Source::Disk).await?;
///     let mark = cx.mark().await?;
///     vm.start(cx).await?;
///     vm.wait_until_imported(cx).await?;
///     vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await?;
///     Ok(())
/// }
///
/// // Config chooses scenarios by suite or by name. To run them, pass the list to `bootproof::main`.
/// let config = Config::parse("suite: extended").unwrap();
/// assert_eq!(select(&[BLANK_DISK], &config).unwrap()[0].name, "blank-disk");
/// ```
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
    sharing: Sharing,
}

/// What may run beside a scenario that needs [`Need::Hosts`] or [`Need::Agents`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    /// No other such scenario.
    Exclusive,
    /// No other such scenario. It takes no free Agent, so copies of the hosts may stay while it runs.
    ExclusiveOnJoinedHosts,
    /// No other such scenario at first. Once it has called [`Context::let_others_start`], any on other hosts.
    ExclusiveUntilBound,
    /// Any on other hosts. It uses the set of hosts that the scenario before it used.
    BesideOwnHosts,
    /// Any on other hosts. It may get a set of hosts that no earlier scenario has used.
    AnyHostSet,
    /// Any that is not exclusive.
    OwnHosts,
}

impl Scenario {
    /// A scenario that needs nothing installed.
    pub const fn new(name: &'static str, suite: Suite, claim: &'static str, body: Body) -> Self {
        Self { name, suite, claim, needs: &[], is_last: false, body, sharing: Sharing::Exclusive }
    }

    /// Says what the runner must install first.
    #[must_use]
    pub const fn needs(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    /// Says that the scenario uses only hosts of its own, and that its pools select only their Agents. It then runs
    /// beside others that say so, and beside those marked [`Scenario::beside_own_hosts`].
    #[must_use]
    pub const fn with_own_hosts(self) -> Self {
        Self { sharing: Sharing::OwnHosts, ..self }
    }

    /// Says that the scenario uses the shared hosts as the scenario before it left them, and that its pools select no
    /// other host's Agent.
    #[must_use]
    pub const fn beside_own_hosts(self) -> Self {
        Self { sharing: Sharing::BesideOwnHosts, ..self }
    }

    /// Says that the scenario starts from free hosts, and that its pools select no other host's Agent. Where
    /// `hostSets` allows, it runs on a copy of the hosts and waits for no earlier scenario.
    #[must_use]
    pub const fn on_any_host_set(self) -> Self {
        Self { sharing: Sharing::AnyHostSet, ..self }
    }

    /// Says that the scenario starts from free hosts, and that its pool may take any free Agent until the scenario
    /// calls [`Context::let_others_start`]. With several `hostSets`, it runs first and the others wait for that call.
    #[must_use]
    pub const fn exclusive_until_bound(self) -> Self {
        Self { sharing: Sharing::ExclusiveUntilBound, ..self }
    }

    /// Says that the scenario only looks at the joined hosts, and that no other scenario with hosts may run meanwhile.
    pub(crate) const fn exclusive_on_joined_hosts(self) -> Self {
        Self { sharing: Sharing::ExclusiveOnJoinedHosts, ..self }
    }

    /// Makes the scenario wait for all others to end.
    #[must_use]
    pub const fn last(self) -> Self {
        Self { is_last: true, ..self }
    }
}
