//! `site`, `patches` and `images`, with the examples of `docs/site.md`.

use std::net::TcpListener;
use std::path::Path;

use bootproof::harness::manifest;
use serde_json::{Value, json};

use crate::support::{Sandbox, files_in};

const PASSWORD: &str = "planted%23Proxy9";

/// Writes the manual's examples to `site.yaml` with another proxy, and then `more`. Returns the authority's PEM.
fn write_site(sandbox: &Sandbox, proxy: &str, more: &str) -> String {
    let blocks = include_str!("../../../docs/site.md").split("```yaml").skip(1);
    let examples: String = blocks.filter_map(|block| block.split("```").next()).collect();
    sandbox
        .write("site.yaml", &(examples.replace("proxy.example.test:3128", &format!("qe:{PASSWORD}@{proxy}")) + more));
    let pem = rcgen::generate_simple_self_signed(["ca.example.test".to_owned()]).unwrap().cert.pem();
    sandbox.write("ca.pem", &format!("\u{feff}# The site's root\r\n{}", pem.replace('\n', "\r\n")));
    pem
}

/// Checks a field of every object of a kind, of which there must be one.
#[track_caller]
fn expect(objects: &[Value], kind: &str, pointer: &str, is_right: impl Fn(&Value) -> bool) {
    let of_kind: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert!(!of_kind.is_empty(), "there is no {kind}");
    for object in of_kind {
        let found = object.pointer(pointer).unwrap_or(&Value::Null);
        assert!(is_right(found), "{} has {found} at {pointer}", manifest::describe(object));
    }
}

fn has(words: &str) -> impl Fn(&Value) -> bool {
    move |value| value.to_string().contains(words)
}

#[track_caller]
fn expect_placement(objects: &[Value], kind: &str, pointer: &str) {
    expect(objects, kind, &format!("{pointer}/nodeSelector/kubernetes.io~1os"), |os| os == "linux");
    expect(objects, kind, &format!("{pointer}/tolerations"), has(r#""key":"team""#));
}

/// Checks what `render` and a run on the lab have in common.
#[track_caller]
fn expect_site(objects: &[Value], pem: &str) {
    expect(objects, "InfraEnv", "/spec/proxy/httpsProxy", has("http://REDACTED@"));
    expect(objects, "InfraEnv", "/spec/proxy/noProxy", has(",.svc,.cluster.local,.bootproof.test,"));
    expect(objects, "InfraEnv", "/spec/proxy/noProxy", has("\".example.test,"));
    expect(objects, "InfraEnv", "/spec/proxy/noProxy", has("fd02::/112,192.0.2.0/24,2001:db8::/64"));
    expect(objects, "InfraEnv", "/spec/additionalTrustBundle", |bundle| bundle == pem);
    expect(objects, "InfraEnv", "/spec/additionalNTPSources", |servers| *servers == json!(["ntp.example.test"]));
    expect(objects, "HostedCluster", "/spec/configuration/proxy/httpProxy", has("http://REDACTED@"));
    expect(objects, "HostedCluster", "/spec/configuration/proxy/trustedCA/name", has("-trust-bundle"));
    expect(objects, "HostedCluster", "/spec/additionalTrustBundle/name", has("-trust-bundle"));
    expect(objects, "HostedCluster", "/spec/networking/clusterNetwork/1/cidr", |cidr| cidr == "fd01::/48");
    expect(objects, "HostedCluster", "/spec/networking/serviceNetwork/1/cidr", |cidr| cidr == "fd02::/112");
    expect(objects, "NodePool", "/spec/config/0/name", has("-ntp"));
    expect(objects, "NodePool", "/spec/nodeDrainTimeout", |timeout| timeout == "5m");
    expect(objects, "NMStateConfig", "/spec/config/interfaces/0/ipv4/address/0/ip", has("192.0.2.1"));
    expect(objects, "NMStateConfig", "/spec/config/interfaces/0/ipv6/address/0/ip", has("2001:db8::1"));
    expect(objects, "NMStateConfig", "/spec/config/routes/config/1/destination", |route| route == "::/0");
    expect(objects, "AgentServiceConfig", "/spec/OSImageCACertRef/name", |name| name == "bootproof-os-image-trust");
    expect(objects, "AgentServiceConfig", "/spec/mirrorRegistryRef/name", |name| name == "bootproof-mirrors");
    expect(objects, "Subscription", "/spec/config/env", has("$(KUBERNETES_SERVICE_HOST)"));
    expect_placement(objects, "Subscription", "/spec/config");
    expect_placement(objects, "HostedCluster", "/spec");
    expect_placement(objects, "MultiClusterEngine", "/spec");
    expect_placement(objects, "HyperConverged", "/spec/infra/nodePlacement");
    expect_placement(objects, "VirtualMachine", "/spec/template/spec");
    let named = |kind: &str, end: &str| {
        let is_it =
            |object: &&Value| object["kind"] == kind && object["metadata"]["name"].as_str().unwrap().ends_with(end);
        objects.iter().filter(is_it).cloned().collect::<Vec<_>>()
    };
    expect_placement(&named("Deployment", "probe"), "Deployment", "/spec/template/spec");
    expect(&named("VirtualMachine", "worker-0"), "VirtualMachine", "/spec/template/spec/domain/cpu/cores", |n| n == 4);
    expect(&named("ConfigMap", "-ntp"), "ConfigMap", "/data/config", has("server%20ntp.example.test%20iburst"));
    expect(&named("ConfigMap", "-mirrors"), "ConfigMap", "/data/ca-bundle.crt", |bundle| bundle == pem);
    expect(&named("ConfigMap", "-trust-bundle"), "ConfigMap", "/data", |data| {
        *data == json!({"ca-bundle.crt": pem}) || *data == json!({"ca.crt": pem})
    });
}

/// Checks the rendered objects, and the live ones of a run under these CRDs.
pub fn assert_site_reaches_every_object(crds: &Path) {
    let (sandbox, proxy) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let pem =
        write_site(&sandbox, &proxy.local_addr().unwrap().to_string(), "hosts: [{name: worker-0, role: a, zone: a}]\n");
    let rendered = sandbox.run("render --config site.yaml --suite all").exits(0).stdout;
    assert!(!rendered.contains("planted"));
    expect_site(&manifest::parse(&rendered).unwrap(), &pem);

    sandbox.run(&format!("up --config site.yaml --crds {} --state state", crds.display())).exits(0);
    // The lab's router has no domain, and OpenShift's has.
    let router = "ingresscontroller default --namespace openshift-ingress-operator --subresource status";
    sandbox.kubectl(&format!(r#"patch {router} --type merge --patch {{"status":{{"domain":"apps.hub.test"}}}}"#));
    let run = "run --config site.yaml --state state --keep --out out --scenario static-ip,iso-boot";
    sandbox.run(run).exits(0).says("(2 passed)");
    let kinds = "infraenvs,hostedclusters,nodepools,nmstateconfigs,agentserviceconfigs,subscriptions,\
                 multiclusterengines,hyperconvergeds.v1beta1.hco.kubevirt.io,cdis,vm,deployments,configmaps,agents";
    let live = sandbox.kubectl(&format!("get {kinds} --all-namespaces --output json"));
    let live = manifest::parse(&live.replace(&format!("qe:{PASSWORD}"), "REDACTED")).unwrap();
    expect_site(&live, &pem);
    expect(&live, "Agent", "/status/inventory/interfaces/0/ipV6Addresses", has("2001:db8::10/64"));
    expect(&live, "CDI", "/spec/config/importProxy/trustedCAProxy", |name| name == "bootproof-trust-bundle");
    expect(&live, "CDI", "/spec/config/importProxy/noProxy", has(",.apps.hub.test,"));
    expect(&live, "InfraEnv", "/spec/proxy/noProxy", has(",.apps.hub.test,"));

    // The CRDs must also take the objects of the routes and scenarios that this run did not use.
    sandbox.write(
        "routes.yaml",
        &(sandbox.read("site.yaml") + "install: {from: {virtualization: manifests}, mce: {catalogImage: r.test/a}}"),
    );
    let others = manifest::parse(&sandbox.run("render --config routes.yaml --suite all").exits(0).stdout).unwrap();
    let mut others: Vec<_> = (others.into_iter().chain(manifest::parse(&rendered).unwrap()))
        .filter(|object| ["KubeVirt", "CatalogSource", "HostedCluster"].iter().any(|kind| object["kind"] == *kind))
        .collect();
    others.iter_mut().for_each(|object| object["metadata"]["namespace"] = "default".into());
    // For a List, kubectl would validate by itself, without the defaults that the API server fills in.
    sandbox.write("others.json", &others.iter().map(Value::to_string).collect::<String>());
    sandbox.kubectl(&format!(
        "create --dry-run=server --validate=strict --filename {}",
        sandbox.path("others.json").display()
    ));

    sandbox
        .write("late.yaml", "patches: [{target: {kind: VirtualMachine, name: bp-000000-absent}, patch: {spec: {}}}]");
    sandbox
        .run("run --config late.yaml --state state --out late --scenario iso-boot")
        .exits(3)
        .says("`patches[0]` matched nothing")
        .says("name one of bp-000000-");
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();

    for file in files_in(&sandbox.path("out")) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("planted"), "{}", file.display());
    }
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err(), "the runner used the site's proxy");
}

#[test]
fn the_site_reaches_the_workloads_of_bundles() {
    let sandbox = Sandbox::new();
    let container = json!({"name": "a", "env": [{"name": "NO_PROXY", "value": "own"}]});
    let spec = json!({"template": {"spec": {"tolerations": [{"key": "own"}], "containers": [container]}}});
    let workload = |kind| json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "theirs"}, "spec": spec});
    let workloads = ["Deployment", "DaemonSet"].map(workload);
    let cdi = json!({"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "CDI", "metadata": {"name": "cdi"}});
    let install = json!({
        "from": {"virtualization": "manifests", "hypershift": "manifests"},
        "manifests": {"kubevirt": [], "cdi": [{"objects": [cdi]}], "hypershift": [{"objects": workloads}]},
    });
    write_site(&sandbox, "proxy.example.test:3128", &format!("install: {install}"));
    let mut objects = manifest::parse(&sandbox.run("render --config site.yaml --bundles").exits(0).stdout).unwrap();
    expect_placement(&objects, "Deployment", "/spec/template/spec");
    expect_placement(&objects, "KubeVirt", "/spec/infra/nodePlacement");
    expect_placement(&objects, "CDI", "/spec/infra");
    expect(&objects, "CDI", "/spec/config/importProxy/HTTPSProxy", has("REDACTED@proxy.example.test"));
    objects.retain(|object| object["metadata"]["name"] == "theirs");
    expect(&objects, "DaemonSet", "/spec/template/spec/nodeSelector", Value::is_null);
    expect(&objects, "DaemonSet", "/spec/template/spec/tolerations", |all| {
        all[0]["key"] == "own" && all[1]["key"] == "team"
    });
    expect(&objects, "Deployment", "/spec/template/spec/containers/0/env", |env| {
        env[0]["value"] == "own" && env[1]["name"] == "HTTPS_PROXY" && env[3].is_null()
    });
}

#[test]
fn a_mistake_in_the_site_or_in_a_patch_stops_each_command_before_anything_boots() {
    let sandbox = Sandbox::new();
    sandbox.write("key.pem", &rcgen::KeyPair::generate().unwrap().serialize_pem());
    let patch = |target: &str, patch: &str| format!("patches: [{{target: {target}, patch: {patch}}}]");
    for (config, words) in [
        ("site: {trustBundle: key.pem}".to_owned(), "key.pem holds a private key"),
        ("site: {networks: {machine: [10.133.0.0/24]}}".to_owned(), "overlaps 10.132.0.0/14"),
        (patch("{kind: Nodepool}", "{spec: {}}"), "did you mean NodePool?"),
        (patch("{kind: BareMetalHost, name: worker-7}", "{spec: {}}"), "name one of worker-0, worker-1, worker-2"),
        (patch("{kind: InfraEnv}", "[{op: remove, path: /spec/absent}]"), "does not fit InfraEnv managed"),
        (patch("{kind: VirtualMachine}", "{metadata: {namespace: default}}"), "the clean-up could not remove it"),
    ] {
        sandbox.write("config.yaml", &config);
        for command in ["render", "images", "run", "up --state state"] {
            sandbox.run(&format!("{command} --config config.yaml --out out")).exits(2).says(words);
        }
    }
    sandbox.write("config.yaml", &patch("{kind: NodePool, name: example}", "{spec: {paused: a}}"));
    assert!(sandbox.run("render --config config.yaml").exits(0).stdout.contains("paused: a"));
    sandbox.run("render --config config.yaml --scenario iso-boot").exits(0);
    sandbox.run("run --config config.yaml --out out").exits(2).says("leave `name` out");
    sandbox.write("config.yaml", &patch("{kind: BareMetalHost}", "{spec: {bootMACAddress: '02:00:00:00:00:01'}}"));
    sandbox.run("run --config config.yaml --out out").exits(2).says("the run's objects cannot work");
    assert!(!sandbox.path("out").exists() && !sandbox.path("state/kubeconfig").exists());
}

#[test]
fn images_lists_what_to_mirror_and_says_what_it_cannot_know() {
    let sandbox = Sandbox::new();
    let operator = |image| {
        let spec = json!({"template": {"spec": {"containers": [{"image": image}]}}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}).to_string()
    };
    sandbox.write("bmc.yaml", &operator("r.test/bmc:1"));
    sandbox.write("kubevirt.yaml", &operator("r.test/kubevirt/virt-operator:v1"));
    sandbox.write(
        "site.yaml",
        "
hostedUpgrade: {to: r.test/release:6}
install:
  from: {virtualization: manifests}
  mce: {catalogImage: r.test/index:2}
  images: {registry.k8s.io/e2e-test-images/busybox: r.test/busybox:3, r.test/bmc: r.test/candidate:4}
  manifests: {cert-manager: [], cdi: [], kubevirtbmc: [{manifest: bmc.yaml}], kubevirt: [{manifest: kubevirt.yaml}]}
",
    );
    let command = "images --config site.yaml --cluster existing --suite all";
    assert!(include_str!("../../../docs/site.md").contains(command));
    let release = "quay.io/openshift-release-dev/ocp-release:4.21.0-x86_64";
    let listed = sandbox.run(command).exits(0).says("oc get packagemanifest multicluster-engine");
    let listed = listed.says(&format!("oc adm release info --pullspecs {release}")).stdout;
    let kubevirt = ["api", "controller", "handler", "launcher", "operator"]
        .map(|name| format!("r.test/kubevirt/virt-{name}:v1\n"));
    assert_eq!(
        listed,
        format!(
            "{release}\nr.test/busybox:3\nr.test/candidate:4\nr.test/index:2\n{}r.test/release:6\n",
            kubevirt.concat()
        )
    );

    let on_kind = sandbox.run("images --config site.yaml --cluster kind --scenario iso-boot").exits(0).stdout;
    assert!(on_kind.starts_with("kindest/node:v") && !on_kind.contains(release), "{on_kind}");
    let on_the_lab = sandbox.run("images --real capi-agent=r.test/provider:5").exits(0).says("give `--cluster`").stdout;
    assert_eq!(on_the_lab, format!("{release}\nr.test/provider:5\nregistry.k8s.io/e2e-test-images/busybox:1.36.1-1\n"));

    sandbox.write("bmc.yaml", "not: an object");
    let partial = sandbox.run(command).exits(3).says("the list lacks the images of kubevirtbmc").stdout;
    assert_eq!(partial, listed.replace("r.test/candidate:4\n", ""));
}
