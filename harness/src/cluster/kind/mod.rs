//! `--cluster kind`. Results are read back, since kind exits 0 when `--wait` times out and when it deletes nothing.

mod engine;
mod hosts_network;
mod limits;
mod names;

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use self::hosts_network::GATEWAY;
use super::{Booted, Provider, Settings, read_plan, scratch_folder, unreadable_plan};
use crate::api::Kind as _;
use crate::api::builtin::{Node, node_is_ready};
use crate::client::Kube;
use crate::cluster::{Demand, machine};
use crate::config::{Config, ConfigError, Engine, InstallMethod, InstallMethods, Name};
use crate::program::{follow, output};
use crate::types::Finding;

const NODES_READY_WITHIN: Duration = Duration::from_mins(5);

/// The provider of kind clusters.
pub struct Kind;

/// What a run stores of its cluster before the boot.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    name: Name,
    engine: Engine,
    #[serde(default)]
    hosts_network: bool,
}

impl Provider for Kind {
    fn check_config(&self, config: &Config, _: bool) -> Result<(), ConfigError> {
        if config.kind.hosts_network { hosts_network::check_config(config) } else { Ok(()) }
    }

    fn check_running(&self, config: &Config, plan: &Value) -> Result<(), ConfigError> {
        if config.kind.hosts_network && !read_plan::<Plan>(plan).map_err(ConfigError)?.hosts_network {
            let remedy = "drop it, or remove the cluster with `bootproof down` and boot another";
            return Err(ConfigError(format!("this cluster was booted without `kind.hostsNetwork`: {remedy}")));
        }
        Ok(())
    }

    fn plan(&self, config: &Config, run_id: &str) -> Value {
        let found = if which::which("docker").is_err() && which::which("podman").is_ok() {
            Engine::Podman
        } else {
            Engine::Docker
        };
        json!(Plan {
            name: config.kind.name.clone().unwrap_or_else(|| Name::known(run_id)),
            engine: config.kind.engine.unwrap_or(found),
            hosts_network: config.kind.hosts_network,
        })
    }

    fn examine<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let plan = &match read_plan::<Plan>(plan) {
                Ok(plan) => plan,
                Err(cause) => return vec![unreadable_plan(cause)],
            };
            let engine = &plan.engine.to_string();
            let mut findings = vec![
                machine::program("kind", "see kind.sigs.k8s.io"),
                machine::program(engine, "install Docker or Podman"),
            ];
            if findings.iter().all(Finding::is_ok) {
                findings.push(match exists(plan).await {
                    Ok(false) => Finding::ok("cluster name", "it is free"),
                    Ok(true) => Finding::error(
                        "cluster name",
                        format!("kind has a cluster {:?} that this run did not create", &*plan.name),
                        "choose another `kind.name`, or use it with `--cluster existing`",
                    ),
                    Err(cause) => Finding::error(engine, cause, "start it, and check that this user may use it"),
                });
                findings.push(super::kind_pins::examine_version().await);
            }
            // Elsewhere the engine runs in a VM, whose kernel cannot be examined from here.
            if cfg!(target_os = "linux") {
                findings.push(machine::inotify());
                findings.extend(config.models.is_empty().then(machine::kvm));
            }
            findings
        })
    }

    fn examine_capacity<'a>(
        &'a self,
        config: &'a Config,
        plan: &'a Value,
        demand: &'a Demand,
    ) -> BoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let engine = &match read_plan::<Plan>(plan) {
                Ok(plan) => plan.engine.to_string(),
                Err(cause) => return vec![unreadable_plan(cause)],
            };
            [engine::examine(engine, config, demand).await, limits::examine(engine, config, demand)].concat()
        })
    }

    fn settings(&self, config: &Config) -> Settings {
        // Until the cluster has booted, the hosts' gateway stands for the addresses of the node and of its resolver.
        from_manifests(config.kind.hosts_network.then(|| hosts_network::settings(config, GATEWAY, GATEWAY)))
    }

    fn images(&self, config: &Config) -> Vec<String> {
        Vec::from_iter(super::kind_pins::node_image(config))
    }

    fn boot<'a>(&'a self, config: &'a Config, plan: &'a Value) -> BoxFuture<'a, Result<Booted, String>> {
        Box::pin(async move {
            let (plan, scratch) = (&read_plan::<Plan>(plan)?, scratch_folder()?);
            let (built_in, kubeconfig) = (scratch.path().join("cluster.yaml"), scratch.path().join("kubeconfig"));
            std::fs::write(&built_in, bootproof_fixtures::KIND_CLUSTER).map_err(|cause| cause.to_string())?;
            // Without --kubeconfig kind edits the user's own, and without --retain a failed node takes its logs with it.
            let mut create = kind(plan);
            create.args(["create", "cluster", "--retain", "--name", &plan.name]).arg("--kubeconfig").arg(&kubeconfig);
            create.arg("--config").arg(config.kind.config.as_ref().unwrap_or(&built_in));
            create.args(super::kind_pins::node_image(config).iter().flat_map(|image| ["--image", image]));
            for variable in ["KIND_EXPERIMENTAL_DOCKER_NETWORK", "KIND_EXPERIMENTAL_PODMAN_NETWORK"] {
                create.envs(config.kind.network.iter().map(|network| (variable, network)));
            }
            follow(&mut create).await?;
            let kubeconfig =
                std::fs::read_to_string(&kubeconfig).map_err(|_| "kind succeeded and wrote no kubeconfig")?;
            let kube = Kube::from_kubeconfig(&kubeconfig).await.map_err(|error| error.to_string())?;
            await_nodes(&kube).await?;
            let network = match config.kind.hosts_network {
                true => Some(hosts_network::build(config, &plan.engine.to_string(), &kube).await?),
                false => None,
            };
            Ok(Booted { kubeconfig, settings: from_manifests(network), gateway: gateway(plan).await })
        })
    }

    fn save_logs<'a>(&'a self, plan: &'a Value, folder: &'a Path) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let plan = &read_plan::<Plan>(plan)?;
            output(kind(plan).args(["export", "logs", "--name", &plan.name]).arg(folder.join("kind"))).await.map(drop)
        })
    }

    fn delete<'a>(&'a self, plan: &'a Value) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let (plan, scratch) = (&read_plan::<Plan>(plan)?, scratch_folder()?);
            let name = &*plan.name;
            output(
                kind(plan)
                    .args(["delete", "cluster", "--name", name])
                    .arg("--kubeconfig")
                    .arg(scratch.path().join("kubeconfig")),
            )
            .await?;
            if exists(plan).await? {
                Err(format!("kind still lists the cluster {name} after deleting it"))
            } else {
                Ok(())
            }
        })
    }
}

/// The settings of the hosts' network, if there is one, on a cluster that has no OLM.
fn from_manifests(network: Option<Settings>) -> Settings {
    Settings { routes: InstallMethods::all(InstallMethod::Manifests), ..network.unwrap_or_default() }
}

fn kind(plan: &Plan) -> Command {
    let mut command = Command::new("kind");
    command.env("KIND_EXPERIMENTAL_PROVIDER", plan.engine.to_string());
    command
}

async fn exists(plan: &Plan) -> Result<bool, String> {
    Ok(output(kind(plan).args(["get", "clusters"])).await?.lines().any(|line| line.trim() == &*plan.name))
}

async fn await_nodes(kube: &Kube) -> Result<(), String> {
    let deadline = tokio::time::Instant::now() + NODES_READY_WITHIN;
    loop {
        let nodes = kube.list::<Node>("", "").await.map_err(|error| error.to_string())?;
        let waiting: Vec<_> = nodes.iter().filter(|node| !node_is_ready(node)).map(|node| node.name()).collect();
        if !nodes.is_empty() && waiting.is_empty() {
            return Ok(());
        }
        if tokio::time::Instant::now() > deadline {
            return Err(format!("kind succeeded, but these nodes never became Ready: {}", waiting.join(", ")));
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// The gateway of the nodes' container network, which is this machine.
async fn gateway(plan: &Plan) -> Option<IpAddr> {
    let (engine, node) = (&plan.engine.to_string(), format!("{}-control-plane", plan.name));
    let inspect = async |arguments: &[&str]| {
        serde_json::from_str::<Value>(&output(Command::new(engine).args(arguments)).await.ok()?).ok()
    };
    let container = inspect(&["container", "inspect", &node]).await?;
    let network =
        inspect(&["network", "inspect", container[0]["NetworkSettings"]["Networks"].as_object()?.keys().next()?])
            .await?;
    let subnets = network[0]["IPAM"]["Config"].as_array().or(network[0]["subnets"].as_array())?;
    subnets
        .iter()
        .filter_map(|subnet| subnet["Gateway"].as_str().or(subnet["gateway"].as_str())?.parse().ok())
        .find(IpAddr::is_ipv4)
}
