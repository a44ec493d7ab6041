//! Rules for VirtualMachines and DataVolumes.

use serde_json::Value;

use super::variable::is_variable;
use super::{Document, Index, Key, Lint, Rule};
use crate::api::quantity;

pub(super) const DOMAIN: &str = "/spec/template/spec/domain";
const VOLUMES: &str = "/spec/template/spec/volumes";

pub(super) fn index<'a>(index: &mut Index<'a>, document: &'a Document) {
    match document.kind() {
        "VirtualMachine" => {
            let claims = document.items(VOLUMES).into_iter().filter_map(|(_, volume)| claim(volume));
            claims.for_each(|name| index.add(Key::VmUsing(name), document));
        }
        "DataVolume" => index.add(Key::DataVolumeNamed(document.name()), document),
        "VirtualMachineBMC" => index.add(Key::BmcOfVm(document.text("/spec/virtualMachineRef/name")), document),
        _ => {}
    }
}

pub(super) fn check(lint: &mut Lint, document: &Document) {
    match document.kind() {
        "VirtualMachine" if document.text("/apiVersion").starts_with("kubevirt.io/") => machine(lint, document),
        "DataVolume" => data_volume(lint, document),
        _ => {}
    }
}

pub(super) fn devices<'a>(vm: &'a Document, list: &str) -> Vec<(String, &'a Value)> {
    vm.items(&format!("{DOMAIN}/devices/{list}"))
}

/// The volume behind a disk, with its pointer.
pub(super) fn volume<'a>(vm: &'a Document, disk: &Value) -> Option<(String, &'a Value)> {
    vm.items(VOLUMES).into_iter().find(|(_, volume)| volume["name"] == disk["name"])
}

fn claim(volume: &Value) -> Option<&str> {
    volume["dataVolume"]["name"].as_str().or(volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// The spec of the DataVolume behind a disk, if it is among the manifests.
fn data_volume_spec<'a>(lint: &Lint<'a>, vm: &'a Document, disk: &Value) -> Option<&'a Value> {
    let name = claim(volume(vm, disk)?.1)?;
    let own =
        vm.items("/spec/dataVolumeTemplates").into_iter().find(|(_, template)| template["metadata"]["name"] == name);
    own.map(|(_, template)| &template["spec"])
        .or_else(|| Some(lint.index.beside(&Key::DataVolumeNamed(name), vm)?.first.at("/spec")))
}

/// Whether the words that name an image are those of a discovery ISO, and not of another installer or a guest agent.
fn is_discovery_iso(text: &str) -> bool {
    let text = text.to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    has_any(&["discovery", "assisted", "byapikey"])
        || (has_any(&["agent", "iso_url", "iso_download"]) && !has_any(&["guest", "virtio", "win"]))
}

fn holds_discovery_iso<'a>(lint: &Lint<'a>, vm: &'a Document, cdrom: &Value) -> bool {
    let Some((_, volume)) = volume(vm, cdrom) else { return false };
    let Some(source) = claim(volume).or(volume["containerDisk"]["image"].as_str()) else { return false };
    let url = data_volume_spec(lint, vm, cdrom).and_then(|spec| spec["source"]["http"]["url"].as_str());
    is_discovery_iso(&format!("{} {source} {}", volume["name"], url.unwrap_or_default()))
}

fn machine(lint: &mut Lint, vm: &Document) {
    let disks = devices(vm, "disks");
    lint.forbid(vm, "/spec/running", Rule::DeprecatedRunning, "`running` draws a warning since KubeVirt 1.4");
    let mut taken = Vec::new();
    for (pointer, device) in disks.iter().chain(&devices(vm, "interfaces")) {
        if let Some(order) = device["bootOrder"].as_i64() {
            if order < 1 || taken.contains(&order) {
                lint.report(
                    vm,
                    &format!("{pointer}/bootOrder"),
                    Rule::BadDevice,
                    format!("bootOrder {order} is below 1, or is another device's"),
                );
            }
            taken.push(order);
        }
        if device["cdrom"]["bus"] == "virtio" {
            lint.report(vm, &format!("{pointer}/cdrom/bus"), Rule::BadDevice, "a CD-ROM cannot be on virtio");
        }
    }
    let (efi, smm) = (format!("{DOMAIN}/firmware/bootloader/efi"), format!("{DOMAIN}/features/smm"));
    if vm.at(&efi).is_object()
        && [&Value::Null, &Value::Bool(true)].contains(&&vm.at(&efi)["secureBoot"])
        && (vm.at(&smm).is_null() || vm.at(&smm)["enabled"] == false)
        && vm.at("/spec/preference").is_null()
        && [&format!("{efi}/secureBoot"), &smm].iter().all(|pointer| vm.is_known(pointer))
    {
        lint.report(vm, &efi, Rule::SecureBootWithoutSmm, "Secure Boot is on, and SMM is not");
    }

    // Check only a discovery ISO. Other installers may come first in the boot order: the Windows installer hands over
    // to the disk unless a key is pressed.
    let has_host = lint.index.first(&Key::IsoHostOf(std::ptr::from_ref(vm))).is_some();
    let mut cdroms = disks.iter().filter(|(_, disk)| disk.get("cdrom").is_some());
    let Some((pointer, cdrom)) = cdroms.find(|(_, cdrom)| has_host || holds_discovery_iso(lint, vm, cdrom)) else {
        return;
    };
    let place = |disk: &Value| disk["bootOrder"].as_i64().unwrap_or(i64::MAX);
    let to_install = |disk: &&Value| {
        let has_claim = volume(vm, disk).is_some_and(|(_, volume)| claim(volume).is_some());
        disk.get("cdrom").is_none()
            && has_claim
            && data_volume_spec(lint, vm, disk).is_none_or(|spec| spec["source"].get("blank").is_some())
    };
    let target = disks.iter().map(|(_, disk)| *disk).filter(to_install).min_by_key(|disk| place(disk));
    if target.is_some_and(|disk| place(cdrom) < place(disk) && !is_variable(&disk["bootOrder"]))
        && vm.is_complete(&format!("{DOMAIN}/devices/disks"))
    {
        lint.report(
            vm,
            &format!("{pointer}/bootOrder"),
            Rule::IsoBeforeDisk,
            "the CD-ROM comes before the disk, so the VM boots the ISO again after its install",
        );
    }
    discovery_host(lint, vm, target);
}

fn discovery_host(lint: &mut Lint, vm: &Document, target: Option<&Value>) {
    for (pointer, volume) in vm.items(VOLUMES) {
        if volume.get("cloudInitNoCloud").or(volume.get("cloudInitConfigDrive")).is_some() {
            lint.report(
                vm,
                &pointer,
                Rule::CloudInitIgnored,
                "a discovery ISO runs Ignition, so this address or key is never applied",
            );
        }
    }
    let networks = vm.items("/spec/template/spec/networks");
    for (pointer, card) in devices(vm, "interfaces") {
        if card.get("bridge").is_some()
            && networks.iter().any(|(_, network)| network["name"] == card["name"] && network.get("pod").is_some())
        {
            lint.report(
                vm,
                &format!("{pointer}/bridge"),
                Rule::PodNetworkAddress,
                "the guest gets its pod's address, which changes with each start",
            );
        }
    }
    let bytes = |size: &Value| size.as_u64().or_else(|| quantity::bytes(size.as_str()?));
    let (cpu, domain) = (vm.at(&format!("{DOMAIN}/cpu")), vm.at(DOMAIN));
    let cores = ["cores", "sockets", "threads"]
        .iter()
        .map(|count| cpu.get(count).map_or(Some(1), Value::as_u64))
        .try_fold(1_u64, |all, count| Some(all.saturating_mul(count?)));
    let memory = bytes(&domain["memory"]["guest"]).or(bytes(&domain["resources"]["requests"]["memory"]));
    let spec = target.and_then(|disk| data_volume_spec(lint, vm, disk));
    let disk =
        spec.and_then(|spec| bytes(&spec.get("pvc").unwrap_or(&spec["storage"])["resources"]["requests"]["storage"]));
    for (part, size, least, words) in [
        ("cpu", cores.filter(|_| cpu.is_object() && vm.is_complete(&format!("{DOMAIN}/cpu"))), 2, "2 cores"),
        ("memory", memory, (8192 - 100) << 20, "8 GiB of memory"),
        ("devices/disks", disk, 100_000_000_000, "a disk of 100 GB"),
    ] {
        if size.is_some_and(|size| size < least) {
            lint.report(
                vm,
                &format!("{DOMAIN}/{part}"),
                Rule::HostTooSmall,
                format!("a worker needs {words}, so its Agent stays insufficient"),
            );
        }
    }
}

fn data_volume(lint: &mut Lint, volume: &Document) {
    let claim_spec = if volume.at("/spec/pvc").is_object() { "/spec/pvc" } else { "/spec/storage" };
    let modes = volume.items(&format!("{claim_spec}/accessModes"));
    let is_clone =
        ["/spec/source/pvc", "/spec/source/snapshot", "/spec/sourceRef"].iter().any(|from| !volume.at(from).is_null());
    if let [(pointer, mode)] = &modes[..]
        && *mode == "ReadOnlyMany"
        && !is_clone
        && volume.is_complete(&format!("{claim_spec}/accessModes"))
    {
        lint.report(volume, pointer, Rule::ReadOnlyImport, "the importer cannot write to a ReadOnlyMany volume");
    }
    let mut places = volume.places.outwards().iter().skip_while(|place| **place != volume.places.set());
    let users =
        places.find_map(|place| lint.index.within(&Key::VmUsing(volume.name()), *place, volume.known_namespace()));
    let users = users.map_or(0, |near| near.count);
    if users > 1 && modes.iter().any(|(_, mode)| *mode == "ReadWriteOnce") {
        lint.report(
            volume,
            &format!("{claim_spec}/accessModes"),
            Rule::SharedVolume,
            format!("{users} VMs use it, and they must then all run on one node"),
        );
    }
    let http = volume.at("/spec/source/http");
    let may_be_https = is_variable(&http["url"]) || volume.text("/spec/source/http/url").starts_with("https:");
    if may_be_https
        && is_discovery_iso(&format!("{} {}", volume.name(), http["url"]))
        && http.get("certConfigMap").or(http.get("insecureSkipVerify")).is_none()
        && volume.is_complete("/spec/source/http")
    {
        lint.report(
            volume,
            "/spec/source/http/url",
            Rule::UntrustedImport,
            "the import fails for ever if the ingress certificate is a private one",
        );
    }
    let bmc = lint.index.beside(&Key::BmcOfVm(volume.name()), volume);
    if bmc.is_some_and(|bmc| lint.index.are_nearest_of_their_kinds(volume, bmc.first)) {
        lint.report(
            volume,
            "/metadata/name",
            Rule::VolumeNamedAsVm,
            "it has its VM's name, so every insert fails with `already exists`",
        );
    }
}
