//! What the cases of one run share.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::budget::Budgets;
use crate::client::Kube;
use crate::cluster::Record;
use crate::config::Config;
use crate::names::Names;
use crate::redact::Redactor;
use crate::timeline::{Timeline, Watch, WatchId};

/// What the cases of one run share once the cluster is up.
pub(crate) struct Run {
    pub(crate) names: Names,
    pub(crate) config: Config,
    pub(crate) record: Arc<Record>,
    pub(crate) budgets: Budgets,
    pub(crate) kube: Kube,
    pub(crate) timeline: Timeline,
    pub(crate) redactor: Redactor,
    pub(crate) out: Option<PathBuf>,
    /// What higher layers keep for the whole run, by type. See [`Run::shared`].
    pub(crate) shared: Mutex<http::Extensions>,
    /// The node selector of the VMs. It is chosen once, since free memory changes as they start.
    pub(crate) vm_selector: OnceCell<Option<crate::api::Labels>>,
    /// Where operators run, for their logs.
    pub(crate) operator_namespaces: Mutex<BTreeSet<String>>,
    pub(crate) watches: Mutex<HashMap<WatchId, Arc<OnceCell<Arc<Watch>>>>>,
}

impl Run {
    /// The run's one `T`, which is made on first use.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.lock().get_or_insert_default::<Arc<T>>().clone()
    }

    /// A copy of this run in which the shared `T` starts anew. The copy takes over the watches.
    pub(crate) fn without<T: Send + Sync + 'static>(&self) -> Self {
        let mut shared = self.shared.lock().clone();
        shared.remove::<Arc<T>>();
        Self {
            names: self.names.clone(),
            config: self.config.clone(),
            record: self.record.clone(),
            budgets: self.budgets.clone(),
            kube: self.kube.clone(),
            timeline: self.timeline.clone(),
            redactor: self.redactor.clone(),
            out: self.out.clone(),
            shared: shared.into(),
            vm_selector: self.vm_selector.clone(),
            operator_namespaces: self.operator_namespaces.lock().clone().into(),
            watches: std::mem::take(&mut *self.watches.lock()).into(),
        }
    }
}
