//! Scenarios that are written in YAML.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ended, Sandbox};

/// The manual's example with that name.
pub fn example(name: &str) -> &'static str {
    let blocks = include_str!("../../../docs/scenario-files.md").split("```yaml\n").skip(1);
    blocks.filter_map(|rest| rest.split("```").next()).find(|text| text.contains(&format!("name: {name}\n"))).unwrap()
}

/// Puts the real kubectl on the binary's `PATH`, with its cache in the sandbox.
pub fn install_kubectl(sandbox: &Sandbox) {
    let real = sandbox.kubectl_command("").get_program().to_owned();
    sandbox.stand_in("kubectl", &format!("KUBECACHEDIR=kube-cache exec '{}' \"$@\"", real.display()));
}

/// Creates objects outside its namespace, one of them of a new kind with a known name, and changes one that was there.
const SPREADS: &str = r#"
name: spreads
steps:
- apply:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: added, namespace: default}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}, data: {a: "{run}", b: new}}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: pods.example.test}
    spec:
      group: example.test
      scope: Namespaced
      names: {kind: Pod, plural: pods}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: integer}}}}}
  - {apiVersion: example.test/v1, kind: Pod, metadata: {name: pea}, spec: 2}
- eventually:
    object: {apiVersion: example.test/v1, kind: Pod, name: pea}
    that: object.kind == "Pod" && object.spec + 1 == 3
- eventually:
    object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: theirs}
    that: 'object.data == {"a": "{run}", "b": "new", "c": "kept"}'
- apply: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {word: "planted-{run}"}}
- run: [kubectl, get, secret, login, --namespace, "{namespace}", --output, "go-template=it is {{.data.word | base64decode}}"]
"#;

const GOES_WRONG: &str = r#"
name: times-out
steps:
- apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: "3"}}
- eventually: {object: {apiVersion: v1, kind: ConfigMap, name: note}, that: object.data.b == "1", budget: power}
---
name: gives-up
steps:
- apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: "2"}}
- eventually:
    object: {apiVersion: v1, kind: ConfigMap, name: note}
    that: object.data.a == "1"
    hopeless: object.data.a == "2"
---
name: flickers
steps:
- never: {goal: no note, object: {apiVersion: v1, kind: ConfigMap, name: note}, that: object != null, budget: api}
---
name: flicks
steps:
- {goal: wait, run: [sh, -c, 'until grep -q "\"name\":\"no note" out/events.jsonl; do sleep 0.1; done']}
- run: [sh, -c, 'kubectl -n {run}-file-flickers create cm note && kubectl -n {run}-file-flickers delete cm note']
---
name: misspelt
steps:
- apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: "2"}}
- never: {object: {apiVersion: v1, kind: ConfigMap, name: note}, that: object.date.a == "2"}
---
name: no-boolean
steps:
- apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: "true"}}
- eventually: {object: {apiVersion: v1, kind: ConfigMap, name: note}, that: object.data.a}
---
name: hangs
steps:
- {run: [sh, -c, 'echo begun; sleep 600'], budget: power}
---
name: exits-3
steps:
- run: [sh, -c, 'printf "%s|" "$@" "$MY_TOKEN"; exit 3', sh, '$HOME; *', 4.20]
"#;

#[test]
fn a_file_is_listed_rendered_and_checked_before_anything_boots() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("checks")).unwrap();
    let note = example("note-is-stored");
    sandbox.write("checks/note.yaml", &format!("\u{feff}{}", note.replace('\n', "\r\n")));
    sandbox.write("checks/vm.yaml", example("vm-starts"));
    sandbox.write("checks/config.txt", "scenarioFiles: [note.yaml]");
    for choice in ["--scenario-file checks/", "--scenario-file checks/note.yaml checks", "--config checks/config.txt"] {
        let listed = sandbox.run(&format!("list {choice}")).exits(0).stdout;
        assert_eq!(listed.matches("The API server keeps a ConfigMap").count(), 1, "{listed}");
    }
    let rendered = sandbox.run("render --scenario-file checks/note.yaml,checks/vm.yaml").exits(0).stdout;
    assert!(rendered.contains("namespace: bp-000000-file-note-is-stored") && rendered.contains("HyperConverged"));
    let mut as_tests = sandbox.command("--list --scenario-file checks");
    let trials = Ended::from(as_tests.env("NEXTEST_RUN_ID", "1").env_remove("PWD").output().unwrap()).exits(0).stdout;
    assert_eq!(trials.lines().take(2).collect::<Vec<_>>(), ["note-is-stored: test", "vm-starts: test"]);

    for (text, complaint) in [
        (note.replace("budget: api", "budget: apx"), "bad.yaml: line 12: unknown budget `apx`"),
        (note.replace("that: object ==", "that: self =="), "bad.yaml: line 16: `that` has the unknown variable `self`"),
        (note.replace("note-is-stored", "teardown"), "bad.yaml: line 2: a built-in scenario is named teardown too"),
        ("#".repeat(2 << 20), "bad.yaml is larger than the limit of 1 MiB"),
    ] {
        sandbox.write("bad.yaml", &text);
        sandbox.run("run --scenario-file bad.yaml --out out").exits(2).says(complaint);
    }
    assert!(!sandbox.path("out").exists());
    sandbox.write("bad.yaml", &note.replace("[kubectl,", "[no-such-program,"));
    let found = sandbox.run("doctor --scenario-file bad.yaml").exits(3).stdout;
    assert!(found.contains("no-such-program: it is not on the PATH"), "{found}");
}

#[test]
fn files_pass_fail_and_leave_the_cluster_as_it_was() {
    let sandbox = Sandbox::new();
    install_kubectl(&sandbox);
    sandbox.write("note.yaml", example("note-is-stored"));
    sandbox.write("vm.yaml", example("vm-starts"));
    sandbox.write("spreads.yaml", SPREADS);
    sandbox.write("wrong.yaml", GOES_WRONG);
    sandbox.write("config.yaml", "budgets: {power: 1s}\njobs: 10");
    sandbox.run("run --state state --keep --out out --scenario-file note.yaml vm.yaml").exits(0);
    assert_eq!(sandbox.report().results("scenarios"), ["note-is-stored: passed", "vm-starts: passed"]);
    assert!(sandbox.read("out/evidence/note-is-stored/steps/2.log").contains("\nnote "));

    sandbox.kubectl("create configmap theirs --from-literal a=old --from-literal c=kept");
    let contents = || {
        let names = sandbox.kubectl("get namespaces,configmaps,clusterroles,crds --all-namespaces --output name");
        names + &sandbox.kubectl("get configmap theirs --output jsonpath={.data}{.metadata.labels}")
    };
    let before = contents();
    let mut run =
        sandbox.command("run --state state --out out --config config.yaml --scenario-file spreads.yaml wrong.yaml");
    Ended::from(run.env("MY_TOKEN", "t0ken-of-mine").output().unwrap())
        .exits(1)
        .says("ConfigMap note: object.data has no `b`, only [\"a\"]")
        .says("object.data.a is \"2\", so `hopeless` is true")
        .says("wanted: never object != null")
        .says("cannot be evaluated, since there is no field `date`")
        .says("gives a value of type string, and must give a boolean")
        .says("did not end within 1s (budget power), and was killed")
        .says("--scenario-file spreads.yaml --scenario-file wrong.yaml --scenario hangs");
    let report = sandbox.report();
    let wanted = "spreads: passed, times-out: failed, gives-up: failed, flickers: failed, flicks: passed, \
                  misspelt: error, no-boolean: error, hangs: failed, exits-3: failed";
    assert_eq!(report.results("scenarios").join(", "), wanted);
    assert_eq!(report.results("cleanup"), ["remove objects: passed"]);
    assert_eq!(contents(), before);
    assert!(sandbox.read("out/evidence/exits-3/steps/1.log").contains("\n$HOME; *|4.20|REDACTED|\n"));
    assert!(sandbox.read("out/evidence/spreads/steps/9.log").contains("it is REDACTED"));
    assert!(sandbox.read("out/evidence/hangs/steps/1.log").ends_with("\nbegun\n"));
    let namespace = format!("{}-file-times-out", report.run["id"].as_str().unwrap());
    assert!(sandbox.read(&format!("out/evidence/times-out/objects/{namespace}/ConfigMap.yaml")).contains("name: note"));

    // The rerun finds the files by itself. Its one scenario passes on a second try, in a namespace that is made anew.
    let second_time = "[sh, -c, 'kubectl -n {namespace} create cm once && ! mkdir tried']";
    let names = wanted.split(", ").skip(1).map(|result| result.split(':').next().unwrap());
    let scenario =
        |name| format!("name: {name}\nsteps: [run: {}]\n", if name == "hangs" { second_time } else { "[true]" });
    sandbox.write("wrong.yaml", &names.map(scenario).collect::<Vec<_>>().join("---\n"));
    sandbox.run("run --state state --out again --rerun-failed out --retries 1 --shard 2/2").exits(0);
    let again = sandbox.report_in("again");
    assert_eq!(again.results("scenarios"), ["gives-up: passed", "misspelt: passed", "hangs: passed"]);
    assert_eq!(again.scenario("hangs")["earlier"][0]["result"], "failed");

    // After a kill, `down` has only the state folder and the cluster to go by.
    sandbox.write(
        "spreads.yaml",
        &format!("{SPREADS}- never: {{object: {{apiVersion: v1, kind: Pod, name: a}}, that: 'false'}}"),
    );
    let existing = "--cluster existing --kubeconfig state/kubeconfig --state killed --out out";
    let mut killed =
        sandbox.start_until(&format!("run {existing} --scenario-file spreads.yaml"), "ConfigMap theirs eventually");
    kill_process(Pid::from_child(&killed), Signal::KILL).unwrap();
    killed.wait().unwrap();
    assert_ne!(contents(), before);
    sandbox.run("down --state killed").exits(0);
    assert_eq!(contents(), before);
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
}
