//! The lines of `events.jsonl`.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::Stored;
use crate::types::{Failure, Key, Site, Suite, Verdict};

use crate::api::Kind;
use crate::config::{FlakeFormat, Shard};

/// The version of the `events.jsonl` format, given in its first line.
pub const FORMAT: u32 = 1;

/// An event with its place and time.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Entry {
    /// The entry's position on the timeline, counted from 0.
    pub seq: usize,
    /// Seconds since the run began.
    pub at: f64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    #[serde(skip)]
    typed: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
    /// Whether `typed` has been read since [`Entry::take_was_read`] was last called.
    #[serde(skip)]
    was_read: AtomicBool,
    /// The fields of its object that were found to have an unexpected type.
    #[serde(skip)]
    pub(crate) misfit: OnceLock<Box<str>>,
}

impl Entry {
    pub(super) fn new(seq: usize, at: f64, event: Event) -> Self {
        Self { seq, at, event, typed: OnceLock::new(), was_read: AtomicBool::new(false), misfit: OnceLock::new() }
    }

    /// A copy of this entry without its parsed object, or `None` if there is nothing to free.
    pub(super) fn unparsed(&self) -> Option<Self> {
        self.typed
            .get()
            .filter(|_| self.misfit.get().is_none())
            .map(|_| Self::new(self.seq, self.at, self.event.clone()))
    }

    /// Whether the parsed object has been read since the last call.
    pub(super) fn take_was_read(&self) -> bool {
        self.was_read.swap(false, Ordering::Relaxed)
    }

    /// The object that this entry stored or deleted.
    pub fn stored(&self) -> Option<&Stored> {
        if let Event::Object { object, .. } = &self.event { Some(object) } else { None }
    }

    /// The object that this entry stored or deleted, if it is a `K`.
    ///
    /// A field of an unexpected type reads as its zero value. Every scenario that watches the object then ends as an
    /// error.
    pub fn object<K: Kind>(&self) -> Option<&K> {
        let Event::Object { key, object, .. } = &self.event else { return None };
        if key.kind != K::RESOURCE.kind {
            return None;
        }
        let parse = || {
            let read = crate::api::read_what_fits::<K>(object.parse());
            let (typed, misfit) =
                read.map_or_else(|error| (None, Some(error.to_string())), |(typed, misfit)| (Some(typed), misfit));
            misfit.into_iter().for_each(|misfit| drop(self.misfit.set(misfit.into())));
            typed.map(|typed| Box::new(typed) as Box<dyn Any + Send + Sync>)
        };
        self.was_read.store(true, Ordering::Relaxed);
        self.typed.get_or_init(parse).as_ref()?.downcast_ref()
    }
}

/// One thing that happened. `docs/reports.md` describes each.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event {
    RunStarted(RunInfo),
    Component(Component),
    /// The real programs that play an attached component.
    Programs {
        component: String,
        #[serde(flatten)]
        programs: super::RealPrograms,
    },
    KnownGap(KnownGap),
    CaseStarted {
        case: String,
        kind: CaseKind,
    },
    Involves {
        case: String,
        subject: Subject,
    },
    StepStarted {
        case: String,
        name: String,
        budget: String,
        budget_seconds: f64,
    },
    /// `step` is the `seq` of the step's start. Recorded only when the reason changes.
    StepWaiting {
        step: usize,
        wanted: String,
        saw: String,
    },
    StepEnded {
        step: usize,
        passed: bool,
    },
    CaseEnded {
        case: String,
        failure: Option<Failure>,
    },
    /// From here on, the timeline holds every object of the watch.
    Watching(WatchId),
    /// The watch had to list again, so changes since its last entry may be missing.
    Gap {
        watch: WatchId,
        cause: String,
    },
    Object {
        key: Key,
        deleted: bool,
        #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
        object: Stored,
    },
    Console(ConsoleLine),
    Redfish(RedfishCall),
    Leftover {
        what: String,
    },
    Interrupted {
        signal: String,
    },
    RunEnded,
    /// Files of evidence that the run wrote, each with its SHA-256. Only these may a later run remove.
    Evidence {
        files: BTreeMap<String, String>,
    },
    /// The run has been paused for the user. The time of later entries leaves these seconds out.
    Paused {
        case: String,
        seconds: f64,
    },
    /// A case checks values that a model of `component`, or a stand-in beside it, only copies from the run's input.
    ReadsBack {
        case: String,
        component: String,
    },
    /// The component whose object a step last waited for. Recorded only where the step's budget names no component.
    WaitedFor {
        step: usize,
        component: String,
    },
    /// An event of a later release, or one that was forgotten to save memory.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// What a run set out to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct RunInfo {
    /// The version of this file's format.
    pub format: u32,
    /// The run's id, which is part of every name that it makes.
    pub id: String,
    /// The version of bootproof.
    pub version: String,
    /// When the run began, on the wall clock.
    #[schemars(with = "String")]
    pub started: jiff::Timestamp,
    /// The kind of cluster.
    pub cluster: String,
    /// The cluster's API server, unless the run booted that cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_server: Option<crate::kubeconfig::ApiServer>,
    /// The selected scenarios, and the core ones that were not selected.
    pub scenarios: Vec<Planned>,
    /// The absolute paths of the scenario files that the run read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scenario_files: Vec<String>,
    /// The command that repeats the run, without its selection of scenarios.
    pub command: String,
    /// The run's folder.
    pub out: String,
    /// Which part of a split run this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Config's `knownFailures`.
    #[serde(default)]
    pub known_failures: BTreeMap<String, String>,
    /// The form in which JUnit reports a flaky scenario.
    #[serde(default)]
    pub flakes: FlakeFormat,
    /// Config's `junitSuite`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub junit_suite: Option<String>,
    /// The lowest verdict that exits 0. For a shard, this is what the merged run must reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require: Option<Verdict>,
}

impl RunInfo {
    /// The lowest verdict with which this run itself exits 0.
    pub(crate) fn required(&self) -> Option<Verdict> {
        // A shard lacks the other shards' scenarios, so only `merge` can be conformant.
        let is_part = self.scenarios.iter().any(|planned| planned.elsewhere);
        self.require.map(|required| required.min(if is_part { Verdict::Partial } else { Verdict::Conformant }))
    }
}

/// A scenario that the verdict takes into account.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Planned {
    /// The scenario's name.
    pub name: String,
    /// The scenario's suite.
    pub suite: Suite,
    /// What the scenario proves.
    pub claim: String,
    /// Whether the scenario was selected for this run.
    pub selected: bool,
    /// Whether the scenario was assigned to another shard of the same run.
    #[serde(default)]
    pub elsewhere: bool,
}

/// The source and version of one component in a run.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Component {
    /// The component's name, such as `kubevirt`.
    pub name: String,
    /// Real, attached or model.
    pub source: Source,
    /// The version that was observed on the cluster.
    pub version: String,
}

/// A known defect of a component's release, which the run has observed.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct KnownGap {
    /// The component's name, such as `kubevirtbmc`.
    pub component: String,
    /// A stable name.
    pub name: String,
    /// What goes wrong.
    pub description: String,
}

/// Whether a component is real or modelled.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    /// The real operator, in the cluster.
    Real,
    /// The real program, as a local process.
    Attached,
    /// bootproof's model of the operator.
    Model,
}

/// The phase of the run that a case belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CaseKind {
    /// Booting the cluster or installing on it.
    Setup,
    /// A scenario.
    Scenario,
    /// Removing what the run made.
    Cleanup,
}

/// A VM that a case works with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Subject {
    /// The VM's namespace.
    pub namespace: String,
    /// The VM's name.
    pub vm: String,
    /// The VM's MAC, if the VM is to become an Agent.
    pub mac: Option<String>,
}

impl Key {
    /// The key of a `K` in the management cluster.
    pub(crate) fn of<K: Kind>(namespace: &str, name: &str) -> Self {
        WatchId::of::<K>(Site::Management, namespace).key(name)
    }
}

/// One kind in one namespace, or a cluster-scoped kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[allow(missing_docs)]
pub struct WatchId {
    pub site: Site,
    pub kind: String,
    pub namespace: String,
}

impl WatchId {
    /// The watch on `K` in a namespace.
    pub fn of<K: Kind>(site: Site, namespace: &str) -> Self {
        Self { site, kind: K::RESOURCE.kind.to_owned(), namespace: namespace.to_owned() }
    }

    /// The key of the watch's object with this name.
    pub fn key(&self, name: &str) -> Key {
        Key { site: self.site, kind: self.kind.clone(), namespace: self.namespace.clone(), name: name.to_owned() }
    }

    /// Whether the object is one of this watch's.
    pub fn covers(&self, key: &Key) -> bool {
        self.site == key.site && self.kind == key.kind && self.namespace == key.namespace
    }
}

/// A line from a guest's serial port.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ConsoleLine {
    /// The VM's namespace.
    pub namespace: String,
    /// The VM's name.
    pub vm: String,
    /// The UID of the VMI that printed it.
    pub vmi: String,
    /// The text, without terminal escapes.
    pub line: String,
}

/// A request to a BMC and its answer.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RedfishCall {
    /// The VM's namespace.
    pub namespace: String,
    /// The VM's name.
    pub vm: String,
    /// The call itself.
    #[serde(flatten)]
    pub exchange: crate::redfish::Exchange,
}

/// The version of a declared component until one is observed.
pub(crate) const NOT_USED: &str = "not used";
