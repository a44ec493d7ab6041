//! A run's hold on its cluster: one that it boots, or one that a state folder names.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use etcetera::BaseStrategy;

use super::output::say;
use super::{Exit, Providers};
use crate::assert::Asserter;
use crate::client::Kube;
use crate::cluster::{Provider, Settings, State, StateFolder};
use crate::config::{ClusterKind, Config, ConfigError, Keep};
use crate::files::shell_word;
use crate::{Budget, Failure, Outcome};

pub(super) struct ClusterLease {
    provider: Arc<dyn Provider>,
    folder: Option<StateFolder>,
    /// Whether the folder is one that bootproof chose, and so goes with the cluster.
    owns_folder: bool,
    state: State,
    is_borrowed: bool,
    has_booted: AtomicBool,
    is_kept: AtomicBool,
}

impl ClusterLease {
    pub(super) fn new(config: &Config, run_id: &str, providers: Providers) -> Result<Self, ConfigError> {
        let chosen = || Some(etcetera::choose_base_strategy().ok()?.data_dir().join("bootproof").join(run_id));
        let path = config.state.clone().or_else(|| chosen().filter(|_| config.keep != Keep::Never));
        if path.is_none() && config.keep != Keep::Never {
            return Err(ConfigError(
                "there is no home folder in which to record a kept cluster: give `--state DIR`".into(),
            ));
        }
        let folder = path.as_deref().map(StateFolder::new);
        let found = folder.as_ref().map(StateFolder::read).transpose()?.flatten();
        let kind = found.as_ref().map(|state| state.cluster).or(config.cluster).unwrap_or_default();
        if let (Some(asked), Some(folder)) = (config.cluster.filter(|asked| *asked != kind), &folder) {
            return Err(ConfigError(format!(
                "{} names a cluster of kind {kind}, not {asked}: drop `--cluster`, or use another folder",
                folder.path().display()
            )));
        }
        if found.is_none() {
            folder.iter().try_for_each(StateFolder::check_is_free)?;
        }
        let provider = providers(kind);
        provider.check_config(config, found.is_some())?;
        Ok(Self {
            is_borrowed: found.is_some(),
            state: found.unwrap_or_else(|| State::planned(kind, provider.plan(config, run_id))),
            owns_folder: config.state.is_none(),
            provider,
            folder,
            has_booted: AtomicBool::new(false),
            is_kept: AtomicBool::new(false),
        })
    }

    pub(super) fn kind(&self) -> ClusterKind {
        self.state.cluster
    }

    /// Whether the cluster was there before this run, and stays after it.
    pub(super) fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Whether a boot has begun, so that there may be something to delete.
    pub(super) fn has_booted(&self) -> bool {
        self.has_booted.load(Ordering::Relaxed)
    }

    pub(super) async fn acquire(&self, config: &Config, steps: &Asserter) -> Outcome<(Kube, Settings)> {
        match &self.folder {
            Some(folder) if self.is_borrowed => steps.act("reach the cluster", Budget::Api, self.reach(folder)).await,
            _ => {
                self.provider.check_machine(config).map_err(Failure::error)?;
                steps.act("the cluster boots", Budget::ClusterBoot, self.boot(config)).await
            }
        }
    }

    async fn reach(&self, folder: &StateFolder) -> Outcome<(Kube, Settings)> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Failure::error(format!("{cause}; remove the cluster with `{}`, and boot another", down_command(folder)))
        };
        let settings = self.state.settings.clone().ok_or_else(|| unusable(&"the cluster has not finished booting"))?;
        let kube = Kube::from_file(&folder.kubeconfig()).await.map_err(|error| unusable(&error))?;
        kube.call_once(http::Method::GET, "/version", None).await.map_err(|error| unusable(&error))?;
        Ok((kube, settings))
    }

    async fn boot(&self, config: &Config) -> Outcome<(Kube, Settings)> {
        let store = |write: &dyn Fn(&StateFolder) -> std::io::Result<()>| {
            let unwritable = |folder: &StateFolder, cause| {
                Failure::error(format!(
                    "cannot write to {}: {cause}; give `--state` another folder",
                    folder.path().display()
                ))
            };
            self.folder.iter().try_for_each(|folder| write(folder).map_err(|cause| unwritable(folder, cause)))
        };
        store(&|folder| folder.write(&self.state))?;
        self.has_booted.store(true, Ordering::Relaxed);
        let booted = self.provider.boot(config, &self.state.plan).await.map_err(Failure::error)?;
        store(&|folder| folder.write_kubeconfig(&booted.kubeconfig))?;
        store(&|folder| folder.write(&State::booted(&self.state, booted.settings.clone())))?;
        Ok((Kube::from_kubeconfig(&booted.kubeconfig).await?, booted.settings))
    }

    /// Lets the cluster outlive this process. Returns whether there is one that will.
    pub(super) fn keep(&self) -> bool {
        let is_kept = self.has_booted()
            && self.provider.keep().inspect_err(|cause| say(&format!("the cluster cannot be kept: {cause}"))).is_ok();
        self.is_kept.store(is_kept, Ordering::Relaxed);
        is_kept
    }

    pub(super) async fn delete(&self) -> Outcome {
        self.provider.delete(&self.state.plan).await.map_err(Failure::error)?;
        let Some(folder) = &self.folder else { return Ok(()) };
        folder.clear().map_err(|cause| Failure::error(format!("cannot clear {}: {cause}", folder.path().display())))?;
        if self.owns_folder {
            // It stays if someone has put a file in it.
            let _ = std::fs::remove_dir(folder.path());
        }
        Ok(())
    }

    /// What may remain when the clean-up did not finish.
    pub(super) fn describe_abandoned(&self) -> String {
        match &self.folder {
            Some(folder) => format!("what this run made; `{}` removes it with its cluster", down_command(folder)),
            None => format!("the cluster {}", self.state.plan),
        }
    }

    pub(super) fn say_how_to_remove(&self) {
        if let Some(folder) = self.folder.as_ref().filter(|_| self.is_kept.load(Ordering::Relaxed)) {
            say(&format!(
                "The cluster is still running.\n  use it:    export KUBECONFIG={}\n  remove it: {}",
                shell_word(folder.kubeconfig()),
                down_command(folder)
            ));
        }
    }
}

fn down_command(folder: &StateFolder) -> String {
    format!("bootproof down --state {}", shell_word(folder.path()))
}

/// Removes what a state folder says was created. Doing so twice is no error.
pub async fn down(path: &Path, providers: Providers) -> Result<Exit, ConfigError> {
    if !path.exists() {
        return Err(ConfigError(format!(
            "there is no folder {}: give the one that `up` or `run` was given",
            path.display()
        )));
    }
    let folder = StateFolder::new(path);
    let Some(state) = folder.read()? else {
        say(&format!("{} names no cluster, so there is nothing to remove", path.display()));
        return Ok(Exit::Passed);
    };
    let deleted = providers(state.cluster).delete(&state.plan).await;
    Ok(
        match deleted.and_then(|()| folder.clear().map_err(|cause| format!("cannot clear {}: {cause}", path.display())))
        {
            Ok(()) => {
                say(&format!("the {} cluster is gone", state.cluster));
                Exit::Passed
            }
            Err(cause) => {
                say(&format!("error: {cause}"));
                Exit::Failed
            }
        },
    )
}
