//! A model of the machine-config daemon, which upgrades one host in place. It runs in no pod here.
//!
//! Follows openshift/machine-config-operator `7ff337a4`, `syncNodeHypershift` in `pkg/daemon/daemon.go`. The guest
//! really reboots, but nothing is written to its disk: the model only remembers which release the disk would have.

use std::collections::HashMap;

use anyhow::Result;
use bootproof_fixtures::probe::Command;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, node_boot_id};
use bootproof_harness::api::hypershift::{CURRENT_CONFIG, DAEMON_STATE};
use parking_lot::Mutex;
use serde_json::json;

use super::release;
use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::infra::guest_network::Guest;
use crate::runtime::Task;

/// The annotations of a Node with the daemon's request to drain or uncordon it, and the last request that was met.
pub(super) const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
pub(super) const APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
/// OpenShift 4.21 has Kubernetes 1.34.
const KUBERNETES_MINOR_OFFSET: u32 = 13;

/// A host's configuration, and the OpenShift version in it.
#[derive(Clone, PartialEq)]
pub(super) struct Config {
    pub(super) hash: String,
    pub(super) version: String,
}

/// Each host that has booted into a hosted cluster, by MAC.
#[derive(Default)]
struct Hosts(Mutex<HashMap<String, Host>>);

struct Host {
    boot_id: String,
    booted: Config,
    on_disk: Config,
}

/// Notes that a guest has booted its disk, which has the version `installed` unless the daemon has changed it since
/// the install. Returns the version of the kubelet that it runs.
pub(super) fn note_boot(task: &Task, guest: &Guest, installed: &str) -> String {
    let hosts = task.shared::<Hosts>();
    let mut hosts = hosts.0.lock();
    let earlier = hosts.remove(&guest.mac).filter(|_| task.guest_network.has_certificates(&guest.mac));
    let on_disk = earlier.map_or(Config { hash: String::new(), version: installed.to_owned() }, |host| host.on_disk);
    let (minor, patch) = release::numbers(&on_disk.version);
    hosts.insert(guest.mac.clone(), Host { boot_id: guest.boot_id.clone(), booted: on_disk.clone(), on_disk });
    format!("v1.{}.{patch}+model", minor + KUBERNETES_MINOR_OFFSET)
}

/// Takes the next step towards `wanted` on a Node that has no open request to the drainer.
pub(super) async fn sync(task: &Task, hosted: &CachedClient, node: &Node, wanted: &Config) -> Result<()> {
    let (drain, uncordon) = (format!("drain-{}", wanted.hash), format!("uncordon-{}", wanted.hash));
    let annotations = {
        let hosts = task.shared::<Hosts>();
        let mut hosts = hosts.0.lock();
        // No daemon runs on a host between its reboot and its kubelet's first report.
        let Some((mac, host)) = hosts.iter_mut().find(|(_, host)| host.boot_id == node_boot_id(node)) else {
            return Ok(());
        };
        let is_drained = node.annotation(DESIRED_DRAIN) == Some(&drain);
        if host.booted == *wanted || (is_drained && task.has(Fault::NodeUpgradeSkipsReboot)) {
            json!({DAEMON_STATE: "Done", CURRENT_CONFIG: wanted.hash, DESIRED_DRAIN: uncordon})
        } else if !is_drained {
            json!({DAEMON_STATE: "Working", DESIRED_DRAIN: drain})
        } else {
            if let Some(guest) = task.guest_network.guest(mac).filter(|_| host.on_disk != *wanted) {
                host.on_disk = wanted.clone();
                guest.send(Command::Reboot);
            }
            return Ok(());
        }
    };
    Ok(hosted.update(node, json!({"metadata": {"annotations": annotations}})).await.map(drop)?)
}
