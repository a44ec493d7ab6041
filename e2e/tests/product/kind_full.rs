//! What `kind-full.yaml` needs beyond the operators: the hosts' network, and Metal3 and CA trust without OpenShift.

mod netns;

use bootproof::harness::manifest;
use serde_json::{Value, json};

use self::netns::{Netns, start_until};
use crate::support::{Sandbox, wait_until};

const KIND_FULL: &str = include_str!("../../../fixtures/configs/kind-full.yaml");
/// These values differ from kind's defaults, so a run has to read them from the cluster.
const NODE: &str = "172.23.0.7";
const RESOLVER: &str = "10.0.0.53";
const POD: &str = "10.244.0.2";
/// The container engine's machine, which also stands for the internet.
const OUTSIDE: &str = "172.23.0.1";
const NODE_PORT: u16 = 30443;

/// A kind node's network, and its one pod. The kernel and the plugins `ptp` and `portmap` are real. One rule each
/// stands in for kindnet's masquerading, and for kube-proxy's Service of CoreDNS and node port of an API server.
fn build_node(outside: &Netns) -> (Netns, Netns) {
    let (node, pod) = (outside.sibling(), outside.sibling());
    outside.run(&format!(
        "ip link add kind type veth peer name eth0 netns {}
        ip address add {OUTSIDE}/16 dev kind
        ip link set kind up",
        node.pid()
    ));
    node.run(&format!(
        "ip address add {NODE}/16 dev eth0
        ip link set eth0 up
        ip route add default via {OUTSIDE}
        iptables -t nat -A POSTROUTING ! -d 10.244.0.0/16 -m addrtype ! --dst-type LOCAL -j MASQUERADE
        iptables -t nat -A PREROUTING -d {RESOLVER} -j DNAT --to-destination {POD}
        iptables -t nat -A OUTPUT -d {RESOLVER} -j DNAT --to-destination {POD}
        iptables -t nat -A PREROUTING -d {NODE} -p tcp --dport {NODE_PORT} -j DNAT --to-destination {POD}:6443"
    ));
    let ipam =
        json!({"type": "host-local", "dataDir": "/run", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let attached = node.attach(&pod, &json!({"cniVersion": "0.3.1", "name": "pods", "type": "ptp", "ipam": ipam}));
    let ports = json!({"portMappings": [{"hostPort": 443, "containerPort": 443, "protocol": "tcp"}]});
    let map = json!({
        "cniVersion": "0.3.1",
        "name": "pods",
        "type": "portmap",
        "runtimeConfig": ports,
        "prevResult": attached,
    });
    node.attach(&pod, &map);
    (node, pod)
}

/// A control plane with the objects that kubeadm leaves for a node and for CoreDNS.
fn control_plane() -> Sandbox {
    let bare = Sandbox::new();
    bare.run("run --state state --model none --keep --out out --scenario reachable").exits(0);
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True"}],
        "addresses": [{"type": "InternalIP", "address": "fc00::7"}, {"type": "InternalIP", "address": NODE}],
    });
    let corefile = format!(".:53 {{\n    hosts {{\n        {OUTSIDE} registry.example.test\n    }}\n}}");
    let named = |name| json!({"namespace": "kube-system", "name": name});
    let service = json!({"clusterIP": RESOLVER, "ports": [{"port": 53, "protocol": "UDP"}]});
    // The lab's own Services are on loopback, which a host could not be routed to.
    let range = json!({"cidrs": ["10.0.0.0/24"]});
    let objects = [
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "ServiceCIDR",
            "metadata": {"name": "routed"},
            "spec": range,
        }),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "the-node"}, "status": status}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("coredns"), "data": {"Corefile": corefile}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": named("kube-dns"), "spec": service}),
    ];
    bare.write("objects.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    let apply = format!("apply --filename {}", bare.path("objects.json").display());
    wait_until("the new range is in use", || bare.kubectl_command(&apply).output().unwrap().status.success());
    bare
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer} in {object}"))
}

/// Attaches a client to the network as the run's objects would attach a host. Returns the client and its address.
fn attach_host(node: &Netns, attachment: &Value, nm_state: &Value) -> (Netns, String) {
    let (host, config) = (node.sibling(), &nm_state["spec"]["config"]);
    node.attach(&host, &serde_json::from_str(text(attachment, "/spec/config")).unwrap());
    let own = &config["interfaces"][0]["ipv4"]["address"][0];
    let (address, gateway) = (text(own, "/ip"), text(config, "/routes/config/0/next-hop-address"));
    host.run(&format!(
        "ip address add {address}/{} dev eth0
        ip link set eth0 up
        ip route add default via {gateway}",
        own["prefix-length"]
    ));
    host.use_resolver(text(config, "/dns-resolver/config/server/0"));
    (host, address.to_owned())
}

#[test]
#[ignore = "needs the CNI plugins, iptables and CoreDNS: run ci/test"]
fn a_client_on_the_hosts_bridge_resolves_each_name_and_reaches_its_port() {
    let (outside, bare, sandbox) = (Netns::new(), control_plane(), Sandbox::new());
    let (node, pod) = build_node(&outside);
    crate::providers::kind(&sandbox, &format!(r#"cp '{}' "$7""#, bare.path("state/kubeconfig").display()));
    sandbox.stand_in("docker", &format!(r#"test "$1 $2" = "exec the-node" && shift 2 && exec {} "$@""#, node.entry()));
    // The node here is only a network, with no containerd.
    sandbox.stand_in("systemctl", "echo 4321");
    sandbox.stand_in("prlimit", "");
    sandbox.write("pull.json", r#"{"auths": {"registry.invalid": {"auth": "eA=="}}}"#);
    sandbox.write("config.yaml", &KIND_FULL.replace("~/openshift_pull.json", "pull.json").replace("require:", "# "));
    sandbox.run("run --config config.yaml --state state --keep --out out --scenario reachable").exits(0);
    assert!(sandbox.read("calls").contains("\nprlimit --pid 4321 --nofile=1048576:1048576\n"));

    let objects = manifest::parse(&sandbox.run("render --config config.yaml --state state").exits(0).stdout).unwrap();
    let all = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let [attachment, service, cluster] =
        ["NetworkAttachmentDefinition", "AgentServiceConfig", "HostedCluster"].map(|kind| all(kind).next().unwrap());
    let hosts: Vec<_> = all("NMStateConfig").take(2).map(|state| attach_host(&node, attachment, state)).collect();
    let ((first, _), (client, own)) = (&hosts[0], &hosts[1]);

    sandbox.write("Corefile", &bare.kubectl("get configmap coredns -n kube-system -o jsonpath={.data.Corefile}"));
    let _servers = [
        start_until(pod.command("coredns").arg("-conf").arg(sandbox.path("Corefile")), "CoreDNS-"),
        pod.serve("ingress", 443),
        pod.serve("api", 6443),
        first.serve("router", 443),
        outside.serve("registry", 443),
    ];

    let domain = format!("{}.{}", text(cluster, "/metadata/name"), text(cluster, "/spec/dns/baseDomain"));
    let images = text(service, "/spec/ingress/imageServiceHostname");
    let published = text(cluster, "/spec/services/0/servicePublishingStrategy/nodePort/address");
    for (name, port, answer) in [
        (text(service, "/spec/ingress/assistedServiceHostname"), 443, "ingress".into()),
        (images, 443, "ingress".into()),
        (published, NODE_PORT, "api".into()),
        (&format!("api.{domain}"), NODE_PORT, "api".into()),
        (&format!("api-int.{domain}"), NODE_PORT, "api".into()),
        // OVN drops a tunnel's packet that does not come from the other host's own address.
        (&format!("console-openshift-console.apps.{domain}"), 443, format!("router saw {own}")),
        ("registry.example.test", 443, format!("registry saw {NODE}")),
    ] {
        let heard = client.fetch(name, port);
        assert!(heard.starts_with(&answer), "{name}: {heard}");
    }
    // assisted-service refuses a host that can resolve this name.
    assert!(client.fetch(&format!("validateNoWildcardDNS.{domain}"), 443).contains("Could not resolve host"));

    // CDI's importer asks from a pod, and Ironic from the node's own network.
    pod.use_resolver(POD);
    node.use_resolver(RESOLVER);
    for asker in [&pod, &node] {
        let answer = asker.fetch(images, 443);
        assert!(answer.starts_with("ingress saw"), "{answer}");
    }
}

#[test]
fn off_openshift_both_importers_trust_the_iso_and_an_installed_host_boots_its_disk() {
    let sandbox = Sandbox::new();
    let config = json!({
        "local": {"obstacles": ["no-openshift"]},
        "install": {"assisted": {"flow": "live-iso"}},
        "hosts": [{"name": "only", "role": "a", "zone": "a"}],
    });
    sandbox.write("config.yaml", &config.to_string());
    sandbox.run("run --config config.yaml --out out --scenario agent-approval --scenario disk-boot").exits(0);
    let report = sandbox.report();
    assert_eq!(report.results("scenarios").iter().filter(|result| result.ends_with(": passed")).count(), 2);
    assert!(report.objects("BareMetalHost").any(|host| host["spec"]["image"]["format"] == "live-iso"));
    assert!(report.objects("Deployment").any(|deployment| deployment["metadata"]["name"] == "ironic-service"));
}
