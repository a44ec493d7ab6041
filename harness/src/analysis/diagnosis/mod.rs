//! Names the cause of a failure, from the timeline alone.
//!
//! Each rule needs evidence: an error that a component reports, or a step of the boot chain that the case was waiting
//! for. Errors on the objects that the awaited object depends on then supply the detail. Without any evidence, the
//! diagnosis is `unexplained`.

mod chain;
mod emulation;
mod hosted;
mod inquiry;
mod media;
pub(crate) mod operators;
mod pools;
mod power;
mod provisioning;
mod removal;
mod reported;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod trace_tests;

use serde::Serialize;

use self::inquiry::Inquiry;
use crate::Component;
use crate::timeline::{Event, History, Mark};
use crate::trace::Tracer;
pub use crate::types::{Blame, Cause};
use crate::util::duration::brief_seconds;

/// The cause of a failure, and the component at fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// A stable name for this kind of cause.
    pub id: &'static str,
    /// The component at fault.
    pub component: &'static str,
    /// The evidence.
    pub message: String,
    /// What to try.
    pub remedy: &'static str,
}

impl Diagnosis {
    fn of(cause: Cause, message: impl std::fmt::Display) -> Self {
        Self { id: cause.id(), component: cause.component(), message: message.to_string(), remedy: cause.remedy() }
    }

    fn blaming(self, component: Component) -> Self {
        Self { component: component.as_str(), ..self }
    }

    /// Blames `suspect`, unless the cause or a rule has already named a component.
    fn or_blaming(self, suspect: impl FnOnce() -> Component) -> Self {
        if self.component.parse::<Component>().is_ok() { self } else { self.blaming(suspect()) }
    }

    /// Whether the product or its environment is at fault.
    pub fn blame(&self) -> Blame {
        self.id.parse().map_or(Blame::Product, Cause::blame)
    }
}

/// The cause of the failure of `case`, which ended at `end`. An error that no rule fits, such as a panic, has none.
pub fn diagnose(history: &History, case: &str, end: Mark) -> Option<Diagnosis> {
    diagnose_with(history, case, end, &Tracer::default())
}

/// Like [`diagnose`], with a tracer that may already have cached this timeline's objects.
pub(crate) fn diagnose_with(history: &History, case: &str, end: Mark, tracer: &Tracer) -> Option<Diagnosis> {
    let inquiry = Inquiry::open(history, case, end, tracer)?;
    let found = operators::crash(&inquiry).or_else(|| proven(&inquiry)).or_else(|| {
        inquiry.step.as_ref()?;
        let chain = || inquiry.named_hosts().iter().find_map(chain::first_break);
        removal::obstacle(&inquiry)
            .or_else(|| hosted::unavailable_control_plane(&inquiry))
            .or_else(|| hosted::lost_selector(&inquiry))
            .or_else(|| pools::wrong_binding(&inquiry))
            .or_else(chain)
            .or_else(|| pools::missing_binding(&inquiry))
            .or_else(|| hosted::unready_pool(&inquiry))
    });
    let found = reported::refine(&inquiry, found);
    let found =
        found.or_else(|| (inquiry.failure.result == crate::CaseResult::Failed).then(|| unexplained(&inquiry)))?;
    Some(emulation::mention(&inquiry, found).or_blaming(|| inquiry.suspect()))
}

/// The cause that the failed assertion itself names. If the boot chain shows that cause too, its evidence is used.
fn proven(inquiry: &Inquiry) -> Option<Diagnosis> {
    let (failure, cause) = (inquiry.failure, inquiry.failure.cause()?);
    let from_chain = inquiry.hosts().iter().filter_map(chain::first_break).find(|found| found.id == cause.id());
    from_chain.or_else(|| {
        let evidence = failure
            .wanted
            .as_ref()
            .zip(failure.saw.as_ref())
            .map(|(wanted, saw)| format!("wanted {wanted}, and saw {saw}"));
        Some(Diagnosis::of(cause, evidence.unwrap_or_else(|| failure.summary.clone())))
    })
}

fn unexplained(inquiry: &Inquiry) -> Diagnosis {
    let hosts = inquiry.named_hosts();
    let worked = match hosts.first().and_then(chain::last_hand_off) {
        Some(hand_off) => format!("the last hand-off that worked: {} {hand_off}", hosts[0].name),
        None => inquiry
            .last_passed_step()
            .map_or("no step passed".into(), |step| format!("the last step that passed: \"{step}\"")),
    };
    let changed = last_change(inquiry).map(|change| format!("; the last change: {change}"));
    let expected = inquiry.failure.wanted.as_ref().map(|wanted| format!("; expected next: {wanted}"));
    let older = inquiry
        .trace()
        .and_then(|trace| trace.problem.as_ref())
        .map(|problem| format!("; perhaps unrelated: {problem}"));
    let more: String = [changed, expected, older].into_iter().flatten().collect();
    Diagnosis::of(Cause::Unexplained, format!("no rule fits; {worked}{more}"))
}

/// The latest change in the case to anything that the failed step was waiting on.
fn last_change(inquiry: &Inquiry) -> Option<String> {
    let states = &inquiry.trace()?.states;
    inquiry.entries(inquiry.start).rev().find_map(|entry| {
        let Event::Object { key, .. } = &entry.event else { return None };
        let (_, state) = states.iter().find(|(other, _)| other == key)?;
        let state = if state.is_empty() { String::new() } else { format!(" ({state})") };
        Some(format!("{} {}{state} at +{}", key.kind, key.name, brief_seconds(entry.at)))
    })
}

/// The start of the reason that a wait gives when there was no boot.
pub(crate) const NO_NEW_BOOT: &str = "no new boot";
