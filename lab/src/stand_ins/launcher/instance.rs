//! Reads a launcher pod's VMI, and writes the part of its status that is virt-handler's.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::PersistentVolumeClaim;
use bootproof_harness::api::kubevirt::{CREATED_BY_LABEL, DOMAIN_ANNOTATION, VirtualMachineInstance, Volume};
use bootproof_harness::client::Kube;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::{Value, json};

use crate::infra::qemu::Machine;
use crate::models::kubevirt::status::{entry, set_condition, set_phase};
use crate::runtime::Task;
use crate::runtime::controller::changes_of;

const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Instance {
    task: Task,
    name: String,
    /// The client for status writes. The real virt-api undoes a change to a VMI's status unless one of KubeVirt's
    /// service accounts makes it.
    writer: Kube,
    changes: parking_lot::Mutex<BoxStream<'static, ()>>,
    /// The resource version on which the last write was based. Another write on it could only conflict.
    superseded: Option<String>,
    must_retry: bool,
}

impl Instance {
    pub(super) async fn follow(task: &Task) -> Result<Self> {
        let name = task.pod.annotation(DOMAIN_ANNOTATION).unwrap_or_default().to_owned();
        let writer = crate::stand_ins::virt_handler::client(task).await?;
        let changes = changes_of::<VirtualMachineInstance>(task, task.namespace(), &name).boxed().into();
        Ok(Self { task: task.clone(), name, writer, changes, superseded: None, must_retry: false })
    }

    /// The VMI, unless it is gone. This waits while the API server is down, since a guest outlives such an outage.
    pub(super) async fn read(&self) -> Option<VirtualMachineInstance> {
        loop {
            match self.task.kube.get::<VirtualMachineInstance>(self.task.namespace(), &self.name).await {
                Ok(vmi) => return vmi.filter(|vmi| self.task.pod.label(CREATED_BY_LABEL) == Some(vmi.uid())),
                Err(_) => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }

    /// Waits until the VMI may have changed, or until a failed write should be tried again.
    pub(super) async fn wait_for_change(&mut self) {
        tokio::select! {
            _ = self.changes.get_mut().next() => {}
            () = tokio::time::sleep(RETRY_AFTER), if self.must_retry => {}
        }
    }

    /// Replaces the status, unless the VMI has changed since it was read. Returns whether it wrote.
    ///
    /// A merge patch would drop the null timestamps of virt-controller's conditions, which its own patches test for.
    pub(super) async fn write(&mut self, vmi: &VirtualMachineInstance, status: Value) -> bool {
        let version = &vmi.metadata.resource_version;
        self.must_retry = false;
        if status == vmi.json["status"] || self.superseded == *version {
            return false;
        }
        let old = json!({"metadata": {}, "status": vmi.json["status"]});
        let new = json!({"metadata": {"resourceVersion": version}, "status": status});
        let patch = json!(json_patch::diff(&old, &new));
        let path = format!("{}/{}", VirtualMachineInstance::RESOURCE.path(vmi.namespace()), vmi.name());
        let body = Some(("application/json-patch+json", &patch));
        let outcome = self.writer.call_once(http::Method::PATCH, &path, body).await;
        match &outcome {
            Err(error) if !error.is_conflict() => {
                self.task.log(error);
                self.must_retry = true;
            }
            _ => self.superseded = version.clone(),
        }
        outcome.is_ok()
    }

    /// Reports that the guest runs, and which volumes it has.
    pub(super) async fn report_running(&mut self, vmi: &VirtualMachineInstance, machine: &Machine) {
        let mut status = super::volumes::advanced(vmi, Some(machine));
        if vmi.status.phase == "Scheduled" {
            set_phase(&mut status, "Running");
            let (reason, message) = match self.unshared_claim(vmi).await {
                Some(claim) => ("DisksNotLiveMigratable", format!("cannot migrate VMI: PVC {claim} is not shared")),
                None => ("", String::new()),
            };
            set_condition(&mut status, "LiveMigratable", reason.is_empty(), reason, &message);
            set_condition(&mut status, "StorageLiveMigratable", true, "", "");
            // virt-controller assumes that an interface with no status is waiting to be hotplugged by a migration.
            let cards = vmi.spec.domain.devices.interfaces.iter().zip(&machine.cards);
            for (card, (mac, _)) in cards {
                let known = entry(&mut status, "interfaces", &card.name);
                (known["mac"], known["infoSource"]) = (mac.as_str().into(), "domain".into());
            }
        }
        self.write(vmi, status).await;
    }

    async fn unshared_claim<'a>(&self, vmi: &'a VirtualMachineInstance) -> Option<&'a str> {
        for name in vmi.spec.volumes.iter().filter_map(Volume::claim) {
            let claim = self.task.kube.get::<PersistentVolumeClaim>(vmi.namespace(), name).await.ok().flatten();
            let modes = claim.and_then(|claim| claim.spec?.access_modes).unwrap_or_default();
            if !modes.iter().any(|mode| mode == "ReadWriteMany") {
                return Some(name);
            }
        }
        None
    }

    /// Gives the VMI its final phase. This must come before the pod ends, or virt-controller would report a failure.
    pub(super) async fn end(&mut self, phase: &str) {
        while let Some(vmi) = self.read().await.filter(|vmi| !vmi.status.has_ended()) {
            let mut status = vmi.json["status"].clone();
            set_phase(&mut status, phase);
            if self.write(&vmi, status).await {
                return;
            }
            self.wait_for_change().await;
        }
    }
}
