//! The BMCs of external hosts. They are not under test, so a fault in a BMC is an error and not a failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;

use crate::config::ExternalBmc;
use crate::redfish::{self, Auth, BootOverride, Credentials};
use crate::timeline::{Event, RedfishCall};
use crate::types::Cause;
use crate::{Budget, Context, Failure, Outcome};

/// The time limit for a logout. It is short, since a pipeline allows only seconds after a signal.
const LOGOUT_LIMIT: Duration = Duration::from_secs(10);

/// The run's BMC connections, by host and address. They outlive a cancelled step, so its session can still be closed.
#[derive(Default)]
pub(crate) struct ExternalBmcs(Mutex<HashMap<(String, String), Arc<Connection>>>);

impl ExternalBmcs {
    pub(super) fn connect(&self, cx: &Context, host: &str, bmc: &ExternalBmc) -> Outcome<Arc<Connection>> {
        let (mut connections, key) = (self.0.lock(), (host.to_owned(), bmc.address.clone()));
        if let Some(connection) = connections.get(&key) {
            return Ok(connection.clone());
        }
        let connection = Arc::new(Connection::new(cx, host, bmc)?);
        connections.insert(key, connection.clone());
        Ok(connection)
    }

    /// Ends the sessions that are still open.
    pub(crate) async fn log_out(&self) {
        let connections: Vec<_> = self.0.lock().values().cloned().collect();
        join_all(connections.iter().map(|connection| connection.log_out())).await;
    }
}

/// The connection to the BMC of one host.
pub(super) struct Connection {
    host: String,
    client: redfish::Client,
    /// Whether the boot override is `Continuous`, and so must be cleared before the host can boot its disk.
    has_lasting_override: AtomicBool,
}

impl Connection {
    fn new(cx: &Context, host: &str, bmc: &ExternalBmc) -> Outcome<Self> {
        let (timeline, namespace, vm) = (cx.timeline().clone(), cx.names().hosts.clone(), host.to_owned());
        let record = move |exchange| {
            timeline.record(Event::Redfish(RedfishCall { namespace: namespace.clone(), vm: vm.clone(), exchange }));
        };
        let address = bmc.address.parse().map_err(Failure::error)?;
        let client = redfish::Client::with_trust(&address, credentials(cx, bmc)?, Auth::Auto, bmc.insecure)
            .map_err(Failure::error)?
            .tolerant()
            // The client gives up before the step's budget ends, so that the error can quote the BMC.
            .with_patience(cx.run.budgets.limit(Budget::Power) / 4 * 3)
            .hiding_tokens_with(&cx.run.redactor)
            .observed_by(record);
        Ok(Self { host: host.to_owned(), client, has_lasting_override: false.into() })
    }

    pub(super) async fn boot(&self, cx: &Context, iso: &str) -> Outcome {
        let (host, client) = (&self.host, &self.client);
        let choose_cd = async {
            let span = client.boot_next_from_cd().await?;
            self.has_lasting_override.store(span == BootOverride::Continuous, Ordering::Relaxed);
            Ok(())
        };
        self.logging_out_after(async {
            self.switch_off(cx).await?;
            step(cx, format!("insert the ISO into {host}"), client.load(iso)).await?;
            step(cx, format!("set {host} to boot from its CD"), choose_cd).await?;
            step(cx, format!("boot {host} through its BMC"), client.switch_on()).await
        })
        .await
    }

    pub(super) async fn leave_iso(&self, cx: &Context) -> Outcome {
        self.logging_out_after(self.end_override(cx)).await
    }

    pub(super) async fn shut_down(&self, cx: &Context) -> Outcome {
        self.logging_out_after(async {
            self.switch_off(cx).await?;
            self.end_override(cx).await
        })
        .await
    }

    async fn switch_off(&self, cx: &Context) -> Outcome {
        step(cx, format!("switch {} off", self.host), self.client.switch_off()).await?;
        step(cx, format!("empty the tray of {}", self.host), self.client.empty_trays()).await
    }

    async fn end_override(&self, cx: &Context) -> Outcome {
        if self.has_lasting_override.load(Ordering::Relaxed) {
            step(cx, format!("end the boot override of {}", self.host), self.client.end_boot_override()).await?;
            self.has_lasting_override.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Runs `steps` and then logs out. A BMC allows few sessions, so none is held while the host installs.
    async fn logging_out_after(&self, steps: impl Future<Output = Outcome>) -> Outcome {
        let outcome = steps.await;
        self.log_out().await;
        outcome
    }

    /// Logs out. A failure is put on the timeline and retried when the run ends, but does not fail the scenario.
    async fn log_out(&self) {
        drop(tokio::time::timeout(LOGOUT_LIMIT, self.client.log_out()).await);
    }
}

async fn step(cx: &Context, goal: String, calls: impl Future<Output = Result<(), redfish::Error>>) -> Outcome {
    let outcome = cx.act(&goal, Budget::Power, async { calls.await.map_err(Failure::error) }).await;
    outcome.map_err(|failure| failure.because(Cause::ExternalBmcFailed))
}

fn credentials(cx: &Context, bmc: &ExternalBmc) -> Outcome<Credentials> {
    let from_file = bmc.password_file.as_deref().map(|path| crate::files::read_text(path, 1 << 20));
    let password = match from_file.transpose().map_err(Failure::error)? {
        Some(text) => text.trim_end_matches(['\r', '\n']).to_owned(),
        None => bmc.password.clone().unwrap_or_default(),
    };
    cx.hide(&password);
    Ok(Credentials { username: bmc.username.clone(), password })
}
