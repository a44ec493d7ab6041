//! kind and kcli, played by stand-ins that record their arguments and hand over a lab's kubeconfig.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Ended, Sandbox, python_tool, wait_until};

/// A kind whose `create` also does `on_create`, and whose clusters are the lines of the file `clusters`.
fn kind(sandbox: &Sandbox, on_create: &str) {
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
    sandbox.stand_in("docker", r#"echo '[{"NetworkSettings": {"Networks": {"kind": {}}}, "IPAM": {"Config": [{"Gateway": "fc00::1"}, {"Gateway": "127.0.0.1"}]}}]'"#);
}

#[test]
fn models_serve_the_cluster_that_kind_hands_over_and_it_is_deleted() {
    let (bare, sandbox) = (Sandbox::new(), Sandbox::new());
    bare.run("run --state state --model none --keep --out out --scenario reachable").exits(0);
    bare.write("node.json", r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}"#);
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
    .says("verdict: rehearsal (6 passed)");
    assert_eq!((sandbox.read("clusters"), sandbox.read("own-kubeconfig")), (String::new(), "mine".into()));
    let calls = sandbox.read("calls");
    let writers: Vec<_> =
        calls.lines().filter(|call| call.starts_with("kind create") || call.starts_with("kind delete")).collect();
    assert!(writers.len() == 2 && writers.iter().all(|call| call.contains(" --kubeconfig /")), "{calls}");
    assert_eq!(sandbox.path("data/bootproof").read_dir().unwrap().count(), 0, "the state goes with the cluster");
    sandbox.assert_nothing_survives();

    // The real kind takes the same arguments. Given --help after them, it only parses them.
    if Command::new("kind").arg("version").output().is_ok() {
        for call in calls.lines().filter_map(|call| call.strip_prefix("kind ")) {
            Ended::from(Command::new("kind").args(call.split(' ')).arg("--help").output().unwrap()).exits(0);
        }
    }
}

#[test]
fn a_kind_cluster_that_half_boots_is_deleted_although_its_logs_cannot_be_saved() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "echo 'unable to apply caps: operation not permitted' >&2; exit 1");
    sandbox.run("run --cluster kind --out out").exits(3).says("| unable to apply caps").says("logs were not saved");
    assert_eq!(sandbox.read("clusters"), "");

    kind(&sandbox, "exit 0");
    sandbox
        .run("run --cluster kind --out out --keep --state state")
        .exits(3)
        .says("wrote no kubeconfig")
        .says("bootproof down --state");
    assert_ne!(sandbox.read("clusters"), "");
    sandbox.run("down --state state").exits(0);
    assert_eq!(sandbox.read("clusters"), "");
}

#[test]
fn an_interrupted_kind_boot_leaves_no_cluster() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "touch booting; exec sleep 600");
    let mut run = sandbox.start_until("run --cluster kind --out out", "boot cluster: started");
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
    sandbox.write("config.yaml", "{kind: {name: theirs}, openshift: {name: theirs}, pullSecret: pull.json}");
    for cluster in ["kind", "openshift"] {
        sandbox
            .run(&format!("run --cluster {cluster} --config config.yaml --out out"))
            .exits(3)
            .says("that this run did not create");
    }
    assert!(!sandbox.read("calls").contains("create") && !sandbox.read("calls").contains("delete"));
    sandbox.run("run --cluster openshift").exits(2).says("needs a pull secret");
}

/// A kcli that keeps its lists in the files `cluster` and `network`.
fn kcli(sandbox: &Sandbox, on_create: &str) {
    sandbox.write("pull.json", r#"{"auths": {"registry.invalid": {"auth": "planted-pull-secret"}}}"#);
    let script = format!(
        r#"for name; do :; done
        case "$1 $2" in
          list*) cat "$2" 2>/dev/null || echo '{{}}' ;;
          "create network") echo "{{\"$name\": {{}}}}" >network ;;
          "create cluster") echo "{{\"$name\": {{}}}}" >cluster; cp "$5" parameters; {on_create} ;;
          delete*) test -e undeletable || rm "$2" ;;
        esac"#
    );
    sandbox.stand_in("kcli", &script);
}

#[test]
fn kcli_gets_a_parameter_file_and_its_exit_code_is_not_trusted() {
    let (lab, sandbox) = (Sandbox::new(), Sandbox::new());
    lab.run("up --state state").exits(0);
    kcli(
        &sandbox,
        &format!(
            r#"mkdir -p ".kcli/clusters/$name/auth"; cp '{}' ".kcli/clusters/$name/auth""#,
            lab.path("state/kubeconfig").display()
        ),
    );
    sandbox.write("config.yaml", "{pullSecret: pull.json, openshift: {name: mgmt, release: 4.20}, probe: {size: 2Mi}}");
    let run = || {
        Ended::from(
            sandbox
                .command("run --cluster openshift --config config.yaml --scenario iso-boot --out out")
                .env("HOME", sandbox.path(""))
                .output()
                .unwrap(),
        )
    };
    run().exits(0).says("verdict: rehearsal");
    assert!(!sandbox.path("cluster").exists() && !sandbox.path("network").exists());
    let parameters: Value = serde_json::from_str(&sandbox.read("parameters")).unwrap();
    assert_eq!(
        (&parameters["tag"], &parameters["metal3"], &parameters["memory"]),
        (&"4.20".into(), &true.into(), &40960.into())
    );
    assert!(
        sandbox
            .read("calls")
            .contains("kcli create dns -n mgmt -d bootproof.test -i 192.168.125.150 -a api-int.hosted api.hosted\n")
    );

    if let Some(python) = python_tool("python") {
        let check = concat!(env!("CARGO_MANIFEST_DIR"), "/check_kcli.py");
        Ended::from(
            Command::new(python)
                .arg(check)
                .arg(sandbox.path("calls"))
                .arg(sandbox.path("parameters"))
                .output()
                .unwrap(),
        )
        .exits(0);
    }

    kcli(&sandbox, "rm -r .kcli; touch undeletable");
    run()
        .exits(1)
        .says("kcli succeeded and wrote no")
        .says("kcli still lists the cluster")
        .says("bootproof down --state");
}
