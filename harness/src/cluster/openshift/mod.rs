//! `--cluster openshift`, through kcli.
//!
//! Results are read back, since kcli exits 0 when an app, a DNS record or a deletion fails.

mod checks;
mod parameters;

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use self::parameters::{Place, address, parameters, subnet};
use super::{Booted, Provider, Settings, read_plan, scratch_folder, unreadable_plan};
use crate::api::Kind;
use crate::api::platform::ClusterOperator;
use crate::client::Kube;
use crate::cluster::{Demand, load_balancer};
use crate::config::{Config, ConfigError, InstallMethod, InstallMethods, Name, Network, StaticPool};
use crate::program::{follow, output};
use crate::types::Finding;

const HOSTED_CLUSTER: &str = "hosted";
/// The longest cluster name. The network's bridge gets the same name, and Linux limits interface names to 15 bytes.
const LONGEST_NAME: usize = 15;
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// The names under `apps` that a cluster checks for itself. kcli cannot give libvirt a wildcard DNS record.
const APPS: [&str; 4] =
    ["console-openshift-console", "oauth-openshift", "canary-openshift-ingress-canary", "downloads-openshift-console"];

/// The provider of OpenShift clusters on libvirt.
pub struct Openshift;

/// What a run stores of its cluster before the boot.
#[derive(Serialize, Deserialize)]
struct Plan {
    /// The name of both the cluster and its libvirt network.
    name: Name,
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
            _ if config.openshift.name.as_ref().is_some_and(|name| name.len() > LONGEST_NAME) => refuse(&format!(
                "`openshift.name` also names a network, so kcli allows {LONGEST_NAME} characters: shorten it"
            )),
            Some(key) => refuse(&format!(
                "`openshift.parameters.{key}` is not allowed: kcli refuses `master`, and the others could replace a \
                 cluster that is not this run's"
            )),
            None => Ok(()),
        }
    }

    fn plan(&self, config: &Config, run_id: &str) -> Value {
        json!(Plan { name: config.openshift.name.clone().unwrap_or_else(|| Name::known(run_id)) })
    }

    fn examine<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            match read_plan::<Plan>(plan) {
                Ok(plan) => checks::prerequisites(config, &parameters(config, &plan.name)).await,
                Err(cause) => vec![unreadable_plan(cause)],
            }
        })
    }

    fn examine_capacity<'a>(
        &'a self,
        config: &'a Config,
        _: &'a Value,
        demand: &'a Demand,
    ) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let mut findings = checks::capacity(&parameters(config, ""), demand).await;
            findings.extend(load_balancer::configured(config, demand));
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
            routes: InstallMethods::all(InstallMethod::Openshift),
            network: Network {
                bridge: Some("br-ex".into()),
                static_pool: Some(pool),
                // Only the CoreDNS on kcli's nodes knows the cluster's Routes. It asks libvirt for all other names.
                resolver: Some(at(Place::Api)),
                ..Network::default()
            },
            load_balancer_addresses: vec![format!("{}-{}", at(Place::HostedApi), at(Place::LastLoadBalancer))],
            hosted_cluster: Some((Name::known(HOSTED_CLUSTER), at(Place::HostedApi), at(Place::FirstHost))),
            ..Settings::default()
        }
    }

    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async move {
            let (name, settings, scratch) = (&*read_plan::<Plan>(plan)?.name, self.settings(config), scratch_folder()?);
            create_network(config, name, scratch.path()).await?;
            create_records(&settings.complete(config), name).await?;

            let file = scratch.path().join("parameters.yml");
            std::fs::write(&file, format!("{:#}\n", parameters(config, name))).map_err(|cause| cause.to_string())?;
            follow(kcli(&["create", "cluster", "openshift", "--paramfile"]).arg(&file).arg(name).current_dir(&scratch))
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
            let name = &*read_plan::<Plan>(plan)?.name;
            // Deleting the network also deletes its DNS records.
            for what in ["cluster", "network"] {
                if exists(what, name).await? {
                    follow(&mut kcli(&["delete", what, "--yes", name])).await?;
                    if exists(what, name).await? {
                        return Err(format!("kcli still lists the {what} {name:?} after deleting it"));
                    }
                }
            }
            Ok(())
        })
    }
}

fn kcli(arguments: &[&str]) -> Command {
    let mut command = Command::new("kcli");
    // Python would hold back what it prints to a pipe.
    command.args(arguments).env("PYTHONUNBUFFERED", "1");
    command
}

/// kcli's clusters or networks, by name.
async fn list(what: &str) -> Result<Value, String> {
    let listed = output(&mut kcli(&["list", what, "-o", "json"])).await?;
    // Lines of log can come before the JSON.
    serde_json::from_str(&listed[listed.find('{').unwrap_or(0)..])
        .map_err(|cause| format!("`kcli list {what}` did not print JSON: {cause}"))
}

async fn exists(what: &str, name: &str) -> Result<bool, String> {
    Ok(list(what).await?.get(name).is_some())
}

fn kubeconfig_path(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".kcli/clusters").join(name).join("auth/kubeconfig")
}

/// Creates the libvirt network. kcli runs in the folder `empty`, since it reads any parameter file in its folder.
async fn create_network(config: &Config, name: &str, empty: &Path) -> Result<(), String> {
    let domain = &config.hosted_cluster.base_domain;
    let mut command = kcli(&["create", "network", "-c", &subnet(config), "--domain", domain]);
    // libvirt would otherwise lease the fixed addresses too.
    for (key, place) in [("dhcp_start", Place::FirstLease), ("dhcp_end", Place::LastLease)] {
        command.args(["-P", &format!("{key}={}", address(config, place))]);
    }
    follow(command.arg(name).current_dir(empty)).await?;
    match exists("network", name).await? {
        true => Ok(()),
        false => Err(format!("kcli succeeded and made no network {name}: its output says why")),
    }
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
        follow(command.args(names.flat_map(|alias| ["-a".to_owned(), alias])).args(first)).await?;
    }
    Ok(())
}

/// Waits until every ClusterOperator has settled. Only the caller's budget for the boot limits the wait.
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
