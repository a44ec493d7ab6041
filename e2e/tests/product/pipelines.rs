//! The files in `ci/`, run against a lab as their pipelines would run them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bootproof::harness::manifest;
use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, files_in};

/// The settings that a lab gives the harness, which for an existing cluster must come from config.
const SETTINGS: &str = "probe: {size: 2Mi}\nbudgets: {never-window: 300ms, grace: 20s}\n";
const ACCOUNT: &str = "system:serviceaccount:bootproof-ci:bootproof";
const SUBSCRIPTION: &str = "subscriptions.operators.coreos.com kubevirt-hyperconverged --namespace openshift-cnv";

#[test]
fn the_openshift_ci_steps_hand_over_their_state_and_leave_an_installers_kubeconfig() {
    let sandbox = Sandbox::new();
    put_on_path(&sandbox, &binary(&sandbox));
    let step = |name: &str, shared: &str, cluster: &str| {
        let (shared, artifacts) = (sandbox.path(shared), sandbox.path(&format!("artifacts/{cluster}-{name}")));
        [&shared, &artifacts].into_iter().try_for_each(std::fs::create_dir_all).unwrap();
        let mut script = beside(&sandbox, ci(&format!("openshift-ci/{name}/bootproof-{name}-commands.sh")));
        script.env("SHARED_DIR", &shared).env("ARTIFACT_DIR", &artifacts).env("KUBECONFIG", shared.join("kubeconfig"));
        if name == "up" {
            script.env("BOOTPROOF_CLUSTER", cluster);
            script.env("BOOTPROOF_SETTINGS", format!("{SETTINGS}scenarios: [iso-boot]"));
        }
        ended(&mut script).exits(0);

        let entries: Vec<_> = shared.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap()).collect();
        assert!(entries.iter().all(|entry| entry.is_file()), "SHARED_DIR is not flat after {name}");
        assert!(entries.iter().map(|entry| entry.len()).sum::<u64>() < 1_000_000, "SHARED_DIR is full after {name}");
        for report in ["junit.xml", "run.json", "events.jsonl", "report.html"] {
            assert!(name == "down" || artifacts.join(report).is_file(), "{name} wrote no {report}");
        }
    };
    let passed = |cluster: &str| {
        let run: Value = serde_json::from_str(&sandbox.read(&format!("artifacts/{cluster}-run/run.json"))).unwrap();
        assert_eq!(run["cluster"], cluster);
        assert_eq!(results(&run), ["iso-boot: passed"]);
    };

    step("up", "state", "local");
    step("run", "state", "local");
    passed("local");

    // The lab now plays the cluster of an installing step.
    let installers = sandbox.read("state/kubeconfig");
    std::fs::create_dir(sandbox.path("shared")).unwrap();
    sandbox.write("shared/kubeconfig", &installers);
    for name in ["up", "run", "down"] {
        step(name, "shared", "existing");
        assert_eq!(sandbox.read("shared/kubeconfig"), installers, "after {name}");
    }
    passed("existing");
    assert!(!sandbox.path("shared/state.json").exists());

    step("down", "state", "local");
    assert!(!sandbox.path("state/state.json").exists());
}

#[test]
fn the_released_binary_runs_both_suites_as_the_job_under_its_role() {
    let sandbox = Sandbox::new();
    let release = unpack_release(&sandbox);
    put_on_path(&sandbox, &release.join("bootproof"));
    let install = json!({"cnv": {"csv": cnv("4.22.0")}, "assisted": {"workerMinimum": {"disk": "50Gi"}}});
    sandbox.write("up.yaml", &json!({"install": install}).to_string());
    ended(beside(&sandbox, "bootproof").args(["up", "--state", "state", "--config", "up.yaml"])).exits(0);

    let kubectl = |arguments: &str, file: &str| {
        let mut command = sandbox.kubectl_command(arguments);
        ended(command.arg("--filename").arg(release.join("ci/kubernetes").join(file))).exits(0).stdout
    };
    kubectl("apply --validate=strict", "rbac.yaml");
    let accepted = kubectl("create --validate=strict --dry-run=server --output json", "job.yaml");
    let objects: Vec<Value> = serde_json::Deserializer::from_str(&accepted).into_iter().map(Result::unwrap).collect();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let (files, job) = (&of_kind("ConfigMap")["data"], &of_kind("Job")["spec"]);
    let container = &job["template"]["spec"]["containers"][0];
    let shards = container["env"].as_array().unwrap().iter().find(|variable| variable["name"] == "SHARDS").unwrap();
    assert_eq!(shards["value"], job["completions"].to_string());
    assert_eq!(job["template"]["spec"]["serviceAccountName"], "bootproof");

    mount_account(&sandbox, files["kubeconfig"].as_str().unwrap());
    let words: Vec<_> = container["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let run_job = |config: &str| {
        sandbox.write("job/shard-1.yaml", config);
        let mut pod = beside(&sandbox, words[0]);
        pod.args(&words[1..]).env("JOB_COMPLETION_INDEX", "0").env("SHARDS", "1");
        let pod = ended(pod.env("SETTINGS", sandbox.path("job")).env("REPORTS", sandbox.path("reports")));
        assert_nothing_was_forbidden("the output", &pod.stderr);
        for file in files_in(&sandbox.path("reports/shard-1")).iter().filter(|file| !file.ends_with("report.html")) {
            let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
            assert_nothing_was_forbidden(&file.display().to_string(), &text);
        }
        pod
    };

    // The plan that waits stays on manual approval, so OLM upgrades nothing by itself.
    sandbox.kubectl(&format!(
        "patch {SUBSCRIPTION} --type merge --patch {}",
        json!({"spec": {"installPlanApproval": "Automatic"}})
    ));
    let subscription = || {
        sandbox.kubectl(&format!(
            "get {SUBSCRIPTION} --output jsonpath={{.spec.installPlanApproval}},{{.status.installedCSV}}"
        ))
    };
    let config_with = |version: &str, more: Value| {
        let mut config =
            manifest::parse(&format!("{}{SETTINGS}", files["shard-1.yaml"].as_str().unwrap())).unwrap().remove(0);
        config["require"] = "rehearsal".into();
        config["hosts"] = json!([{"name": "only", "role": "compute", "zone": "a"}]);
        config["existing"] = json!({"reconfigure": true});
        config["upgrade"] = json!({"operator": "cnv", "to": cnv(version)});
        config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        config.to_string()
    };
    let upgrade = ["operator-upgrade"];
    run_job(&config_with("4.22.7", json!({"scenarios": upgrade}))).exits(3).says("it is not in channel stable");
    assert_eq!(subscription(), format!("Automatic,{}", cnv("4.22.0")));

    let lab = &serde_json::from_str::<Value>(&sandbox.read("state/state.json")).unwrap()["settings"];
    let names: Vec<_> = bootproof_suites::SCENARIOS.iter().map(|scenario| scenario.name).collect();
    let all = json!({"scenarios": names, "externalHosts": lab["external_hosts"], "virtHealth": lab["virt_health"],
        "hostedUpgrade": lab["hosted_upgrade"]});
    run_job(&config_with("4.22.1", all)).exits(0);
    let run: Value = serde_json::from_str(&sandbox.read("reports/shard-1/run.json")).unwrap();
    // The one host has no spare.
    let result = |name| format!("{name}: {}", if name == "host-replacement" { "skipped" } else { "passed" });
    assert_eq!(results(&run), Vec::from_iter(names.iter().copied().map(result)));
    assert_eq!(subscription(), format!("Automatic,{}", cnv("4.22.1")));

    // Only a failure gathers evidence.
    let budgets = json!({"never-window": "300ms", "operator-install": "1ms"});
    run_job(&config_with("4.23.0", json!({"scenarios": upgrade, "budgets": budgets}))).exits(1);
    assert!(!files_in(&sandbox.path("reports/shard-1/evidence/operator-upgrade/logs")).is_empty());
    assert!(sandbox.read("reports/shard-1/events.jsonl").contains(r#""installPlanApproval":"Manual""#));
    assert!(subscription().starts_with("Automatic,"), "a failed upgrade restores the approval too");

    assert_the_account_is_confined(&sandbox);
}

fn assert_the_account_is_confined(sandbox: &Sandbox) {
    let may = |what: &str| ended(&mut sandbox.kubectl_command(&format!("auth can-i --as {ACCOUNT} {what}"))).stdout;
    assert_eq!(may("create virtualmachines.kubevirt.io").trim(), "yes");
    for what in [
        "create clusterrolebindings",
        "create rolebindings",
        "escalate roles",
        "delete customresourcedefinitions",
        "create pods --namespace bootproof",
        "patch hyperconvergeds --namespace openshift-cnv",
        "delete secrets --namespace kube-system",
        "get secrets --namespace kube-system",
        "list secrets --namespace openshift-config",
        "watch secrets --all-namespaces",
        "patch secrets --namespace default",
    ] {
        assert_eq!(may(what).trim(), "no", "{what}");
    }

    let try_to = |what: String| ended(&mut sandbox.kubectl_command(&format!("{what} --as {ACCOUNT} --dry-run=server")));
    let bind_in = |namespace: &str| {
        let values = json!({"namespace": namespace, "role": "bootproof-secrets", "user": ACCOUNT});
        let binding = manifest::render(bootproof::fixtures::manifests::ROLE_BINDING, &values).unwrap().remove(0);
        sandbox.write("binding.json", &binding.to_string());
        try_to(format!("apply --server-side --filename {}", sandbox.path("binding.json").display()))
    };
    bind_in("bootproof").exits(0);
    bind_in("kube-system").exits(1).says("may write only in");
    try_to("delete namespace openshift-cnv".into()).exits(1).says("may write only in");
    let patch = |spec: Value| try_to(format!("patch {SUBSCRIPTION} --type merge --patch {}", json!({"spec": spec})));
    patch(json!({"channel": "next"})).exits(0);
    patch(json!({"source": "another"})).exits(1).says("may change only the channel");
    try_to(format!("label {SUBSCRIPTION} bootproof.io/installed-by=bp-000000"))
        .exits(1)
        .says("may not change the labels");
    assert_eq!(sandbox.kubectl("get leases --namespace default --output name"), "", "each run has deleted its Lease");
}

#[test]
fn the_jobs_role_has_no_wildcard_and_its_policy_sees_each_write() {
    let text = include_str!("../../../ci/kubernetes/rbac.yaml");
    assert!(!text.contains('*'));
    let objects = manifest::parse(text).unwrap();
    let named = |kind: &str| {
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == "bootproof").unwrap()
    };
    let list = |rule: &Value, key: &str| serde_json::from_value::<Vec<String>>(rule[key].clone()).unwrap();
    let seen = &named("ValidatingAdmissionPolicy")["spec"]["matchConstraints"]["resourceRules"][0];
    let mut unseen = Vec::new();
    for rule in named("ClusterRole")["rules"].as_array().unwrap() {
        if list(rule, "verbs").iter().any(|verb| ["create", "update", "patch", "delete"].contains(&verb.as_str())) {
            let has_group = list(rule, "apiGroups").iter().all(|group| list(seen, "apiGroups").contains(group));
            let is_seen = |resource: &String| has_group && list(seen, "resources").contains(resource);
            unseen.extend(list(rule, "resources").into_iter().filter(|resource| !is_seen(resource)));
        }
    }
    // KubeVirt's own API server serves `virtualmachines/start`, so no admission policy sees that call.
    assert_eq!(unseen, ["virtualmachines/start", "managedclusters"]);
}

#[test]
fn the_containerfile_copies_each_crate_and_each_file_that_one_includes() {
    let root = ci("..").canonicalize().unwrap();
    let recipe = std::fs::read_to_string(ci("Containerfile")).unwrap();
    let copied: Vec<_> =
        recipe.lines().filter_map(|line| line.strip_prefix("COPY ")).flat_map(str::split_whitespace).collect();
    let crates =
        root.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.join("Cargo.toml").is_file());
    let mut needed = Vec::new();
    for source in crates.flat_map(|folder| files_in(&folder.join("src"))) {
        let code = std::fs::read_to_string(&source).unwrap();
        let built =
            code.split("#[cfg(test)]\nmod tests {").next().filter(|_| !source.ends_with("tests.rs")).unwrap_or("");
        let names = ["include_str!(\"", "include_bytes!(\""].into_iter().flat_map(|call| built.split(call).skip(1));
        // A link counts as the file that it leads to.
        needed.extend(names.map(|rest| source.with_file_name(rest.split('"').next().unwrap()).canonicalize().unwrap()));
        needed.push(source);
    }
    assert!(needed.contains(&root.join("kind/versions.yaml")));
    needed.retain(|file| !copied.iter().any(|name| *name != "./" && file.starts_with(root.join(name))));
    assert_eq!(needed, Vec::<PathBuf>::new());
}

fn cnv(version: &str) -> String {
    format!("kubevirt-hyperconverged-operator.v{version}")
}

/// Makes the release archive, checks it, and returns the folder that it unpacks to.
fn unpack_release(sandbox: &Sandbox) -> PathBuf {
    let mut script = beside(sandbox, ci("release"));
    // The tests' binary links glibc dynamically, which the script must notice.
    let printed = ended(script.arg("dist").env("BOOTPROOF_BINARY", binary(sandbox))).exits(0).says("not static").stdout;
    let name = printed.trim().strip_prefix("dist/").and_then(|file| file.strip_suffix(".tar.gz")).unwrap();
    assert!(name.starts_with(concat!("bootproof-", env!("CARGO_PKG_VERSION"), "-")), "{name}");
    let sum = format!("{name}.tar.gz.sha256");
    ended(beside(sandbox, "sha256sum").args(["--check", &sum]).current_dir(sandbox.path("dist"))).exits(0);
    ended(beside(sandbox, "tar").args(["-xzf", printed.trim()])).exits(0);

    let release = sandbox.path(name);
    for file in ["README.md", "docs/pipelines.md", "fixtures/configs/kind-small.yaml"] {
        assert!(release.join(file).is_file(), "{file}");
    }
    assert!(files_in(&release.join("reports")).len() >= 3, "a schema is missing");
    for file in ["bootproof.bash", "_bootproof", "bootproof.fish"] {
        assert!(sandbox.read(&format!("{name}/completions/{file}")).contains("rerun-failed"), "{file}");
    }
    let load = "source completions/bootproof.bash && complete -p bootproof";
    ended(beside(sandbox, "bash").args(["-c", load]).current_dir(&release)).exits(0);
    release
}

/// Writes into the folder `job` what a kubelet would mount, with the lab's address in the kubeconfig.
fn mount_account(sandbox: &Sandbox, kubeconfig: &str) {
    let of_cluster = |field: &str, filter: &str| {
        let template = format!("go-template={{{{index (index .clusters 0).cluster {field:?} {filter}}}}}");
        ended(sandbox.kubectl_command("config view --raw --output").arg(template)).exits(0).stdout
    };
    std::fs::create_dir(sandbox.path("job")).unwrap();
    sandbox.write("job/token", sandbox.kubectl("create token bootproof --namespace bootproof-ci").trim());
    sandbox.write("job/ca.crt", &of_cluster("certificate-authority-data", "| base64decode"));
    let moves = [
        ("https://kubernetes.default.svc", of_cluster("server", "")),
        ("/var/run/secrets/kubernetes.io/serviceaccount", sandbox.path("job").display().to_string()),
    ];
    let moved = moves.iter().fold(kubeconfig.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to)
    });
    sandbox.write("job/kubeconfig", &moved);
}

#[track_caller]
fn assert_nothing_was_forbidden(place: &str, text: &str) {
    assert_eq!(text.lines().find(|line| line.to_lowercase().contains("forbidden")), None, "in {place}");
}

fn ci(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../ci").join(file)
}

fn binary(sandbox: &Sandbox) -> PathBuf {
    sandbox.command("").get_program().into()
}

fn put_on_path(sandbox: &Sandbox, binary: &Path) {
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    std::os::unix::fs::symlink(binary, sandbox.path("bin/bootproof")).unwrap();
}

/// Another program, in the folder and with the variables that the sandbox gives the binary.
fn beside(sandbox: &Sandbox, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, value) in sandbox.command("").get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(sandbox.path("")).stdin(Stdio::null());
    command
}

fn ended(command: &mut Command) -> Ended {
    command.output().unwrap().into()
}

fn results(run: &Value) -> Vec<String> {
    let describe = |case: &Value| format!("{}: {}", case["name"].as_str().unwrap(), case["result"].as_str().unwrap());
    run["scenarios"].as_array().unwrap().iter().map(describe).collect()
}
