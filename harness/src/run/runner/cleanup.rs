//! Removing what a run made: at its end, or later with `down`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::cases::{case, case_on_cluster};
use super::heartbeat::{Heartbeat, delete_lease};
use super::output::{Output, say};
use super::{Exit, Providers, Runner};
use crate::cluster::{FolderLock, Role, StateFolder, Undo};
use crate::config::{Config, ConfigError, ExistingCluster, Keep};
use crate::install::undo_all;
use crate::scenario::Run;
use crate::timeline::{CaseKind, Event};
use crate::{Context, Failure, Outcome, removal};

/// How long the clean-up of an interrupted run waits for a credential plugin.
const LOGIN_LIMIT: Duration = Duration::from_secs(10);

impl Runner {
    pub(super) async fn clean_up(&self, run: Option<Arc<Run>>, out: Option<&Path>, went_wrong: bool) {
        let heartbeat = run.as_ref().map(|run| run.shared::<Heartbeat>());
        self.remove_or_keep(run, out, went_wrong).await;
        if let Some(heartbeat) = heartbeat {
            match self.lease.outlives_run() {
                true => heartbeat.end(!self.selected.is_empty()).await,
                false => heartbeat.stop(),
            }
        }
    }

    async fn remove_or_keep(&self, run: Option<Arc<Run>>, out: Option<&Path>, went_wrong: bool) {
        let lease = &self.lease;
        let is_kept = match self.config.keep {
            Keep::Always => true,
            Keep::OnFailure if went_wrong => true,
            Keep::OnFailure | Keep::Never => self.selected.is_empty() && !went_wrong,
        };
        if let Some(out) = out.filter(|_| went_wrong && lease.has_booted()) {
            lease.save_logs(out, &self.redactor).await;
        }
        if is_kept && (lease.is_borrowed || lease.keep()) {
            return;
        }
        let mut outcome = Ok(());
        if let Some(run) = run.as_ref().filter(|_| lease.is_borrowed || lease.record.is_foreign()) {
            if self.is_stuck_in_login(run).await {
                run.shared::<Heartbeat>().stop();
                let stuck = async { Outcome::<()>::Err(Failure::error("the credential plugin has not answered")) };
                let _ = case(&self.timeline, "remove objects", CaseKind::Cleanup, stuck).await;
                self.timeline.record(Event::Leftover { what: lease.describe_abandoned() });
                return;
            }
            outcome = case_on_cluster(run, "remove objects", CaseKind::Cleanup, remove_objects).await;
        }
        if lease.is_borrowed || !lease.has_booted() {
            return;
        }
        // Remove the operators only once their objects are gone, or nothing would remove those objects' finalizers.
        if outcome.is_ok() {
            outcome = self.transcribed("delete cluster", out, self.release_cluster(run)).await;
        }
        if outcome.is_err() {
            self.timeline.record(Event::Leftover { what: lease.describe_abandoned() });
        }
    }

    /// Whether an interrupted run is waiting on a login. After a signal or the deadline, nobody is there to finish it.
    async fn is_stuck_in_login(&self, run: &Run) -> bool {
        let is_interrupted =
            self.timeline.history().entries().iter().any(|entry| matches!(entry.event, Event::Interrupted { .. }));
        is_interrupted && tokio::time::timeout(LOGIN_LIMIT, run.kube.log_in()).await.is_err()
    }

    /// Deletes a cluster of ours, or puts someone else's back as it was.
    async fn release_cluster(&self, run: Option<Arc<Run>>) -> Outcome {
        if let Some(run) = &run {
            run.watches.lock().clear();
        }
        match run.filter(|_| self.lease.record.is_foreign()) {
            Some(run) => {
                case(&self.timeline, "restore cluster", CaseKind::Cleanup, async {
                    undo_all(&Context::new(&run, "restore cluster")).await?;
                    self.lease.delete().await
                })
                .await
            }
            None => case(&self.timeline, "delete cluster", CaseKind::Cleanup, self.lease.delete()).await,
        }
    }

    async fn take_down(&self) -> Outcome {
        let state = self.lease.record.state();
        if state.runs.is_empty() && state.undo.is_empty() {
            return self.release_cluster(None).await;
        }
        let connected = self.connect(None).await?;
        let with_objects = state.runs.iter().map(|names| names.id.as_str());
        let ids: BTreeSet<_> = with_objects.chain(state.undo.iter().filter_map(Undo::run)).map(str::to_owned).collect();
        for names in state.runs {
            let mut config = connected.config.clone();
            config.probe.namespace = state.probe_namespace.clone().unwrap_or(config.probe.namespace);
            let run = self.new_run(names, config, connected.kube.clone(), None);
            case_on_cluster(&run, "remove objects", CaseKind::Cleanup, remove_objects).await?;
        }
        self.release_cluster(Some(connected.clone())).await?;
        for id in ids {
            // An account that may not delete Leases has stored none.
            if let Some(error) = delete_lease(&connected.kube, &id).await.err().filter(|error| error.code != Some(403))
            {
                tracing::warn!("{error}; `bootproof sweep` removes that Lease");
            }
        }
        Ok(())
    }
}

pub(super) fn remove_objects(cx: &Context) -> BoxFuture<'_, Outcome> {
    Box::pin(async {
        let removed = async {
            removal::delete_everything_and_wait(cx).await?;
            removal::wait_until_nothing_is_left(cx).await
        };
        if let Err(failure) = removed.await {
            for what in removal::leftovers(cx).await? {
                cx.timeline().record(Event::Leftover { what });
            }
            return Err(failure);
        }
        cx.run.shared::<Heartbeat>().note_that_objects_are_removed();
        match cx.run.record.is_foreign() {
            true => cx.run.record.update(|state| state.runs.retain(|run| run.id != cx.names().id)),
            false => Ok(()),
        }
    })
}

/// Removes what a state folder says was created. Doing so twice is no error.
pub async fn down(path: &Path, providers: Providers) -> Result<Exit, ConfigError> {
    down_with(path, ExistingCluster::default(), providers).await
}

/// Like [`down`], with the kubeconfig or the context in `login`, which must lead to the folder's cluster.
pub async fn down_with(path: &Path, login: ExistingCluster, providers: Providers) -> Result<Exit, ConfigError> {
    if !path.exists() {
        return Err(ConfigError(format!(
            "there is no folder {}: give the one that `up` or `run` was given",
            path.display()
        )));
    }
    let folder = StateFolder::new(path);
    let _lock = FolderLock::take(&folder, Role::Owner)?;
    if folder.read()?.is_none() {
        say(&format!("{} names no cluster, so there is nothing to remove", path.display()));
        return Ok(Exit::Passed);
    }
    let runner = Runner::new(
        Config { state: Some(path.to_owned()), existing: login, ..Config::default() },
        &[],
        Vec::new(),
        format!("bootproof down --state {}", path.display()),
        providers,
    )?;
    let mut info = runner.info();
    let output = Output::open(&runner.config, &mut info, false, &runner.timeline, &runner.redactor)?;
    runner.timeline.record(Event::RunStarted(info));
    let outcome = runner.take_down().await;
    output.close().await;
    Ok(if outcome.is_ok() { Exit::Passed } else { Exit::Failed })
}
