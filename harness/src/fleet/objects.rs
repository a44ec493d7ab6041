//! Renders the manifests of the hosts and of their cluster from config, without contacting a cluster.

use std::net::IpAddr;

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::{Firmware, Source};
use serde_json::{Value, json};

use super::ClusterSpec;
use super::infra_env::InfraEnvSpec;
use crate::api::{Labels, bmc};
use crate::config::{Config, HostSet, ssh_key};
use crate::install::metallb::reserved_address;
use crate::install::{mirror_list, os_images};
use crate::manifest::render;
use crate::names::{HOSTS_INFRA_ENV, Names, OWN_HOSTS, ROLE_LABEL, RUN_LABEL, ZONE_LABEL};
use crate::redfish::Credentials;
use crate::vm::{Shape, Vm};
use crate::{Failure, Need, Outcome, config};

/// Room for the full discovery ISO, which is a little over 1 GB.
const ISO_VOLUME: config::Size = config::Size::mib(2 << 10);

#[derive(Clone, Copy)]
pub(super) struct Objects<'a> {
    pub(super) config: &'a Config,
    pub(super) names: &'a Names,
}

impl Objects<'_> {
    /// The VM and the labels of each host of a set.
    pub(super) fn hosts(self, set: HostSet) -> Vec<(Vm, Labels)> {
        let host = |(index, host): (u16, &config::Host)| {
            let labels = [(ROLE_LABEL, &host.role), (ZONE_LABEL, &host.zone)]
                .map(|(key, value)| (key.to_owned(), value.to_string()));
            (self.vm(&host.name, host.mac.unwrap_or(self.names.mac(index))), labels.into())
        };
        (1..).skip(set.0 * self.config.hosts.0.len()).zip(&self.config.hosts_of(set)).map(host).collect()
    }

    /// The VM of one of [`OWN_HOSTS`]. Their MACs count down from the top, and those of the configured hosts count up.
    pub(super) fn own_vm(self, name: &str) -> Vm {
        self.vm(name, self.names.mac(u16::MAX - OWN_HOSTS.iter().take_while(|own| **own != name).count() as u16))
    }

    fn vm(self, name: &str, mac: config::Mac) -> Vm {
        Vm { namespace: self.names.hosts.clone(), name: name.to_owned(), mac: Some(mac.to_string()) }
    }

    /// A host's VM shape. The blank disk is first in the boot order: the firmware skips it until it is installed, and
    /// then prefers it to the ISO.
    pub(super) fn shape(self, iso: Option<Value>) -> Shape {
        let size = &self.config.host_size;
        let (disk, cd) = ((json!({"blank": {}}), size.disk), iso.map(|source| (source, ISO_VOLUME)));
        Shape {
            cores: size.cores.get(),
            memory: size.memory,
            first: Source::Disk,
            disk,
            cd,
            terminate_on_reboot: false,
            has_grace: true,
            firmware: Firmware::Bios,
        }
    }

    /// The namespace of the hosted clusters.
    pub(super) fn clusters_namespace(self) -> Outcome<Vec<Value>> {
        render(manifests::NAMESPACE, &json!({"namespace": self.names.clusters}))
    }

    /// The hosts' Namespace and, if config names a bridge, their NetworkAttachmentDefinition.
    pub(super) fn namespace_and_network(self) -> Outcome<Vec<Value>> {
        let namespace = &self.names.hosts;
        let mut objects = render(manifests::NAMESPACE, &json!({"namespace": namespace}))?;
        if let Some(bridge) = &self.config.network.bridge {
            let mut plugin = match bridge.as_str() {
                // OpenShift's own bridge belongs to OVN, and is reached through its default mapping.
                "br-ex" => {
                    json!({
                        "type": "ovn-k8s-cni-overlay",
                        "topology": "localnet",
                        "physicalNetworkName": "physnet",
                        "netAttachDefName": format!("{namespace}/hosts"),
                    })
                }
                _ => json!({"type": "bridge", "bridge": bridge}),
            };
            (plugin["cniVersion"], plugin["name"]) = ("0.3.1".into(), namespace.as_str().into());
            objects.extend(render(
                manifests::NETWORK_ATTACHMENT,
                &json!({"namespace": namespace, "config": plugin.to_string()}),
            )?);
        }
        Ok(objects)
    }

    /// The hosts' NMStateConfigs and then the InfraEnv, since its ISO includes only NMStateConfigs that already exist.
    pub(super) fn infra_env(
        self,
        spec: &InfraEnvSpec,
        addresses: &[(&Vm, Vec<IpAddr>)],
        pull_secret: &str,
    ) -> Outcome<Vec<Value>> {
        let (network, namespace, mut objects) = (&self.config.network, &self.names.hosts, Vec::new());
        for (vm, own) in addresses.iter().filter(|(_, own)| !own.is_empty()) {
            let entries = own.iter().zip(network.pools());
            let entries = entries
                .map(|(ip, pool)| json!({"ip": ip, "prefix_length": pool.prefix_length, "gateway": pool.gateway}));
            let values = json!({
                "namespace": namespace,
                "name": vm.name,
                "infra_env": spec.name,
                "mac": vm.mac,
                "addresses": Vec::from_iter(entries),
                "resolver": network.resolver_ip(),
            });
            objects.extend(render(manifests::STATIC_ADDRESS, &values)?);
        }
        let mut agent_labels = spec.agent_labels.clone();
        agent_labels.insert(RUN_LABEL.into(), self.names.id.clone());
        let values = json!({
            "namespace": namespace,
            "name": spec.name,
            "agent_labels": agent_labels,
            "pull_secret": pull_secret,
            "ssh_key": ssh_key(self.config).map_err(Failure::error)?,
            "has_static_addresses": !objects.is_empty(),
            "site": self.config.site_values()?,
            "os_image_version": os_images::minor_of(spec.joins.unwrap_or(&self.config.hosted_cluster)),
            "architecture": spec.architecture,
            "cluster": spec.cluster.map(|(namespace, name)| json!({"namespace": namespace, "name": name})),
        });
        Ok([objects, render(manifests::INFRA_ENV, &values)?].concat())
    }

    pub(super) fn bare_metal_host(
        self,
        vm: &Vm,
        spec: &BareMetal,
        system_path: &str,
        account: &Credentials,
    ) -> Outcome<Vec<Value>> {
        let values = json!({
            "namespace": vm.namespace,
            "name": vm.name,
            "labels": spec.labels,
            "infra_env": spec.infra_env,
            "image": spec.image,
            // Metal3 asks for a MAC even of a VM that has no network.
            "mac": vm.mac.clone().unwrap_or_else(|| self.names.mac(0).to_string()),
            "boot_mode": if spec.is_uefi { "UEFI" } else { "legacy" },
            "service": bmc::service_name(&vm.name),
            "system_path": system_path,
            "username": account.username,
            "password": account.password,
        });
        render(manifests::BARE_METAL_HOST, &values)
    }

    pub(super) fn hosted_cluster(self, cluster: &ClusterSpec, pull_secret: &str) -> Outcome<Vec<Value>> {
        let (hosted, mut mirrors) = (&cluster.config, mirror_list(self.config));
        mirrors.extend(cluster.mirrors.iter().map(|(source, mirrors)| json!({"source": source, "mirrors": mirrors})));
        let is_shared = cluster.name == self.names.hosted_cluster;
        let values = json!({
            "namespace": self.names.clusters,
            "name": cluster.name,
            "release_image": hosted.release_image,
            "base_domain": hosted.base_domain,
            "agent_namespace": (!cluster.is_kubevirt).then_some(&self.names.hosts),
            "publishing": hosted.publishing,
            "api_address": hosted.api_ip(),
            "mirrors": mirrors,
            "pull_secret": pull_secret,
            "control_plane": cluster.control_plane(),
            "storage_class": self.config.storage_class,
            "reserved_address": reserved_address(self.config).filter(|_| is_shared),
            "is_shared": is_shared,
            "site": self.config.site_values()?,
            "placement": self.config.site.placement(),
        });
        render(manifests::HOSTED_CLUSTER, &values)
    }

    pub(super) fn node_pool(
        self,
        cluster: &ClusterSpec,
        name: &str,
        replicas: usize,
        labels: Value,
        selector: Value,
    ) -> Outcome<Vec<Value>> {
        let values = json!({
            "namespace": self.names.clusters,
            "name": name,
            "labels": labels,
            "cluster": cluster.name,
            "replicas": replicas,
            "selector": selector,
            "release_image": cluster.config.release_image,
            "architecture": cluster.architecture.in_kubernetes(),
            "is_kubevirt": cluster.is_kubevirt,
            "has_ntp": !self.config.site.ntp.is_empty(),
        });
        render(manifests::NODE_POOL, &values)
    }
}

/// The settings that differ from one BareMetalHost of a run to another.
#[derive(Default)]
pub(super) struct BareMetal<'a> {
    pub(super) labels: Labels,
    pub(super) infra_env: Option<&'a str>,
    /// A live ISO, for a host that has no InfraEnv.
    pub(super) image: Option<&'a str>,
    pub(super) is_uefi: bool,
}

/// The objects that `bootproof render` prints for a run with hosts. One NodePool takes all the hosts.
pub(crate) fn example_objects(config: &Config, names: &Names) -> Outcome<Vec<Value>> {
    let (objects, account) =
        (Objects { config, names }, Credentials { username: "admin".into(), password: PLACEHOLDER.into() });
    let (hosts, cluster) = (objects.hosts(HostSet::default()), ClusterSpec::shared(config, names));
    let pools = config.network.pools();
    let nth = |index| pools.iter().filter_map(|pool| pool.addresses().nth(index)).collect();
    let addresses: Vec<_> = hosts.iter().enumerate().map(|(index, (vm, _))| (vm, nth(index))).collect();
    let infra_env = objects.infra_env(&InfraEnvSpec::named(HOSTS_INFRA_ENV), &addresses, PLACEHOLDER)?;
    let mut all = [
        objects.namespace_and_network()?,
        objects.clusters_namespace()?,
        infra_env,
        objects.hosted_cluster(&cluster, PLACEHOLDER)?,
    ]
    .concat();
    for (vm, labels) in hosts {
        all.extend(render(manifests::VIRTUAL_MACHINE, &vm.values(config, names, &objects.shape(None)))?);
        all.extend(crate::bmc::objects(&vm, &account, config.storage_class.as_deref())?);
        all.extend(objects.bare_metal_host(
            &vm,
            &BareMetal { labels, infra_env: Some(HOSTS_INFRA_ENV), ..BareMetal::default() },
            "/redfish/v1/Systems/1",
            &account,
        )?);
    }
    all.extend(objects.node_pool(&cluster, EXAMPLE, config.hosts.0.len(), json!({}), json!({RUN_LABEL: names.id}))?);
    Ok(all)
}

/// The hosted clusters that scenarios with these needs make beside the shared one.
pub(crate) fn example_clusters(config: &Config, names: &Names, needs: &[Need]) -> Outcome<Vec<Value>> {
    let external = config.external_hosts.as_ref().filter(|_| needs.contains(&Need::Agents));
    let clusters = [
        external.map(|external| ClusterSpec::of_external_hosts(names, external)),
        needs.contains(&Need::KubevirtPlatform).then(|| ClusterSpec::on_kubevirt(config, names)),
    ];
    let objects =
        clusters.iter().flatten().map(|cluster| Objects { config, names }.hosted_cluster(cluster, PLACEHOLDER));
    Ok(objects.collect::<Outcome<Vec<_>>>()?.concat())
}

/// The name of a pool or a VM that stands for those which scenarios name themselves.
pub(crate) const EXAMPLE: &str = "example";
/// The text that `bootproof render` prints in place of a secret, or of a value that only a run knows.
pub(crate) const PLACEHOLDER: &str = "SET-BY-THE-RUN";
