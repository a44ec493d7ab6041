//! Rules that need a second object, or some other evidence, before they call something an error.

use super::*;

const ISO_LABEL: &str = "labels: {infraenvs.agent-install.openshift.io: env}";

fn rules(objects: &[&str]) -> Vec<&'static str> {
    found(&objects.join("\n--- ")).into_iter().map(|(rule, _)| rule).collect()
}

fn vm(metadata: &str, spec: &str) -> String {
    format!("{{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {{{metadata}}}, spec: {{{spec}}}}}")
}

fn host(metadata: &str, spec: &str) -> String {
    format!("{{kind: BareMetalHost, metadata: {{{metadata}}}, spec: {{{spec}}}}}")
}

#[test]
fn a_host_is_paired_with_the_vm_in_the_namespace_of_its_address_or_else_its_own() {
    let bios = vm("name: a, namespace: east", "");
    let efi = vm(
        "name: a, namespace: west",
        "template: {spec: {domain: {firmware: {bootloader: {efi: {secureBoot: false}}}}}}",
    );
    let at = |site: &str| format!("bmc: {{address: 'redfish+http://a-virtbmc.{site}.svc/redfish'}}");
    for (namespace, spec, is_wrong) in [
        ("west", String::new(), false),
        ("east", String::new(), true),
        ("east", at("west"), false),
        ("hub", at("east"), true),
        ("east", at("elsewhere"), false),
        ("${ANY}", String::new(), false),
    ] {
        let found = rules(&[&bios, &efi, &host(&format!("name: a, namespace: {namespace}"), &spec)]);
        assert_eq!(found, Vec::from_iter(is_wrong.then_some("boot-mode-mismatch")), "{namespace} {spec}");
    }
}

#[test]
fn a_preference_may_supply_the_firmware() {
    let efi = "template: {spec: {domain: {firmware: {bootloader: {efi: {}}}}}}";
    assert_eq!(rules(&[&vm("name: a", "preference: {name: rhel}"), &host("name: a", "")]), [""; 0]);
    assert_eq!(rules(&[&vm("name: a", &format!("preference: {{name: rhel}}, {efi}"))]), [""; 0]);
    assert_eq!(rules(&[&vm("name: a", efi)]), ["secure-boot-without-smm"]);
}

#[test]
fn a_placeholder_is_no_mac() {
    for mac in ["xx:xx:xx:xx:xx:xx", "00:00:00:00:00:00", "<mac>", "''"] {
        let spec = format!("bootMACAddress: {mac}");
        assert_eq!(rules(&[&host("name: a", &spec), &host("name: b", &spec)]), [""; 0], "{mac}");
    }
}

#[test]
fn ipmi_is_an_error_only_where_there_is_no_pxe_however_it_is_spelt() {
    let severities = |address: &str, other: &str| {
        let host = host(&format!("name: a, {ISO_LABEL}"), &format!("bmc: {{address: '{address}'}}"));
        let mut manifests = Manifests::default();
        manifests.add_text("file", &format!("{host}\n--- {other}"));
        let findings = manifests.findings().into_iter().filter(|finding| finding.rule == "bmc-scheme");
        findings.map(|finding| finding.severity).collect::<Vec<_>>()
    };
    let provisioning = |network: &str| format!("{{kind: Provisioning, spec: {{provisioningNetwork: {network}}}}}");
    for address in ["ipmi://192.0.2.7", "192.0.2.7", "bmc.example.test:623", "[2001:db8::7]"] {
        assert_eq!(severities(address, &provisioning("Managed")), [Severity::Warning], "{address}");
        assert_eq!(severities(address, &provisioning("Disabled")), [Severity::Error], "{address}");
        assert_eq!(severities(address, &vm("name: a", "")), [Severity::Error], "{address}");
    }
    for address in ["", "${BMC}", "<address>", "BMC_ADDRESS"] {
        assert_eq!(severities(address, &provisioning("Disabled")), [], "{address}");
    }
}

#[test]
fn only_a_discovery_iso_must_follow_the_disk() {
    let disks = "[{name: cd, bootOrder: 1, cdrom: {}}, {name: os, bootOrder: 2}]";
    for (source, is_wrong) in [
        ("dataVolume: {name: discovery}", true),
        ("dataVolume: {name: agent-iso}", true),
        ("dataVolume: {name: win11-setup}", false),
        ("dataVolume: {name: guest-agent-tools}", false),
        ("cloudInitNoCloud: {userData: install the agent}", false),
    ] {
        let volumes = format!("[{{name: cd, {source}}}, {{name: os, dataVolume: {{name: os}}}}]");
        let spec = format!("template: {{spec: {{domain: {{devices: {{disks: {disks}}}}}, volumes: {volumes}}}}}");
        assert_eq!(rules(&[&vm("name: a", &spec)]), Vec::from_iter(is_wrong.then_some("iso-before-disk")), "{source}");
    }
}

#[test]
fn a_selector_is_wrong_only_beside_an_address_that_nothing_selects() {
    let env = |selector: &str| {
        format!("{{kind: InfraEnv, metadata: {{namespace: east}}, spec: {{nmStateConfigLabelSelector: {selector}}}}}")
    };
    let config = |site: &str| format!("{{kind: NMStateConfig, metadata: {{namespace: {site}, labels: {{net: a}}}}}}");
    for dhcp in [env("{}"), env("{matchLabels: {net: b}}")] {
        assert_eq!(rules(&[&dhcp, &config("east")]), ["empty-nmstate-selector"]);
        assert_eq!(rules(&[&dhcp]), [""; 0]);
        assert_eq!(rules(&[&dhcp, &config("west")]), [""; 0]);
        assert_eq!(rules(&[&dhcp, &config("east"), &env("{matchLabels: {net: a}}")]), [""; 0]);
        assert_eq!(rules(&[&dhcp, &config("east"), &env("{matchLabels: {net: $NET}}")]), [""; 0]);
    }
}

#[test]
fn a_kind_of_another_project_is_passed_over() {
    let object = |api: &str| format!("{{apiVersion: {api}, kind: Provisioning, metadata: {{name: mine}}}}");
    assert_eq!(rules(&[&object("metal3.io/v1alpha1")]), ["wrong-name"]);
    assert_eq!(rules(&[&object("example.test/v1")]), [""; 0]);
}

#[test]
fn a_clone_may_be_read_only() {
    let spec = "{source: {snapshot: {name: a}}, storage: {accessModes: [ReadOnlyMany]}}";
    assert_eq!(rules(&[&format!("{{kind: DataVolume, spec: {spec}}}")]), [""; 0]);
}

#[test]
fn a_service_that_hypershift_lacks_is_an_error_and_a_variable_is_not() {
    for (name, count) in [("Oauth", 1), ("OAuthServer", 0), ("'${SERVICE}'", 0)] {
        let services = format!("[{{service: {name}, servicePublishingStrategy: {{type: Route}}}}]");
        let cluster = format!(
            "{{apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, spec: {{services: {services}}}}}"
        );
        assert_eq!(rules(&[&cluster]).iter().filter(|rule| **rule == "bad-publishing").count(), count, "{name}");
    }
}
