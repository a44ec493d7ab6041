//! The files in `ci/`, run against a lab as their pipelines would run them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Ended, Sandbox};

/// What a lab would hand over by itself, and an existing cluster cannot.
const SETTINGS: &str = "probe: {size: 2Mi}\nbudgets: {never-window: 300ms, grace: 20s}\n";
const ACCOUNT: &str = "system:serviceaccount:bootproof-ci:bootproof";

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
fn the_released_binary_runs_the_core_suite_as_the_job_under_its_role() {
    let sandbox = Sandbox::new();
    let release = unpack_release(&sandbox);
    put_on_path(&sandbox, &release.join("bootproof"));
    ended(beside(&sandbox, "bootproof").args(["up", "--state", "state"])).exits(0);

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

    let config = files["shard-1.yaml"].as_str().unwrap().replace("require: partial", "require: rehearsal");
    run_job(&format!("{config}{SETTINGS}")).exits(0);
    let run: Value = serde_json::from_str(&sandbox.read("reports/shard-1/run.json")).unwrap();
    let core = ["iso-boot", "bmc-power-cycle", "agent-approval", "nodepool-labels", "disk-boot", "teardown"];
    assert_eq!(results(&run), core.map(|name| format!("{name}: passed")));

    // Only a failure gathers evidence.
    run_job("scenarios: [iso-boot]\nprobe: {size: 2Mi}\nbudgets: {first-boot: 1ms}\n").exits(1);
    assert!(!files_in(&sandbox.path("reports/shard-1/evidence/iso-boot/logs")).is_empty());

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
    ] {
        assert_eq!(may(what).trim(), "no", "{what}");
    }
}

/// Makes the release archive, checks it, and returns the folder that it unpacks to.
fn unpack_release(sandbox: &Sandbox) -> PathBuf {
    let mut script = beside(sandbox, ci("release"));
    let printed = ended(script.arg("dist").env("BOOTPROOF_BINARY", binary(sandbox))).exits(0).stdout;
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

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
