//! `--cluster openshift`, through kcli. kcli exits 0 when an app, a DNS record or a deletion fails, so results are read back.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Booted, Provider, Settings, scratch_folder, text};
use crate::api::Kind;
use crate::api::platform::ClusterOperator;
use crate::client::Kube;
use crate::config::{Config, ConfigError, Name, Network, Route, Routes, StaticPool};
use crate::doctor::{Finding, machine};
use crate::program::output;

const HOSTED_CLUSTER: &str = "hosted";
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// libvirt takes no wildcard through kcli, so these are the names under `apps` that a cluster checks for itself.
const APPS: [&str; 4] =
    ["console-openshift-console", "oauth-openshift", "canary-openshift-ingress-canary", "downloads-openshift-console"];

/// The provider of OpenShift clusters on libvirt.
pub struct Openshift;

/// The last number of each address in the subnet.
#[derive(Clone, Copy)]
enum Place {
    Gateway = 1,
    Api = 10,
    Ingress = 11,
    HostedApi = 150,
    FirstHost = 200,
    LastHost = 250,
}

fn address(config: &Config, place: Place) -> Ipv4Addr {
    Ipv4Addr::from_bits(config.openshift.subnet.to_bits() & !0xff | place as u32)
}

impl Provider for Openshift {
    fn check_config(&self, config: &Config, is_running: bool) -> Result<(), ConfigError> {
        let refuse = |message: &str| Err(ConfigError(message.into()));
        match config
            .openshift
            .parameters
            .keys()
            .find(|key| key.contains("master") || ["force", "cluster", "plan"].contains(&key.as_str()))
        {
            _ if is_running => Ok(()),
            _ if config.pull_secret.is_none() => refuse(
                "`--cluster openshift` needs a pull secret: set `pullSecret` to the file from console.redhat.com",
            ),
            Some(key) => refuse(&format!(
                "`openshift.parameters.{key}` is not allowed: kcli refuses `master`, and the others could replace a cluster that is not this run's"
            )),
            None => Ok(()),
        }
    }

    fn plan(&self, config: &Config, run_id: &str) -> Value {
        json!({"name": config.openshift.name.as_deref().unwrap_or(run_id)})
    }

    fn examine<'a>(&'a self, _: &'a Config, plan: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let mut findings = vec![machine::program("kcli", "see kcli.readthedocs.io"), machine::kvm()];
            for what in ["cluster", "network"].into_iter().filter(|_| which::which("kcli").is_ok()) {
                let subject = format!("{what} name");
                findings.push(match exists(what, plan).await {
                    Ok(false) => Finding::ok(&subject, "it is free"),
                    Ok(true) => Finding::error(
                        &subject,
                        format!("kcli has a {what} {} that this run did not create", plan["name"]),
                        "choose another `openshift.name`, or use it with `--cluster existing`",
                    ),
                    Err(cause) => Finding::error("kcli", cause, "check that it reaches its hypervisor"),
                });
            }
            findings
        })
    }

    fn settings(&self, config: &Config) -> Settings {
        let at = |place| address(config, place);
        let pool = StaticPool {
            first: at(Place::FirstHost),
            last: at(Place::LastHost),
            prefix_length: 24,
            gateway: at(Place::Gateway),
        };
        Settings {
            routes: Routes::all(Route::Openshift),
            network: Network {
                attachment: None,
                bridge: Some("br-ex".into()),
                static_pool: Some(pool),
                resolver: Some(at(Place::Gateway)),
            },
            hosted_cluster: Some((Name::known(HOSTED_CLUSTER), at(Place::HostedApi), at(Place::FirstHost))),
            ..Settings::default()
        }
    }

    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async move {
            let (name, settings, scratch) = (text(plan, "name")?, self.settings(config), scratch_folder()?);
            let (domain, subnet) = (
                &config.hosted_cluster.base_domain,
                format!("{}/24", Ipv4Addr::from_bits(config.openshift.subnet.to_bits() & !0xff)),
            );
            output(kcli(&["create", "network", "-c", &subnet, "--domain", domain, name]).current_dir(&scratch)).await?;
            create_records(&settings.complete(config), name).await?;

            let file = scratch.path().join("parameters.yml");
            std::fs::write(&file, format!("{:#}\n", parameters(config, name))).map_err(|cause| cause.to_string())?;
            output(kcli(&["create", "cluster", "openshift", "--paramfile"]).arg(&file).arg(name).current_dir(&scratch))
                .await?;
            let path = kubeconfig_path(name);
            let kubeconfig = std::fs::read_to_string(&path)
                .map_err(|_| format!("kcli succeeded and wrote no {}", path.display()))?;
            await_cluster_operators(&Kube::from_kubeconfig(&kubeconfig).await.map_err(|error| error.to_string())?)
                .await;
            Ok(Booted { kubeconfig, settings, gateway: None })
        })
    }

    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            // The DNS records go with the network.
            for what in ["cluster", "network"] {
                if exists(what, plan).await? {
                    output(&mut kcli(&["delete", what, "--yes", text(plan, "name")?])).await?;
                    if exists(what, plan).await? {
                        return Err(format!("kcli still lists the {what} {} after deleting it", plan["name"]));
                    }
                }
            }
            Ok(())
        })
    }
}

fn kcli(arguments: &[&str]) -> Command {
    let mut command = Command::new("kcli");
    command.args(arguments);
    command
}

async fn exists(what: &str, plan: &Value) -> Result<bool, String> {
    let listed = output(&mut kcli(&["list", what, "-o", "json"])).await?;
    // Lines of log can come before the JSON.
    let listed: Value = serde_json::from_str(&listed[listed.find('{').unwrap_or(0)..])
        .map_err(|cause| format!("`kcli list {what}` did not print JSON: {cause}"))?;
    Ok(listed.get(text(plan, "name")?).is_some())
}

fn kubeconfig_path(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".kcli/clusters").join(name).join("auth/kubeconfig")
}

fn parameters(config: &Config, name: &str) -> Value {
    let (cluster, hosted_api) = (&config.openshift, address(config, Place::HostedApi));
    let mut parameters = json!({
        "cluster": name,
        "domain": config.hosted_cluster.base_domain,
        "version": cluster.stream,
        "tag": cluster.release,
        "pull_secret": config.pull_secret,
        "network": name,
        "api_ip": address(config, Place::Api),
        "ingress_ip": address(config, Place::Ingress),
        "ctlplanes": cluster.control_planes,
        "workers": cluster.workers,
        "numcpus": cluster.cores,
        "memory": cluster.memory.bytes() >> 20,
        "disk_size": cluster.disk.bytes() >> 30,
        "extra_disks": [cluster.data_disk.bytes() >> 30],
        "metal3": true,
        "apps": ["lvms-operator", "metallb-operator"],
        // One address, so that the hosted API server gets the one that its records name.
        "metallb_ranges": [format!("{hosted_api}-{hosted_api}")],
    });
    if let Some(key) = &config.ssh_key {
        parameters["pub_key"] = json!(key);
    }
    cluster.parameters.iter().for_each(|(key, value)| parameters[key] = value.clone());
    parameters
}

async fn create_records(config: &Config, network: &str) -> Result<(), String> {
    let hosted = &config.hosted_cluster;
    let (Some(cluster), Some(api), Some(ingress)) = (&hosted.name, hosted.api_address, hosted.ingress_address) else {
        return Ok(());
    };
    let apps = APPS.map(|app| format!("{app}.apps"));
    for (address, names) in [(api, &["api".to_owned(), "api-int".to_owned()][..]), (ingress, &apps)] {
        let mut command =
            kcli(&["create", "dns", "-n", network, "-d", &hosted.base_domain, "-i", &address.to_string()]);
        let mut names = names.iter().map(|name| format!("{name}.{cluster}"));
        let first = names.next();
        output(command.args(names.flat_map(|alias| ["-a".to_owned(), alias])).args(first)).await?;
    }
    Ok(())
}

/// Waits for as long as the budget of the boot allows.
async fn await_cluster_operators(kube: &Kube) {
    let mut reported = String::new();
    loop {
        let waiting = match kube.list::<ClusterOperator>("", "").await {
            Ok(operators) if operators.is_empty() => "there are none".to_owned(),
            Ok(operators) => {
                operators.iter().filter(|operator| !is_settled(operator)).map(Kind::name).collect::<Vec<_>>().join(", ")
            }
            Err(error) => error.to_string(),
        };
        if waiting.is_empty() {
            return;
        }
        if waiting != reported {
            tracing::warn!("waiting for the ClusterOperators: {waiting}");
        }
        reported = waiting;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn is_settled(operator: &ClusterOperator) -> bool {
    let conditions = &operator.status.conditions;
    conditions.is_true("Available") && !conditions.is_true("Progressing") && !conditions.is_true("Degraded")
}
