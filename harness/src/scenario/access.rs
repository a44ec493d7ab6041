//! The ways into the clusters and the BMCs that a paused run offers.

use std::collections::BTreeMap;
use std::fmt;

use tempfile::NamedTempFile;

use super::Run;
use crate::api::Kind;
use crate::api::bmc::{NAME_LABEL, REDFISH_PORT, VirtualMachineBmc, service_name};
use crate::api::hypershift::HostedCluster;
use crate::client::{Kube, Tunnel};
use crate::files::shell_word;
use crate::timeline::{Entry, Event};

/// Kubeconfig files and port-forwards, which last until this is dropped. It displays as a table of them.
#[derive(Default)]
pub(super) struct Access {
    rows: Vec<(String, String)>,
    files: Vec<NamedTempFile>,
    tunnels: Vec<Tunnel>,
}

impl Access {
    /// `hosted` has the connection to each hosted cluster that has become available.
    pub(super) async fn open(run: &Run, hosted: BTreeMap<String, Kube>) -> Self {
        let mut access = Self::default();
        access.add_kubeconfig("management cluster".into(), &run.kube);
        for cluster in objects_of_run::<HostedCluster>(run) {
            let label = format!("hosted cluster {}", cluster.name());
            match hosted.get(cluster.name()) {
                Some(kube) => access.add_kubeconfig(label, kube),
                None => access.rows.push((label, "it is not available yet".into())),
            }
        }
        for bmc in objects_of_run::<VirtualMachineBmc>(run) {
            access.add_bmc(&run.kube, &bmc).await;
        }
        access.add_external_bmcs(run);
        if let Some(folder) = &run.record.folder {
            let command = format!("bootproof console --state {} HOST", shell_word(folder.path()));
            access.rows.push(("a guest's console".into(), command));
        }
        access
    }

    fn add_kubeconfig(&mut self, label: String, kube: &Kube) {
        let how = match kube.kubeconfig_file() {
            Ok(file) => {
                let how = format!("export KUBECONFIG={}", shell_word(file.path()));
                self.files.push(file);
                how
            }
            Err(cause) => format!("cannot write its kubeconfig: {cause}; set TMPDIR"),
        };
        self.rows.push((label, how));
    }

    async fn add_bmc(&mut self, kube: &Kube, bmc: &VirtualMachineBmc) {
        let (namespace, vm) = (bmc.namespace(), &bmc.spec.virtual_machine_ref.name);
        let forwarded = match Tunnel::open(kube, namespace, &format!("{NAME_LABEL}={}", bmc.name()), REDFISH_PORT).await
        {
            Ok(tunnel) => {
                let address = format!("http://{}/redfish/v1", tunnel.address());
                self.tunnels.push(tunnel);
                address
            }
            Err(error) => error.to_string(),
        };
        let (service, secret) = (service_name(vm), &bmc.spec.auth_secret_ref.name);
        let how = format!("{forwarded} (Service {namespace}/{service}, login in Secret {secret})");
        self.rows.push((format!("BMC of {vm}"), how));
    }

    /// Adds the BMC of each external host that a scenario has worked with.
    fn add_external_bmcs(&mut self, run: &Run) {
        let history = run.timeline.history();
        for host in run.config.external_hosts.iter().flat_map(|external| &external.hosts) {
            let involves = |event: &Event| matches!(event, Event::Involves { subject, .. } if subject.vm == *host.name);
            if let Some(bmc) = host.bmc.as_ref().filter(|_| history.entries().iter().any(|it| involves(&it.event))) {
                self.rows.push((format!("BMC of {}", host.name), bmc.address.clone()));
            }
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows.iter().map(|(label, _)| label.len() + 1).max().unwrap_or_default();
        self.rows.iter().try_for_each(|(label, how)| writeln!(out, "  {:width$} {how}", format!("{label}:")))
    }
}

/// The run's objects of a kind, as the timeline has them.
fn objects_of_run<K: Kind + Clone>(run: &Run) -> Vec<K> {
    let history = run.timeline.history();
    let objects = history.live_of_kind(K::RESOURCE.kind, usize::MAX).into_iter().filter_map(Entry::object::<K>);
    objects.filter(|object| run.names.owns(object.name()) || run.names.owns(object.namespace())).cloned().collect()
}
