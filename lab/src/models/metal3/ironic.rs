//! What Ironic does with a BMC, in Ironic's order. Operations run in the background, at most one for each host.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Secret, secret_text};
use bootproof_harness::api::metal3::BareMetalHost;
use bootproof_harness::redfish::{Auth, BootOverride, BootTarget, Client, Credentials, Reset};
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{address, standalone};
use crate::Fault;
use crate::infra::control_plane::Authority;
use crate::infra::network::{Trust, describe_http_error, http_client};
use crate::models::images;
use crate::runtime::Task;
use crate::runtime::serve::{Clients, Server};

/// How long a power change may take, as in Ironic.
const POWER_LIMIT: Duration = Duration::from_secs(60);
const SHORT_POWER_LIMIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(25);

/// An operation that Ironic runs in the background.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Register,
    Power(bool),
    Reboot,
    /// Boots an ISO, and is done when the power is on.
    BootIso(String),
    /// Boots Ironic's agent, lets it run the assisted installer, and then boots the disk.
    AssistedInstall(String),
    Undeploy,
}

struct Job {
    operation: Operation,
    outcome: Arc<Mutex<Option<Result<bool, String>>>>,
    _task: AbortOnDropHandle<()>,
}

type Cache = Arc<Mutex<HashMap<String, Vec<u8>>>>;

pub(super) struct Ironic {
    pub(super) task: Task,
    jobs: Mutex<HashMap<String, Job>>,
    finished: futures::channel::mpsc::UnboundedSender<String>,
    /// Ironic's own copies of images. The BMC is given the URL of a copy, and never the URL in the host's spec.
    cache: Cache,
    server: Server,
}

impl Ironic {
    /// Starts the image server. Also returns a stream of the UIDs of hosts whose operation has ended.
    pub(super) async fn start(task: &Task) -> Result<(Self, impl Stream<Item = String> + use<>)> {
        let cache = Cache::default();
        let served = cache.clone();
        let routes = Router::new().route(
            "/redfish/{file}",
            get(move |Path(file): Path<String>| async move { images::respond(served.lock().get(&file).cloned(), 0) }),
        );
        let server = match task.env("VIRTUAL_MEDIA_SCHEME") {
            "http" => Server::http(task, routes).await?,
            _ => Server::https(task, &Authority::new("ironic")?, Clients::Anyone, routes)?,
        };
        let (finished, uids) = futures::channel::mpsc::unbounded();
        Ok((Self { task: task.clone(), jobs: Mutex::default(), finished, cache, server }, uids))
    }

    /// Starts the operation after `delay`, in place of the host's current operation. Once it has ended, returns whether
    /// the power is on.
    ///
    /// The outcome stays until [`Ironic::forget`], so that a status write that conflicts does not repeat the work.
    pub(super) fn outcome(
        &self,
        host: &BareMetalHost,
        operation: Operation,
        delay: Duration,
    ) -> Option<Result<bool, String>> {
        let mut jobs = self.jobs.lock();
        if let Some(job) = jobs.get(host.uid()).filter(|job| job.operation == operation) {
            return job.outcome.lock().clone();
        }
        let outcome = Arc::new(Mutex::new(None));
        let (slot, finished, uid) = (outcome.clone(), self.finished.clone(), host.uid().to_owned());
        let node = Node {
            task: self.task.clone(),
            host: host.clone(),
            cache: self.cache.clone(),
            images: self.server.url.clone(),
        };
        let work = node.perform(operation.clone(), delay).map(move |ended| {
            *slot.lock() = Some(ended.map_err(|error| format!("{error:#}")));
            let _ = finished.unbounded_send(uid);
        });
        jobs.insert(
            host.uid().to_owned(),
            Job { operation, outcome, _task: AbortOnDropHandle::new(tokio::spawn(work)) },
        );
        None
    }

    /// Drops the host's operation, ended or not.
    pub(super) fn forget(&self, host: &BareMetalHost) {
        self.jobs.lock().remove(host.uid());
    }

    /// The operation that has begun and has not been forgotten.
    pub(super) fn current(&self, host: &BareMetalHost) -> Option<Operation> {
        self.jobs.lock().get(host.uid()).map(|job| job.operation.clone())
    }
}

struct Node {
    task: Task,
    host: BareMetalHost,
    cache: Cache,
    images: String,
}

impl Node {
    async fn perform(self, operation: Operation, delay: Duration) -> Result<bool> {
        tokio::time::sleep(delay).await;
        let bmc = &self.connect().await?;
        match operation {
            Operation::Register => {}
            Operation::Power(on) => self.power(bmc, on).await?,
            Operation::Reboot => {
                self.power(bmc, false).await?;
                self.power(bmc, true).await?;
            }
            Operation::BootIso(url) => {
                let is_persistent = self.task.env("LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE") != "Never";
                self.boot_iso(bmc, &url, if is_persistent { BootOverride::Continuous } else { BootOverride::Once })
                    .await?;
            }
            Operation::AssistedInstall(url) => {
                self.boot_iso(bmc, &url, BootOverride::Once).await?;
                self.run_deploy_step().await;
                // The eject and the boot override both happen while the guest still runs.
                self.eject(bmc).await?;
                bmc.override_boot(&bmc.system().await?, BootTarget::Hdd, BootOverride::Continuous).await?;
                self.power(bmc, false).await?;
                self.power(bmc, true).await?;
            }
            Operation::Undeploy => self.undeploy(bmc).await?,
        }
        Ok(bmc.system().await?.power_state == "On")
    }

    async fn connect(&self) -> Result<Client> {
        let (bmc, namespace) = (&self.host.spec.bmc, self.host.namespace());
        let address = address::parse(&bmc.address)?;
        ensure!(
            address.driver == "redfish-virtualmedia",
            "BMC driver {} requires a provisioning network",
            address.driver
        );
        let secret = self.task.kube.get::<Secret>(namespace, &bmc.credentials_name).await?;
        let secret = secret.with_context(|| {
            format!("BMC CredentialsName secret doesn't exist {namespace}/{}", bmc.credentials_name)
        })?;
        let read = |key| {
            secret_text(&secret, key).with_context(|| format!("Missing BMC connection detail '{key}' in credentials"))
        };
        let credentials = Credentials { username: read("username")?, password: read("password")? };
        Ok(Client::new(&self.task.reachable(&address.url).await?, credentials, Auth::Auto)?)
    }

    fn log(&self, message: impl std::fmt::Display) {
        self.task.log(format_args!("{}/{}: {message}", self.host.namespace(), self.host.name()));
    }

    async fn power(&self, bmc: &Client, on: bool) -> Result<()> {
        let (state, reset) = if on { ("On", Reset::On) } else { ("Off", Reset::ForceOff) };
        let change = async {
            let (mut is_accepted, started) = (false, tokio::time::Instant::now());
            loop {
                let system = bmc.system().await?;
                if system.power_state == state {
                    return anyhow::Ok(());
                }
                if !is_accepted {
                    self.log(format_args!("reset {reset}"));
                    is_accepted = bmc
                        .reset(&system, reset)
                        .await
                        .map(|()| true)
                        .or_else(|error| if error.is_busy() { Ok(false) } else { Err(error) })?;
                }
                // Poll less often as time passes, or a hundred hosts that wait for their imports would starve those
                // imports.
                tokio::time::sleep(POLL.max(started.elapsed() / 10)).await;
            }
        };
        let is_in_vain = [Fault::SlowImport, Fault::MediaNeverBinds, Fault::BmcOnIgnored, Fault::HostNotPoweredOn]
            .iter()
            .any(|fault| self.task.has(*fault));
        let limit = if is_in_vain { SHORT_POWER_LIMIT } else { POWER_LIMIT };
        let late = |_| {
            anyhow!(
                "Failed to change power state to 'power {}' after {} seconds",
                state.to_lowercase(),
                limit.as_secs()
            )
        };
        tokio::time::timeout(limit, change).await.map_err(late)?
    }

    async fn undeploy(&self, bmc: &Client) -> Result<()> {
        self.power(bmc, false).await?;
        self.eject(bmc).await
    }

    async fn eject(&self, bmc: &Client) -> Result<()> {
        let tray = bmc.tray(&bmc.system().await?).await?;
        if tray.inserted {
            self.log("ejecting the virtual media");
            bmc.eject(&tray).await?;
        }
        Ok(())
    }

    /// Downloads an image. Upstream's Ironic verifies the server's certificate; OpenShift runs it with
    /// `IRONIC_INSECURE`.
    async fn download(&self, url: &str) -> Result<Vec<u8>> {
        let trusted = match standalone::is_upstream(&self.task) {
            true => Some(standalone::trusted_certificates(&self.task).await?),
            false => None,
        };
        let url = self.task.reachable(url).await?;
        let client = http_client(&url, trusted.as_deref().map_or(Trust::Anything, Trust::System))?;
        let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
        let in_pythons_words = |error| match describe_http_error(error) {
            error if error.to_string().starts_with("x509") => {
                anyhow!("[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed")
            }
            error => error,
        };
        Ok(response.map_err(in_pythons_words).context("Failed to download the image")?.bytes().await?.into())
    }

    async fn boot_iso(&self, bmc: &Client, url: &str, span: BootOverride) -> Result<()> {
        let (image, file) = (self.download(url).await?, format!("boot-{}.iso", self.host.uid()));
        self.cache.lock().insert(file.clone(), image);

        self.undeploy(bmc).await?;
        let system = bmc.system().await?;
        let mode = if self.host.status.provisioning.boot_mode == "legacy" { "Legacy" } else { "UEFI" };
        if system.boot_mode != mode {
            bmc.set_boot_mode(&system, mode).await?;
            ensure!(
                bmc.system().await?.boot_mode == mode,
                "Timeout reached while waiting for boot mode to be changed to {mode}"
            );
        }
        self.log(format_args!("inserting the virtual media, with the boot override {span:?}"));
        bmc.insert(&bmc.tray(&system).await?, &format!("{}/redfish/{file}", self.images)).await?;
        bmc.override_boot(&system, BootTarget::Cd, span).await?;
        self.power(bmc, true).await
    }

    /// Starts the discovery agent in each boot of the ISO, until the installer stops it.
    async fn run_deploy_step(&self) {
        let mut changes = Box::pin(self.task.guest_network.changes());
        while changes.next().await.is_some() {
            if let Some(guest) =
                self.task.guest_network.guest(&self.host.spec.boot_mac_address).filter(|guest| !guest.boot.installed)
            {
                self.log("the agent is up: running the step start_assisted_install");
                guest.update(|state| state.is_agent_started = true);
                if guest.until(|state| state.is_agent_stopped).await {
                    return;
                }
            }
        }
    }
}
