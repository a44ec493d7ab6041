//! The critical path: the chain of steps that decided how long a run took, and the component that each waited for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::duration::{brief_seconds, to_milliseconds};
use crate::{Budget, Component};

/// A step is taken to follow the last step of its own case if that ended at most this many seconds before it began.
const LONGEST_PAUSE: f64 = 1.0;
/// A step or a component is listed only if it took at least this share of the run.
const LEAST_SHARE: f64 = 0.01;

/// What a run was waiting for, from its start to its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CriticalPath {
    /// The time for each component, the longest first. Together they make up the run's time.
    pub(crate) components: Vec<ComponentTime>,
    /// The steps on the path that took at least 1% of the run, in order.
    pub(crate) steps: Vec<Wait>,
}

/// How long a run waited for one component. The time between steps counts as `bootproof`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ComponentTime {
    pub(crate) component: String,
    pub(crate) seconds: f64,
}

/// One step, as a wait for a component.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Wait {
    pub(crate) case: String,
    pub(crate) step: String,
    pub(crate) component: String,
    /// When the step began, in seconds into the run.
    pub(crate) started: f64,
    pub(crate) seconds: f64,
}

/// The component that a step of `case` with this budget waits for, unless the timeline names another.
pub(super) fn component_of(case: &str, budget: &str) -> Component {
    let installed = || case.strip_prefix("install ")?.parse().ok();
    match budget.parse() {
        Ok(Budget::Api) => Component::ApiServer,
        Ok(Budget::Power) => Component::Kubevirtbmc,
        other => other.ok().and_then(Budget::component).or_else(installed).unwrap_or(Component::Unknown),
    }
}

impl CriticalPath {
    /// Finds the path in a run of `seconds`. `waits` has each step with the time of its end, in the order they ended.
    ///
    /// The timeline does not say which step waited for which, so the path is traced backwards from the run's end.
    /// Before each step comes the last one to have ended in its own case or, after a pause, in any case.
    pub(super) fn of(waits: &[(Wait, f64)], seconds: f64) -> Self {
        let (mut earlier, mut path) = (waits, Vec::<&Wait>::new());
        loop {
            let (case, now) = path.last().map_or(("", seconds), |next| (&*next.case, next.started));
            earlier = &earlier[..earlier.partition_point(|(_, ended)| *ended <= now)];
            let recent = earlier.iter().enumerate().rev().take_while(|(_, (_, ended))| now - ended <= LONGEST_PAUSE);
            let own = recent.filter(|(_, (wait, _))| wait.case == case).map(|(index, _)| index).next();
            let Some(index) = own.or(earlier.len().checked_sub(1)) else { break };
            path.push(&earlier[index].0);
            earlier = &earlier[..index];
        }
        let between_steps = (seconds - path.iter().map(|wait| wait.seconds).sum::<f64>()).max(0.0);
        let times = path.iter().map(|wait| (&*wait.component, wait.seconds));
        let mut totals = std::collections::BTreeMap::<_, f64>::new();
        for (component, seconds) in times.chain([(Component::Bootproof.as_str(), between_steps)]) {
            *totals.entry(component).or_default() += seconds;
        }
        let total = |(component, seconds): (&str, _)| ComponentTime {
            component: component.to_owned(),
            seconds: to_milliseconds(seconds),
        };
        let mut components: Vec<_> = totals.into_iter().map(total).collect();
        components.sort_by(|left, right| right.seconds.total_cmp(&left.seconds));
        let steps = path.into_iter().rev().filter(|wait| wait.seconds >= LEAST_SHARE * seconds).cloned().collect();
        Self { components, steps }
    }

    pub(super) fn seconds(&self) -> f64 {
        self.components.iter().map(|time| time.seconds).sum()
    }

    /// The components that took a noticeable share of the run.
    pub(super) fn main_components(&self) -> impl Iterator<Item = &ComponentTime> {
        let least = LEAST_SHARE * self.seconds();
        self.components.iter().filter(move |time| time.seconds >= least && !self.steps.is_empty())
    }

    /// The path in one line, such as `critical path: assisted 31m, hypershift 9m`.
    pub(super) fn line(&self) -> Option<String> {
        let times = self.main_components().map(|time| format!("{} {}", time.component, brief_seconds(time.seconds)));
        times.reduce(|all, next| format!("{all}, {next}")).map(|times| format!("critical path: {times}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The path of a run of `seconds`, from rows of a case, a component, a start and an end.
    fn path(seconds: f64, rows: &[(&str, &str, f64, f64)]) -> Vec<(String, f64)> {
        let wait = |&(case, component, started, ended): &(&str, &str, f64, f64)| {
            let (case, component) = (case.to_owned(), component.to_owned());
            (Wait { case, step: String::new(), component, started, seconds: ended - started }, ended)
        };
        let mut waits: Vec<_> = rows.iter().map(wait).collect();
        waits.sort_by(|left, right| left.1.total_cmp(&right.1));
        CriticalPath::of(&waits, seconds).components.into_iter().map(|time| (time.component, time.seconds)).collect()
    }

    fn times(expected: &[(&str, f64)]) -> Vec<(String, f64)> {
        expected.iter().map(|&(component, seconds)| (component.to_owned(), seconds)).collect()
    }

    #[test]
    fn of_steps_side_by_side_only_the_one_that_held_up_the_next_counts() {
        let rows = [
            ("install", "olm", 0.0, 10.0),
            ("hosts", "hypershift", 10.0, 40.0),
            ("hosts", "cdi", 10.0, 15.0),
            ("hosts", "assisted", 15.0, 30.0),
            // This step ends between two steps of the path, and has nothing to do with them.
            ("probe", "kubevirt", 10.0, 40.25),
            ("hosts", "assisted", 40.5, 90.0),
            ("teardown", "metal3", 90.0, 98.0),
        ];
        let expected = [("assisted", 49.5), ("hypershift", 30.0), ("olm", 10.0), ("metal3", 8.0), ("bootproof", 2.5)];
        assert_eq!(path(100.0, &rows), times(&expected));
    }

    #[test]
    fn a_case_that_pauses_for_what_another_creates_follows_that_one() {
        let rows = [("own", "cdi", 0.0, 2.0), ("shared", "hypershift", 0.0, 30.0), ("own", "assisted", 30.0, 50.0)];
        assert_eq!(path(50.0, &rows), times(&[("hypershift", 30.0), ("assisted", 20.0), ("bootproof", 0.0)]));
    }

    #[test]
    fn a_step_inside_another_or_of_no_length_is_not_counted_twice() {
        let rows = [("one", "cdi", 2.0, 5.0), ("one", "olm", 0.0, 10.0), ("one", "olm", 10.0, 10.0)];
        assert_eq!(path(10.0, &rows), times(&[("olm", 10.0), ("bootproof", 0.0)]));
        assert_eq!(CriticalPath::of(&[], 3.0).line(), None);
    }
}
