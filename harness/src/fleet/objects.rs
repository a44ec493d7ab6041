//! The objects of the hosts and of their cluster, from config alone.

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::Source;
use serde_json::{Value, json};

use crate::api::{Labels, bmc};
use crate::config::Config;
use crate::files::read_text;
use crate::install::mirror_list;
use crate::manifest::render;
use crate::names::{Names, ROLE_LABEL, RUN_LABEL, UNMANAGED_HOST, ZONE_LABEL};
use crate::redfish::Credentials;
use crate::render::PLACEHOLDER;
use crate::vm::{Shape, Vm};
use crate::{Failure, Outcome, config};

/// The InfraEnv of the configured hosts.
pub(super) const INFRA_ENV: &str = "managed";
/// Room for the full discovery ISO, which is a little over 1 GB.
const ISO_VOLUME: config::Size = config::Size::mib(2 << 10);

#[derive(Clone, Copy)]
pub(super) struct Objects<'a> {
    pub(super) config: &'a Config,
    pub(super) names: &'a Names,
}

impl Objects<'_> {
    /// The VM and the labels of each configured host.
    pub(super) fn hosts(self) -> Vec<(Vm, Labels)> {
        let host = |(index, host): (u16, &config::Host)| {
            let labels = [(ROLE_LABEL, &host.role), (ZONE_LABEL, &host.zone)]
                .map(|(key, value)| (key.to_owned(), value.to_string()));
            (self.vm(&host.name, host.mac.unwrap_or(self.names.mac(index))), labels.into())
        };
        (1..).zip(&self.config.hosts.0).map(host).collect()
    }

    pub(super) fn unmanaged_vm(self) -> Vm {
        self.vm(UNMANAGED_HOST, self.names.mac(0))
    }

    fn vm(self, name: &str, mac: config::Mac) -> Vm {
        Vm { namespace: self.names.hosts.clone(), name: name.to_owned(), mac: Some(mac.to_string()) }
    }

    /// The blank disk comes first: the firmware skips it until it is installed, and then prefers it to the ISO.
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
        }
    }

    /// The run's two namespaces, and the hosts' attachment and static addresses. These must precede any InfraEnv.
    pub(super) fn ground(self) -> Outcome<Vec<Value>> {
        let (network, namespace) = (&self.config.network, &self.names.hosts);
        let mut objects = [
            render(manifests::NAMESPACE, &json!({"namespace": namespace}))?,
            render(manifests::NAMESPACE, &json!({"namespace": self.names.clusters}))?,
        ]
        .concat();
        if let Some(bridge) = &network.bridge {
            let mut plugin = match bridge.as_str() {
                // OpenShift's own bridge belongs to OVN, and is reached through its default mapping.
                "br-ex" => {
                    json!({"type": "ovn-k8s-cni-overlay", "topology": "localnet", "physicalNetworkName": "physnet", "netAttachDefName": format!("{namespace}/hosts")})
                }
                _ => json!({"type": "bridge", "bridge": bridge}),
            };
            (plugin["cniVersion"], plugin["name"]) = ("0.3.1".into(), namespace.as_str().into());
            objects.extend(render(
                manifests::NETWORK_ATTACHMENT,
                &json!({"namespace": namespace, "config": plugin.to_string()}),
            )?);
        }
        let Some(pool) = &network.static_pool else { return Ok(objects) };
        for (index, vm) in self.hosts().into_iter().map(|(vm, _)| vm).chain([self.unmanaged_vm()]).enumerate() {
            let address = pool
                .address(index)
                .ok_or_else(|| Failure::error("`network.staticPool` has too few addresses for the hosts"))?;
            let values = json!({
                "namespace": namespace, "name": vm.name, "mac": vm.mac, "address": address,
                "prefix_length": pool.prefix_length, "gateway": pool.gateway, "resolver": network.resolver,
            });
            objects.extend(render(manifests::STATIC_ADDRESS, &values)?);
        }
        Ok(objects)
    }

    pub(super) fn infra_env(self, name: &str, mut agent_labels: Value, pull_secret: &str) -> Outcome<Vec<Value>> {
        agent_labels[RUN_LABEL] = self.names.id.as_str().into();
        let values = json!({
            "namespace": self.names.hosts,
            "name": name,
            "run": self.names.id,
            "agent_labels": agent_labels,
            "pull_secret": pull_secret,
            "ssh_key": ssh_key(self.config).map_err(Failure::error)?,
            "has_static_addresses": self.config.network.static_pool.is_some(),
        });
        render(manifests::INFRA_ENV, &values)
    }

    pub(super) fn bare_metal_host(
        self,
        vm: &Vm,
        labels: &Labels,
        system_path: &str,
        account: &Credentials,
    ) -> Outcome<Vec<Value>> {
        let values = json!({
            "namespace": vm.namespace, "name": vm.name, "mac": vm.mac, "labels": labels, "infra_env": INFRA_ENV,
            "service": bmc::service_name(&vm.name), "system_path": system_path, "username": account.username, "password": account.password,
        });
        render(manifests::BARE_METAL_HOST, &values)
    }

    pub(super) fn hosted_cluster(self, pull_secret: &str) -> Outcome<Vec<Value>> {
        let hosted = &self.config.hosted_cluster;
        let values = json!({
            "namespace": self.names.clusters,
            "name": self.names.hosted_cluster,
            "agent_namespace": self.names.hosts,
            "release_image": hosted.release_image,
            "base_domain": hosted.base_domain,
            "publishing": hosted.publishing,
            "api_address": hosted.api_address,
            "mirrors": mirror_list(self.config),
            "pull_secret": pull_secret,
        });
        render(manifests::HOSTED_CLUSTER, &values)
    }

    pub(super) fn node_pool(self, name: &str, replicas: usize, labels: Value, selector: Value) -> Outcome<Vec<Value>> {
        let values = json!({
            "namespace": self.names.clusters, "name": name, "labels": labels, "cluster": self.names.hosted_cluster,
            "replicas": replicas, "release_image": self.config.hosted_cluster.release_image, "selector": selector,
        });
        render(manifests::NODE_POOL, &values)
    }
}

/// What a run with hosts creates, with one pool for all.
pub(crate) fn example_objects(config: &Config, names: &Names) -> Outcome<Vec<Value>> {
    let (objects, account) =
        (Objects { config, names }, Credentials { username: "admin".into(), password: PLACEHOLDER.into() });
    let mut all = [
        objects.ground()?,
        objects.infra_env(INFRA_ENV, json!({}), PLACEHOLDER)?,
        objects.hosted_cluster(PLACEHOLDER)?,
    ]
    .concat();
    for (vm, labels) in objects.hosts() {
        all.extend(render(manifests::VIRTUAL_MACHINE, &vm.values(config, names, &objects.shape(None)))?);
        all.extend(render(manifests::BMC, &json!({"namespace": vm.namespace, "name": vm.name, "username": account.username, "password": account.password}))?);
        all.extend(objects.bare_metal_host(&vm, &labels, "/redfish/v1/Systems/1", &account)?);
    }
    all.extend(objects.node_pool("example", config.hosts.0.len(), json!({}), json!({RUN_LABEL: names.id}))?);
    Ok(all)
}

/// The public key that lets a person into a discovery host: the configured one, or else one of the user's own.
pub(crate) fn ssh_key(config: &Config) -> Result<Option<String>, String> {
    let own = || {
        ["id_ed25519.pub", "id_rsa.pub"]
            .iter()
            .filter_map(|name| Some(std::env::home_dir()?.join(".ssh").join(name)))
            .find(|path| path.is_file())
    };
    let Some(path) = config.ssh_key.clone().or_else(own) else { return Ok(None) };
    match read_text(&path, 1 << 20)?.trim() {
        key if ["ssh-", "ecdsa-", "sk-"].iter().any(|kind| key.starts_with(kind)) => Ok(Some(key.to_owned())),
        _ => Err(format!("{} is not an SSH public key: set `sshKey` to a .pub file", path.display())),
    }
}
