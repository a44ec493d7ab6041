//! Sorts the objects with bootproof's labels and annotations by run, and into the order of their removal.
//!
//! A run's record decides only that order. It cannot add an object, so a forged record gains nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::leases::Leases;
use super::objects::{Found, Search};
use crate::client::ApiError;
use crate::cluster::{OldValues, SETTINGS, Undo};
use crate::config::{Config, Name};
use crate::names::{INSTALLED_BY_LABEL, Names, RUN_LABEL, SCENARIO_FILE_LABEL};
use crate::run::runner::heartbeat::{UndoRecord, Write};
use crate::run::runner::output::say;

/// The kinds that the stages of [`crate::removal`] delete, in their order.
const STAGES: &[&str] = &[
    "NodePool",
    "ManagedCluster",
    "HostedCluster",
    "BareMetalHost",
    "Agent",
    "InfraEnv",
    "VirtualMachineBMC",
    "VirtualMachine",
    "DataVolume",
    "Secret",
    "ConfigMap",
];

/// All that one run has left on the cluster.
#[derive(Default)]
pub(super) struct Remains {
    pub(super) run: String,
    pub(super) lease: Option<Found>,
    pub(super) record: Option<UndoRecord>,
    /// Why this release cannot remove the run, if its record is of a later format.
    pub(super) unreadable: Option<String>,
    /// The objects of the run's scenarios.
    pub(super) objects: Vec<Found>,
    /// The run's installs and changes, newest first.
    pub(super) writes: Vec<(Found, Undo)>,
}

/// What each run has left, the newest run first, since a run builds on the installs of those before it.
pub(super) async fn find(search: &mut Search, leases: &Leases) -> Result<Vec<Remains>, ApiError> {
    let mut runs = Runs::default();
    for (run, lease) in &leases.0 {
        let remains = runs.of(run);
        remains.lease = Some(lease.object.clone());
        match lease.record() {
            Ok(record) => remains.record = record,
            Err(complaint) => remains.unreadable = Some(complaint),
        }
    }
    for object in search.labelled(RUN_LABEL).await?.into_iter().filter(|object| !object.has_owner()) {
        if let Some(run) = run_in(&object, RUN_LABEL) {
            runs.of(&run).objects.push(object);
        }
    }
    for object in search.labelled(INSTALLED_BY_LABEL).await? {
        let Some(run) = run_in(&object, INSTALLED_BY_LABEL) else { continue };
        let (remains, undo) = (runs.of(&run), Undo::Delete { path: object.path.clone(), run });
        // A controller may copy the label onto what it makes, and that goes with its owner.
        if !object.has_owner() || remains.place_in_record(&undo).is_some() {
            remains.writes.push((object, undo));
        }
    }
    for (resource, _) in SETTINGS {
        for object in search.all(resource).await? {
            for (key, text) in object.metadata["annotations"].as_object().into_iter().flatten() {
                let Some(run) = OldValues::run_of(key).filter(|run| Names::is_id(run)) else { continue };
                match OldValues::read(resource, key, text.as_str().unwrap_or_default()) {
                    Ok(old) => runs.of(run).writes.push((object.clone(), old.undo(&object.path))),
                    Err(complaint) => say(&format!("left alone: {object}, whose annotation {key} {complaint}")),
                }
            }
        }
    }
    let mut all: Vec<_> = runs.0.into_values().map(Remains::in_order).collect();
    all.retain(|remains| remains.everything().next().is_some());
    all.sort_by_key(|remains| std::cmp::Reverse(remains.created().map(Found::created).min()));
    Ok(all)
}

#[derive(Default)]
struct Runs(BTreeMap<String, Remains>);

impl Runs {
    fn of(&mut self, run: &str) -> &mut Remains {
        self.0.entry(run.to_owned()).or_insert_with(|| Remains { run: run.to_owned(), ..Remains::default() })
    }
}

/// The run's id in a label. Any other value is ignored, since the clean-up deletes what has the id in its name.
fn run_in(object: &Found, label: &str) -> Option<String> {
    object.label(label).filter(|run| Names::is_id(run)).map(Into::into)
}

impl Remains {
    fn everything(&self) -> impl Iterator<Item = &Found> {
        self.objects.iter().chain(self.writes.iter().map(|(object, _)| object)).chain(&self.lease)
    }

    /// The objects that the run created, as opposed to those that it changed.
    fn created(&self) -> impl Iterator<Item = &Found> {
        let installed = self.writes.iter().filter(|(_, undo)| matches!(undo, Undo::Delete { .. }));
        self.objects.iter().chain(installed.map(|(object, _)| object)).chain(&self.lease)
    }

    /// The last sign of the run, by the API server's clock.
    pub(super) fn last_seen(&self) -> Timestamp {
        let created = self.created().map(Found::created).chain(self.lease.as_ref().map(Found::written)).max();
        created.or_else(|| self.everything().map(Found::written).max()).unwrap_or_default()
    }

    /// The run's `probe.namespace`: from its record, or else from where its probe VMs or address claims are.
    pub(super) fn probe_namespace(&self) -> Name {
        let is_shared = |object: &&Found| {
            let is_the_runs = object.name().contains(&self.run) || object.name().starts_with("address-");
            is_the_runs && STAGES.contains(&object.kind.as_str()) && !object.namespace().contains(&self.run)
        };
        let seen =
            || self.objects.iter().filter(is_shared).find_map(|object| object.namespace().to_owned().try_into().ok());
        let recorded = self.record.as_ref().map(|record| record.probe_namespace.clone());
        recorded.or_else(seen).unwrap_or_else(|| Config::default().probe.namespace)
    }

    /// Whether the stages of [`crate::removal`] delete one of the run's objects.
    pub(super) fn is_removed_by_stages(&self, object: &Found) -> bool {
        let names = Names::new(&self.run, None);
        match object.kind.as_str() {
            _ if object.label(SCENARIO_FILE_LABEL).is_some() => true,
            // A control plane's namespace begins with that of the clusters, and its controllers must outlive the pools.
            "Namespace" => object.name() == names.hosts || object.name().starts_with(&names.clusters),
            "ManagedCluster" => true,
            kind => {
                names.owns(object.namespace())
                    || (STAGES.contains(&kind) && object.namespace() == &*self.probe_namespace())
            }
        }
    }

    fn place_in_record(&self, undo: &Undo) -> Option<usize> {
        let is_it = |write: &Write| {
            without_version(&write.path) == without_version(undo.path())
                && write.annotation.as_deref() == undo.annotation()
        };
        self.record.as_ref()?.undo.iter().position(is_it)
    }

    fn in_order(mut self) -> Self {
        let stage = |object: &Found| STAGES.iter().position(|kind| *kind == object.kind).unwrap_or(STAGES.len());
        self.objects.sort_by_key(|object| (object.kind == "Namespace", stage(object)));
        // A scenario that applies to an object that was there already also puts the label on it.
        let is_made = |object: &Found| object.name().contains(&self.run) || self.is_removed_by_stages(object);
        let (made, others): (Vec<_>, Vec<_>) = self.objects.iter().cloned().partition(is_made);
        for object in others {
            say(&format!("left alone: {object}, which has the label of run {} but may be older than it", self.run));
        }
        self.objects = made;

        // What the record lacks was written after the last renewal of the Lease, or by a run with no record.
        let mut writes = std::mem::take(&mut self.writes);
        writes.sort_by_cached_key(|(object, undo)| {
            let is_change = matches!(undo, Undo::Restore { .. });
            let place = self.place_in_record(undo).unwrap_or(usize::MAX);
            std::cmp::Reverse((place, is_change, object.created(), rank(object)))
        });
        Self { writes, ..self }
    }
}

/// The order of the objects that an install created within one second, which is all that a timestamp can tell apart.
fn rank(object: &Found) -> u8 {
    let group = object.path.strip_prefix("/apis/").and_then(|rest| rest.split('/').next()).unwrap_or_default();
    match object.kind.as_str() {
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        _ if !group.contains('.') || group.ends_with(".k8s.io") => 2,
        "CatalogSource" | "OperatorGroup" => 3,
        "Subscription" => 4,
        _ => 5,
    }
}

/// The parts of an object's URL path without the API version, since a kind may be served in several.
fn without_version(path: &str) -> Vec<&str> {
    let version = if path.starts_with("/apis/") { 3 } else { 2 };
    path.split('/').enumerate().filter(|(index, _)| *index != version).map(|(_, part)| part).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The kinds of an install, in the order of their removal. Each was created at its second.
    fn order(record: Option<UndoRecord>) -> String {
        let installed = [
            ("HyperConverged", "/apis/hco.kubevirt.io/v1/namespaces/cnv/hyperconvergeds/a", 1),
            ("Namespace", "/api/v1/namespaces/cnv", 1),
            ("ConfigMap", "/api/v1/namespaces/cnv/configmaps/a", 2),
            ("Subscription", "/apis/operators.coreos.com/v1alpha1/namespaces/cnv/subscriptions/a", 1),
        ];
        let writes = installed.map(|(kind, path, second)| {
            let metadata = json!({"creationTimestamp": format!("2026-01-01T00:00:0{second}Z")});
            let undo = Undo::Delete { path: path.into(), run: "bp-000001".into() };
            (Found { path: path.into(), kind: kind.into(), metadata }, undo)
        });
        let remains = Remains { record, writes: writes.into(), ..Remains::default() }.in_order();
        Vec::from_iter(remains.writes.iter().map(|(object, _)| object.kind.as_str())).join(" ")
    }

    #[test]
    fn a_control_planes_namespace_is_not_deleted_ahead_of_the_stages() {
        let remains = Remains { run: "bp-000001".into(), ..Remains::default() };
        let metadata = json!({"name": "bp-000001-clusters-bp-000001"});
        assert!(remains.is_removed_by_stages(&Found { path: String::new(), kind: "Namespace".into(), metadata }));
    }

    #[test]
    fn with_no_record_the_newest_goes_first_and_an_operand_before_its_operator() {
        assert_eq!(order(None), "ConfigMap HyperConverged Subscription Namespace");
    }

    #[test]
    fn a_record_decides_the_order_and_adds_no_object() {
        let paths = [
            "/api/v1/namespaces/cnv",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/cnv/configmaps/a",
            "/apis/hco.kubevirt.io/v1beta1/namespaces/cnv/hyperconvergeds/a",
        ];
        let record = json!({"format": 1, "probeNamespace": "probe", "undo": paths.map(|path| json!({"path": path}))});
        assert_eq!(
            order(Some(serde_json::from_value(record).unwrap())),
            "Subscription HyperConverged ConfigMap Namespace"
        );
    }
}
