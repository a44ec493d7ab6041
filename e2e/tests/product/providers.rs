//! kind and kcli, played by stand-ins that record their arguments and hand over a lab's kubeconfig.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::kcli::kcli;
use crate::support::{Ended, Sandbox, core_suite_passed, wait_until};

/// A kind whose `create` also does `on_create`, and whose clusters are the lines of the file `clusters`.
pub fn kind(sandbox: &Sandbox, on_create: &str) {
    let script = format!(
        r#"touch clusters
        case "$1" in
          get) cat clusters ;;
          create) echo "$5" >>clusters; {on_create} ;;
          export) echo 'no nodes found' >&2; exit 1 ;;
          delete) grep -vx "$4" clusters >rest; mv rest clusters ;;
        esac"#
    );
    sandbox.stand_in("kind", &script);
    let gateways = json!([{"Gateway": "fc00::1"}, {"Gateway": "127.0.0.1"}]);
    let inspected = json!([{"NetworkSettings": {"Networks": {"kind": {}}}, "IPAM": {"Config": gateways}}]);
    sandbox.stand_in("docker", &format!("echo '{inspected}'"));
}

#[test]
#[ignore = "needs kind: run ci/test"]
fn models_serve_the_cluster_that_kind_hands_over_and_it_is_deleted() {
    let (bare, sandbox) = (Sandbox::new(), Sandbox::new());
    bare.run("run --state state --model none --keep --out out --scenario reachable").exits(0);
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}, "status": status});
    bare.write("node.json", &node.to_string());
    bare.kubectl(&format!("create --filename {}", bare.path("node.json").display()));
    kind(&sandbox, &format!(r#"cp '{}' "$7""#, bare.path("state/kubeconfig").display()));

    sandbox.write("own-kubeconfig", "mine");
    Ended::from(
        sandbox
            .command("run --cluster kind --model all --out out")
            .env("KUBECONFIG", "own-kubeconfig")
            .output()
            .unwrap(),
    )
    .exits(0)
    .says(&format!("verdict: rehearsal {}", core_suite_passed()));
    assert_eq!((sandbox.read("clusters"), sandbox.read("own-kubeconfig")), (String::new(), "mine".into()));
    let calls = sandbox.read("calls");
    let writers: Vec<_> =
        calls.lines().filter(|call| call.starts_with("kind create") || call.starts_with("kind delete")).collect();
    assert!(writers.len() == 2 && writers.iter().all(|call| call.contains(" --kubeconfig /")), "{calls}");
    assert_eq!(sandbox.path("data/bootproof").read_dir().unwrap().count(), 0, "the state goes with the cluster");
    sandbox.assert_nothing_survives();

    // The real kind takes the same arguments. Given --help after them, it only parses them.
    for call in calls.lines().filter_map(|call| call.strip_prefix("kind ")) {
        let parsed = Command::new("kind").args(call.split(' ')).arg("--help").output();
        Ended::from(parsed.expect("this test needs kind on the PATH: run ci/test")).exits(0);
    }
}

#[test]
fn a_kind_cluster_that_half_boots_is_deleted_although_its_logs_cannot_be_saved() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "echo 'unable to apply caps: operation not permitted' >&2; exit 1");
    sandbox
        .run("run --cluster kind --scenario reachable --out out")
        .exits(3)
        .says("| unable to apply caps")
        .says("logs were not saved");
    assert_eq!(sandbox.read("clusters"), "");
    assert!(sandbox.read("out/evidence/boot-cluster/kind.log").contains("\nunable to apply caps"));

    kind(&sandbox, "exit 0");
    let kept = sandbox
        .run("run --cluster kind --scenario reachable --out out --keep --state state")
        .exits(3)
        .says("wrote no kubeconfig")
        .says("bootproof down --state");
    assert!(!kept.stderr.contains("export KUBECONFIG"), "{}", kept.stderr);
    assert_ne!(sandbox.read("clusters"), "");
    sandbox.run("down --state state").exits(0);
    assert_eq!(sandbox.read("clusters"), "");
}

#[test]
fn the_logs_that_kind_wrote_before_its_export_failed_are_kept_and_named() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "exit 1");
    sandbox.stand_in(
        "kind",
        r#"case "$1" in create) exit 1 ;; export) mkdir "$5"; echo boot >"$5/journal.log"; exit 1 ;; esac"#,
    );
    sandbox
        .run("run --cluster kind --scenario reachable --out out")
        .exits(3)
        .says("evidence/cluster may be incomplete");
    assert_eq!(sandbox.read("out/evidence/cluster/kind/journal.log"), "boot\n");
}

#[test]
fn an_interrupted_kind_boot_leaves_no_cluster() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "touch booting; exec sleep 600");
    let mut run = sandbox.start_until("run --cluster kind --scenario reachable --out out", "boot cluster: started");
    wait_until("kind is at work", || sandbox.path("booting").exists());
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    assert_eq!((run.wait().unwrap().code(), sandbox.read("clusters")), (Some(143), String::new()));
    sandbox.assert_nothing_survives();
}

#[test]
fn a_cluster_that_we_did_not_create_is_neither_used_nor_deleted() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "exit 0");
    kcli(&sandbox, "exit 0");
    sandbox.write("clusters", "theirs\n");
    sandbox.write("cluster", r#"{"theirs": {}}"#);
    sandbox.write("config.yaml", "{kind: {name: theirs}, openshift: {name: theirs}, pullSecret: openshift_pull.json}");
    for cluster in ["kind", "openshift"] {
        sandbox
            .run(&format!("run --cluster {cluster} --config config.yaml --out out"))
            .exits(3)
            .says("that this run did not create");
    }
    assert!(!sandbox.read("calls").contains("create") && !sandbox.read("calls").contains("delete"));
    sandbox.run("run --cluster openshift").exits(2).says("needs a pull secret");
}

#[test]
fn a_machine_that_cannot_run_the_small_config_is_refused_before_kind_creates_anything() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "exit 0");
    sandbox.write("config.yaml", include_str!("../../../fixtures/configs/kind-small.yaml"));
    let engine = |architecture: &str, cpus: u64, memory: u64| {
        let info =
            json!({"Architecture": architecture, "NCPU": cpus, "MemTotal": memory << 30, "DockerRootDir": "/absent"});
        sandbox.stand_in("docker", &format!("echo '{info}'"));
    };
    engine("x86_64", 2, 7);
    assert!(sandbox.run("doctor --config config.yaml").exits(0).stdout.contains("ok      capacity: "));
    engine("aarch64", 2, 4);
    sandbox
        .run("run --config config.yaml --out out")
        .exits(3)
        .says("architecture: it is aarch64")
        .says("capacity: the run needs about 1.3 GiB and 0.3 CPUs (3 probe VMs), and there is room for 0.5 GiB");
    assert!(!sandbox.read("calls").contains("create"));
}
