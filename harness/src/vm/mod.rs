//! Creates, edits and deletes the VMs of a run.

mod actions;
pub mod bmc;
pub mod bmc_gaps;
mod deprecated;
mod gap;
pub(crate) mod placement;
pub(crate) mod probe_iso;
pub(crate) mod storage_class;
mod waits;

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::{Firmware, Source};
use serde_json::{Value, json};

use crate::api::builtin::{Event, PersistentVolumeClaim, Pod, StorageClass};
use crate::api::cdi::DataVolume;
use crate::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use crate::api::{Kind, Resource};
use crate::assert::{Check, exists};
use crate::config::{Config, Keep, Size};
use crate::manifest::render;
use crate::names::{Names, RUN_LABEL};
use crate::timeline::{Subject, View};
use crate::{Budget, Context, Outcome};

/// The kinds to watch for a VM.
pub(crate) const VM_KINDS: &[&Resource] = &[
    VirtualMachine::RESOURCE,
    VirtualMachineInstance::RESOURCE,
    DataVolume::RESOURCE,
    PersistentVolumeClaim::RESOURCE,
    Pod::RESOURCE,
    Event::RESOURCE,
];

/// A VirtualMachine with one disk, named `disk`, and one CD-ROM drive, named `cd`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Vm {
    /// The VM's namespace.
    pub namespace: String,
    /// The VM's name.
    pub name: String,
    /// The VM's MAC, if it has a network.
    pub mac: Option<String>,
}

/// What is on a probe VM's disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disk {
    /// Nothing, so the firmware skips it.
    Blank,
    /// A copy of the probe.
    Bootable,
}

/// Which VMI a boot must happen in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instance {
    /// A VMI that did not exist at the mark.
    New,
    /// The VMI that ran at the mark.
    Same,
}

/// The hardware and volumes that differ from one VM of a run to another.
pub(crate) struct Shape {
    pub(crate) cores: u32,
    pub(crate) memory: Size,
    pub(crate) first: Source,
    /// The source and size of the disk's DataVolume.
    pub(crate) disk: (Value, Size),
    /// The source and size of the CD's DataVolume, or `None` for an empty tray.
    pub(crate) cd: Option<(Value, Size)>,
    pub(crate) terminate_on_reboot: bool,
    /// Whether stopping the VM presses its power button first.
    pub(crate) has_grace: bool,
    pub(crate) firmware: Firmware,
}

impl Shape {
    pub(crate) fn probe(config: &Config, disk: Disk, first: Source) -> Self {
        let (image, size) = (json!({"http": {"url": probe_iso::iso_url(config)}}), probe_iso::volume_size(config));
        let disk = (if disk == Disk::Blank { json!({"blank": {}}) } else { image.clone() }, size);
        Self {
            cores: 1,
            memory: Size::mib(128),
            first,
            disk,
            cd: Some((image, size)),
            terminate_on_reboot: false,
            has_grace: true,
            firmware: Firmware::Bios,
        }
    }
}

impl Vm {
    /// Creates a small, stopped VM with the probe ISO in its drive. `first` comes first in its boot order.
    pub async fn probe(cx: &Context, label: &str, disk: Disk, first: Source) -> Outcome<Self> {
        Self::small(cx, label, Shape::probe(cx.config(), disk, first)).await
    }

    /// Creates a VM as [`Vm::probe`] does, but with no termination grace period, so that its removal does not wait
    /// for the guest. Use it in a scenario that does not test shutdowns.
    pub async fn disposable_probe(cx: &Context, label: &str, disk: Disk, first: Source) -> Outcome<Self> {
        Self::small(cx, label, Shape { has_grace: false, ..Shape::probe(cx.config(), disk, first) }).await
    }

    /// Creates a probe VM with UEFI firmware and the disk first. Skips the scenario if KubeVirt refuses UEFI.
    pub async fn uefi_probe(cx: &Context, label: &str, disk: Disk) -> Outcome<Self> {
        // KubeVirt's build of OVMF has more in it than the probe needs, so this VM gets more memory.
        let shape =
            Shape { firmware: Firmware::Uefi, memory: Size::mib(256), ..Shape::probe(cx.config(), disk, Source::Disk) };
        match Self::beside_probe(cx, label).try_shape(cx, &shape).await? {
            Err(refusal) if refusal.to_lowercase().contains("efi") => {
                Err(crate::Failure::skipped(format!("KubeVirt refuses a UEFI VM: {refusal}")))
            }
            _ => Self::small(cx, label, shape).await,
        }
    }

    /// Creates a probe VM with a blank disk and an empty tray. Skips the scenario where virtual media is not available.
    pub async fn with_empty_tray(cx: &Context, label: &str) -> Outcome<Self> {
        let shape = Shape { cd: None, ..Shape::probe(cx.config(), Disk::Blank, Source::Disk) };
        match Self::beside_probe(cx, label).why_no_virtual_media(cx, &shape).await? {
            Some(reason) => Err(crate::Failure::skipped(reason)),
            None => Self::small(cx, label, shape).await,
        }
    }

    pub(crate) async fn why_no_virtual_media(&self, cx: &Context, with_empty_tray: &Shape) -> Outcome<Option<String>> {
        if crate::bmc::has_only_legacy_api(cx).await? {
            return Ok(Some("this KubeVirtBMC has only the v1alpha1 API, which has no virtual media".into()));
        }
        let refusal = self
            .try_shape(cx, with_empty_tray)
            .await?
            .err()
            .filter(|words| words.contains("CD-ROM") || words.contains("not found"));
        Ok(refusal.map(|words| format!("KubeVirt refuses an empty CD-ROM drive: {words}")))
    }

    fn beside_probe(cx: &Context, label: &str) -> Self {
        Self {
            namespace: cx.config().probe.namespace.to_string(),
            name: format!("{}-{label}", cx.names().id),
            mac: None,
        }
    }

    pub(crate) async fn small(cx: &Context, label: &str, shape: Shape) -> Outcome<Self> {
        let vm = Self::beside_probe(cx, label);
        vm.create(cx, &shape).await.map(|()| vm)
    }

    pub(crate) async fn create(&self, cx: &Context, shape: &Shape) -> Outcome {
        tokio::try_join!(self.observe(cx), placement::pin(cx, &self.namespace))?;
        cx.create(
            &format!("create VM {}", self.label(cx)),
            manifests::VIRTUAL_MACHINE,
            self.values(cx.config(), cx.names(), shape),
        )
        .await
    }

    /// Creates the VM in a dry run. The inner error is the API server's reason for refusing it.
    pub(crate) async fn try_shape(&self, cx: &Context, shape: &Shape) -> Outcome<Result<(), String>> {
        for object in
            cx.customized(render(manifests::VIRTUAL_MACHINE, &self.values(cx.config(), cx.names(), shape))?)?
        {
            if object["kind"] == VirtualMachine::RESOURCE.kind
                && let Err(refusal) = cx.kube().dry_run(&object).await
            {
                return Ok(Err(refusal.message));
            }
        }
        Ok(Ok(()))
    }

    pub(crate) fn values(&self, config: &Config, names: &Names, shape: &Shape) -> Value {
        let volume = |device, (source, size): &(Value, Size)| json!({"device": device, "source": source, "size": size});
        let volumes: Vec<_> = [Some(volume("disk", &shape.disk)), shape.cd.as_ref().map(|cd| volume("cd", cd))]
            .into_iter()
            .flatten()
            .collect();
        let own_attachment = config.network.bridge.as_ref().map(|_| format!("{}/hosts", names.hosts));
        json!({
            "namespace": self.namespace,
            "name": self.name,
            "labels": {RUN_LABEL: names.id},
            "mac": self.mac,
            "network": config.network.attachment.clone().or(own_attachment),
            "storage_class": config.storage_class,
            "placement": placement::of_vm(config),
            "cores": shape.cores,
            "memory": shape.memory,
            "terminate_on_reboot": shape.terminate_on_reboot,
            "has_grace": shape.has_grace,
            "is_uefi": shape.firmware == Firmware::Uefi,
            "disk_order": boot_order(Source::Disk, shape.first),
            "cd_order": boot_order(Source::Cd, shape.first),
            "volumes": volumes,
        })
    }

    /// Watches the kinds that show this VM's state, and ties the VM to the case.
    pub(crate) async fn observe(&self, cx: &Context) -> Outcome {
        cx.involve(Subject { namespace: self.namespace.clone(), vm: self.name.clone(), mac: self.mac.clone() });
        Ok(tokio::try_join!(cx.watch_all(&self.namespace, VM_KINDS), cx.watch::<StorageClass>("")).map(drop)?)
    }

    /// The VM's name without the run's id, so that step names are the same in every run.
    pub fn label(&self, cx: &Context) -> &str {
        self.name.strip_prefix(&cx.names().id).map_or(&self.name, |rest| rest.trim_start_matches('-'))
    }

    /// Deletes a VM that is no longer needed, to free its memory for later scenarios. `keep: always` leaves the VM.
    pub async fn discard(&self, cx: &Context) -> Outcome {
        if cx.config().keep == Keep::Always {
            return Ok(());
        }
        let delete = cx.kube().delete::<VirtualMachine>(&self.namespace, &self.name);
        cx.act(&format!("delete VM {}", self.label(cx)), Budget::Api, delete).await
    }

    /// Edits the VM's template so that `first` comes first in its boot order.
    pub async fn set_first(&self, cx: &Context, first: Source) -> Outcome {
        let disks = json!([
            {"name": "disk", "bootOrder": boot_order(Source::Disk, first), "disk": {"bus": "virtio"}},
            {"name": "cd", "bootOrder": boot_order(Source::Cd, first), "cdrom": {"bus": "sata"}},
        ]);
        let patch = json!({"spec": {"template": {"spec": {"domain": {"devices": {"disks": disks}}}}}});
        let edit = cx.kube().patch::<VirtualMachine>(&self.namespace, &self.name, patch);
        cx.act(&format!("put the {first} first in {}", self.label(cx)), Budget::Api, edit).await.map(drop)
    }

    /// The VirtualMachine.
    pub fn object<'a>(&self, view: &View<'a>) -> Check<&'a VirtualMachine> {
        exists(view.get(&self.namespace, &self.name), &self.name)
    }

    /// The VM's VMI, if it has one.
    pub fn instance<'a>(&self, view: &View<'a>) -> Option<&'a VirtualMachineInstance> {
        view.get(&self.namespace, &self.name)
    }
}

fn boot_order(device: Source, first: Source) -> u32 {
    if device == first { 1 } else { 2 }
}
