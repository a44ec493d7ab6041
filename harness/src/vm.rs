//! A VM of the run: making it, starting it, and seeing what it boots.

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::{Boot, Report, Source};
use serde_json::{Value, json};

use crate::api::builtin::{Event, PersistentVolumeClaim, Pod, StorageClass};
use crate::api::cdi::DataVolume;
use crate::api::kubevirt::{SUBRESOURCES, VirtualMachine, VirtualMachineInstance};
use crate::api::{Kind, Resource};
use crate::assert::{Check, all, equal, exists, hopeless, not_yet, stuck};
use crate::budget::Budget;
use crate::config::{Config, Size};
use crate::diagnosis::Cause;
use crate::install::probe;
use crate::manifest::render;
use crate::names::{Names, RUN_LABEL};
use crate::timeline::{Mark, Subject, View};
use crate::{Context, Outcome};

/// A broken import never reaches `Failed`, so this many restarts of its importer end the wait.
const IMPORT_RESTARTS: u32 = 3;
/// What `printableStatus` shows for an error. Each is recomputed and can clear.
pub(crate) const VM_ERRORS: &[&str] = &[
    "ErrorPvcNotFound",
    "DataVolumeError",
    "ErrorUnschedulable",
    "ErrImagePull",
    "ImagePullBackOff",
    "CrashLoopBackOff",
];

/// How a wait for a boot begins to say that there was none.
pub(crate) const NO_NEW_BOOT: &str = "no new boot";
/// The kinds that tell a VM's story.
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
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its MAC, if it has a network.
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
    /// One that did not exist at the mark.
    New,
    /// The one that ran at the mark.
    Same,
}

/// The parts in which VMs differ.
pub(crate) struct Shape {
    pub(crate) cores: u32,
    pub(crate) memory: Size,
    pub(crate) first: Source,
    /// A DataVolume source and size. With none for the CD, the tray is empty.
    pub(crate) disk: (Value, Size),
    pub(crate) cd: Option<(Value, Size)>,
    pub(crate) terminate_on_reboot: bool,
}

impl Shape {
    pub(crate) fn probe(config: &Config, disk: Disk, first: Source) -> Self {
        let (image, size) = (json!({"http": {"url": probe::iso_url(config)}}), probe::volume_size(config));
        let disk = (if disk == Disk::Blank { json!({"blank": {}}) } else { image.clone() }, size);
        Self { cores: 1, memory: Size::mib(128), first, disk, cd: Some((image, size)), terminate_on_reboot: false }
    }
}

impl Vm {
    /// Creates a small, stopped VM with the probe ISO in its drive. `first` comes first in its boot order.
    pub async fn probe(cx: &Context, label: &str, disk: Disk, first: Source) -> Outcome<Self> {
        let vm = Self {
            namespace: cx.config().probe.namespace.to_string(),
            name: format!("{}-{label}", cx.names().id),
            mac: None,
        };
        vm.create(cx, &Shape::probe(cx.config(), disk, first)).await?;
        Ok(vm)
    }

    pub(crate) async fn create(&self, cx: &Context, shape: &Shape) -> Outcome {
        self.observe(cx).await?;
        cx.create(
            &format!("create VM {}", self.label(cx)),
            manifests::VIRTUAL_MACHINE,
            self.values(cx.config(), cx.names(), shape),
        )
        .await
    }

    /// Whether the cluster would accept this VM, with nothing stored. The error is its refusal.
    pub(crate) async fn try_shape(&self, cx: &Context, shape: &Shape) -> Outcome<Result<(), String>> {
        for object in render(manifests::VIRTUAL_MACHINE, &self.values(cx.config(), cx.names(), shape))? {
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
        json!({
            "namespace": self.namespace,
            "name": self.name,
            "labels": {RUN_LABEL: names.id},
            "mac": self.mac,
            "network": config.network.attachment.clone().or(config.network.bridge.as_ref().map(|_| format!("{}/hosts", names.hosts))),
            "storage_class": config.storage_class,
            "cores": shape.cores,
            "memory": shape.memory,
            "terminate_on_reboot": shape.terminate_on_reboot,
            "disk_order": place(Source::Disk, shape.first),
            "cd_order": place(Source::Cd, shape.first),
            "volumes": volumes,
        })
    }

    /// Watches what tells this VM's story, and ties it to the case.
    pub(crate) async fn observe(&self, cx: &Context) -> Outcome {
        cx.involve(Subject { namespace: self.namespace.clone(), vm: self.name.clone(), mac: self.mac.clone() });
        Ok(tokio::try_join!(cx.watch_all(&self.namespace, VM_KINDS), cx.watch::<StorageClass>("")).map(drop)?)
    }

    /// Its name without the run's id, so that step names are the same in every run.
    pub fn label(&self, cx: &Context) -> &str {
        self.name.strip_prefix(&cx.names().id).map_or(&self.name, |rest| rest.trim_start_matches('-'))
    }

    /// Starts it through KubeVirt.
    pub async fn start(&self, cx: &Context) -> Outcome {
        self.call(cx, "virtualmachines", "start", json!({})).await
    }

    /// Replaces its VMI with a new one, without waiting for the guest.
    pub async fn restart(&self, cx: &Context) -> Outcome {
        self.call(cx, "virtualmachines", "restart", json!({"gracePeriodSeconds": 0})).await
    }

    /// Resets the guest inside its VMI.
    pub async fn reset(&self, cx: &Context) -> Outcome {
        self.call(cx, "virtualmachineinstances", "reset", json!({})).await
    }

    async fn call(&self, cx: &Context, plural: &str, action: &str, body: Value) -> Outcome {
        let path = format!("{SUBRESOURCES}/namespaces/{}/{plural}/{}/{action}", self.namespace, self.name);
        cx.act(&format!("{action} {}", self.label(cx)), Budget::Api, cx.kube().act(&path, body)).await
    }

    /// Edits the template so that `first` comes first.
    pub async fn set_first(&self, cx: &Context, first: Source) -> Outcome {
        let disks = json!([
            {"name": "disk", "bootOrder": place(Source::Disk, first), "disk": {"bus": "virtio"}},
            {"name": "cd", "bootOrder": place(Source::Cd, first), "cdrom": {"bus": "sata"}},
        ]);
        let patch = json!({"spec": {"template": {"spec": {"domain": {"devices": {"disks": disks}}}}}});
        let edit = cx.kube().patch::<VirtualMachine>(&self.namespace, &self.name, patch);
        cx.act(&format!("put the {first} first in {}", self.label(cx)), Budget::Api, edit).await.map(drop)
    }

    /// The VirtualMachine.
    pub fn object<'a>(&self, view: &View<'a>) -> Check<&'a VirtualMachine> {
        exists(view.get(&self.namespace, &self.name), &self.name)
    }

    /// Its VMI, if it has one.
    pub fn instance<'a>(&self, view: &View<'a>) -> Option<&'a VirtualMachineInstance> {
        view.get(&self.namespace, &self.name)
    }

    /// What the probe has reported on its console, each with the UID of the VMI.
    pub fn reports<'a>(&self, view: &View<'a>) -> Vec<(&'a str, Report)> {
        view.console(&self.namespace, &self.name)
            .into_iter()
            .filter_map(|line| Some((line.vmi.as_str(), Report::parse(&line.line)?)))
            .collect()
    }

    /// The probe's boots, each with the UID of the VMI.
    pub fn boots<'a>(&self, view: &View<'a>) -> Vec<(&'a str, Boot)> {
        let boot = |(vmi, report)| if let Report::Boot(boot) = report { Some((vmi, boot)) } else { None };
        self.reports(view).into_iter().filter_map(boot).collect()
    }

    /// Waits for its volumes. Call it after the start: on `WaitForFirstConsumer` storage nothing is imported before.
    pub async fn imports(&self, cx: &Context) -> Outcome {
        cx.until(&format!("the volumes of {} are imported", self.label(cx)), Budget::Import, |view| self.imported(view))
            .await
    }

    /// Met when every DataVolume of the VM has succeeded.
    pub fn imported(&self, view: &View) -> Check {
        let volumes = self.object(view)?.spec.template.spec.data_volumes();
        all(volumes.map(|name| import_succeeded(view, &self.namespace, name)))
    }

    /// Waits for the first boot after `mark`, which must be from `source` and in the right VMI. Returns the VMI's UID.
    pub async fn boots_from(&self, cx: &Context, mark: Mark, source: Source, instance: Instance) -> Outcome<String> {
        let (earlier_boots, earlier_vmis, vmi_at_mark) = {
            let history = cx.timeline().history();
            let before = history.view_at(mark);
            let uid = |vmi: &VirtualMachineInstance| vmi.uid().to_owned();
            let vmis: Vec<_> = before.versions(&self.namespace, &self.name).into_iter().map(uid).collect();
            (self.boots(&before).len(), vmis, self.instance(&before).map(uid))
        };
        let place = if instance == Instance::New { "a new VMI" } else { "the same VMI" };
        let wanted = format!("a boot from the {source} in {place}");
        let booted = |view: &View| {
            let Some((vmi, boot)) = self.boots(view).into_iter().nth(earlier_boots) else {
                return Err(self.why_no_boot(view, &wanted, &earlier_vmis)?);
            };
            let is_in_place = match instance {
                Instance::New => !earlier_vmis.iter().any(|earlier| earlier == vmi),
                Instance::Same => vmi_at_mark.as_deref() == Some(vmi),
            };
            if boot.source != source || !is_in_place {
                let wrong = hopeless(
                    &wanted,
                    format!("a boot from the {} in {}", boot.source, if is_in_place { place } else { "the wrong VMI" }),
                );
                let ran = view
                    .versions::<VirtualMachineInstance>(&self.namespace, &self.name)
                    .into_iter()
                    .find(|ran| ran.uid() == vmi);
                // Its disks are named after the two sources.
                let was_first =
                    ran.is_some_and(|ran| ran.spec.boot_disks().first() == Some(&source.to_string().as_str()));
                return Err(if is_in_place && was_first { wrong.because(Cause::BootOrderIgnored) } else { wrong });
            }
            Ok(vmi.to_owned())
        };
        cx.eventually(
            mark,
            &format!("{} boots from the {source} in {place}", self.label(cx)),
            Budget::FirstBoot,
            booted,
        )
        .await
    }

    fn why_no_boot(&self, view: &View, wanted: &str, earlier_vmis: &[String]) -> Check<crate::assert::Unmet> {
        let status = &self.object(view)?.status.printable_status;
        let vmi = match self.instance(view) {
            None => "no new VMI".to_owned(),
            Some(vmi) if earlier_vmis.iter().any(|uid| uid == vmi.uid()) => {
                format!("the old VMI is {}", vmi.status.phase)
            }
            Some(vmi) => format!("a new VMI is {}", vmi.status.phase),
        };
        let saw = format!("{NO_NEW_BOOT}; the VM is {status} and {vmi}");
        Ok(if VM_ERRORS.contains(&status.as_str()) { stuck(wanted, saw) } else { not_yet(wanted, saw) })
    }
}

fn place(device: Source, first: Source) -> u32 {
    if device == first { 1 } else { 2 }
}

fn import_succeeded(view: &View, namespace: &str, name: &str) -> Check {
    let status = &exists(view.get::<DataVolume>(namespace, name), name)?.status;
    let wanted = format!("DataVolume {name} Succeeded");
    if status.phase != "Succeeded" && (status.phase == "Failed" || status.restart_count >= IMPORT_RESTARTS) {
        let error = view
            .versions::<DataVolume>(namespace, name)
            .iter()
            .rev()
            .find_map(|volume| volume.status.import_error())
            .unwrap_or("no message");
        return Err(hopeless(
            wanted,
            format!("{} after {} restarts of the importer: {error}", status.phase, status.restart_count),
        ));
    }
    match status.conditions.get("Bound") {
        Some(bound) if matches!(bound.reason.as_str(), "ErrClaimNotValid" | "ErrExceededQuota") => {
            Err(stuck(wanted, bound))
        }
        _ => equal(&format!("DataVolume {name}"), "Succeeded", &status.phase),
    }
}
