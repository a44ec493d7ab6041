//! A run from start to end: boot, install, scenarios, clean-up and reports.

mod cases;
mod cleanup;
mod console;
mod crashes;
mod heartbeat;
mod interrupts;
mod lease;
mod outages;
mod output;
mod preview;
mod schedule;
mod sweep;
mod transcript;

use std::path::Path;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use self::cases::{case, case_on_cluster};
pub use self::cleanup::{down, down_with};
pub use self::console::follow_console;
use self::heartbeat::Heartbeat;
pub(crate) use self::interrupts::Interrupts;
use self::lease::ClusterLease;
use self::output::Output;
pub(crate) use self::output::say;
pub use self::sweep::{Age, Leftover, SweepOptions, sweep};
use crate::assert::Asserter;
use crate::budget::Budgets;
use crate::client::Kube;
use crate::cluster::Provider;
use crate::config::{ClusterKind, Config, ConfigError};
use crate::fleet::ExternalBmcs;
use crate::install::{Fetched, Install, bypass_proxy_for_cluster, declare_sources};
use crate::names::Names;
use crate::redact::Redactor;
use crate::report::Summary;
use crate::run::patch_targets;
use crate::scenario::{Pauses, Run};
use crate::timeline::{self, CaseKind, Event, Planned, RunInfo, Timeline, follow_consoles};
pub use crate::types::Exit;
use crate::types::Verdict;
use crate::util::duration::brief;
use crate::{Context, Failure, Need, Outcome, Scenario, Suite, doctor};

/// Gives the provider for a kind of cluster.
pub type Providers = fn(ClusterKind) -> Arc<dyn Provider>;

/// A run that has been checked, and has touched nothing yet.
pub struct Runner {
    config: Config,
    catalog: Vec<Scenario>,
    selected: Vec<Scenario>,
    /// The scenarios of the other shards.
    elsewhere: Vec<Scenario>,
    command: String,
    id: String,
    lease: ClusterLease,
    timeline: Timeline,
    redactor: Redactor,
    fetched: Arc<Fetched>,
    pauses: Arc<Pauses>,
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
        let (selected, elsewhere) = schedule::split(selected, config.shard)?;
        let id = Names::new_id();
        let lease = ClusterLease::new(&config, &id, providers)?;
        Ok(Self {
            config,
            catalog: catalog.to_vec(),
            selected,
            elsewhere,
            command,
            id,
            lease,
            timeline: Timeline::default(),
            redactor: Redactor::of_process().clone(),
            fetched: Arc::default(),
            pauses: Arc::default(),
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
        let mut interrupts = Interrupts::listen()?;
        let checked = patch_targets::check(&self.expected_config(), &self.catalog, false).await;
        let unfound_patches = checked.map_err(|failure| ConfigError(failure.to_string()))?;
        self.lint().await?;
        self.lease.hold()?;
        let deadline = self.config.deadline.map(|deadline| deadline.0);
        let mut info = self.info();
        let output = Output::open(&self.config, &mut info, !self.selected.is_empty(), &self.timeline, &self.redactor)?;
        self.timeline.record(Event::RunStarted(info));
        output.write_unfinished_reports();

        let (mut run, mut consoles) = (None, None);
        let work = async {
            let run = run.insert(self.connect(output.folder()).await?);
            run.shared::<Heartbeat>().start(run).await;
            consoles = Some(AbortOnDropHandle::new(tokio::spawn(follow_consoles(
                run.kube.clone(),
                run.timeline.clone(),
                run.names.id.clone(),
            ))));
            let needs = self.needs();
            let mut planned = Install::plan(&needs, &run.config);
            if planned.contains(&Install::Kubevirtbmc) && !self.selected.is_empty() {
                planned.insert(Install::BmcGaps);
            }
            let checks = self.checks(&run.config);
            let is_at_stake = checks.is_verdict_at_stake;
            case_on_cluster(run, "check cluster", CaseKind::Setup, |cx| Box::pin(check_cluster(cx, checks))).await?;
            schedule::install(run, planned).await?;
            if is_at_stake {
                case_on_cluster(run, "check required verdict", CaseKind::Setup, |cx| {
                    Box::pin(doctor::verdict::after_installs(cx))
                })
                .await?;
            }
            schedule::scenarios(run, &self.selected).await;
            schedule::retry(run, &self.selected).await;
            self.check_patches(run, &unfound_patches).await?;
            Outcome::Ok(())
        };
        let mut signal = None;
        tokio::select! {
            // The failure is on the timeline.
            _ = work => {}
            first = interrupts.next() => signal = Some(first),
            _ = self.timeline.timeout(deadline.unwrap_or_default(), std::future::pending::<()>()), if deadline.is_some() => {
                self.note_interruption(&format!("the deadline of {}", brief(deadline.unwrap_or_default())));
            }
        }
        if let Some(signal) = signal {
            self.note_interruption(&signal.to_string());
            interrupts.drop_echo(signal).await;
        }
        // Write the reports first: a pipeline allows only seconds after a signal, and a clean-up can take minutes.
        output.write_unfinished_reports();
        let went_wrong = Summary::of(&self.timeline.history()).verdict() <= Verdict::Failed;

        let out = output.folder().map(Path::to_owned);
        let mut cleanup = std::pin::pin!(async {
            if let Some(run) = &run {
                run.shared::<ExternalBmcs>().log_out().await;
            }
            self.clean_up(run, out.as_deref(), went_wrong).await;
        });
        loop {
            let next = tokio::select! {
                () = &mut cleanup => break,
                next = interrupts.next() => next,
            };
            let earlier = signal.replace(next.after(signal));
            if signal != earlier {
                self.timeline.record(Event::Interrupted { signal: next.to_string() });
            }
            if earlier.is_some_and(|earlier| next.insists_after(earlier)) {
                self.timeline.record(Event::Leftover { what: self.lease.describe_abandoned() });
                break;
            }
            interrupts.drop_echo(next).await;
        }
        drop(consoles);
        let decision = output.close().await;
        self.pauses.warn_of_unmatched(&self.config, &self.timeline);
        self.lease.say_how_to_remove();
        Ok(decision.exit)
    }

    /// Fails a case if a patch that only the run could match has matched nothing.
    async fn check_patches(&self, run: &Arc<Run>, unfound: &[usize]) -> Outcome {
        const NAME: &str = "check patches";
        if self.selected.is_empty() {
            return Ok(());
        }
        // The target may belong to a scenario that ran elsewhere or earlier, or that ended before it made the object.
        let is_whole = self.elsewhere.is_empty()
            && self.config.earlier_cluster.is_none()
            && Summary::of(&self.timeline.history()).verdict() > Verdict::Failed;
        match patch_targets::check_after_run(&Context::new(run, NAME), if is_whole { unfound } else { &[] }) {
            Err(failure) => case(&self.timeline, NAME, CaseKind::Setup, async { Err(failure) }).await,
            Ok(()) => Ok(()),
        }
    }

    fn info(&self) -> RunInfo {
        let is_selected = |scenario: &Scenario| self.selected.iter().any(|selected| selected.name == scenario.name);
        let is_elsewhere = |scenario: &Scenario| self.elsewhere.iter().any(|other| other.name == scenario.name);
        let counted = self
            .catalog
            .iter()
            .filter(|scenario| scenario.suite == Suite::Core || is_selected(scenario) || is_elsewhere(scenario));
        let plan = |scenario: &Scenario| Planned {
            name: scenario.name.into(),
            suite: scenario.suite,
            claim: scenario.claim.into(),
            selected: is_selected(scenario),
            elsewhere: is_elsewhere(scenario),
        };
        let files = self.config.file_scenarios.iter().map(|scenario| scenario.file.display().to_string());
        let mut scenario_files = Vec::from_iter(files);
        scenario_files.dedup();
        RunInfo {
            format: timeline::FORMAT,
            id: self.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: jiff::Timestamp::now(),
            cluster: self.lease.record.state().cluster.to_string(),
            api_server: self.lease.api_server(),
            scenarios: counted.map(plan).collect(),
            scenario_files,
            command: self.command.clone(),
            out: String::new(),
            shard: self.config.shard,
            known_failures: self.config.known_failures.clone(),
            flakes: self.config.flakes,
            junit_suite: self.config.junit_suite_name(),
            // `up` proves nothing, so nothing is required of it.
            require: self.config.require.filter(|_| !self.selected.is_empty()),
        }
    }

    /// The lowest verdict that exits 0.
    fn required(&self) -> Option<Verdict> {
        self.info().required()
    }

    fn needs(&self) -> Vec<Need> {
        match self.selected.is_empty() {
            true => <Need as strum::VariantArray>::VARIANTS.to_vec(),
            false => self.selected.iter().flat_map(|scenario| scenario.needs).copied().collect(),
        }
    }

    /// The config with a cluster's settings, and with what the scenarios need.
    fn config_on(&self, settings: &crate::cluster::Settings) -> Config {
        let (mut config, boots_cluster) =
            (settings.complete(&self.config), !self.lease.is_borrowed && !self.lease.record.is_foreign());
        self.selected
            .iter()
            .flat_map(|scenario| scenario.needs)
            .for_each(|need| need.adjust(&mut config, boots_cluster));
        config
    }

    fn names(&self, config: &Config) -> Names {
        Names::new(&self.id, config.hosted_cluster.name.as_deref())
    }

    /// Boots the cluster, or reaches the one that is up.
    async fn connect(&self, out: Option<&Path>) -> Outcome<Arc<Run>> {
        const NAME: &str = "boot cluster";
        let steps = Asserter::new(&self.timeline, Budgets::of(&self.config), NAME);
        let connect = async {
            doctor::stop_on_errors(&self.examine_machine().await)?;
            self.fetch_before_boot(&steps).await?;
            let (kube, settings) =
                self.transcribed(NAME, out, self.lease.acquire(&self.config, &steps, &self.redactor)).await?;
            let mut config = self.config_on(&settings);
            bypass_proxy_for_cluster(&kube, &mut config).await;
            let run = self.new_run(self.names(&config), config, kube, out);
            declare_sources(&Context::new(&run, NAME)).await?;
            Ok(run)
        };
        case(&self.timeline, NAME, CaseKind::Setup, connect).await
    }

    /// Fetches the bundles of a cluster that is slow to boot. Any other cluster's are fetched once it has been checked.
    async fn fetch_before_boot(&self, steps: &Asserter) -> Outcome {
        if self.lease.is_borrowed || self.lease.record.is_foreign() || self.lease.provider.ends_with_process() {
            return Ok(());
        }
        let config = self.expected_config();
        let planned = Install::plan(&self.needs(), &config);
        self.fetched.fill(steps, &config, self.lease.record.state().cluster, planned).await
    }

    fn new_run(&self, names: Names, config: Config, kube: Kube, out: Option<&Path>) -> Arc<Run> {
        kube.secrets().iter().for_each(|secret| self.redactor.hide_with_decoded(secret));
        let mut shared = http::Extensions::new();
        shared.insert(self.fetched.clone());
        shared.insert(self.pauses.clone());
        Arc::new(Run {
            names,
            kube: kube.for_run(self.timeline.network_faults(), Budgets::of(&config).limit(crate::Budget::Api)),
            budgets: Budgets::of(&config),
            config,
            record: self.lease.record.clone(),
            timeline: self.timeline.clone(),
            redactor: self.redactor.clone(),
            out: out.map(Into::into),
            shared: shared.into(),
            vm_selector: Default::default(),
            operator_namespaces: Default::default(),
            watches: Default::default(),
        })
    }

    fn note_interruption(&self, signal: &str) {
        let unfinished = cases::unfinished(&self.timeline);
        self.timeline.record(Event::Interrupted { signal: signal.to_owned() });
        for case in unfinished {
            self.timeline
                .record(Event::CaseEnded { case, failure: Some(Failure::error(format!("interrupted by {signal}"))) });
        }
    }
}

/// Does `doctor`'s checks, and fetches what the installs still lack. On a cluster that stays, it first notes the run, so
/// that `down` can remove its objects.
async fn check_cluster(cx: &Context, checks: preview::Checks) -> Outcome {
    if cx.run.record.is_foreign() {
        cx.run.record.update(|state| {
            state.runs.push(cx.names().clone());
            state.probe_namespace = Some(cx.config().probe.namespace.clone());
        })?;
    }
    doctor::stop_on_errors(&checks.examine(cx).await)?;
    let mut missing = Vec::new();
    for install in Install::plan(&checks.needs, cx.config()) {
        if !cx.run.record.is_foreign() || (cx.config().existing.install && !install.is_present(cx.kube()).await?) {
            missing.push(install);
        }
    }
    cx.run.shared::<Fetched>().fill(cx, cx.config(), cx.run.record.state().cluster, missing).await
}
