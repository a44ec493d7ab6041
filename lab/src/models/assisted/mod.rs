//! A model of assisted-service: InfraEnvs and their ISOs, Agents, and the controller that ties them to BareMetalHosts.
//!
//! Follows openshift/assisted-service `063b2579`: `internal/controller/controllers` and `internal/host`. The discovery
//! ISO is the probe, tagged with its InfraEnv. An Agent's inventory is what that guest found, and its install really
//! writes the disk.

mod agent;
mod bmac;
mod conditions;
mod events;
mod infra_env;
mod joining;
mod os_images;
mod preprovisioning;
mod registration;
pub(crate) mod service_config;
mod transition;
mod validations;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{Agent, INFRA_ENV_LABEL, InfraEnv, NmStateConfig};
use bootproof_harness::api::metal3::{BareMetalHost, PreprovisioningImage};
use bootproof_harness::api::platform::ClusterOperator;
use kube::api::DynamicObject;
use parking_lot::Mutex;

use crate::infra::guest_network::Guest;
use crate::runtime::Task;
use crate::runtime::controller::{Model, same_name, same_namespace};
use crate::runtime::serve::Server;
use crate::runtime::webhook::{self, Denial};

/// The hosts, by Agent name. They outlast the pod, as upstream's database does.
#[derive(Default)]
struct Database(Mutex<HashMap<String, HostRecord>>);

struct Service {
    task: Task,
    is_converged: bool,
    images: Server,
    events: events::Events,
    registered: futures::channel::mpsc::UnboundedSender<String>,
}

/// The latest boot of the discovery ISO on a host.
#[derive(Clone)]
struct HostRecord {
    guest: Arc<Guest>,
    /// The static addresses from an NMStateConfig in the ISO, with their prefix lengths.
    addresses: Vec<String>,
    /// Whether the Agent's status records this boot yet.
    is_recorded: bool,
}

pub(crate) async fn run(task: Task) -> Result<()> {
    let has_metal3 = task.kube.get::<ClusterOperator>("", "baremetal").await?.is_some();
    let is_converged = has_metal3 && task.env("ALLOW_CONVERGED_FLOW") != "false" && !task.has(crate::Fault::StuckOnIso);
    task.log(if is_converged { "using the converged flow" } else { "using the live-ISO flow" });
    let (registered, registrations) = futures::channel::mpsc::unbounded();
    let events = events::Events::new();
    let images = infra_env::serve_images(&task, events.routes())?;
    let service = Arc::new(Service { task: task.clone(), is_converged, images, events, registered });

    let infra_envs = Model::new(&task).run(service.clone(), infra_env::reconcile);
    let preprovisioning =
        Model::new(&task).watches::<InfraEnv>(belongs_to).run(service.clone(), preprovisioning::reconcile);
    drop(task.kube.follow(bootproof_harness::api::builtin::ConfigMap::RESOURCE));
    let agents = Model::new(&task)
        .on(registrations, |agent, name: &String| agent.metadata.name.as_ref() == Some(name))
        .on(task.guest_network.changes(), |agent, mac: &String| has_mac(agent, mac))
        .run(service.clone(), agent::reconcile);
    let hosts = Model::<BareMetalHost>::new(&task)
        .watches::<Agent>(|host, agent| {
            same_namespace(host, agent)
                && has_mac(agent, host.data["spec"]["bootMACAddress"].as_str().unwrap_or_default())
        })
        .watches::<InfraEnv>(belongs_to)
        .watches::<PreprovisioningImage>(same_name)
        .run(service.clone(), bmac::reconcile);
    drop(task.kube.follow(NmStateConfig::RESOURCE));
    let _webhook = register_webhook(&task).await?;
    task.set_ready();
    let boots = task.guest_network.each_boot(|guest| registration::register(service.clone(), guest));
    tokio::try_join!(infra_envs, preprovisioning, agents, hosts, boots).map(drop)
}

/// Serves the admission webhook for Agents, which upstream runs as a program of its own.
pub(crate) async fn register_webhook(task: &Task) -> Result<Server> {
    webhook::register(task, "agentvalidators.admission.agentinstall.openshift.io", review).await
}

fn belongs_to(object: &DynamicObject, infra_env: &DynamicObject) -> bool {
    same_namespace(object, infra_env)
        && object.metadata.labels.as_ref().and_then(|labels| labels.get(INFRA_ENV_LABEL))
            == infra_env.metadata.name.as_ref()
}

fn has_mac(agent: &DynamicObject, mac: &str) -> bool {
    agent.data["status"]["inventory"]["interfaces"][0]["macAddress"]
        .as_str()
        .is_some_and(|own| own.eq_ignore_ascii_case(mac))
}

async fn review(_: Task, agent: Agent, old: Option<Agent>) -> Result<Denial> {
    let is_moved_while_installing = old.is_some_and(|old| {
        old.parsed_state().is_installing() && old.spec.cluster_deployment_name != agent.spec.cluster_deployment_name
    });
    Ok(is_moved_while_installing
        .then(|| "Attempted to change Spec.ClusterDeploymentName which is immutable during Agent installation.".into()))
}
