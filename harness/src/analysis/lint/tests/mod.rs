//! A sound set of manifests, and for each rule an edit that breaks it.

mod pairs;
mod templates;

use proptest::prelude::*;

use super::*;

const SOUND: &str = "\
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: vm, namespace: ${NAMESPACE}}
spec:
  runStrategy: Halted
  template:
    spec:
      domain:
        cpu: {cores: 2}
        firmware: {bootloader: {bios: {}}}
        devices:
          disks:
          - {name: disk, bootOrder: 2}
          - name: cd
            bootOrder: 3
            cdrom: {bus: sata}
          interfaces: [{name: nic, macAddress: 52:54:00:00:00:0A, bridge: {}}]
      networks: [{name: nic, multus: {networkName: hosts}}]
      volumes:
      - {name: disk, dataVolume: {name: os}}
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata: {name: os}
spec: {source: {blank: {}}, storage: {accessModes: [ReadWriteOnce]}}
---
apiVersion: bmc.kubevirt.io/v1beta1
kind: VirtualMachineBMC
metadata: {name: vm}
spec: {virtualMachineRef: {name: vm}, authSecretRef: {name: login}}
--- # the host
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: host
  labels: {infraenvs.agent-install.openshift.io: env, role: db}
  annotations: {bmac.agent-install.openshift.io.agent-label.role: db}
spec:
  bootMode: legacy
  bootMACAddress: 52:54:00:00:00:0a
  bmc: {address: 'redfish-virtualmedia+http://vm-virtbmc:80/redfish/v1/Systems/1', credentialsName: other}
---
kind: List
items:
- kind: InfraEnv
  metadata: {name: env}
  spec: {nmStateConfigLabelSelector: {matchLabels: {net: a}}}
- {kind: Unknown, 1: [~, true]}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: pool}
spec: {replicas: 1, platform: {type: Agent, agent: {agentLabelSelector: {matchLabels: {role: db}}}}}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: hc, namespace: clusters}
spec: {platform: {agent: {agentNamespace: hosts}},services: [{service: OIDC, servicePublishingStrategy: {type: Route}}]}
---
{kind: Subscription, spec: {name: cnv, startingCSV: v1, installPlanApproval: Manual}}
---
{kind: AgentServiceConfig, metadata: {name: agent}}
---
{ctlplanes: 3}
";

fn found(text: &str) -> Vec<(&'static str, u64)> {
    let mut manifests = Manifests::default();
    manifests.add_text("file", text);
    manifests.findings().iter().map(|finding| (finding.rule, finding.line)).collect()
}

#[test]
fn each_rule_finds_its_mistake_at_its_line_and_nothing_else() {
    assert_eq!(found(SOUND), []);
    let volume = "      - {name: disk, dataVolume: {name: os}}\n";
    let edits = [
        (Rule::MalformedYaml, 53, "spec: {replicas: 1,", "spec: {replicas: 1: 2: ,,"),
        (Rule::NoSuchApi, 27, "bmc.kubevirt.io/v1beta1", "virtualmachinebmc.bmc.tinkerbell.org/v1alpha1"),
        (Rule::NoSuchField, 53, "replicas: 1", "nodeCount: 1"),
        (Rule::IsoBeforeDisk, 15, "bootOrder: 3", "bootOrder: 1"),
        (Rule::BadDevice, 16, "sata", "virtio"),
        (
            Rule::SecureBootWithoutSmm,
            66,
            "{ctlplanes: 3}\n",
            "{ctlplanes: 3}\n---\n{apiVersion: kubevirt.io/v1, kind: VirtualMachine, \
             spec: {template: {spec: {domain: {firmware: {bootloader: {efi: {}}}}}}}}",
        ),
        (Rule::TrayOccupied, 21, volume, &format!("{volume}      - {{name: cd, dataVolume: {{name: iso}}}}\n")),
        (Rule::CloudInitIgnored, 21, volume, &format!("{volume}      - {{name: init, cloudInitNoCloud: {{}}}}\n")),
        (Rule::PodNetworkAddress, 17, "multus: {networkName: hosts}", "pod: {}"),
        (Rule::DeprecatedRunning, 5, "runStrategy: Halted", "running: false"),
        (Rule::HostTooSmall, 9, "cores: 2", "cores: 1"),
        (Rule::VolumeNamedAsVm, 24, "metadata: {name: os}", "metadata: {name: vm}"),
        (Rule::ReadOnlyImport, 25, "ReadWriteOnce", "ReadOnlyMany"),
        (
            Rule::SharedVolume,
            25,
            "{ctlplanes: 3}",
            "{kind: VirtualMachine, spec: {template: {spec: {volumes: [{dataVolume: {name: os}}]}}}}",
        ),
        (Rule::UntrustedImport, 25, "blank: {}", "http: {url: ${ISO_URL}}"),
        (Rule::BmcScheme, 41, "redfish-virtualmedia+http", "redfish"),
        (Rule::BmcScheme, 41, "+http", ""),
        (Rule::BootModeMismatch, 38, "bootMode: legacy", "online: true"),
        (Rule::MacMismatch, 40, "00:0a", "00:0b"),
        (Rule::SharedBmcSecret, 41, "credentialsName: other", "credentialsName: login"),
        (Rule::NoInfraEnvLabel, 34, "infraenvs.agent-install.openshift.io: env, ", ""),
        (Rule::EmptyNmstateSelector, 47, "{net: a}}}\n", "{}}}\n- {kind: NMStateConfig}\n"),
        (Rule::LabelsNeverReachAgents, 53, "agent-label.role", "agent-label.zone"),
        (
            Rule::CatchAllPool,
            64,
            "{ctlplanes: 3}",
            "{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool, spec: {platform: {type: Agent}}}",
        ),
        (Rule::HostsInControlPlaneNamespace, 58, "agentNamespace: hosts", "agentNamespace: clusters-hc"),
        (Rule::BadPublishing, 58, "{type: Route}", "{type: None, nodePort: {}}"),
        (Rule::WrongName, 62, "{name: agent}", "{name: mine}"),
        (Rule::ClusterScoped, 62, "{name: agent}", "{name: agent, namespace: mce}"),
        (Rule::EngineMissing, 60, "name: cnv", "name: multicluster-engine"),
        (Rule::UnpinnedCsv, 60, "Manual", "Automatic"),
        (Rule::ObsoleteSetting, 58, "OIDC", "OVNSbDb"),
        (Rule::KcliForce, 64, "ctlplanes: 3", "ctlplanes: 3, force: true"),
        (Rule::RepeatedKey, 53, "replicas: 1", "replicas: 2, replicas: 1"),
        (Rule::PastLimit, 64, "{ctlplanes: 3}", &"[".repeat(300)),
    ];
    for (rule, line, from, to) in edits {
        let broken = SOUND.replace(from, to);
        assert_eq!(found(&broken), [(rule.id(), line)]);
        assert_eq!(
            found(&format!("\u{feff}{}", broken.replace('\n', "\r\n"))),
            [(rule.id(), line)],
            "with a BOM and CRLF"
        );
    }
    assert!(<Rule as strum::VariantArray>::VARIANTS.iter().all(|rule| edits.iter().any(|edit| edit.0 == *rule)));
}

#[test]
fn anchors_and_merges_are_followed() {
    let text = "kind: Subscription\nx: &pin {startingCSV: v1}\nspec:\n  <<: *pin\n";
    assert_eq!(found(text).iter().map(|(rule, _)| *rule).collect::<Vec<_>>(), ["unpinned-csv"]);
}

#[test]
fn deep_nesting_and_an_alias_bomb_are_refused() {
    let bomb: String = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for text in ["[".repeat(100_000), format!("a0: &a0 [x]\n{bomb}")] {
        assert_eq!(found(&text)[0].0, "past-limit");
    }
}

/// Rules must use the index: if each object searched all the others, this test would take many minutes.
#[test]
fn each_of_a_thousand_sites_is_judged_by_its_own_objects() {
    let site = |number: usize| {
        let (mac, secret) = (format!("52:54:00:00:{:02x}:{:02x}", number >> 8, number & 255), format!("s{number}"));
        let (mode, label, login) = if number == 700 { ("UEFI", 1000, &*secret) } else { ("legacy", number, "s0-bmc") };
        let labels = "{infraenvs.agent-install.openshift.io: env}";
        let metadata = |name: &str| format!("metadata: {{name: {name}, namespace: n{number}, labels: {labels}}}");
        let card = format!("{{domain: {{devices: {{disks: [cdrom: {{}}], interfaces: [macAddress: {mac}]}}}}}}");
        let selector = format!("nmStateConfigLabelSelector: {{matchLabels: {{site: s{label}}}}}");
        [
            format!("kind: VirtualMachine, {}, spec: {{template: {{spec: {card}}}}}", metadata(&format!("vm{number}"))),
            format!(
                "kind: BareMetalHost, {}, \
                 spec: {{bootMode: {mode}, bootMACAddress: {mac}, bmc: {{credentialsName: {secret}}}}}",
                metadata("host")
            ),
            format!(
                "apiVersion: bmc.kubevirt.io/v1beta1, kind: VirtualMachineBMC, {}, \
                 spec: {{authSecretRef: {{name: {login}}}}}",
                metadata("bmc")
            ),
            format!("kind: InfraEnv, {}, spec: {{{selector}}}", metadata("env")),
            format!("kind: NMStateConfig, metadata: {{labels: {{site: s{number}}}}}"),
        ]
        .map(|object| format!("--- {{{object}}}\n"))
        .concat()
    };
    let wanted = [("boot-mode-mismatch", 3502), ("shared-bmc-secret", 3502), ("empty-nmstate-selector", 3504)];
    assert_eq!(found(&(0..1000).map(site).collect::<String>()), wanted);
}

#[test]
fn a_shared_mac_is_reported_at_the_later_host_and_a_namespace_keeps_objects_apart() {
    let spec = "{bootMACAddress: '02:00:00:00:00:01'}";
    let host = |name| format!("--- {{kind: BareMetalHost, metadata: {{name: {name}}}, spec: {spec}}}\n");
    assert_eq!(found(&["a", "a", "b", "a"].map(host).concat()), [("mac-mismatch", 3), ("mac-mismatch", 4)]);
    for (namespace, count) in [("here", 1), ("elsewhere", 0), ("''", 1), ("$ANY", 1)] {
        let env = format!("{{kind: InfraEnv, metadata: {{namespace: {namespace}}}}}");
        assert_eq!(found(&format!("{env}\n--- {{kind: BareMetalHost, metadata: {{namespace: here}}}}")).len(), count);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(5),
        failure_persistence: None,
        cases: 128,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_never_panics_and_its_findings_are_in_it(
        at in 0..SOUND.len(),
        cut in 0_usize..40,
        insert in "[-:{}\\[\\]$&*\n a1é]{0,6}",
    ) {
        let text = format!("{}{insert}{}", &SOUND[..at], &SOUND[(at + cut).min(SOUND.len())..]);
        for (_, line) in found(&text) {
            prop_assert!((1..=text.lines().count() as u64 + 1).contains(&line));
        }
    }
}
