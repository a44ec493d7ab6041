//! Finds the VM that a BareMetalHost stands for.

use serde_json::Value;

use super::index::Near;
use super::machines::devices;
use super::variable::is_variable_text;
use super::{Document, Index, Key};

pub(super) const ADDRESS: &str = "/spec/bmc/address";
pub(super) const MAC: &str = "/spec/bootMACAddress";

/// A MAC in lower case and with colons, unless it is a variable or stands in for one.
pub(super) fn plain_mac(mac: &Value) -> Option<String> {
    let mac = mac.as_str()?.to_lowercase().replace('-', ":");
    let is_byte = |part: &str| part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_hexdigit());
    (mac.len() == 17 && mac.split(':').all(is_byte) && mac != "00:00:00:00:00:00").then_some(mac)
}

pub(super) fn macs(vm: &Document) -> impl Iterator<Item = String> {
    devices(vm, "interfaces").into_iter().filter_map(|(_, card)| plain_mac(&card["macAddress"]))
}

pub(super) fn index<'a>(index: &mut Index<'a>, document: &'a Document) {
    if document.kind() == "VirtualMachine" {
        index.add(Key::VmNamed(document.name()), document);
        macs(document).for_each(|mac| index.add(Key::VmWithMac(mac), document));
    }
}

/// The VM that a host stands for, found by the BMC's address, or else by MAC, or else by name. There is none if two VMs
/// are equally near.
pub(super) fn vm_of<'a>(index: &Index<'a>, host: &'a Document) -> Option<&'a Document> {
    let address = host.text(ADDRESS);
    let service = service_in(address);
    let by_address = || {
        let (vm, namespace) = service?;
        index.nearest(&Key::VmNamed(vm), host, namespace.or(host.known_namespace()))
    };
    // Examples reuse the same few MACs and names, so the host and the VM must each be the other's nearest.
    let is_mutual = |near: &Near<'a>| index.are_nearest_of_their_kinds(host, near.first);
    let by_mac = || index.nearest(&Key::VmWithMac(plain_mac(host.at(MAC))?), host, None).filter(is_mutual);
    let by_name = || {
        let near = index.beside(&Key::VmNamed(host.name()), host).filter(is_mutual)?;
        let is_in_one_set = near.first.places.set() == host.places.set();
        let fits_address = match service {
            // An overlay renames and moves both objects, and leaves the address as it was.
            Some((vm, _)) => host.is_from_kustomization && is_in_one_set && host.name().contains(vm),
            None => is_in_one_set || address.is_empty() || address.contains(host.name()),
        };
        fits_address.then_some(near)
    };
    by_address().or_else(by_mac).or_else(by_name).filter(|near| near.count == 1).map(|near| near.first)
}

/// The VM and the namespace in an address such as `redfish://<vm>-virtbmc.<namespace>.svc`.
fn service_in(address: &str) -> Option<(&str, Option<&str>)> {
    let authority = address.split_once("//").map_or(address, |(_, rest)| rest).split(['/', ':']).next()?;
    let (vm, domain) = authority.rsplit_once("-virtbmc")?;
    let mut labels = domain.split('.').skip(1);
    let (namespace, next) = (labels.next(), labels.next());
    Some((vm, namespace.filter(|name| next.is_none_or(|next| next == "svc") && !is_variable_text(name))))
}
