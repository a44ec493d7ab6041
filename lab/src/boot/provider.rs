//! `--cluster local`: starts the lab's supervisor, and ends it from any process.
//!
//! The supervisor and each of its children hold a lock on the lab's log. While the log is locked, the recorded process
//! group is still the lab's and is safe to signal; once the lock is free, nothing of the lab runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bootproof_harness::Component;
use bootproof_harness::cluster::{Booted, Provider, Settings, read_plan};
use bootproof_harness::config::{Accelerator, Config, ConfigError};
use bootproof_harness::doctor::{Finding, machine};
use bootproof_harness::scenario::unknown_name;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};
use strum::VariantNames;
use tokio::io::AsyncBufReadExt;

use crate::boot::supervisor::{Answer, DETACH, LOG_FILE, PID_FILE, SUPERVISE_ARGUMENT, remove_data};
use crate::cache::assets::Programs;
use crate::infra::{qemu, sandbox};
use crate::options::modelled::ModelledComponents;
use crate::options::obstacle::Obstacle;
use crate::options::{HostCluster, Options};
use crate::runtime::crds::supplied;
use crate::{Fault, attach, real};

/// How long the supervisor gets to end its children by itself.
const POLITE_FOR: Duration = Duration::from_secs(5);
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

/// The provider of the lab. The program that uses it must call [`crate::supervise_if_asked`] first thing in `main`.
#[derive(Default)]
pub struct Local {
    supervisor: Mutex<Option<Child>>,
}

impl Provider for Local {
    fn check_config(&self, config: &Config, is_running: bool) -> Result<(), ConfigError> {
        if ModelledComponents::parse(&config.models)?
            .is_some_and(|modelled| modelled != ModelledComponents::None && modelled != ModelledComponents::All)
        {
            return Err(ConfigError(
                "`--model` can only be `all` or `none` on a local cluster; for real programs there, use `--real`"
                    .into(),
            ));
        }
        real::selection::check(config)?;
        if !config.local.real.is_empty() && ModelledComponents::parse(&config.models)? == Some(ModelledComponents::None)
        {
            return Err(ConfigError("real programs need the models around them: drop `--model none`".into()));
        }
        self.check_variations(config, is_running)
    }

    fn check_running(&self, config: &Config, plan: &Value) -> Result<(), ConfigError> {
        let booted_with = read_plan::<Plan>(plan).map_err(ConfigError)?.real;
        match real::selection::selected(config).into_iter().find(|(preset, source)| {
            booted_with.get(preset.component.as_str()) != Some(&real::source::identify(preset, source))
        }) {
            Some((preset, source)) => Err(ConfigError(format!(
                "a lab gets its real programs when it boots, and this one has other programs or other builds than \
                 `--real {}={source}` has now: remove it with `bootproof down`, and give that to `bootproof up`",
                preset.component
            ))),
            None => Ok(()),
        }
    }

    fn examine<'a>(&'a self, config: &'a Config, _: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        let finding = |subject: &str, outcome: Result<String>| match outcome.map_err(describe) {
            Ok(found) => Finding::ok(subject, found),
            Err(text) => {
                let (cause, remedy) = text.rsplit_once(": ").unwrap_or((&text, "see docs/lab.md"));
                Finding::error(subject, cause, remedy)
            }
        };
        let qemu = finding("QEMU", qemu::locate(config).map(|path| path.display().to_string()));
        let programs =
            finding("control plane", Programs::check().map(|()| "supplied, cached, or to be downloaded".into()));
        let kvm = (config.local.accelerator == Accelerator::Kvm).then(machine::kvm);
        let attached = config
            .local
            .attach
            .values()
            .flat_map(attach::programs)
            .map(|program| machine::program(program, "build or install it, or correct `local.attach`"));
        let sources = real::selection::selected(config).into_iter().map(|(preset, source)| {
            finding(&format!("real {}", preset.component), real::source::examine(config, preset, source))
        });
        let has_cdi = real::selection::selected(config).iter().any(|(preset, _)| preset.component == Component::Cdi);
        let openssl =
            has_cdi.then(|| machine::program("openssl", "install it: it makes the real cdi-controller's key"));
        let mut findings: Vec<_> =
            [qemu, programs].into_iter().chain(kvm).chain(attached).chain(sources).chain(openssl).collect();
        Box::pin(async move {
            findings.push(examine_namespaces(!config.local.real.is_empty()).await);
            findings
        })
    }

    fn settings(&self, config: &Config) -> Settings {
        let modelled = ModelledComponents::parse(&config.models).ok().flatten();
        super::platform::installs(modelled.unwrap_or(ModelledComponents::All))
    }

    fn images(&self, config: &Config) -> Vec<String> {
        real::source::images(config)
    }

    fn ends_with_process(&self) -> bool {
        true
    }

    fn save_logs<'a>(&'a self, plan: &'a Value, folder: &'a Path) -> BoxFuture<'a, Result<(), String>> {
        let save = move || {
            let data = data_folder(plan)?;
            let logs =
                [LOG_FILE, "etcd/etcd.log", "management/kube-apiserver.log", "management/kube-controller-manager.log"];
            for log in logs.iter().map(|log| data.join(log)).filter(|log| log.is_file()) {
                std::fs::create_dir_all(folder)?;
                std::fs::copy(&log, folder.join(log.file_name().unwrap_or_default()))?;
            }
            Ok(())
        };
        Box::pin(async move { save().map_err(describe) })
    }

    fn plan(&self, config: &Config, run_id: &str) -> Value {
        let temporary = std::path::absolute(std::env::temp_dir()).unwrap_or_else(|_| "/tmp".into());
        let real = real::selection::selected(config).into_iter();
        let real = real.map(|(preset, source)| (preset.component.to_string(), real::source::identify(preset, source)));
        json!(Plan { data: temporary.join(format!("bootproof-{run_id}")), real: real.collect() })
    }

    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(self.start(config, plan, None))
    }

    fn keep(&self) -> Result<(), String> {
        let mut supervisor = self.supervisor.lock();
        let pipe = supervisor.as_mut().and_then(|child| child.stdin.as_mut()).ok_or("the lab did not start")?;
        writeln!(pipe, "{DETACH}").map_err(|_| "the lab has ended".to_owned())
    }

    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async {
            let supervisor = self.supervisor.lock().take();
            let removed = async { remove(&data_folder(plan)?).await }.await.map_err(describe);
            if let (Some(mut child), Ok(())) = (supervisor, &removed) {
                let _ = child.wait();
            }
            removed
        })
    }
}

impl Local {
    /// Checks the faults, the obstacles, the CRDs and the attachments, which are all built into a lab when it boots.
    pub(crate) fn check_variations(&self, config: &Config, is_running: bool) -> Result<(), ConfigError> {
        if !faults(config)?.is_empty() && is_running {
            return Err(ConfigError(
                "a fault is built into a lab when it boots, and this one is up: give the fault to `bootproof up`"
                    .into(),
            ));
        }
        if !Obstacle::selected(config)?.is_empty() && is_running {
            return Err(ConfigError(
                "a lab gets its obstacles when it boots, and this one is up: give `local.obstacles` to `bootproof up`"
                    .into(),
            ));
        }
        if is_running {
            return match config.local.crds {
                Some(_) => Err(ConfigError(
                    "a lab gets its CRDs when it boots, and this one is up: give `--crds` to `bootproof up`".into(),
                )),
                None => Ok(()),
            };
        }
        attach::check(&config.local.attach)?;
        let crds = supplied::all(config.local.crds.as_deref(), &config.local.attach)
            .map_err(|error| ConfigError(describe(error)))?;
        match crds.iter().flat_map(supplied::missing_fields).collect::<Vec<_>>().join(", ") {
            missing if missing.is_empty() => Ok(()),
            missing => Err(ConfigError(format!("bootproof reads fields that the supplied CRDs lack: {missing}"))),
        }
    }

    /// Starts a lab with a control plane of its own, or a lab that serves the existing cluster `host`.
    pub(crate) async fn start(
        &self,
        config: &Config,
        plan: &Value,
        host: Option<HostCluster>,
    ) -> Result<Booted, String> {
        self.start_supervisor(config, plan, host).await.map_err(describe)
    }

    async fn start_supervisor(&self, config: &Config, plan: &Value, host: Option<HostCluster>) -> Result<Booted> {
        let data = data_folder(plan)?;
        let options = Options {
            programs: Programs::obtain().await?,
            qemu: qemu::locate(config)?,
            ovmf: qemu::locate_ovmf(config),
            accelerator: config.local.accelerator,
            faults: faults(config)?,
            obstacles: Obstacle::selected(config)?,
            minute: config.local.minute.map(|span| span.0).unwrap_or_default(),
            data: data.clone(),
            crds: config.local.crds.clone(),
            attached: config.local.attach.clone(),
            real: real::source::obtain(config).await?,
            modelled: ModelledComponents::parse(&config.models)?.unwrap_or(ModelledComponents::All),
            host,
        };
        let created = std::fs::DirBuilder::new().mode(0o700).create(&data);
        created.with_context(|| {
            format!("cannot create {}; set TMPDIR to a folder that you can write to", data.display())
        })?;
        let log = File::options().create_new(true).append(true).open(data.join(LOG_FILE))?;
        log.lock()?;

        // The supervisor gets its own process group, so that Ctrl-C does not reach etcd before the teardown has used
        // it.
        let mut child = Command::new(std::env::current_exe()?)
            .arg(SUPERVISE_ARGUMENT)
            .process_group(0)
            .current_dir(&data)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .context("cannot start the lab's supervisor")?;
        let answers =
            tokio::process::ChildStdout::from_std(child.stdout.take().context("no pipe from the supervisor")?)?;
        let sent = writeln!(
            child.stdin.as_mut().context("no pipe to the supervisor")?,
            "{}",
            serde_json::to_string(&options)?
        );
        *self.supervisor.lock() = Some(child);

        let answer = tokio::io::BufReader::new(answers).lines().next_line().await?;
        let Some(answer) = answer.filter(|_| sent.is_ok()) else {
            bail!(
                "the lab's supervisor ended before the lab was up:\n{}",
                crate::infra::control_plane::tail(&data.join(LOG_FILE))
            );
        };
        let (kubeconfig, settings) = serde_json::from_str::<Answer>(&answer)?.map_err(|cause| anyhow!(cause))?;
        Ok(Booted { kubeconfig, settings, gateway: None })
    }
}

/// Checks for user namespaces. Only `--real` needs them, so otherwise their absence is not an error.
async fn examine_namespaces(are_needed: bool) -> Finding {
    const SUBJECT: &str = "user namespaces";
    match sandbox::check().await {
        Ok(()) => Finding::ok(SUBJECT, "allowed, so `--real` needs no root"),
        Err(error) if are_needed => Finding::error(
            SUBJECT,
            format!("`--real` runs its programs in them, and they are not allowed here: {error:#}"),
            "allow them with `sudo sysctl user.max_user_namespaces=15000`, on Ubuntu with `sudo sysctl \
             kernel.apparmor_restrict_unprivileged_userns=0`, or in a container with `--privileged`",
        ),
        Err(error) => Finding::ok(SUBJECT, format!("not allowed here, so `--real` would not work: {error:#}")),
    }
}

fn faults(config: &Config) -> Result<Vec<Fault>, ConfigError> {
    let parse =
        |name: &String| name.parse().map_err(|_| unknown_name("fault", name, Fault::VARIANTS, "bootproof faults"));
    config.local.faults.iter().map(parse).collect()
}

/// What a run stores of its lab before the boot.
#[derive(serde::Serialize, serde::Deserialize)]
struct Plan {
    /// The folder with the lab's databases, disks and logs.
    data: PathBuf,
    /// For each component with real programs, what identifies their build.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    real: BTreeMap<String, Value>,
}

fn data_folder(plan: &Value) -> Result<PathBuf> {
    Ok(read_plan::<Plan>(plan).map_err(anyhow::Error::msg)?.data)
}

fn describe(error: anyhow::Error) -> String {
    format!("{error:#}")
}

async fn remove(data: &Path) -> Result<()> {
    let log = match File::open(data.join(LOG_FILE)) {
        Ok(log) => log,
        // The log is made first and removed last, so without it a lab's folder is empty or gone.
        Err(_) if std::fs::remove_dir(data).is_ok() || !data.exists() => return Ok(()),
        Err(cause) => bail!("{} is not a lab's data folder, so it was left alone: {cause}", data.display()),
    };
    let (started, mut is_asked) = (Instant::now(), false);
    while log.try_lock().is_err() {
        ensure!(
            started.elapsed() < GIVE_UP_AFTER,
            "the lab's processes did not end; their group's id is in {}",
            data.join(PID_FILE).display()
        );
        let group =
            std::fs::read_to_string(data.join(PID_FILE)).ok().and_then(|text| Pid::from_raw(text.trim().parse().ok()?));
        if let Some(group) = group.filter(|group| *group != Pid::INIT) {
            let is_leaderless = !std::mem::replace(&mut is_asked, true) && kill_process(group, Signal::TERM).is_err();
            if is_leaderless || started.elapsed() > POLITE_FOR {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    match remove_data(data) {
        Err(cause) if data.exists() => Err(cause).with_context(|| format!("cannot remove {}", data.display())),
        _ => Ok(()),
    }
}
