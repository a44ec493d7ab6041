//! A run's hold on its cluster: one that it boots, or one that a state folder names.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use etcetera::BaseStrategy;

use super::Providers;
use super::output::say;
use crate::assert::Asserter;
use crate::client::Kube;
use crate::cluster::{Booted, Choice, FolderLock, Provider, Record, Role, Settings, State, StateFolder};
use crate::config::{ClusterKind, Config, ConfigError, InstallMethod, InstallMethods, Keep};
use crate::files::shell_word;
use crate::kubeconfig::{ApiServer, Login, Origin};
use crate::redact::Redactor;
use crate::{Budget, Failure, Outcome};

pub(super) struct ClusterLease {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) record: Arc<Record>,
    choice: Choice,
    lock: OnceLock<FolderLock>,
    /// Whether bootproof chose the state folder, and so removes it with the cluster.
    owns_folder: bool,
    /// Whether the cluster was recorded before this run, and stays after it.
    pub(super) is_borrowed: bool,
    has_booted: AtomicBool,
    is_kept: AtomicBool,
}

impl ClusterLease {
    pub(super) fn new(config: &Config, run_id: &str, providers: Providers) -> Result<Self, ConfigError> {
        let given = config.state.as_deref().map(StateFolder::new);
        let found = given.as_ref().map(StateFolder::read).transpose()?.flatten();
        let choice = Choice::of(config, given.as_ref().zip(found.as_ref()))?;
        let kind = choice.kind;
        let provider = providers(kind);
        provider.check_config(config, found.is_some())?;
        found.iter().try_for_each(|state| provider.check_running(config, &state.plan))?;
        let is_borrowed = found.is_some();
        let state = found.unwrap_or_else(|| {
            let mut state = State::planned(kind, provider.plan(config, run_id));
            state.shares_folder =
                kind == ClusterKind::Existing && given.as_ref().is_some_and(|folder| folder.kubeconfig().exists());
            state
        });
        let mut folder = given.map(|folder| folder.holding(&state));
        if !is_borrowed {
            folder.iter().try_for_each(StateFolder::check_is_free)?;
        }
        if folder.is_none() && (config.keep != Keep::Never || !provider.ends_with_process()) {
            let home = etcetera::choose_base_strategy().map_err(|_| {
                ConfigError("there is no home folder in which to record the cluster: give `--state DIR`".into())
            })?;
            folder = Some(StateFolder::new(&home.data_dir().join("bootproof").join(run_id)));
        }
        Ok(Self {
            is_borrowed,
            record: Arc::new(Record::new(folder, state)),
            owns_folder: config.state.is_none(),
            provider,
            choice,
            lock: OnceLock::new(),
            has_booted: AtomicBool::new(false),
            is_kept: AtomicBool::new(false),
        })
    }

    /// Whether a boot has begun, so that there may be something to delete.
    pub(super) fn has_booted(&self) -> bool {
        self.has_booted.load(Ordering::Relaxed)
    }

    /// Whether the cluster is still there once the run has cleaned up.
    pub(super) fn outlives_run(&self) -> bool {
        self.is_borrowed || self.record.is_foreign() || self.is_kept.load(Ordering::Relaxed)
    }

    /// The API server, if the cluster was there before this run.
    pub(super) fn api_server(&self) -> Option<ApiServer> {
        self.choice.server.clone()
    }

    /// Holds the state folder until the run has ended, so that no other command removes the cluster meanwhile.
    pub(super) fn hold(&self) -> Result<(), ConfigError> {
        let Some(folder) = &self.record.folder else { return Ok(()) };
        let lock = FolderLock::take(folder, if self.is_borrowed { Role::Guest } else { Role::Owner })?;
        let identity = |state: State| (state.cluster, state.plan, state.api_server);
        if folder.read()?.map(identity) != self.is_borrowed.then(|| identity(self.record.state())) {
            let folder = folder.path().display();
            return Err(ConfigError(format!("another bootproof command has just changed {folder}: try again")));
        }
        if let Some(lock) = lock {
            self.lock.get_or_init(|| lock);
        }
        Ok(())
    }

    pub(super) async fn acquire(
        &self,
        config: &Config,
        steps: &Asserter,
        redactor: &Redactor,
    ) -> Outcome<(Kube, Settings)> {
        match &self.record.folder {
            Some(folder) if self.is_borrowed => {
                steps.act("reach the cluster", Budget::Api, self.reach(folder, redactor)).await
            }
            _ => steps.act("the cluster boots", Budget::ClusterBoot, self.boot(config, redactor)).await,
        }
    }

    async fn reach(&self, folder: &StateFolder, redactor: &Redactor) -> Outcome<(Kube, Settings)> {
        let remove = format!("remove the cluster with `{}`, and boot another", down_command(folder));
        let unfinished = || Failure::error(format!("the cluster has not finished booting; {remove}"));
        let settings = self.record.state().settings.ok_or_else(unfinished)?;
        let mut first_error = None;
        for login in &self.choice.logins {
            let reached = async {
                let kube = Kube::connect(login.clone(), redactor).await?;
                kube.call_once(http::Method::GET, "/version", None).await.map(|_| kube)
            };
            match reached.await {
                Ok(kube) => return Ok((kube, settings)),
                Err(error) => first_error = first_error.or(Some(error.to_string())),
            }
        }
        let cause = first_error
            .or_else(|| Origin::file(&folder.kubeconfig()).read().err())
            .unwrap_or_else(|| format!("{} does not lead to this folder's cluster", folder.kubeconfig().display()));
        let log_in = "check that the cluster is up, and log in again or give `--kubeconfig FILE`";
        Err(Failure::error(format!("{cause}; {}", if self.record.is_foreign() { log_in } else { &remove })))
    }

    async fn boot(&self, config: &Config, redactor: &Redactor) -> Outcome<(Kube, Settings)> {
        self.provider.fetch(config).await.map_err(Failure::error)?;
        self.record.update(|_| ())?;
        self.has_booted.store(true, Ordering::Relaxed);
        let booted = self.provider.boot(config, &self.record.state().plan).await.map_err(Failure::error)?;
        let login = self.login_of(&booted)?;
        let server = ApiServer::of(&login.cluster).map_err(Failure::error)?;
        let origin = login.origin.clone().unwrap_or(Origin { files: Vec::new(), context: Some(login.context.clone()) });
        let kube = Kube::connect(login, redactor).await?;
        let settings = with_routes(&kube, booted.settings).await?;
        if let Some(folder) = &self.record.folder {
            folder
                .write_kubeconfig(&booted.kubeconfig)
                .map_err(|cause| Failure::error(format!("cannot write to {}: {cause}", folder.path().display())))?;
        }
        self.record.update(|state| {
            (state.settings, state.api_server, state.origin) = (Some(settings.clone()), Some(server), Some(origin));
        })?;
        Ok((kube, settings))
    }

    /// Reaches a cluster that exists, and records nothing. Its provider's boot only reads its kubeconfig.
    pub(super) async fn visit(&self, config: &Config, redactor: &Redactor) -> Outcome<(Kube, Settings)> {
        let booted = self.provider.boot(config, &self.record.state().plan).await.map_err(Failure::error)?;
        let kube = Kube::connect(self.login_of(&booted)?, redactor).await?;
        with_routes(&kube, booted.settings).await.map(|settings| (kube, settings))
    }

    /// The login that a provider hands over, with the user's files if it came from those.
    fn login_of(&self, booted: &Booted) -> Outcome<Login> {
        let login = Login::parse(&booted.kubeconfig)
            .map_err(|cause| Failure::error(format!("could not read the kubeconfig: {cause}")))?;
        let chosen = self.choice.logins.first().filter(|chosen| chosen.context == login.context);
        Ok(Login { origin: chosen.and_then(|chosen| chosen.origin.clone()), ..login })
    }

    /// Lets the cluster outlive this process. Returns whether there is a cluster and it could be kept.
    pub(super) fn keep(&self) -> bool {
        let is_kept = self.has_booted()
            && self.provider.keep().inspect_err(|cause| say(&format!("the cluster cannot be kept: {cause}"))).is_ok();
        self.is_kept.store(is_kept, Ordering::Relaxed);
        is_kept
    }

    /// Saves the cluster's logs. A failure is only reported, since a half-booted cluster must still be deleted.
    pub(super) async fn save_logs(&self, out: &Path, redactor: &Redactor) {
        let (plan, folder) = (self.record.state().plan, out.join(crate::timeline::evidence::FOLDER).join("cluster"));
        let save = async |scratch: &Path| {
            let saved =
                tokio::time::timeout(std::time::Duration::from_secs(120), self.provider.save_logs(&plan, scratch))
                    .await;
            saved.unwrap_or_else(|_| Err("it took too long".into()))
        };
        if let Err(cause) = crate::evidence::foreign::collect(&folder, redactor, save).await {
            say(&match folder.exists() {
                true => format!("the cluster's logs in {} may be incomplete: {cause}", folder.display()),
                false => format!("the cluster's logs were not saved: {cause}"),
            });
        }
    }

    pub(super) async fn delete(&self) -> Outcome {
        self.provider.delete(&self.record.state().plan).await.map_err(Failure::error)?;
        let Some(folder) = &self.record.folder else { return Ok(()) };
        folder.clear().map_err(|cause| Failure::error(format!("cannot clear {}: {cause}", folder.path().display())))?;
        Ok(())
    }

    /// What may remain when the clean-up did not finish.
    pub(super) fn describe_abandoned(&self) -> String {
        match &self.record.folder {
            Some(folder) => format!("what this run made; `{}` removes it", down_command(folder)),
            None => format!("the cluster {}", self.record.state().plan),
        }
    }

    pub(super) fn say_how_to_remove(&self) {
        if let Some(folder) = self.record.folder.as_ref().filter(|_| self.is_kept.load(Ordering::Relaxed)) {
            let how_to_use = match self.record.state().settings {
                Some(_) => format!("use it:    export KUBECONFIG={}", shell_word(folder.kubeconfig())),
                None => "The cluster did not finish booting, so it has no kubeconfig.".into(),
            };
            say(&format!("What the run made is kept.\n  {how_to_use}\n  remove it: {}", down_command(folder)));
        }
    }
}

impl Drop for ClusterLease {
    fn drop(&mut self) {
        self.lock.take();
        if let Some(folder) = self.record.folder.as_ref().filter(|_| self.owns_folder) {
            // `remove_dir` leaves a folder that still has files in it.
            let _ = std::fs::remove_dir(folder.path());
        }
    }
}

/// Fills in the routes that a provider left open, from whether the cluster has OLM.
async fn with_routes(kube: &Kube, mut settings: Settings) -> Outcome<Settings> {
    // Without a retry, so that a cluster that is not there is reported at once.
    kube.call_once(http::Method::GET, "/version", None).await?;
    let has_olm = kube.serves("operators.coreos.com").await?;
    let method = if has_olm { InstallMethod::Openshift } else { InstallMethod::Manifests };
    settings.routes = settings.routes.or(InstallMethods::all(method));
    Ok(settings)
}

fn down_command(folder: &StateFolder) -> String {
    format!("bootproof down --state {}", shell_word(folder.path()))
}
