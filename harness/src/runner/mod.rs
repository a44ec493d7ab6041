//! A run from start to end: boot, install, scenarios, clean-up and reports.

mod cases;
mod exit;
mod interrupts;
mod lease;
mod output;
mod schedule;

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use self::cases::{case, case_on_cluster};
pub use self::exit::Exit;
use self::interrupts::Interrupts;
use self::lease::ClusterLease;
pub use self::lease::down;
use self::output::Output;
use crate::budget::Budgets;
use crate::cluster::Provider;
use crate::config::{ClusterKind, Config, ConfigError, Keep};
use crate::context::Run;
use crate::install::{Install, declare_sources};
use crate::names::Names;
use crate::redact::Redactor;
use crate::report::{Summary, Verdict};
use crate::timeline::{self, CaseKind, Event, Planned, RunInfo, Timeline, follow_consoles};
use crate::{Context, Failure, Need, Outcome, Scenario, Suite, removal};

/// Gives the provider for a kind of cluster.
pub type Providers = fn(ClusterKind) -> Arc<dyn Provider>;

/// A run that has been checked, and has touched nothing yet.
pub struct Runner {
    config: Config,
    catalog: Vec<Scenario>,
    selected: Vec<Scenario>,
    command: String,
    names: Names,
    lease: ClusterLease,
    timeline: Timeline,
    redactor: Redactor,
}

impl Runner {
    /// A run of `selected`, out of `catalog`. With none selected it is `up`: it installs everything and leaves it running.
    ///
    /// `command` repeats the run once `--scenario NAME` is added to it.
    pub fn new(
        config: Config,
        catalog: &[Scenario],
        selected: Vec<Scenario>,
        command: String,
        providers: Providers,
    ) -> Result<Self, ConfigError> {
        config.check()?;
        config.check_files()?;
        let names = Names::new(&Names::new_id());
        let lease = ClusterLease::new(&config, &names.id, providers)?;
        Ok(Self {
            config,
            catalog: catalog.to_vec(),
            selected,
            command,
            names,
            lease,
            timeline: Timeline::default(),
            redactor: Redactor::default(),
        })
    }

    /// The timeline that the run will write.
    pub fn timeline(&self) -> Timeline {
        self.timeline.clone()
    }

    /// The secrets that the run will hide.
    pub fn redactor(&self) -> Redactor {
        self.redactor.clone()
    }

    /// Does the run. An error means that its folder could not be used, and that nothing was started.
    pub async fn run(self) -> Result<Exit, ConfigError> {
        let mut interrupts =
            Interrupts::listen().map_err(|cause| ConfigError(format!("cannot listen for signals: {cause}")))?;
        let mut info = self.info();
        let output = Output::open(&self.config, &mut info, !self.selected.is_empty(), &self.timeline, &self.redactor)?;
        self.timeline.record(Event::RunStarted(info));

        let (mut run, mut consoles) = (None, None);
        let work = async {
            let run = run.insert(self.boot(&output).await?);
            consoles = Some(AbortOnDropHandle::new(tokio::spawn(follow_consoles(
                run.kube.clone(),
                run.timeline.clone(),
                run.names.id.clone(),
            ))));
            schedule::install(run, self.installs()).await?;
            schedule::scenarios(run, &self.selected).await;
            Outcome::Ok(())
        };
        let mut signal = None;
        tokio::select! {
            // The failure is on the timeline.
            _ = work => {}
            first = interrupts.next() => signal = Some(first),
        }
        signal.inspect(|signal| self.note_interruption(*signal));
        // A pipeline allows seconds after a signal, and a clean-up can take minutes.
        output.write_reports();

        let mut cleanup = std::pin::pin!(self.clean_up(run));
        loop {
            tokio::select! {
                () = &mut cleanup => break,
                next = interrupts.next() => match signal.replace(next) {
                    None => self.timeline.record(Event::Interrupted { signal: next.to_string() }),
                    Some(_) => {
                        self.timeline.record(Event::Leftover { what: self.lease.describe_abandoned() });
                        break;
                    }
                },
            };
        }
        drop(consoles);
        let is_written = output.close().await;
        let verdict = self.verdict();
        let exit = signal.map_or_else(|| Exit::of(verdict, self.config.require), Exit::from);
        if let Some(required) =
            self.config.require.filter(|required| verdict >= Verdict::Rehearsal && verdict < *required)
        {
            output::say(&format!("the verdict {verdict} is lower than the required {required}"));
        }
        self.lease.say_how_to_remove();
        Ok(if is_written || exit != Exit::Passed { exit } else { Exit::Environment })
    }

    fn info(&self) -> RunInfo {
        let is_selected = |scenario: &Scenario| self.selected.iter().any(|selected| selected.name == scenario.name);
        let counted = self.catalog.iter().filter(|scenario| scenario.suite == Suite::Core || is_selected(scenario));
        let plan = |scenario: &Scenario| Planned {
            name: scenario.name.into(),
            suite: scenario.suite,
            claim: scenario.claim.into(),
            selected: is_selected(scenario),
        };
        RunInfo {
            format: timeline::FORMAT,
            id: self.names.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: jiff::Timestamp::now(),
            cluster: self.lease.kind().to_string(),
            scenarios: counted.map(plan).collect(),
            command: self.command.clone(),
            out: String::new(),
        }
    }

    fn installs(&self) -> std::collections::BTreeSet<Install> {
        match self.selected.is_empty() {
            true => Install::plan(<Need as strum::VariantArray>::VARIANTS),
            false => Install::plan(self.selected.iter().flat_map(|scenario| scenario.needs)),
        }
    }

    fn budgets(&self, defaults: &crate::cluster::Settings) -> Budgets {
        let limits = defaults.budgets.iter().chain(&self.config.budgets).map(|(budget, span)| (*budget, span.0));
        Budgets::new(limits, self.config.budget_scale.unwrap_or(1.0))
    }

    async fn boot(&self, output: &Output) -> Outcome<Arc<Run>> {
        const NAME: &str = "boot cluster";
        let steps = crate::assert::Asserter::new(&self.timeline, self.budgets(&Default::default()), NAME);
        let boot = async {
            let (kube, settings) = self.lease.acquire(&self.config, &steps).await?;
            let run = Arc::new(Run {
                names: self.names.clone(),
                config: self.config.clone(),
                budgets: self.budgets(&settings),
                settings,
                kube,
                timeline: self.timeline.clone(),
                redactor: self.redactor.clone(),
                out: output.folder().map(Into::into),
                fleet: Default::default(),
                operator_namespaces: Default::default(),
                watches: Default::default(),
            });
            declare_sources(&Context::new(&run, NAME)).await?;
            Ok(run)
        };
        case(&self.timeline, NAME, CaseKind::Setup, boot).await
    }

    fn verdict(&self) -> Verdict {
        Summary::of(&self.timeline.history()).verdict()
    }

    fn note_interruption(&self, signal: interrupts::Signal) {
        let unfinished = cases::unfinished(&self.timeline);
        self.timeline.record(Event::Interrupted { signal: signal.to_string() });
        for case in unfinished {
            self.timeline
                .record(Event::CaseEnded { case, failure: Some(Failure::error(format!("interrupted by {signal}"))) });
        }
    }

    async fn clean_up(&self, run: Option<Arc<Run>>) {
        let went_wrong = self.verdict() <= Verdict::Failed;
        let is_kept = match self.config.keep {
            Keep::Always => true,
            Keep::OnFailure if went_wrong => true,
            Keep::OnFailure | Keep::Never => self.selected.is_empty() && !went_wrong,
        };
        if self.lease.is_borrowed() {
            if let Some(run) = run.filter(|_| !is_kept && !self.selected.is_empty()) {
                let _ = case_on_cluster(&run, "remove objects", CaseKind::Cleanup, remove_objects).await;
            }
            return;
        }
        if is_kept && self.lease.keep() {
            return;
        }
        // The objects go with the cluster, and watches on it would only complain.
        run.inspect(|run| run.watches.lock().clear());
        if self.lease.has_booted() {
            let deleted = case(&self.timeline, "delete cluster", CaseKind::Cleanup, self.lease.delete()).await;
            if deleted.is_err() {
                self.timeline.record(Event::Leftover { what: self.lease.describe_abandoned() });
            }
        }
    }
}

fn remove_objects(cx: &Context) -> futures::future::BoxFuture<'_, Outcome> {
    Box::pin(async {
        let removed = async {
            removal::everything(cx).await?;
            removal::nothing_is_left(cx).await
        }
        .await;
        if removed.is_err() {
            for what in removal::leftovers(cx).await? {
                cx.timeline().record(Event::Leftover { what });
            }
        }
        removed
    })
}
