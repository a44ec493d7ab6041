//! `bootproof sweep`: lists and removes what earlier runs left on a cluster, with no state folder.

mod leases;
mod objects;
mod remains;
mod strangers;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use self::leases::{Leases, age, server_time};
use self::objects::{Found, Search};
use self::remains::Remains;
use super::cases::{case, case_on_cluster};
use super::cleanup::remove_objects;
use super::heartbeat::delete_lease;
use super::output::{Output, say};
use super::{Exit, Runner};
use crate::client::Kube;
use crate::cluster::{Existing, Record, Undo};
use crate::config::{ClusterKind, Config, ExistingCluster};
use crate::install::undo_one;
use crate::names::{INSTALLED_BY_LABEL, Names, SCENARIO_FILE_LABEL};
use crate::scenario::Run;
use crate::timeline::{CaseKind, Event};
use crate::util::duration::brief;
use crate::{Context, Error, Failure, Outcome};

/// What [`sweep`] is asked to do.
#[derive(Default)]
#[non_exhaustive]
pub struct SweepOptions {
    /// The kubeconfig and the context.
    pub login: ExistingCluster,
    /// Leaves alone each run that was last seen less than this long ago. A run with no Lease is removed only if this is
    /// given.
    pub older_than: Option<Age>,
    /// Whether to remove what is found.
    pub delete: bool,
}

/// A length of time such as `0s`, `6h` or `30d`.
#[derive(Clone, Copy, Debug)]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A capital M reads as months, where people mean minutes.
        let duration = humantime::parse_duration(&text.trim().to_lowercase());
        duration.map(Self).map_err(|_| "write a number and a unit, as in 0s, 90m, 6h or 7d")
    }
}

/// An object that a run left behind, or left changed.
#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Leftover {
    /// The run's id.
    pub run: String,
    /// `delete`, or `restore` for an object with a changed setting.
    pub action: &'static str,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, which is empty for a cluster-scoped kind.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl Leftover {
    fn new(run: &str, object: &Found, undo: Option<&Undo>) -> Self {
        let action = if matches!(undo, Some(Undo::Restore { .. })) { "restore" } else { "delete" };
        let (namespace, name) = (object.namespace().to_owned(), object.name().to_owned());
        Self { run: run.to_owned(), action, kind: object.kind.clone(), namespace, name }
    }
}

/// Returns what dead runs have left, in the order of its removal. With `delete` it removes that, and returns what it has
/// removed. What it leaves alone, and why, goes to standard error.
pub async fn sweep(options: SweepOptions) -> Result<(Vec<Leftover>, Exit), Error> {
    let config = Config { cluster: Some(ClusterKind::Existing), existing: options.login.clone(), ..Config::default() };
    let mut runner = Runner::new(config, &[], Vec::new(), "bootproof sweep --delete".into(), |_| Arc::new(Existing))?;
    // The clean-up notes its progress in the record, which must not create a state folder here.
    runner.lease.record = Arc::new(Record::new(None, runner.lease.record.state()));
    let planned = async {
        let (kube, _) = runner.lease.visit(&runner.config, &runner.redactor).await?;
        Plan::make(&kube, &options).await
    };
    let plan = planned.await.map_err(|failure| Error::Environment(failure.to_string()))?;
    if !options.delete || plan.leftovers().is_empty() {
        return Ok((plan.leftovers(), Exit::Passed));
    }
    let (mut info, mut removed) = (runner.info(), Vec::new());
    let output = Output::open(&runner.config, &mut info, false, &runner.timeline, &runner.redactor)?;
    runner.timeline.record(Event::RunStarted(info));
    let outcome = plan.carry_out(&runner, &mut removed).await;
    output.close().await;
    Ok((removed, if outcome.is_ok() { Exit::Passed } else { Exit::Failed }))
}

/// What is to be removed.
struct Plan {
    search: Search,
    /// The Leases as they were before the search.
    leases: Leases,
    /// The dead runs, each without what must stay of it.
    runs: Vec<Remains>,
}

impl Plan {
    async fn make(kube: &Kube, options: &SweepOptions) -> Outcome<Self> {
        let leases = Leases::read(kube).await?;
        leases.wait_for_renewals(kube).await?;
        let mut search = Search::new(kube).await?;
        let mut runs = remains::find(&mut search, &leases).await?;
        // A run stores its Lease before any object, so reading the Leases after the search misses no run in it.
        let (mut spared, now) = (leases.live_runs(kube).await?, server_time(kube).await?);
        spared.iter().for_each(|run| say(&format!("left alone: run {run}, which is alive")));
        runs.retain(|remains| !spared.contains(&remains.run));
        runs.retain(|remains| {
            let Some(reason) = reason_to_spare(remains, age(remains.last_seen(), now), options) else { return true };
            say(&format!("left alone: run {}: {reason}", remains.run));
            spared.push(remains.run.clone());
            false
        });
        for remains in runs.iter().filter(|remains| remains.lease.is_none() && options.older_than.is_none()) {
            say(&format!("run {}: {NO_LEASE}", remains.run));
        }
        let mut plan = Self { search, leases, runs };
        plan.spare_what_is_in_use(spared.first()).await?;
        Ok(plan)
    }

    /// Takes the installs and changes that must stay out of the plan. They rest on each other, so they stay together.
    async fn spare_what_is_in_use(&mut self, spared_run: Option<&String>) -> Outcome {
        let refusal = self.search.refusals.first().map(ToString::to_string);
        if let Some(refusal) = &refusal {
            say(&format!("skipped: {} kinds could not be searched; the first: {refusal}", self.search.refusals.len()));
        }
        let reason = match (spared_run, refusal) {
            (Some(run), _) => Some(format!("run {run} may use them")),
            (None, Some(_)) => Some("some of them may be among the kinds that could not be searched".into()),
            (None, None) => None,
        };
        if let Some(reason) = reason {
            self.spare("installs and settings", &reason, |_| true);
        } else if let Some(user) = self.stranger_that_needs_an_install().await? {
            let reason = format!("{user}, which no run has made, needs them");
            self.spare("installs", &reason, |undo| matches!(undo, Undo::Delete { .. }));
        }
        Ok(())
    }

    async fn stranger_that_needs_an_install(&self) -> Outcome<Option<Found>> {
        let writes = self.runs.iter().flat_map(|remains| &remains.writes);
        for (installed, _) in writes.filter(|(_, undo)| matches!(undo, Undo::Delete { .. })) {
            if let Some(user) = strangers::user_of(&self.search, installed).await? {
                return Ok(Some(user));
            }
        }
        Ok(None)
    }

    /// Drops the writes that `stays` selects, and keeps the Leases whose records a later sweep will need for them.
    fn spare(&mut self, what: &str, reason: &str, stays: impl Fn(&Undo) -> bool) {
        let may_miss_writes = !self.search.refusals.is_empty();
        for remains in &mut self.runs {
            let has_spared = remains.writes.extract_if(.., |(_, undo)| stays(undo)).count() > 0;
            let has_recorded = remains.record.as_ref().is_some_and(|record| !record.undo.is_empty());
            if has_spared || (may_miss_writes && has_recorded) {
                say(&format!("left alone: the {what} of run {}, since {reason}", remains.run));
                remains.lease = None;
            }
        }
    }

    fn leftovers(&self) -> Vec<Leftover> {
        let mut all: Vec<_> = self.runs.iter().flat_map(objects_of).collect();
        for Remains { run, writes, .. } in &self.runs {
            all.extend(writes.iter().map(|(object, undo)| Leftover::new(run, object, Some(undo))));
        }
        all.extend(self.runs.iter().filter_map(lease_of));
        all
    }

    /// Removes the objects of every run before any operator, since the operators remove those objects' finalizers.
    async fn carry_out(&self, runner: &Runner, removed: &mut Vec<Leftover>) -> Outcome {
        let mut outcome = Ok(());
        for remains in &self.runs {
            match self.remove_objects_of(runner, remains).await {
                Ok(()) => removed.extend(objects_of(remains)),
                failed => outcome = outcome.and(failed),
            }
        }
        outcome?;
        let restore = async {
            for remains in &self.runs {
                let cx = Context::new(&self.run_of(runner, remains), "restore cluster");
                for (object, undo) in &remains.writes {
                    self.check_that_no_run_woke(None).await?;
                    if !self.hand_over_if_inhabited(object, undo).await? {
                        undo_one(&cx, undo).await?;
                        removed.push(Leftover::new(&remains.run, object, Some(undo)));
                    }
                }
            }
            for lease in self.runs.iter().filter_map(lease_of) {
                delete_lease(&self.search.kube, &lease.run).await?;
                removed.push(lease);
            }
            Outcome::Ok(())
        };
        case(&runner.timeline, "restore cluster", CaseKind::Cleanup, restore).await
    }

    async fn remove_objects_of(&self, runner: &Runner, remains: &Remains) -> Outcome {
        let name = format!("remove the objects of {}", remains.run);
        let prepare = async {
            self.check_that_no_run_woke(Some(&remains.run)).await?;
            self.delete_those(remains, |object| !remains.is_removed_by_stages(object)).await
        };
        let failed = |failure| case(&runner.timeline, &name, CaseKind::Cleanup, async { Err(failure) });
        if let Err(failure) = prepare.await {
            return failed(failure).await;
        }
        case_on_cluster(&self.run_of(runner, remains), &name, CaseKind::Cleanup, remove_objects).await?;
        // The stages find a scenario file's objects through a list on its namespace, which someone may have deleted.
        match self.delete_those(remains, |object| object.label(SCENARIO_FILE_LABEL).is_some()).await {
            Err(failure) => failed(failure).await,
            Ok(()) => Ok(()),
        }
    }

    async fn delete_those(&self, remains: &Remains, is_chosen: impl Fn(&Found) -> bool) -> Outcome {
        for object in remains.objects.iter().filter(|object| is_chosen(object)) {
            self.search.kube.delete_by_uid(&object.path, &object.metadata["uid"]).await?;
        }
        Ok(())
    }

    /// The dead run, as far as its clean-up needs it. Its names come from its id alone.
    fn run_of(&self, runner: &Runner, remains: &Remains) -> Arc<Run> {
        let mut config = runner.config.clone();
        config.probe.namespace = remains.probe_namespace();
        runner.new_run(Names::new(&remains.run, None), config, self.search.kube.clone(), None)
    }

    /// Fails if that run, or with `None` any run, has shown a sign of life since the plan was made.
    async fn check_that_no_run_woke(&self, only: Option<&str>) -> Outcome {
        let live = self.leases.live_runs(&self.search.kube).await?;
        match live.iter().find(|run| only.is_none_or(|only| only == *run)) {
            Some(run) => Err(Failure::error(format!("run {run} has just been active: sweep again once it has ended"))),
            None => Ok(()),
        }
    }

    /// Takes the run's label off a namespace that holds someone else's object, so that neither `sweep` nor `down` ever
    /// deletes it. Returns whether `object` is such a namespace.
    async fn hand_over_if_inhabited(&self, object: &Found, undo: &Undo) -> Outcome<bool> {
        if object.kind != "Namespace" || !matches!(undo, Undo::Delete { .. }) {
            return Ok(false);
        }
        let Some(tenant) = strangers::tenant_of(&self.search, object.name()).await? else { return Ok(false) };
        self.search.kube.merge(&object.path, &json!({"metadata": {"labels": {INSTALLED_BY_LABEL: null}}})).await?;
        say(&format!("left alone: {object}, since it holds {tenant}, which no run has made; it is yours to delete"));
        Ok(true)
    }
}

const NO_LEASE: &str = "it has no Lease and may be alive, so `--delete` removes it only with `--older-than`";

/// Why a run that renews no Lease must stay all the same. It was last seen `age` ago.
fn reason_to_spare(remains: &Remains, age: Duration, options: &SweepOptions) -> Option<String> {
    match options.older_than {
        _ if remains.unreadable.is_some() => remains.unreadable.clone(),
        Some(Age(least)) => (age < least).then(|| format!("it was last seen {} ago", brief(age))),
        None => (options.delete && remains.lease.is_none()).then(|| NO_LEASE.into()),
    }
}

fn objects_of(remains: &Remains) -> impl Iterator<Item = Leftover> {
    remains.objects.iter().map(|object| Leftover::new(&remains.run, object, None))
}

fn lease_of(remains: &Remains) -> Option<Leftover> {
    remains.lease.as_ref().map(|lease| Leftover::new(&remains.run, lease, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_read_as_people_type_it() {
        let seconds = |text: &str| text.parse::<Age>().ok().map(|age| age.0.as_secs());
        for (text, wanted) in [("0s", 0), ("90M", 5400), (" 1h 30m ", 5400), ("30d", 2_592_000), ("2 days", 172_800)] {
            assert_eq!(seconds(text), Some(wanted), "{text}");
        }
        assert_eq!(["6", "-1h", "", "soon"].map(seconds), [None; 4]);
    }
}
