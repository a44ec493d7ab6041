//! `--cluster existing`, on a lab that plays someone else's cluster.

use serde_json::json;

use crate::support::{Sandbox, wait_until};

const EXISTING: &str = "--cluster existing --kubeconfig state/kubeconfig --config config.yaml --out out";
/// The settings that a lab gives the harness, which for an existing cluster must come from config.
const SETTINGS: &str = "probe: {size: 2Mi}\nbudgets: {never-window: 300ms, grace: 20s}\n";

#[test]
fn it_installs_only_when_told_to_and_removes_only_what_it_created() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario reachable").exits(0);
    sandbox.kubectl("create namespace openshift-cnv");
    let contents = || {
        sandbox.kubectl(
            "get namespaces,subscriptions,csv,operatorgroups,hco,kubevirts,cdis,pv --all-namespaces --output name",
        )
    };
    let (before, kubeconfig) = (contents(), sandbox.read("state/kubeconfig"));
    sandbox.write("config.yaml", SETTINGS);

    let doctor = sandbox.run(&format!("doctor {EXISTING} --scenario iso-boot")).exits(3).stdout;
    assert!(doctor.contains("error   virtualization: it is not installed") && doctor.contains("--install"), "{doctor}");
    sandbox.run(&format!("run {EXISTING} --scenario iso-boot")).exits(3).says("it is not installed");
    sandbox
        .run(&format!("run {EXISTING} --scenario iso-boot --context other"))
        .exits(3)
        .says("it has: bootproof-management");
    assert_eq!(contents(), before);

    sandbox.run(&format!("run {EXISTING} --scenario iso-boot --install")).exits(0).says("verdict: rehearsal");
    assert_eq!(sandbox.report().results("cleanup"), ["remove objects: passed", "restore cluster: passed"]);
    assert_eq!((contents(), sandbox.read("state/kubeconfig")), (before, kubeconfig));
}

#[test]
fn doctor_passes_the_shipped_config_on_a_stock_cluster_and_names_what_another_lacks() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario reachable").exits(0);
    let shipped = include_str!("../../../fixtures/configs/existing-openshift.yaml");
    sandbox.write("config.yaml", shipped);
    let says = |arguments: &str, code, words: &str| {
        let found = sandbox.run(&format!("doctor {EXISTING} {arguments}")).exits(code).stdout;
        assert!(found.contains(words), "{words:?} is not in:\n{found}");
    };
    says("", 0, "ok      kubevirtbmc: a run installs it");
    says("--scenario iso-boot", 0, "warning required verdict: the run will exit 1");

    let pool = "ipaddresspools lab --namespace metallb-system";
    sandbox
        .kubectl(&format!("patch {pool} --type merge --patch {}", json!({"spec": {"addresses": ["198.19.0.1/32"]}})));
    says("--suite all", 3, "error   load balancer: MetalLB has 1 of the 2 addresses");
    sandbox.kubectl("create service loadbalancer other --tcp 80");
    sandbox.kubectl("wait service/other --for jsonpath={.status.loadBalancer.ingress}");
    says("", 3, "error   load balancer: MetalLB has 0 of the 1 addresses");

    // A MetalLB with no free address gets the configured ones. If only its CRDs are left, it is installed again.
    let more = "install: {loadBalancerAddresses: [198.19.1.0/31]}";
    sandbox.write("config.yaml", &format!("{shipped}{more}"));
    says("--suite all", 0, "ok      metallb: it is installed");
    sandbox.kubectl("delete service other");
    sandbox.kubectl(&format!("delete {pool}"));
    says("", 0, "ok      metallb: a run installs it");
    sandbox.write("config.yaml", shipped);
    says("", 3, "error   load balancer: there is no sign of one");
    sandbox.run(&format!("run {EXISTING}")).exits(3);
    assert_eq!(sandbox.report().scenario("disk-boot")["diagnosis"]["id"], "no-load-balancer-address");

    let status =
        json!({"status": {"allocatable": {"memory": "1Gi", "cpu": "2"}, "nodeInfo": {"architecture": "arm64"}}});
    sandbox.kubectl(&format!("patch node bootproof-lab --subresource status --type merge --patch {status}"));
    says("--scenario iso-boot", 3, "error   architecture: it is arm64");
    says("--scenario iso-boot", 3, "error   capacity: the run needs about 1.3 GiB");

    // With node-local storage, it is not enough that three nodes have room for the hosts between them.
    sandbox.kubectl("annotate storageclass lab storageclass.kubernetes.io/is-default-class-");
    let class = json!({"name": "lvms", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": class,
        "provisioner": "topolvm.io",
    });
    let node = |name| {
        let status = json!({
            "allocatable": {"memory": "30Gi", "cpu": "16"},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": status,
        })
    };
    let items = [class, node("a"), node("b"), node("c")];
    sandbox.write("nodes.json", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("nodes.json").display()));
    for name in ["a", "b", "c"] {
        // The API server taints each new Node, and the lab has no controller to lift that.
        sandbox.kubectl(&format!("patch node {name} --type merge --patch {}", json!({"spec": {"taints": null}})));
    }
    says("", 3, "and the one node that must run them all has room for 3");
    sandbox.kubectl("delete crd imagetagmirrorsets.config.openshift.io");
    sandbox.kubectl("delete crd clusteroperators.config.openshift.io imagedigestmirrorsets.config.openshift.io");
    let is_served =
        || sandbox.kubectl_command("get --raw /apis/config.openshift.io").output().unwrap().status.success();
    wait_until("the cluster is no longer OpenShift", || !is_served());
    says("", 3, "error   placement: a volume cannot follow a VM");
}

#[test]
fn it_changes_what_was_there_only_when_told_to_and_restores_it() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    let hco = "hco kubevirt-hyperconverged --namespace openshift-cnv";
    sandbox.kubectl(&format!(
        "patch {hco} --type merge --patch {}",
        json!({"spec": {"featureGates": {"declarativeHotplugVolumes": false}}})
    ));
    let gate =
        || sandbox.kubectl(&format!("get {hco} --output jsonpath={{.spec.featureGates.declarativeHotplugVolumes}}"));

    for (wanted, refusal) in
        [("versions: {kubevirt: v1.10.0}", "but v1.9.0 is running"), ("cnv: {csv: next.v5}", "config asks for next.v5")]
    {
        sandbox.write("config.yaml", &format!("{SETTINGS}install: {{{wanted}}}"));
        sandbox.run(&format!("run {EXISTING} --scenario iso-boot")).exits(3).says(refusal);
    }

    let network = "network: {bridge: br0, resolver: 192.0.2.1, \
        staticPool: {first: 192.0.2.8, last: 192.0.2.11, prefixLength: 24, gateway: 192.0.2.1}}";
    sandbox.write("config.yaml", &format!("{SETTINGS}{network}\nhosts: [{{name: only, role: compute, zone: a}}]"));
    let doctor = sandbox.run(&format!("doctor {EXISTING}")).exits(0).stdout;
    assert!(
        doctor.contains("kubectl patch hyperconvergeds.hco.kubevirt.io kubevirt-hyperconverged -n openshift-cnv"),
        "{doctor}"
    );

    // A core scenario would be skipped, so none is started.
    sandbox.run(&format!("run {EXISTING} --require conformant")).exits(3).says("conformant is out of reach");
    assert_eq!(sandbox.report().results("setup"), ["boot cluster: passed", "check cluster: error"]);
    sandbox.run(&format!("doctor {EXISTING} --require conformant --reconfigure")).exits(0);

    // Without the hotplug feature gate there is no virtual media, so the hosts get a pre-attached ISO.
    sandbox
        .run(&format!("run {EXISTING} --scenario agent-approval --scenario nodepool-labels --scenario disk-boot"))
        .exits(0)
        .says("KubeVirt refuses an empty CD-ROM drive");
    assert_eq!(
        sandbox.report().results("scenarios"),
        ["agent-approval: skipped", "nodepool-labels: passed", "disk-boot: passed"]
    );
    assert_eq!(gate(), "false");

    let addresses = "install: {loadBalancerAddresses: [198.18.99.0/30]}\nhostedCluster: {apiAddress: 198.18.99.2}";
    sandbox.write("config.yaml", &format!("{}\n{addresses}", sandbox.read("config.yaml")));
    sandbox
        .run(&format!("run {EXISTING} --scenario agent-approval --install --reconfigure --keep --state kept"))
        .exits(0);
    let address = "get services --all-namespaces --output jsonpath={.items[*].status.loadBalancer.ingress[0].ip}";
    assert_eq!(sandbox.kubectl(address), "198.18.99.2");
    assert_eq!(
        (sandbox.report().results("scenarios"), gate()),
        (vec!["agent-approval: passed".to_owned()], "true".into())
    );
    sandbox.run("down --state kept").exits(0);
    assert_eq!(
        (gate(), sandbox.kubectl("get vm,hc,pv --all-namespaces --output name")),
        ("false".into(), String::new())
    );
    assert_eq!(
        sandbox.kubectl("get ipaddresspools --all-namespaces --output jsonpath={.items[*].metadata.name}"),
        "lab"
    );
}

#[test]
fn a_webhook_that_is_not_up_is_retried_and_a_denial_is_not() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario restart").exits(0);
    let rules =
        json!([{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]);
    let webhook = json!({
        "name": "late.bootproof.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": rules,
    });
    sandbox.write(
        "late.json",
        &json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "late"},
            "webhooks": [webhook],
        })
        .to_string(),
    );
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("late.json").display()));
    sandbox.write("config.yaml", "install: {manifests: {extra: [{manifest: extra.yaml}]}}");

    sandbox.write("extra.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}");
    let mut run = sandbox
        .start_until("run --state state --config config.yaml --out out --scenario restart", "failed calling webhook");
    sandbox.kubectl("delete validatingwebhookconfiguration late");
    assert!(run.wait().unwrap().success());

    sandbox
        .write("extra.yaml", "{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: extra}, spec: {}}");
    sandbox
        .run("run --state state --config config.yaml --out out --scenario restart")
        .exits(3)
        .says("cannot happen")
        .says("RunStrategy must be specified");
}
