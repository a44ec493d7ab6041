//! Rules for BMCs and BareMetalHosts.

use super::machines::{DOMAIN, devices, volume};
use super::pairing::{ADDRESS, MAC, macs, plain_mac, vm_of};
use super::variable::{is_variable, is_variable_text};
use super::{Document, Index, Key, Lint, Rule};
use crate::api::assisted::INFRA_ENV_LABEL;

pub(super) fn index<'a>(index: &mut Index<'a>, document: &'a Document) {
    match document.kind() {
        "VirtualMachineBMC" => {
            if let Some(secret) = document.at("/spec/authSecretRef/name").as_str() {
                index.add(Key::BmcWithSecret(secret), document);
            }
        }
        "BareMetalHost" => {
            let Some([first_with_mac, other_with_mac]) = keys_by_mac(document) else { return };
            match index.first(&first_with_mac) {
                None => index.add(first_with_mac, document),
                Some(first) if first.name() != document.name() => index.add(other_with_mac, document),
                Some(_) => {}
            }
        }
        _ => {}
    }
}

/// Records which VMs a BareMetalHost boots from an ISO. Every object must be in the index already.
pub(super) fn index_machines_of_hosts(index: &mut Index) {
    for host in index.all(&Key::Kind("BareMetalHost")).to_vec() {
        if let Some(vm) = vm_of(index, host).filter(|_| boots_iso(host)) {
            index.add(Key::IsoHostOf(std::ptr::from_ref(vm)), host);
        }
    }
}

pub(super) fn check(lint: &mut Lint, document: &Document) {
    match document.kind() {
        "VirtualMachineBMC" => bmc(lint, document),
        "BareMetalHost" => host(lint, document),
        _ => {}
    }
}

fn bmc(lint: &mut Lint, bmc: &Document) {
    let api = bmc.text("/apiVersion");
    if api == "virtualmachine.kubevirt.io/v1alpha1" {
        return;
    }
    if api != "bmc.kubevirt.io/v1beta1" && bmc.is_known("/apiVersion") {
        lint.report(bmc, "/apiVersion", Rule::NoSuchApi, format!("{api} has never existed"));
    }
    for (field, instead) in [
        ("virtualMachineName", "`virtualMachineRef.name`"),
        ("virtualMachineNamespace", "the VM's own namespace"),
        ("credentials", "`authSecretRef.name` and a Secret"),
        ("protocol", "nothing: Redfish is always on"),
    ] {
        lint.forbid(bmc, &format!("/spec/{field}"), Rule::NoSuchField, format!("there is no `{field}`; use {instead}"));
    }
}

fn keys_by_mac<'a>(host: &Document) -> Option<[Key<'a>; 2]> {
    let (mac, set) = (plain_mac(host.at(MAC))?, host.places.set());
    Some([Key::HostWithMac(mac.clone(), set), Key::OtherHostWithMac(mac, set)])
}

/// The first host of the same set that has the same MAC and another name, and that comes before `host` in the input.
fn earlier_twin<'a>(index: &Index<'a>, host: &Document) -> Option<&'a Document> {
    // All documents are in one slice, so their addresses give their order.
    let is_earlier = |other: &Document| std::ptr::from_ref(other) < std::ptr::from_ref(host);
    // One folder may hold a file for each site.
    let is_at_same_site = |other: &Document| {
        let namespaces = other.known_namespace().zip(host.known_namespace());
        other.places.file() == host.places.file() || namespaces.is_none_or(|(theirs, own)| theirs == own)
    };
    let firsts = keys_by_mac(host)?.map(|key| index.first(&key));
    firsts
        .into_iter()
        .flatten()
        .find(|other| other.name() != host.name() && is_earlier(other) && is_at_same_site(other))
}

fn has_infra_env(host: &Document) -> bool {
    !host.at("/metadata/labels")[INFRA_ENV_LABEL].is_null()
}

fn boots_iso(host: &Document) -> bool {
    (has_infra_env(host) || host.text("/spec/image/format") == "live-iso")
        && *host.at("/spec/externallyProvisioned") != true
}

/// The scheme of a BMC's address, and the rest. Metal3 reads an address with no scheme as IPMI.
fn split_address(address: &str) -> Option<(&str, &str)> {
    let is_bare_host = || {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ".-:[]".contains(letter);
        address.chars().all(is_allowed) && address.chars().any(|letter| letter.is_lowercase() || letter.is_numeric())
    };
    match address.split_once("://") {
        Some((scheme, rest)) => (!is_variable_text(scheme)).then_some((scheme, rest)),
        None => (is_bare_host() && !is_variable_text(address)).then_some(("ipmi", address)),
    }
}

fn lacks_provisioning_network(index: &Index, host: &Document) -> bool {
    let provisioning = index.nearest(&Key::Kind("Provisioning"), host, None).filter(|near| near.count == 1);
    provisioning.is_some_and(|near| near.first.text("/spec/provisioningNetwork") == "Disabled")
}

fn address(lint: &mut Lint, host: &Document, has_vm: bool) {
    let Some((scheme, rest)) = split_address(host.text(ADDRESS)) else { return };
    let is_virtual = rest.contains("-virtbmc") || (has_vm && rest.contains(":80/"));
    let reason = if boots_iso(host) && !scheme.contains("virtualmedia") && !scheme.contains("uefihttp") {
        let reason = match host.text(ADDRESS).contains("://") {
            true => format!("{scheme}:// boots by iPXE, and cannot attach an ISO"),
            false => "an address with no scheme means IPMI, which boots by iPXE and cannot attach an ISO".to_owned(),
        };
        // Metal3 can serve the discovery image to a physical host over a provisioning network.
        if !is_virtual && !has_vm && !lacks_provisioning_network(lint.index, host) {
            let reason = format!("{reason}, so the host needs a provisioning network");
            return lint.warn(host, ADDRESS, Rule::BmcScheme, reason);
        }
        if is_virtual || has_vm { reason } else { format!("{reason}, and the nearest Provisioning has no network") }
    } else if is_virtual && scheme.starts_with("redfish") && !scheme.ends_with("+http") {
        format!("{scheme}:// means HTTPS, and KubeVirtBMC serves only HTTP")
    } else if scheme.starts_with("redfish") && rest.contains(":623/") {
        "623 is the port of IPMI, and Redfish is on 80".to_owned()
    } else {
        return;
    };
    lint.report(host, ADDRESS, Rule::BmcScheme, reason);
}

fn host(lint: &mut Lint, host: &Document) {
    let index = lint.index;
    let vm = vm_of(index, host);
    address(lint, host, vm.is_some());
    let is_unmanaged = !has_infra_env(host)
        && host.at("/spec/image").is_null()
        && ["/metadata/labels", "/spec/image"].iter().all(|pointer| host.is_complete(pointer));
    let env = index.beside(&Key::Kind("InfraEnv"), host).map(|near| near.first);
    if is_unmanaged && env.is_some_and(|env| index.are_nearest_of_their_kinds(host, env)) {
        lint.report(
            host,
            "/metadata",
            Rule::NoInfraEnvLabel,
            "assisted-service manages only hosts that have its label",
        );
    }
    let secret = host.at("/spec/bmc/credentialsName").as_str();
    if secret.is_some_and(|secret| index.beside(&Key::BmcWithSecret(secret), host).is_some()) {
        lint.report(
            host,
            "/spec/bmc/credentialsName",
            Rule::SharedBmcSecret,
            "its BMC uses the same Secret, which is deleted with this host",
        );
    }
    if let Some(twin) = earlier_twin(index, host) {
        lint.report(host, MAC, Rule::MacMismatch, format!("{} has the same MAC", twin.name()));
    }
    if let Some(vm) = vm {
        boot_mode(lint, host, vm);
        mac(lint, host, vm);
        tray(lint, host, vm);
    }
}

fn boot_mode(lint: &mut Lint, host: &Document, vm: &Document) {
    let bootloader = format!("{DOMAIN}/firmware/bootloader");
    let is_left_to_preference = vm.at(&bootloader).is_null() && !vm.at("/spec/preference").is_null();
    if is_left_to_preference || !vm.is_complete(&bootloader) || !host.is_known("/spec/bootMode") {
        return;
    }
    let (mode, is_efi) = (host.text("/spec/bootMode"), !vm.at(&bootloader)["efi"].is_null());
    if (mode != "legacy") != is_efi {
        let (mode, firmware) =
            (if mode.is_empty() { "unset, which means UEFI" } else { mode }, if is_efi { "UEFI" } else { "a BIOS" });
        let reason = format!("`bootMode` is {mode}, and VM {} has {firmware}", vm.name());
        lint.report_pair(host, "/spec/bootMode", vm, Rule::BootModeMismatch, reason);
    }
}

fn mac(lint: &mut Lint, host: &Document, vm: &Document) {
    let is_unknown = |card: &serde_json::Value| {
        is_variable(card) || (!card["macAddress"].is_null() && plain_mac(&card["macAddress"]).is_none())
    };
    if vm.is_complete(&format!("{DOMAIN}/devices/interfaces"))
        && !devices(vm, "interfaces").iter().any(|(_, card)| is_unknown(card))
        && plain_mac(host.at(MAC)).is_some_and(|mac| !macs(vm).any(|own| own == mac))
    {
        let reason = format!("VM {} has no interface with this MAC, so its Agent is never approved", vm.name());
        lint.report_pair(host, MAC, vm, Rule::MacMismatch, reason);
    }
}

fn tray(lint: &mut Lint, host: &Document, vm: &Document) {
    let disks = format!("{DOMAIN}/devices/disks");
    if !boots_iso(host) || !vm.is_complete(&disks) {
        return;
    }
    let cdrom = devices(vm, "disks").into_iter().find(|(_, disk)| disk.get("cdrom").is_some());
    match cdrom.map(|(_, cdrom)| volume(vm, cdrom)) {
        None => {
            let reason = format!("it has no CD-ROM into which BareMetalHost {} could insert its ISO", host.name());
            lint.report(vm, &disks, Rule::TrayOccupied, reason);
        }
        Some(Some((pointer, _))) => {
            let reason = format!("its CD-ROM has a volume, so BareMetalHost {} cannot insert its ISO", host.name());
            lint.report(vm, &pointer, Rule::TrayOccupied, reason);
        }
        Some(None) => {}
    }
}
