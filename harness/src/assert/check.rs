//! The result of a predicate, and the basic predicates from which others are built.

use std::fmt::Display;

use crate::api::{Conditions, Kind};
use crate::timeline::Key;
use crate::types::Cause;

/// A predicate's result: a value for later steps if it is met, and otherwise the reason why not.
pub type Check<T = ()> = Result<T, Unmet>;

/// Why a predicate is not met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    pub(super) outlook: Outlook,
    /// The state that would meet the predicate.
    pub wanted: String,
    /// The state that was seen instead.
    pub saw: String,
    pub(super) cause: Option<Cause>,
    /// How many grace periods a stuck wait is given.
    pub(super) grace_periods: u32,
    /// The objects that are not as wanted, where the predicate has said which.
    pub(super) objects: Box<[Key]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outlook {
    NotYet,
    Stuck,
    Hopeless,
}

impl Unmet {
    fn new(outlook: Outlook, wanted: impl Display, saw: impl Display) -> Self {
        Self {
            outlook,
            wanted: wanted.to_string(),
            saw: saw.to_string(),
            cause: None,
            grace_periods: 1,
            objects: Box::default(),
        }
    }

    /// Names the objects of the management cluster that are not as wanted. A diagnosis starts from these objects. If
    /// none are named, it starts from every object that the predicate read by name.
    #[must_use]
    pub fn about<'a, K: Kind>(self, objects: impl IntoIterator<Item = &'a K>) -> Self {
        let key = |object: &K| Key::of::<K>(object.namespace(), object.name());
        Self { objects: objects.into_iter().map(key).collect(), ..self }
    }

    /// Names the cause to report if the wait ends with this reason. Omit it to let the diagnosis follow the host's boot
    /// chain.
    #[must_use]
    pub fn because(self, cause: impl Into<Option<Cause>>) -> Self {
        Self { cause: cause.into(), ..self }
    }

    /// Turns this reason into an error that may clear within the grace period, like [`stuck`].
    #[must_use]
    pub fn into_stuck(self) -> Self {
        Self { outlook: Outlook::Stuck, ..self }
    }

    /// Allows `count` grace periods instead of one, for an error that the operator is slow to clear.
    #[must_use]
    pub(crate) fn with_grace_periods(self, count: u32) -> Self {
        Self { grace_periods: count, ..self }
    }

    /// Turns this reason into one that ends the wait at once, like [`hopeless`].
    #[must_use]
    pub fn into_hopeless(self) -> Self {
        Self { outlook: Outlook::Hopeless, ..self }
    }

    /// Whether this is an error, and not just a wait.
    pub fn is_trouble(&self) -> bool {
        self.outlook != Outlook::NotYet
    }

    /// Downgrades a hopeless reason, so that a state from before the action has the grace period to clear.
    pub(super) fn not_hopeless(self) -> Self {
        if self.outlook == Outlook::Hopeless { self.into_stuck() } else { self }
    }
}

/// A reason for a goal that may still be met. The wait goes on until its budget ends.
pub fn not_yet(wanted: impl Display, saw: impl Display) -> Unmet {
    Unmet::new(Outlook::NotYet, wanted, saw)
}

/// A reason for an error that the operator can recover from. The wait ends if it outlasts the grace period.
pub fn stuck(wanted: impl Display, saw: impl Display) -> Unmet {
    Unmet::new(Outlook::Stuck, wanted, saw)
}

/// A reason for a goal that can no longer be met. The wait ends at once.
pub fn hopeless(wanted: impl Display, saw: impl Display) -> Unmet {
    Unmet::new(Outlook::Hopeless, wanted, saw)
}

/// Names the cause that an unmet check proves.
pub trait Because {
    /// As [`Unmet::because`].
    #[must_use]
    fn because(self, cause: Cause) -> Self;
}

impl<T> Because for Check<T> {
    fn because(self, cause: Cause) -> Self {
        self.map_err(|unmet| unmet.because(cause))
    }
}

/// Met when the object is there.
pub fn exists<'a, K: Kind>(object: Option<&'a K>, name: &str) -> Check<&'a K> {
    object.ok_or_else(|| not_yet(format!("{} {name}", K::RESOURCE.kind), "none"))
}

/// Met when there are no such objects. The reason names what blocks the deletion of each one.
pub fn gone<'a, K: Kind>(objects: impl IntoIterator<Item = &'a K>) -> Check {
    let describe = |object: &K| match object.finalizers() {
        finalizers if object.is_deleting() && !finalizers.is_empty() => {
            format!("{} (held by {})", object.name(), finalizers.join(", "))
        }
        _ => object.name().to_owned(),
    };
    let left: Vec<_> = objects.into_iter().collect();
    let saw = left.iter().copied().map(describe).collect::<Vec<_>>().join("; ");
    if left.is_empty() { Ok(()) } else { Err(not_yet(format!("no {}", K::RESOURCE.kind), saw).about(left)) }
}

/// Met when `saw` is `wanted`.
pub fn equal<T: PartialEq + Display>(what: &str, wanted: T, saw: T) -> Check {
    if wanted == saw {
        return Ok(());
    }
    let saw = saw.to_string();
    Err(not_yet(format!("{what} {wanted}"), if saw.is_empty() { "none" } else { &saw }))
}

/// Met when the condition has that status, and was computed from the object's current generation.
pub fn condition<K: Kind>(object: &K, conditions: &Conditions, name: &str, status: bool) -> Check {
    let status = if status { "True" } else { "False" };
    let wanted = || format!("{} {} with {name}={status}", K::RESOURCE.kind, object.name());
    let unmet = |saw: String| Err(not_yet(wanted(), saw).about([object]));
    let Some(found) = conditions.get(name) else { return unmet(format!("no condition {name}")) };
    match found.observed_generation {
        // Go leaves an unset generation at zero.
        Some(observed) if observed != 0 && observed < object.generation() => {
            unmet(format!("{found} for generation {observed}, which is now {}", object.generation()))
        }
        _ if found.status == status => Ok(()),
        _ => unmet(found.to_string()),
    }
}

/// Met when every check is met. Otherwise returns the most serious reason, so that an error is not hidden by a check
/// that is only slow.
pub fn all(checks: impl IntoIterator<Item = Check>) -> Check {
    let graver = |first: Unmet, next: Unmet| if next.outlook > first.outlook { next } else { first };
    checks.into_iter().filter_map(Result::err).reduce(graver).map_or(Ok(()), Err)
}
