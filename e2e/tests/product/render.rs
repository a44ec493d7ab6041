//! `render` and `doctor`, with no cluster.

use bootproof::harness::manifest;
use serde_json::{Value, json};

use crate::support::Sandbox;

fn rendered(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    manifest::parse(&sandbox.run(&format!("render --config config.yaml {arguments}")).exits(0).stdout).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
        .unwrap_or_else(|| panic!("no {kind} {name}"))
}

#[test]
fn every_example_config_renders_and_shows_no_secret() {
    let sandbox = Sandbox::new();
    sandbox.write("pull.json", r#"{"auths": {"registry.invalid": {"auth": "planted-pull-secret"}}}"#);
    let examples: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/configs")).unwrap().collect();
    assert!(examples.len() >= 5);
    for example in examples {
        sandbox.write(
            "config.yaml",
            &std::fs::read_to_string(example.unwrap().path())
                .unwrap()
                .replace("~/openshift_pull.json", "pull.json")
                .replace("crds: [", "# crds: ["),
        );
        let objects = json!(rendered(&sandbox, "")).to_string();
        assert!(objects.contains("\"VirtualMachineBMC\"") && !objects.contains("planted"));
    }
}

#[test]
fn config_reaches_the_objects() {
    let sandbox = Sandbox::new();
    sandbox.write("key.pub", "ssh-ed25519 AAAA test\n");
    sandbox.write(
        "config.yaml",
        "
sshKey: key.pub
hostedCluster: {name: hosted, publishing: node-port, apiAddress: 192.0.2.5}
network:
  bridge: br0
  resolver: 192.0.2.1
  staticPool: {first: 192.0.2.254, last: 192.0.3.1, prefixLength: 23, gateway: 192.0.2.1}
install:
  from: {assisted: community}
  cnv: {csv: op.v1, catalogImage: r.test/index:1, env: {KVM_EMULATION: 'true'}}
  loadBalancerAddresses: [192.0.2.16/28]
  mirrors: {quay.io: [r.test/mirror]}
  images: {registry.k8s.io/e2e-test-images/busybox: r.test/busybox:1}
  assisted:
    workerMinimum: {cores: 1, memory: 4Gi, disk: 20G}
    osImages: [{openshiftVersion: 4.20, version: '9.6', url: 'https://r.test/live.iso', cpuArchitecture: ppc64le}]
",
    );
    let objects = rendered(&sandbox, "");
    let expect = |kind, name, pointer, wanted: Value| {
        assert_eq!(find(&objects, kind, name).pointer(pointer), Some(&wanted), "{kind} {pointer}")
    };
    expect("Subscription", "kubevirt-hyperconverged", "/spec/installPlanApproval", json!("Manual"));
    expect("Subscription", "kubevirt-hyperconverged", "/spec/config/env/0/value", json!("true"));
    expect("CatalogSource", "bootproof-kubevirt-hyperconverged", "/spec/image", json!("r.test/index:1"));
    expect("Subscription", "hive-operator", "/spec/source", json!("community-operators"));
    expect("OperatorGroup", "metallb-system", "/spec", json!({}));
    expect("AgentServiceConfig", "agent", "/spec/osImages/0/openshiftVersion", json!("4.20"));
    expect("ImageDigestMirrorSet", "bootproof", "/spec/imageDigestMirrors/0/source", json!("quay.io"));
    expect("ImageTagMirrorSet", "bootproof", "/spec/imageTagMirrors/0/mirrors", json!(["r.test/mirror"]));
    expect("HostedCluster", "hosted", "/spec/imageContentSources/0/mirrors", json!(["r.test/mirror"]));
    expect(
        "HostedCluster",
        "hosted",
        "/spec/services/3/servicePublishingStrategy/nodePort/address",
        json!("192.0.2.5"),
    );
    expect("Deployment", "probe", "/spec/template/spec/containers/0/image", json!("r.test/busybox:1"));
    expect("NMStateConfig", "worker-2", "/spec/config/interfaces/0/ipv4/address/0/ip", json!("192.0.3.0"));
    expect("InfraEnv", "managed", "/spec/sshAuthorizedKey", json!("ssh-ed25519 AAAA test"));
    expect(
        "VirtualMachine",
        "worker-0",
        "/spec/template/spec/networks/0/multus/networkName",
        json!("bp-000000-hosts/hosts"),
    );
    assert!(
        find(&objects, "ConfigMap", "bootproof-mirrors")["data"]["registries.conf"]
            .as_str()
            .unwrap()
            .contains("location = \"r.test/mirror\"")
    );
    assert!(
        find(&objects, "ConfigMap", "bootproof-assisted-service")["data"]["HW_VALIDATOR_REQUIREMENTS"]
            .as_str()
            .unwrap()
            .contains("\"disk_size_gb\":20")
    );
}

#[test]
fn a_bundle_can_be_a_folder_a_kustomization_a_chart_or_a_command() {
    let sandbox = Sandbox::new();
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    std::fs::create_dir_all(sandbox.path("base")).unwrap();
    std::fs::create_dir_all(sandbox.path("plain")).unwrap();
    sandbox.write("plain/a.yaml", &map("plain"));
    sandbox.write("base/a.yaml", &map("base"));
    sandbox.write("base/kustomization.yaml", "{namePrefix: kustomized-, resources: [a.yaml]}");
    sandbox.stand_in("kubectl", &format!("exec '{}' \"$@\"", sandbox.kubectl_command("").get_program().display()));
    sandbox.stand_in("helm", &format!("echo '{}'", map("charted")));
    sandbox.write(
        "config.yaml",
        &format!(
            "
install:
  manifests:
    kubevirt: [{{manifest: plain}}, {{kustomization: base}}]
    cdi: [{{chart: {{location: base, namespace: charts}}}}, {{command: [echo, '{}']}}]
",
            map("printed")
        ),
    );
    let objects = rendered(&sandbox, "--cluster kind --scenario iso-boot --bundles");
    let maps: Vec<_> = objects
        .iter()
        .filter(|object| object["kind"] == "ConfigMap")
        .map(|object| &object["metadata"]["name"])
        .collect();
    assert_eq!(maps, ["plain", "kustomized-base", "charted", "printed", "probe"]);
    assert_eq!(find(&objects, "ConfigMap", "charted")["metadata"]["namespace"], "charts");
}

#[test]
fn kubevirt_is_created_with_emulation_only_if_config_says_so() {
    let sandbox = Sandbox::new();
    for (config, wanted) in [("{}", Value::Null), ("install: {emulation: true}", true.into())] {
        sandbox.write("config.yaml", config);
        let objects = rendered(&sandbox, "--cluster kind --scenario iso-boot");
        let configuration = &find(&objects, "KubeVirt", "kubevirt")["spec"]["configuration"];
        assert_eq!(configuration["developerConfiguration"]["useEmulation"], wanted);
    }
}

#[test]
fn a_static_pool_must_hold_the_hosts_of_the_selection_and_no_more() {
    let sandbox = Sandbox::new();
    for (selection, needed) in [
        ("--scenario disk-boot", 3),
        ("--suite core --host-sets 4", 4),
        ("--suite all", 6),
        ("--scenario agent-approval,host-replacement,nodepool-scale,nodepool-any --host-sets 8", 13),
        // This binary has scenarios with no mark, which rule out copies.
        ("--suite all --host-sets 8", 6),
    ] {
        let with_pool = |size: u8, command: &str| {
            let pool = json!({
                "first": "192.0.2.1",
                "last": format!("192.0.2.{size}"),
                "prefixLength": 24,
                "gateway": "192.0.2.254",
            });
            let network = json!({"bridge": "br0", "resolver": "192.0.2.254", "staticPool": pool});
            sandbox.write("config.yaml", &json!({"network": network}).to_string());
            sandbox.run(&format!("{command} --config config.yaml {selection}"))
        };
        let found = with_pool(needed, "doctor").exits(0).stdout;
        assert!(found.contains(&format!("ok      static pool: the run takes {needed} of its {needed}")), "{found}");
        with_pool(needed - 1, "run --out out").exits(2).says(&format!("needs {needed} addresses"));
        assert_ne!(with_pool(needed - 1, "doctor").code, 0);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn doctor_gives_a_remedy_for_a_missing_program() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("doctor").exits(0).stdout.starts_with("ok      QEMU: "));
    let without_programs =
        crate::support::Ended::from(sandbox.command("doctor --cluster kind").env("PATH", "").output().unwrap());
    let said = without_programs.exits(3).stdout;
    for program in ["kind", "hypershift", "kubectl", "git"] {
        assert!(said.contains(&format!("error   {program}: it is not on the PATH\n        remedy: ")), "{said}");
    }
}
