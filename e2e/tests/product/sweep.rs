//! `bootproof sweep`, on a lab that plays someone else's cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Background, Ended, Sandbox, wait_until};

const EXISTING: &str = "--cluster existing --kubeconfig state/kubeconfig --config config.yaml";
const SWEEP: &str = "sweep --kubeconfig state/kubeconfig --json";
const HCO: &str = "hco kubevirt-hyperconverged --namespace openshift-cnv";
/// The id of a run of release 0.1, which stored nothing on the cluster but its labels.
const OLD: &str = "bp-0000aa";

#[test]
fn it_removes_what_dead_runs_left_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario iso-boot").exits(0);
    // What a lab would hand over by itself, and an existing cluster cannot.
    let lab = &serde_json::from_str::<Value>(&sandbox.read("state/state.json")).unwrap()["settings"];
    let (budgets, install) = (json!({"never-window": "300ms", "grace": "20s"}), json!({"manifests": lab["manifests"]}));
    sandbox
        .write("config.yaml", &json!({"probe": {"size": "2Mi"}, "budgets": budgets, "install": install}).to_string());
    let sweep = |flags: &str| sandbox.run(&format!("{SWEEP} {flags}")).exits(0);
    let set_gate = |is_on: bool| {
        let patch = json!({"spec": {"featureGates": {"declarativeHotplugVolumes": is_on}}});
        sandbox.kubectl(&format!("patch {HCO} --type merge --patch {patch}"));
    };
    let gate =
        || sandbox.kubectl(&format!("get {HCO} --output jsonpath={{.spec.featureGates.declarativeHotplugVolumes}}"));
    let names = |kinds: &str| sandbox.kubectl(&format!("get {kinds} --all-namespaces --output name"));
    let leases = || sandbox.kubectl("get leases --namespace default --output name");

    // A run that was kept has given up its Lease. From here on the lab has CNV, and lacks KubeVirtBMC.
    assert_eq!(kinds(&sweep("--delete")), ["DataVolume", "Lease", "VirtualMachine"].map(String::from).into());
    assert_eq!((names("vm,pv"), leases()), (String::new(), String::new()));
    set_gate(false);
    plant_strangers(&sandbox);
    let contents = || names("namespaces,crds,deployments,configmaps,secrets,vm,pv,clusterroles");
    let before = contents();

    // The state folder is moved out of reach, and serves later to show that `down` agrees.
    let flags = "--install --reconfigure --state lost --out killed --scenario forwarded";
    let doomed = Background(sandbox.start_until(&format!("run {EXISTING} {flags}"), "it is staged"));
    let records = || sandbox.kubectl("get leases --namespace default --output yaml");
    wait_until("the record has the change", || records().contains("undo.bootproof.io/"));
    drop(doomed);
    std::fs::rename(sandbox.path("lost"), sandbox.path("found")).unwrap();
    assert_eq!(gate(), "true");
    let killed = leases().trim().rsplit_once("bootproof-").unwrap().1.to_owned();
    forge_lease(&sandbox, &killed);
    plant_old_run(&sandbox);

    let live = sandbox.run_staged(&format!("run {EXISTING} --out out --scenario watchful"), || {
        let (all, listed) = (contents(), sweep("").says("which is alive").says("nothing was changed"));
        assert_eq!(runs(&listed), [OLD.to_owned(), killed.clone()].into());
        assert_eq!(contents(), all);

        let removed =
            sweep("--delete").says("may be alive").says(&format!("the installs and settings of run {killed}"));
        assert_eq!(runs(&removed), [killed.clone()].into());
        assert_eq!((names("vm"), gate(), leases().lines().count()), (String::new(), "true".into(), 2));
    });
    live.exits(0);
    assert_eq!(leases().lines().count(), 1, "a run that ends cleanly leaves no Lease");

    // With no holder the killed run's Lease need not be watched again.
    let release = json!({"spec": {"holderIdentity": ""}});
    sandbox.kubectl(&format!("patch lease bootproof-{killed} --namespace default --type merge --patch {release}"));
    assert_eq!(sweep("--delete --older-than 1h").says("it was last seen").stdout.trim(), "[]");
    sandbox.kubectl("create configmap theirs --namespace inhabited");
    let removed = sweep("--delete --older-than 0s").says("it holds ConfigMap inhabited/theirs").says("does not hold");
    let restored = json!({
        "run": killed, "action": "restore",
        "kind": "HyperConverged", "namespace": "openshift-cnv", "name": "kubevirt-hyperconverged",
    });
    assert!(rows(&removed).contains(&restored) && kinds(&removed).contains("Deployment"), "{}", removed.stdout);
    assert_eq!((gate(), leases()), ("false".into(), String::new()));
    let after = contents();
    let added = Vec::from_iter(after.lines().filter(|line| !before.lines().any(|other| other == *line)));
    assert_eq!(added, ["namespace/inhabited", "configmap/theirs"]);
    assert_eq!(before.lines().find(|line| !after.lines().any(|other| other == *line)), None);
    assert_eq!(sandbox.kubectl("get namespace bystander --output jsonpath={.metadata.labels.theirs}"), "kept");
    assert_eq!(sweep("").says("there is nothing to remove").stdout.trim(), "[]");

    // `down` must not restore the setting a second time, over what the administrator has chosen since.
    set_gate(true);
    sandbox.run("down --state found").exits(0);
    assert_eq!((gate(), contents()), ("true".into(), after));
    assert!(sandbox.path("data/bootproof").read_dir().into_iter().flatten().next().is_none());

    sandbox.run(&format!("{SWEEP} --older-than 6")).exits(2).says("a number and a unit");
    assert_eq!(sandbox.run(&format!("{SWEEP} --context other")).exits(3).says("it has: ").stdout, "");
}

/// Objects that look like a run's and are not.
fn plant_strangers(sandbox: &Sandbox) {
    let patch = json!({"format": 1, "patch": {"metadata": {"labels": {"theirs": null}}}}).to_string();
    let annotations = json!({format!("undo.bootproof.io/{OLD}.00000000"): patch});
    create(
        sandbox,
        &[
            ("Namespace", json!({"name": "bystander", "labels": {"theirs": "kept"}, "annotations": annotations})),
            ("Namespace", json!({"name": "bp-0000bb-hosts"})),
            ("Secret", json!({"namespace": "bootproof", "name": "bp-notes", "labels": {"bootproof.io/run": "bp-x"}})),
            ("ConfigMap", json!({"namespace": "default", "name": "older", "labels": {"bootproof.io/run": OLD}})),
        ],
    );
}

fn plant_old_run(sandbox: &Sandbox) {
    let (made, installed) = (json!({"bootproof.io/run": OLD}), json!({"bootproof.io/installed-by": OLD}));
    let of_file = json!({"bootproof.io/run": OLD, "bootproof.io/scenario-file": "gone"});
    create(
        sandbox,
        &[
            // The namespace of this object's scenario, with its list of objects, is gone.
            ("ConfigMap", json!({"namespace": "default", "name": "of-a-file", "labels": of_file})),
            ("Namespace", json!({"name": format!("{OLD}-hosts"), "labels": made})),
            ("Namespace", json!({"name": "inhabited", "labels": installed})),
            ("ConfigMap", json!({"namespace": "inhabited", "name": "probe", "labels": installed})),
            ("ConfigMap", json!({"namespace": "inhabited", "name": "address-192.0.2.8", "labels": made})),
        ],
    );
    // Unless a delete asks otherwise, Kubernetes keeps what a Job owns.
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "idle", "image": "example.test/idle"}]});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"namespace": "default", "name": "of-a-file", "labels": of_file},
        "spec": {"suspend": true, "template": {"spec": pod}},
    });
    sandbox.write("job.json", &job.to_string());
    let path = sandbox.path("job.json");
    let uid = sandbox.kubectl(&format!("create --filename {} --output jsonpath={{.metadata.uid}}", path.display()));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "of-a-file", "uid": uid});
    create(sandbox, &[("ConfigMap", json!({"namespace": "default", "name": "of-a-job", "ownerReferences": [owner]}))]);
}

/// Makes a dead run's Lease look as if its clock had been far ahead, and adds a stranger's namespace to its record.
fn forge_lease(sandbox: &Sandbox, run: &str) {
    let lease = format!("lease bootproof-{run} --namespace default");
    let stored: Value = serde_json::from_str(&sandbox.kubectl(&format!("get {lease} --output json"))).unwrap();
    let key = "bootproof.io/undo-record";
    let mut record: Value = serde_json::from_str(stored["metadata"]["annotations"][key].as_str().unwrap()).unwrap();
    assert_eq!(record["format"], 1);
    record["undo"].as_array_mut().unwrap().push(json!({"path": "/api/v1/namespaces/bystander"}));
    let spec = json!({"renewTime": "2999-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1});
    let patch = json!({"metadata": {"annotations": {key: record.to_string()}}, "spec": spec});
    sandbox.kubectl(&format!("patch {lease} --type merge --patch {patch}"));
}

fn create(sandbox: &Sandbox, objects: &[(&str, Value)]) {
    let object = |(kind, metadata): &(&str, Value)| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.iter().map(object))});
    sandbox.write("objects.json", &list.to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("objects.json").display()));
}

fn rows(sweep: &Ended) -> Vec<Value> {
    serde_json::from_str(&sweep.stdout).unwrap()
}

fn runs(sweep: &Ended) -> BTreeSet<String> {
    rows(sweep).iter().map(|row| row["run"].as_str().unwrap().to_owned()).collect()
}

fn kinds(sweep: &Ended) -> BTreeSet<String> {
    rows(sweep).iter().map(|row| row["kind"].as_str().unwrap().to_owned()).collect()
}
