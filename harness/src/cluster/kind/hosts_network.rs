//! `kind.hostsNetwork`: a bridge for the hosts on kind's node. The node is the bridge's router.
//!
//! The bridge is not joined to the container network, so the hosts take none of the addresses that the engine hands out.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use tokio::process::Command;

use super::names;
use crate::api::Kind as _;
use crate::api::builtin::{Node, node_internal_addresses};
use crate::client::Kube;
use crate::cluster::Settings;
use crate::config::{Config, ConfigError, Name, Publishing, StaticPool};
use crate::files::read_text;
use crate::program::output;

const BRIDGE: &str = "hosts";
/// The node's address on the bridge. The range is set aside for documentation, so it hides no real network.
pub(super) const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
const PREFIX_LENGTH: u8 = 24;
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 10);
const LAST_HOST: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 250);
/// A fixed MAC for the bridge. Otherwise it takes a port's MAC, which changes whenever a host starts or stops.
const BRIDGE_MAC: &str = "06:00:c6:33:64:01";
/// The limit on open files. Pods inherit containerd's, which can be a billion, and the HAProxy of a hosted control
/// plane sizes its tables by that limit.
const OPEN_FILES: u32 = 1 << 20;

/// Refuses config that describes another network for the hosts, or a cluster that one bridge cannot serve.
pub(super) fn check_config(config: &Config) -> Result<(), ConfigError> {
    let refuse = |reason: &str| Err(ConfigError(format!("`kind.hostsNetwork` {reason}")));
    let network = &config.network;
    if network.bridge.is_some()
        || network.attachment.is_some()
        || !network.pools().is_empty()
        || network.resolver_ip().is_some()
    {
        return refuse("builds the hosts' network, and `network` describes another: keep one");
    }
    if !config.models.is_empty() {
        return refuse("is for real VMs, and modelled ones have no network: drop it, or drop `--model`");
    }
    // A file that cannot be read or parsed is left for kind to refuse, in its own words.
    let own = config.kind.config.as_deref().and_then(|path| read_text(path, 1 << 20).ok());
    let own = own.and_then(|text| serde_saphyr::from_str::<Value>(&text).ok()).unwrap_or_default();
    if own["nodes"].as_array().is_some_and(|nodes| nodes.len() > 1) {
        return refuse("builds a bridge on one node, and `kind.config` lists several: keep one node");
    }
    match names::records(&settings(config, GATEWAY, GATEWAY).complete(config), GATEWAY) {
        Ok(_) => Ok(()),
        Err(cause) => refuse(&cause),
    }
}

/// The settings of a cluster whose node and resolver have these addresses.
pub(super) fn settings(config: &Config, node: Ipv4Addr, resolver: Ipv4Addr) -> Settings {
    let (hosted, mut settings) = (&config.hosted_cluster, Settings::default());
    settings.network.bridge = Some(BRIDGE.into());
    settings.network.resolver = Some(resolver);
    settings.network.static_pool =
        Some(StaticPool { first: FIRST_HOST, last: LAST_HOST, prefix_length: PREFIX_LENGTH, gateway: GATEWAY });
    settings.hosted_cluster = Some((hosted.name.clone().unwrap_or_else(|| Name::known("hosted")), node, FIRST_HOST));
    // Any other way to publish a control plane needs OpenShift's router.
    settings.publishing = Some(Publishing::NodePort);
    settings.assisted_ingress = Some(json!({
        "className": "nginx",
        "assistedServiceHostname": format!("assisted.{}", hosted.base_domain),
        "imageServiceHostname": format!("images.{}", hosted.base_domain),
    }));
    settings
}

/// Creates the bridge and the DNS records on a cluster that has just booted.
pub(super) async fn build(config: &Config, engine: &str, kube: &Kube) -> Result<Settings, String> {
    let nodes = kube.list::<Node>("", "").await.map_err(|error| error.to_string())?;
    let node = nodes.first().ok_or("the cluster has no node")?;
    let address = node_internal_addresses(node).into_iter().find_map(|address| address.parse().ok());
    let address = address.ok_or("the node has no IPv4 address: set `networking.ipFamily: ipv4` in `kind.config`")?;
    if subnet_of(address) == subnet_of(GATEWAY) {
        return Err(format!("the node's address {address} is in the hosts' range: choose another `kind.network`"));
    }
    // kind names each Node after its container.
    let on_node =
        async |line: String| output(Command::new(engine).args(["exec", node.name()]).args(line.split(' '))).await;
    for line in bridge_commands() {
        on_node(line).await?;
    }
    let containerd = on_node("systemctl show --property MainPID --value containerd".into()).await?;
    on_node(format!("prlimit --pid {} --nofile={OPEN_FILES}:{OPEN_FILES}", containerd.trim())).await?;
    let settings = settings(config, address, names::resolver(kube).await?);
    names::publish(kube, &names::records(&settings.complete(config), address)?).await?;
    Ok(settings)
}

fn subnet_of(address: Ipv4Addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(address.to_bits() & (u32::MAX << (32 - PREFIX_LENGTH)))
}

fn bridge_commands() -> [String; 6] {
    let subnet = format!("{}/{PREFIX_LENGTH}", subnet_of(GATEWAY));
    [
        format!("ip link add {BRIDGE} address {BRIDGE_MAC} type bridge"),
        format!("ip address add {GATEWAY}/{PREFIX_LENGTH} dev {BRIDGE}"),
        format!("ip link set {BRIDGE} up"),
        "sysctl -w net.ipv4.ip_forward=1".into(),
        format!("iptables -w -t nat -A POSTROUTING -s {subnet} ! -o {BRIDGE} -j MASQUERADE"),
        // Bridged packets pass through iptables too, and kind masquerades whatever is not for a pod. The hosts'
        // tunnels to each other would then come from the gateway's address.
        format!("iptables -w -t nat -I POSTROUTING -s {subnet} -d {subnet} -j ACCEPT"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(config: &str) -> String {
        check_config(&Config::parse(config).unwrap()).err().map(|error| error.0).unwrap_or_default()
    }

    #[test]
    fn config_that_the_network_cannot_serve_is_refused() {
        assert_eq!(complaint("hostedCluster: {name: mine, baseDomain: example.test}"), "");
        assert!(complaint("network: {bridge: br0}").contains("`network` describes another"));
        assert!(complaint("models: [all]").contains("drop `--model`"));
        assert!(complaint("hostedCluster: {baseDomain: 'a.test {'}").contains("is not a DNS name"));

        let two_nodes = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&two_nodes, "nodes: [{role: control-plane}, {role: worker}]").unwrap();
        assert!(complaint(&json!({"kind": {"config": two_nodes.path()}}).to_string()).contains("keep one node"));
    }
}
