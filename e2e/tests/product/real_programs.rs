//! `--real` with folders of small programs of our own, and with the real Ironic.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use bootproof_lab::presets;
use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, judge_with, python_tool};

/// Writes an executable file.
fn write_program(sandbox: &Sandbox, path: &str, content: impl AsRef<[u8]>) {
    let path = sandbox.path(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Puts a CRD into a folder's `crds/`. With one of a component's main group there, the run downloads none.
fn write_crd(sandbox: &Sandbox, folder: &str, group: &str, kind: &str) {
    let (plural, schema) = (format!("{}s", kind.to_lowercase()), json!({"openAPIV3Schema": {"type": "object"}}));
    let version = if group == "kubevirt.io" { "v1" } else { "v1beta1" };
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": kind, "plural": plural});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
    });
    std::fs::create_dir_all(sandbox.path(&format!("{folder}/crds"))).unwrap();
    sandbox.write(&format!("{folder}/crds/{group}.json"), &crd.to_string());
}

fn digest_of(sandbox: &Sandbox, path: &str) -> String {
    let sum = Ended::from(Command::new("sha256sum").arg(sandbox.path(path)).output().unwrap()).exits(0).stdout;
    format!("sha256:{}", &sum[..64])
}

fn component<'a>(run: &'a Value, name: &str) -> &'a Value {
    run["components"].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap()
}

/// Fills the folder `programs` with what every preset requires. A program that the Python environment has, such as
/// Ironic, is the real one. One script plays all others.
fn write_all_programs(sandbox: &Sandbox) {
    let script = format!("#!{}\n{}", python_tool("python").display(), include_str!("../../play_program.py"));
    for preset in presets() {
        write_crd(sandbox, "programs", preset.main_group, "Sample");
        for name in preset.programs {
            let (real, path) = (python_tool(name), format!("programs/{name}"));
            if real.exists() {
                symlink(real, sandbox.path(&path)).unwrap();
            } else {
                write_program(sandbox, &path, &script);
            }
        }
    }
    write_crd(sandbox, "programs", "cluster.x-k8s.io", "MachineDeployment");
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn every_preset_starts_its_programs_in_namespaces_of_the_labs_own() {
    let sandbox = Sandbox::new();
    write_all_programs(&sandbox);
    // With no default StorageClass, the install does not wait for a StorageProfile, which the script never writes.
    sandbox
        .run("up --state state --out out --real all=./programs --fault no-default-storage-class")
        .exits(0)
        .says("stand-ins, not the real programs: ");

    let log = |namespace, name| sandbox.kubectl(&format!("logs --namespace {namespace} deployment/{name}"));
    let own_network = format!("network {}", std::fs::read_link("/proc/self/ns/net").unwrap().display());
    for (namespace, deployment, user) in [
        ("openshift-cnv", "virt-api", "system:serviceaccount:openshift-cnv:kubevirt-apiserver"),
        ("openshift-cnv", "virt-controller", "system:serviceaccount:openshift-cnv:kubevirt-controller"),
        ("openshift-cnv", "cdi-deployment", "admin"),
        ("kubevirtbmc-system", "kubevirtbmc-controller-manager", "admin"),
        ("openshift-machine-api", "metal3-baremetal-operator", "admin"),
        ("multicluster-engine", "assisted-service", "admin"),
        ("hypershift", "operator", "admin"),
    ] {
        let log = log(namespace, deployment);
        assert!(log.contains(&format!("login {user} in {namespace}\n")), "{log}");
        assert!(log.contains("user 1001, interfaces ['lo'], kvm False, writes to its folder False"), "{log}");
        assert!(log.contains("network net:[") && !log.contains(&own_network), "{log}");
    }
    assert!(log("openshift-machine-api", "metal3-baremetal-operator").contains("Ironic's drivers: ['redfish']"));
    assert!(sandbox.kubectl("get crd --output name").contains("samples.metal3.io"));

    let run = sandbox.report().run;
    let sources: Vec<_> = run["components"].as_array().unwrap().iter().map(|one| &one["source"]).collect();
    assert_eq!(sources.iter().filter(|source| **source == "attached").count(), presets().count(), "{sources:?}");
    let digest = digest_of(&sandbox, "programs/postgres");
    let assisted = json!([
        {"name": "assisted-service", "version": "unknown", "digest": digest},
        {"name": "postgres", "version": "1.2.3", "digest": digest},
    ]);
    assert_eq!(component(&run, "assisted")["programs"], assisted);
    assert_eq!(component(&run, "metal3")["programs"][1]["version"], "39.0.0");
    // The folder has no manager of Cluster API.
    assert!(component(&run, "hypershift")["stand_ins"].as_array().unwrap().contains(&"cluster-api".into()));
    assert!(component(&run, "olm").get("programs").is_none());
    for file in ["out/junit.xml", "out/report.html"] {
        assert!(sandbox.read(file).contains(&digest) && sandbox.read(file).contains("virt-handler"), "{file}");
    }
    sandbox.assert_junitparser_finds("out", true);
    judge_with("check_schemas.py", &[sandbox.path("out")]);

    let again = "run --state state --out out --scenario reachable --real";
    sandbox.run(&format!("{again} cdi=./other")).exits(2).says("give that to `bootproof up`");
    sandbox.run(&format!("{again} cdi=./out/../programs/ --require partial")).exits(1).says("verdict: rehearsal");
    // No install ends beside these scripts, so the reason to skip an upgrade is moved to a scenario that needs none.
    let state = sandbox.read("state/state.json");
    assert!(state.contains("\"nodepool-upgrade\""), "{state}");
    sandbox.write("state/state.json", &state.replace("\"control-plane-upgrade\"", "\"reachable\""));
    sandbox
        .run("run --state state --out out --scenario reachable")
        .says("beside the real HyperShift it is a stand-in")
        .says("(1 skipped)");
    write_program(&sandbox, "programs/cluster-api-provider-agent", "#!/bin/sh\n");
    sandbox.run(&format!("{again} all=./programs")).exits(2).says("other builds than `--real capi-agent=");
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_matrix_of_sources_names_why_each_candidate_did_not_start() {
    let sandbox = Sandbox::new();
    let usage = "cat data/complaint; seq 20; exit 2";
    std::fs::create_dir_all(sandbox.path("sources/exits/data")).unwrap();
    sandbox.write("sources/exits/data/complaint", "flag provided but not defined: -kubeconfig\n");
    write_program(&sandbox, "sources/exits/cdi-controller", format!("#!/bin/sh\n{usage}\n"));
    write_crd(&sandbox, "sources/exits", "cdi.kubevirt.io", "Sample");
    sandbox.write("sources/matrix.yaml", "axes:\n  local.real.cdi: [./exits, ./missing]\n");
    let ended = sandbox
        .run("matrix sources/matrix.yaml --out out --scenario iso-boot")
        .exits(3)
        .says("cdi did not start")
        .says("cdi-controller ended (exit status: 2): flag provided but not defined: -kubeconfig | ... | 16")
        .says("sources/missing is not a folder");
    let rows: Vec<_> = ended.stdout.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[..2], ["real.cdi verdict iso-boot why", "./exits error not-run operator-crash"]);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_source_that_cannot_work_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    let mut foreign = std::fs::read("/bin/sh").unwrap();
    // These bytes of an ELF header name the machine, and 22 is s390x.
    foreign[18..20].copy_from_slice(&22_u16.to_le_bytes());
    write_program(&sandbox, "foreign/cdi-controller", foreign);
    write_program(&sandbox, "a,b/virt-controller", "#!/bin/sh\n");
    write_program(&sandbox, "bare/virt-controller", "#!/bin/sh\n");
    write_program(&sandbox, "bare/virt-api", "#!/bin/sh\n");
    std::fs::create_dir(sandbox.path("plain")).unwrap();
    sandbox.write("plain/cdi-controller", "#!/bin/sh\n");
    for (arguments, code, words) in [
        ("--real cdi=./foreign", 3, "is built for s390x"),
        ("--real cdi=./plain", 3, "chmod +x"),
        ("--real kubevirt=./a,b,cdi=./plain", 3, "a,b has no virt-api"),
        ("--real kubevirt=./bare", 3, "or put virt-operator in the folder"),
        ("--real all=./plain", 3, "plain has no hypershift-operator"),
        ("--real kubevrt", 2, "did you mean kubevirt?"),
        ("--real cdi=", 2, "the source is empty"),
        ("--real all=plain", 2, "`all` takes a folder"),
        ("--real cdi=./plain --real cdi=./foreign", 2, "has another source already"),
        ("--real cdi=./plain --cluster kind", 2, "`--cluster local`"),
        ("--real cdi=./plain --model none", 2, "drop `--model none`"),
    ] {
        sandbox.run(&format!("run --out out {arguments}")).exits(code).says(words);
        sandbox.assert_nothing_survives();
    }
}

#[test]
fn doctor_says_where_the_kernel_allows_no_user_namespaces() {
    let sandbox = Sandbox::new();
    write_program(&sandbox, "programs/cluster-api-provider-agent", "#!/bin/sh\n");
    let doctor = |limit: u32, arguments: &str| {
        // The limit holds only inside the user namespace that `unshare` makes.
        let script = format!("echo {limit} >/proc/sys/user/max_user_namespaces && exec \"$0\" doctor {arguments}");
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "sh", "-c", &script]).arg(sandbox.command("").get_program());
        Ended::from(command.current_dir(sandbox.path("")).output().unwrap())
    };
    let real = "--real capi-agent=./programs";
    assert!(doctor(10, real).exits(0).stdout.contains("user namespaces: allowed"));
    assert!(doctor(0, real).exits(3).stdout.contains("sysctl user.max_user_namespaces"));
    assert!(doctor(0, "").exits(0).stdout.contains("`--real` would not work"));
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn a_crash_just_after_the_start_ends_the_install_and_is_named() {
    let sandbox = Sandbox::new();
    let listen = "import socket; socket.create_server(('', 8443)).accept(); import time; time.sleep(1)";
    let python = python_tool("python");
    let script = format!("#!/bin/sh\n{} -c \"{listen}\"\necho panic: on purpose\nexit 2\n", python.display());
    write_program(&sandbox, "programs/cdi-controller", script);
    write_crd(&sandbox, "programs", "cdi.kubevirt.io", "Sample");
    sandbox.write("config.yaml", "budgets: {grace: 1s}");
    let ended = sandbox.run("run --config config.yaml --out out --scenario iso-boot --real cdi=./programs");
    ended.exits(3).says("cdi has crashed").says("panic: on purpose");
    sandbox.assert_nothing_survives();
}
