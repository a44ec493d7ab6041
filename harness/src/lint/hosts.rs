//! Rules for BMCs, BareMetalHosts and InfraEnvs.

use serde_json::Value;

use super::machines::{DOMAIN, devices, volume};
use super::{Document, Lint, Rule, is_variable};
use crate::api::assisted::INFRA_ENV_LABEL;
use crate::api::{LabelSelector, Labels};

const ADDRESS: &str = "/spec/bmc/address";
const MAC: &str = "/spec/bootMACAddress";

pub(super) fn check(lint: &mut Lint, document: &Document) {
    match document.kind() {
        "VirtualMachineBMC" => bmc(lint, document),
        "BareMetalHost" => host(lint, document),
        "InfraEnv" => infra_env(lint, document),
        _ => {}
    }
}

fn bmc(lint: &mut Lint, bmc: &Document) {
    let api = bmc.text("/apiVersion");
    if api == "virtualmachine.kubevirt.io/v1alpha1" {
        return;
    }
    if api != "bmc.kubevirt.io/v1beta1" && !is_variable(bmc.at("/apiVersion")) {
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

fn same_mac(one: &Value, other: &Value) -> bool {
    let plain = |mac: &Value| mac.as_str().map(|mac| mac.to_lowercase().replace('-', ":"));
    plain(one).is_some() && plain(one) == plain(other)
}

fn has_mac(vm: &Document, host: &Document) -> bool {
    devices(vm, "interfaces").iter().any(|(_, card)| same_mac(&card["macAddress"], host.at(MAC)))
}

/// By the BMC's address, or else by MAC, or else by name.
pub(super) fn is_host_of(lint: &Lint, host: &Document, vm: &Document) -> bool {
    let by_address = |vm: &Document| host.text(ADDRESS).contains(&format!("//{}-virtbmc", vm.name()));
    let rules: [&dyn Fn(&Document) -> bool; 3] = [&by_address, &|vm| has_mac(vm, host), &|vm| vm.name() == host.name()];
    rules.iter().find(|rule| lint.of_kind("VirtualMachine").any(rule)).is_some_and(|rule| rule(vm))
}

fn host(lint: &mut Lint, host: &Document) {
    let vm = lint.of_kind("VirtualMachine").find(|vm| is_host_of(lint, host, vm));
    let has_infra_env = !host.at("/metadata/labels")[INFRA_ENV_LABEL].is_null();
    let boots_iso = has_infra_env || host.text("/spec/image/format") == "live-iso";
    let address = host.text(ADDRESS);
    if let Some((scheme, rest)) = address.split_once("://").filter(|(scheme, _)| !scheme.contains('$')) {
        if boots_iso && !scheme.contains("virtualmedia") && !scheme.contains("uefihttp") {
            lint.report(host, ADDRESS, Rule::BmcScheme, format!("{scheme}:// boots by iPXE, and cannot attach an ISO"));
        } else if (vm.is_some() || rest.contains("-virtbmc"))
            && scheme.starts_with("redfish")
            && !scheme.ends_with("+http")
            && (rest.contains("-virtbmc") || rest.contains(":80/"))
        {
            lint.report(
                host,
                ADDRESS,
                Rule::BmcScheme,
                format!("{scheme}:// means HTTPS, and KubeVirtBMC serves only HTTP"),
            );
        } else if scheme.starts_with("redfish") && rest.contains(":623/") {
            lint.report(host, ADDRESS, Rule::BmcScheme, "623 is the port of IPMI, and Redfish is on 80");
        }
    }
    if !has_infra_env && host.at("/spec/image").is_null() && lint.of_kind("InfraEnv").any(|env| env.may_be_beside(host))
    {
        lint.report(
            host,
            "/metadata",
            Rule::NoInfraEnvLabel,
            "assisted-service manages only hosts that have its label",
        );
    }
    let secret = host.at("/spec/bmc/credentialsName");
    if secret.is_string()
        && lint
            .of_kind("VirtualMachineBMC")
            .any(|bmc| bmc.may_be_beside(host) && bmc.at("/spec/authSecretRef/name") == secret)
    {
        lint.report(
            host,
            "/spec/bmc/credentialsName",
            Rule::SharedBmcSecret,
            "its BMC uses the same Secret, which is deleted with this host",
        );
    }
    let mut earlier = lint.of_kind("BareMetalHost").take_while(|other| !std::ptr::eq(*other, host));
    if let Some(twin) = earlier.find(|other| {
        other.name() != host.name() && same_mac(other.at(MAC), host.at(MAC)) && !is_variable(host.at(MAC))
    }) {
        lint.report(host, MAC, Rule::MacMismatch, format!("{} has the same MAC", twin.name()));
    }
    if let Some(vm) = vm {
        against_its_vm(lint, host, vm, boots_iso);
    }
}

fn against_its_vm(lint: &mut Lint, host: &Document, vm: &Document, boots_iso: bool) {
    let (mode, is_efi) = (host.text("/spec/bootMode"), !vm.at(&format!("{DOMAIN}/firmware/bootloader/efi")).is_null());
    if (mode != "legacy") != is_efi && !is_variable(host.at("/spec/bootMode")) {
        let (mode, firmware) =
            (if mode.is_empty() { "unset, which means UEFI" } else { mode }, if is_efi { "UEFI" } else { "a BIOS" });
        lint.report(
            host,
            "/spec/bootMode",
            Rule::BootModeMismatch,
            format!("`bootMode` is {mode}, and VM {} has {firmware}", vm.name()),
        );
    }
    let is_unknown =
        is_variable(host.at(MAC)) || devices(vm, "interfaces").iter().any(|(_, card)| is_variable(&card["macAddress"]));
    if host.at(MAC).is_string() && !is_unknown && !has_mac(vm, host) {
        lint.report(
            host,
            MAC,
            Rule::MacMismatch,
            format!("VM {} has no interface with this MAC, so its Agent is never approved", vm.name()),
        );
    }
    match devices(vm, "disks")
        .into_iter()
        .find(|(_, disk)| disk.get("cdrom").is_some())
        .map(|(_, cdrom)| volume(vm, cdrom))
    {
        _ if !boots_iso => {}
        None => lint.report(
            vm,
            &format!("{DOMAIN}/devices/disks"),
            Rule::TrayOccupied,
            format!("it has no CD-ROM into which BareMetalHost {} could insert its ISO", host.name()),
        ),
        Some(Some((pointer, _))) => lint.report(
            vm,
            &pointer,
            Rule::TrayOccupied,
            format!("its CD-ROM has a volume, so BareMetalHost {} cannot insert its ISO", host.name()),
        ),
        Some(None) => {}
    }
}

fn infra_env(lint: &mut Lint, env: &Document) {
    const SELECTOR: &str = "/spec/nmStateConfigLabelSelector";
    lint.forbid(
        env,
        "/spec/agentLabelSelector",
        Rule::NoSuchField,
        "`agentLabelSelector` is in the status; set `agentLabels`",
    );
    let Ok(selector) = serde_json::from_value::<LabelSelector>(env.at(SELECTOR).clone()) else { return };
    let labels =
        |config: &Document| serde_json::from_value::<Labels>(config.at("/metadata/labels").clone()).unwrap_or_default();
    let configs: Vec<_> = lint.of_kind("NMStateConfig").map(labels).collect();
    let is_unknown = format!("{selector:?} {configs:?}").contains('$');
    if selector == LabelSelector::default() {
        lint.report(
            env,
            SELECTOR,
            Rule::EmptyNmstateSelector,
            "an empty selector matches no NMStateConfig, so no host gets a static address",
        );
    } else if !configs.is_empty() && !is_unknown && !configs.iter().any(|labels| selector.matches(labels)) {
        lint.report(env, SELECTOR, Rule::EmptyNmstateSelector, "it matches none of the NMStateConfigs given");
    }
}
