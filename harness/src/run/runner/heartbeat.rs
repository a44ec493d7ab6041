//! A run's Lease on its cluster, which shows `sweep` that the run is alive and carries the run's undo record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::Budget;
use crate::api::{Resource, Scope, StatusWrite};
use crate::client::{ApiError, Kube, NetworkFaults};
use crate::cluster::{Record, Undo};
use crate::config::Name;
use crate::scenario::Run;

pub(super) const LEASE: &Resource = &Resource {
    group: "coordination.k8s.io",
    version: "v1",
    kind: "Lease",
    plural: "leases",
    scope: Scope::Namespaced,
    status: StatusWrite::Inline,
};
/// The namespace of the Leases. Every cluster has it, and no run deletes it.
pub(super) const NAMESPACE: &str = "default";
/// A Lease's name is this and the run's id.
pub(super) const NAME_PREFIX: &str = "bootproof-";
/// The annotation on the Lease that holds the [`UndoRecord`].
pub(super) const RECORD_ANNOTATION: &str = "bootproof.io/undo-record";
pub(super) const RECORD_FORMAT: u32 = 1;
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A Lease lasts for the `api` budget, which is how long a run waits for a lost API server, within these bounds.
const SHORTEST_LEASE: Duration = Duration::from_secs(30);
pub(super) const LONGEST_LEASE: Duration = Duration::from_secs(5 * 60);
/// How long the end of a run waits for the last write to its Lease.
const LAST_WRITE_LIMIT: Duration = Duration::from_secs(10);

/// What a run has to take back. It holds only names: the labels and annotations on the objects have the rest.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UndoRecord {
    format: u32,
    pub(super) probe_namespace: Name,
    /// The run's installs and changes, oldest first.
    pub(super) undo: Vec<Write>,
}

/// An object that a run installed or changed.
#[derive(Serialize, Deserialize)]
pub(super) struct Write {
    pub(super) path: String,
    /// For a change: the key of the object's annotation that has the old values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) annotation: Option<String>,
}

/// Renews a run's Lease in the background. A run has one, in [`Run::shared`].
#[derive(Default)]
pub(super) struct Heartbeat {
    renewal: Mutex<Option<(Arc<Writer>, AbortOnDropHandle<()>)>>,
    has_removed_objects: AtomicBool,
}

struct Writer {
    kube: Kube,
    id: String,
    probe_namespace: Name,
    record: Arc<Record>,
    duration: Duration,
    /// Held during each write, so that no renewal can arrive after the last write and bring the Lease back.
    turn: tokio::sync::Mutex<()>,
}

impl Heartbeat {
    /// Stores the Lease, and renews it from then on. If it cannot be stored, the run goes on with a warning.
    pub(super) async fn start(&self, run: &Run) {
        let budget = run.budgets.limit(Budget::Api);
        let writer = Arc::new(Writer {
            // A failed renewal must not count as a network fault of the scenario that happens to be running.
            kube: run.kube.clone().for_run(&NetworkFaults::default(), budget),
            id: run.names.id.clone(),
            probe_namespace: run.config.probe.namespace.clone(),
            record: run.record.clone(),
            duration: budget.clamp(SHORTEST_LEASE, LONGEST_LEASE),
            turn: Default::default(),
        });
        *self.renewal.lock() = Some((writer.clone(), AbortOnDropHandle::new(tokio::spawn(writer.clone().renew()))));
        let stored = async {
            let _turn = writer.turn.lock().await;
            writer.store(true).await
        };
        if let Err(error) = stored.await {
            tracing::warn!(
                "this run has no Lease, so `bootproof sweep` cannot tell that it is alive: {error}; \
                 ci/kubernetes/rbac.yaml has the rights that it needs"
            );
            if error.code == Some(403) {
                self.stop();
            }
        }
    }

    /// Stops renewing the Lease, and leaves it to expire.
    pub(super) fn stop(&self) {
        self.renewal.lock().take();
    }

    pub(super) fn note_that_objects_are_removed(&self) {
        self.has_removed_objects.store(true, Ordering::Relaxed);
    }

    /// Deletes the Lease. If the run leaves something behind, the Lease stays for its record, without a holder.
    pub(super) async fn end(&self, ran_scenarios: bool) {
        let Some((writer, renewal)) = self.renewal.lock().take() else { return };
        let leaves_objects = ran_scenarios && !self.has_removed_objects.load(Ordering::Relaxed);
        let last_write = async {
            let _turn = writer.turn.lock().await;
            drop(renewal);
            match leaves_objects || !writer.undo_record().undo.is_empty() {
                true => writer.store(false).await,
                false => delete_lease(&writer.kube, &writer.id).await,
            }
        };
        if !matches!(tokio::time::timeout(LAST_WRITE_LIMIT, last_write).await, Ok(Ok(()))) {
            tracing::warn!("the Lease {NAME_PREFIX}{} may be left; `bootproof sweep` removes it", writer.id);
        }
    }
}

impl Writer {
    async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let _turn = self.turn.lock().await;
            if let Err(error) = self.store(true).await {
                tracing::debug!("the Lease was not renewed: {error}");
            }
        }
    }

    fn undo_record(&self) -> UndoRecord {
        // Runs that share a state folder also share its list.
        let all = self.record.state().undo;
        let write = |undo: &Undo| Write { path: undo.path().into(), annotation: undo.annotation().map(Into::into) };
        let undo = all.iter().filter(|undo| undo.run() == Some(&self.id)).map(write).collect();
        UndoRecord { format: RECORD_FORMAT, probe_namespace: self.probe_namespace.clone(), undo }
    }

    async fn store(&self, is_alive: bool) -> Result<(), ApiError> {
        let lease = json!({
            "apiVersion": LEASE.api_version(),
            "kind": LEASE.kind,
            "metadata": {
                "namespace": NAMESPACE,
                "name": format!("{NAME_PREFIX}{}", self.id),
                "annotations": {RECORD_ANNOTATION: json!(self.undo_record()).to_string()},
            },
            "spec": {
                "holderIdentity": if is_alive { self.id.as_str() } else { "" },
                "leaseDurationSeconds": self.duration.as_secs(),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        self.kube.apply(&lease).await.map(drop)
    }
}

/// Deletes the Lease of a run, if there is one.
pub(super) async fn delete_lease(kube: &Kube, run: &str) -> Result<(), ApiError> {
    kube.delete_with(LEASE, NAMESPACE, &format!("{NAME_PREFIX}{run}"), json!({})).await
}
