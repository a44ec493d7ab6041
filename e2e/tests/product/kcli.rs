//! `--cluster openshift`, with a stand-in for kcli that records its arguments and hands over a lab's kubeconfig.

use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, judge_with, wait_until};

const SHIPPED: &str = include_str!("../../../fixtures/configs/kcli.yaml");
/// Empties two bundles, since the lab has them already and no test may download them.
const NO_BUNDLES: &str = "install: {manifests: {cert-manager: [], kubevirtbmc: []}}";

/// A kcli that keeps its lists in the files `cluster` and `network`, in a home with all that it needs.
pub(crate) fn kcli(sandbox: &Sandbox, on_create: &str) {
    sandbox.write("openshift_pull.json", r#"{"auths": {"registry.invalid": {"auth": "planted-pull-secret"}}}"#);
    std::fs::create_dir_all(sandbox.path(".ssh")).unwrap();
    sandbox.write(".ssh/id_ed25519.pub", "ssh-ed25519 AAAA test");
    sandbox.stand_in("sudo", "");
    hypervisor(sandbox, 125, 900);
    let script = format!(
        r#"for name; do :; done
        case "$1 $2" in
          list*) cat "$2" 2>/dev/null || echo '{{}}' ;;
          "info host") cat host ;;
          "create network") echo "{{\"$name\": {{}}}}" >network ;;
          "create cluster") echo "{{\"$name\": {{}}}}" >cluster; cp "$5" parameters; {on_create} ;;
          delete*) echo "$name deleted"; test -e undeletable || rm "$2" ;;
        esac"#
    );
    sandbox.stand_in("kcli", &script);
}

/// Has `kcli info host` describe another machine with that many GiB free, so that this machine's size does not matter.
fn hypervisor(sandbox: &Sandbox, memory: u64, disk: u64) {
    let info = format!(
        "connection: qemu+ssh://root@hypervisor.invalid/system
memory_total: {}
memory_used: 4096
storage:
- storage: isos, type: dir, path: /isos, used_space: 1.0GB, available_space: 3.0GB
- storage: default, type: dir, path: /var/lib/libvirt/images, used_space: 12.5GB, available_space:
  {disk}.0GB
",
        (memory + 4) << 10
    );
    sandbox.write("host", &info);
}

/// Runs bootproof on `config.yaml`, with the sandbox as the home.
fn at_home(sandbox: &Sandbox, arguments: &str) -> Ended {
    let mut command = sandbox.command(&format!("{arguments} --config config.yaml --out out"));
    command.env("HOME", sandbox.path("")).output().unwrap().into()
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn the_shipped_config_gives_each_hosted_cluster_an_address_and_kcli_is_not_trusted() {
    let (lab, sandbox) = (Sandbox::new(), Sandbox::new());
    lab.run("up --state state").exits(0);
    // kcli's own MetalLB has its pool where the operator does not look.
    lab.kubectl("delete ipaddresspools --all --all-namespaces");
    let kubeconfig = lab.path("state/kubeconfig");
    kcli(
        &sandbox,
        &format!(r#"mkdir -p ".kcli/clusters/$name/auth"; cp '{}' ".kcli/clusters/$name/auth""#, kubeconfig.display()),
    );
    let config = SHIPPED.replace("openshift:\n", "openshift:\n  name: mgmt\n").replace("\"4.21\"", "4.20");
    let more = "hosts: [{name: only, role: a, zone: a}]\nstorageClass: lab\nbudgets: {grace: 20s}";
    sandbox.write("config.yaml", &format!("{config}{NO_BUNDLES}\n{more}"));
    let run = || at_home(&sandbox, "run --scenario nodepool-any,kubevirt-nodepool --require rehearsal");
    run().exits(0).says("verdict: rehearsal (2 passed)");
    assert!(!sandbox.path("cluster").exists() && !sandbox.path("network").exists());

    let parameters: Value = serde_json::from_str(&sandbox.read("parameters")).unwrap();
    assert_eq!(
        json!(["tag", "metal3", "memory", "apps", "cluster_network_ipv4"].map(|key| &parameters[key])),
        json!(["4.20", true, 88 << 10, ["lvms-operator"], "10.128.0.0/14"])
    );
    let calls = sandbox.read("calls");
    for call in [
        " -P dhcp_start=192.168.125.20 -P dhcp_end=192.168.125.149 mgmt\n",
        "kcli create dns -n mgmt -d bootproof.test -i 192.168.125.150 -a api-int.hosted api.hosted\n",
    ] {
        assert!(calls.contains(call), "{calls}");
    }
    let read = |kind: &str, path: &str| {
        lab.kubectl(&format!("get {kind} --all-namespaces --output jsonpath={{.items[*]{path}}}"))
    };
    assert_eq!(read("nmstateconfigs", ".spec.config.dns-resolver.config.server[0]"), parameters["api_ip"]);
    // The cluster on the KubeVirt platform is listed first, and the shared one second.
    assert_eq!(read("services", ".status.loadBalancer.ingress[0].ip"), "192.168.125.151 192.168.125.150");
    assert_eq!(read("hostedclusters", ".spec.etcd.managed.storage.persistentVolume.storageClassName"), "lab lab");

    judge_with("check_kcli.py", &["calls", "parameters"].map(|file| sandbox.path(file)));

    kcli(&sandbox, "rm -r .kcli; touch undeletable");
    run()
        .exits(1)
        .says("kcli succeeded and wrote no")
        .says("kcli still lists the cluster")
        .says("bootproof down --state");
}

#[test]
fn what_the_machine_lacks_stops_a_run_before_kcli_creates_anything() {
    let sandbox = Sandbox::new();
    kcli(&sandbox, "exit 0");
    sandbox.write("config.yaml", &format!("{SHIPPED}{NO_BUNDLES}"));
    at_home(&sandbox, "doctor").exits(0);
    let all = at_home(&sandbox, "doctor --suite all").exits(3).stdout;
    assert!(all.contains("error   capacity: ") && all.contains("(6 hosts, 2 hosted control planes, "), "{all}");
    // The file's own comment gives this size.
    assert!(SHIPPED.contains("`--suite all` takes 116Gi"));
    sandbox.write("config.yaml", &format!("{}{NO_BUNDLES}", SHIPPED.replace("88Gi", "116Gi")));
    at_home(&sandbox, "doctor --suite all").exits(0);

    hypervisor(&sandbox, 60, 100);
    sandbox.stand_in("sudo", "echo 'sudo: a password is required' >&2; exit 1");
    std::fs::remove_dir_all(sandbox.path(".ssh")).unwrap();
    sandbox.write("network", r#"{"wide": {"cidr": "192.168.0.0/16"}, "eth0": {"cidr": "N/A"}}"#);
    at_home(&sandbox, "run")
        .exits(3)
        .says("subnet: 192.168.125.0/24 overlaps the network wide")
        .says("| sudo: a password is required")
        .says("SSH key: there is no public key")
        .says("memory: the nodes and the bootstrap VM take 124.0 GiB, and the hypervisor has 60.0 GiB")
        .says("disk: the run needs about 148.0 GiB, and the pool default has 100.0 GiB free");
    assert!(!sandbox.read("calls").contains("create"));
}

#[test]
fn all_that_kcli_prints_is_progress_and_masked_evidence_also_when_it_fails_or_hangs() {
    let sandbox = Sandbox::new();
    let prints = r#"seq 100; echo 'on stderr' >&2; cat openshift_pull.json; echo
        printf '%s\n' 'level=info msg=Login to the console with user: "kubeadmin", and password: "plant-ed123"'
        printf '\033[36mDeploying\033[0m\n'"#;
    let assert_is_whole = |end: &str| {
        let log = sandbox.read("out/evidence/boot-cluster/kcli.log");
        let numbers: String = (1..=100).map(|number| format!("{number}\n")).collect();
        assert!(log.starts_with("$ kcli create network ") && log.ends_with(end), "{log}");
        assert!(log.contains(&format!("\n{numbers}on stderr\nREDACTED\n")), "{log}");
        for file in ["evidence/boot-cluster/kcli.log", "events.jsonl", "run.json", "report.html", "junit.xml"] {
            assert!(!sandbox.read(&format!("out/{file}")).contains("plant"), "{file}");
        }
        assert!(sandbox.read("out/evidence/delete-cluster/kcli.log").contains(" deleted\n"));
        let mut waits = sandbox.report().events.into_iter().filter(|event| event["type"] == "step-waiting");
        assert!(waits.any(|event| event["saw"] == "Deploying"));
    };

    kcli(&sandbox, &format!("{prints}; exit 1"));
    sandbox.write("config.yaml", SHIPPED);
    at_home(&sandbox, "run --scenario reachable").exits(3).says("| Deploying");
    assert_is_whole("Deploying\n(exit status: 1)\n");

    kcli(&sandbox, &format!("{prints}; sleep 0.2; printf 'half a line'; sleep 600 & wait"));
    sandbox.write("config.yaml", &format!("{SHIPPED}budgets: {{cluster-boot: 3s}}"));
    at_home(&sandbox, "run --scenario reachable").exits(3).says("(budget cluster-boot)").says("saw:    half a line");
    assert_is_whole("Deploying\nhalf a line\n");
    wait_until("kcli's own children have ended with it", || sandbox.survivors().is_empty());
}
