//! The order in which the parts of a lab start.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use bootproof_harness::api::builtin::ConfigMap;
use bootproof_harness::client::Kube;
use bootproof_harness::cluster::Settings;

use super::{crds, platform};
use crate::infra::cached_client::CachedClient;
use crate::infra::control_plane::{ApiServer, Authority, MANAGEMENT, Process, start_controller_manager, start_etcd};
use crate::infra::guest_network::GuestNetwork;
use crate::infra::network::Network;
use crate::node;
use crate::options::Options;
use crate::options::modelled::ModelledComponents;
use crate::runtime::Lab;

/// A lab that is up. Dropping it ends the control plane.
pub(crate) struct Running {
    pub(crate) kubeconfig: String,
    pub(crate) settings: Settings,
    processes: Vec<Process>,
}

pub(crate) async fn boot(options: Options) -> Result<Running> {
    let (authority, backend_authority) = (Authority::new("bootproof-lab")?, Authority::new("bootproof-lab-backends")?);
    let etcd_process = start_etcd(&options).await?;
    let (server, kubeconfig) = match &options.host {
        Some(host) => (None, host.kubeconfig.clone()),
        None => {
            let server = ApiServer::start(&options, MANAGEMENT, &[], &authority, &backend_authority).await?;
            let kubeconfig = server.kubeconfig.clone();
            (Some(server), kubeconfig)
        }
    };
    let kube = Kube::from_kubeconfig(&kubeconfig).await?;
    let lab = Arc::new(Lab {
        address: options.host.as_ref().map_or(Ipv4Addr::LOCALHOST.into(), |host| host.address),
        apiserver_roots: if server.is_some() { backend_authority.pem() } else { published_roots(&kube).await? },
        api_port: server.as_ref().map(|server| server.address.port()),
        kube: CachedClient::new(kube),
        kubeconfig: kubeconfig.clone(),
        options,
        authority,
        backend_authority,
        network: Network::default(),
        guest_network: GuestNetwork::default(),
        shared: Default::default(),
        hosted_clients: Default::default(),
    });
    // Install the CRDs first: the garbage collector takes half a minute to notice a kind that is added after it
    // starts.
    crds::install(&lab).await?;
    let control_plane = async {
        let Some(mut server) = server else { return Ok(vec![etcd_process]) };
        // Wait for the API server first: the controller manager retries only once a second.
        server.until_ready(&[]).await?;
        Ok(vec![etcd_process, start_controller_manager(&lab.options, &server.folder)?, server.process])
    };
    let platform = async {
        match lab.options.modelled {
            ModelledComponents::None => Ok(Settings::default()),
            _ => tokio::try_join!(platform::install(&lab), node::start(&lab)).map(|(settings, ())| settings),
        }
    };
    let (processes, settings) = tokio::try_join!(control_plane, platform)?;
    Ok(Running { kubeconfig, settings, processes })
}

/// The client CAs that a cluster publishes for its extension API servers.
async fn published_roots(kube: &Kube) -> Result<String> {
    let published =
        kube.get::<ConfigMap>("kube-system", "extension-apiserver-authentication").await?.and_then(|map| map.data);
    let published = published.context("the cluster does not publish its client authorities")?;
    Ok(published.into_iter().filter(|(key, _)| key.ends_with("client-ca-file")).map(|(_, pem)| pem + "\n").collect())
}

impl Running {
    /// Keeps the control plane running. It never returns: the lab's data may still explain a crash.
    pub(crate) async fn supervise(self) {
        let keep = async |process: Process| process.keep_running().await.inspect_err(|error| eprintln!("{error:#}"));
        futures::future::join_all(self.processes.into_iter().map(keep)).await;
        std::future::pending().await
    }
}
