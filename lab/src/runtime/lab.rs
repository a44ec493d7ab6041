//! What the parts of a running lab share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Secret, secret_text};
use bootproof_harness::client::Kube;
use parking_lot::Mutex;

use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::infra::control_plane::{Authority, MANAGEMENT};
use crate::infra::guest_network::GuestNetwork;
use crate::infra::network::Network;
use crate::options::Options;
use crate::options::obstacle::Obstacle;
use crate::options::real::RealComponent;

/// The lab, as a model sees it.
pub(crate) struct Lab {
    pub(crate) options: Options,
    /// The address on which the lab's own servers listen, as it appears in certificates, the Node and URLs.
    pub(crate) address: IpAddr,
    pub(crate) kube: CachedClient,
    pub(crate) kubeconfig: String,
    /// The port of the management cluster's API server, if that is the lab's own.
    pub(crate) api_port: Option<u16>,
    /// The CA that signs the certificates of the lab's servers. The API server trusts it.
    pub(crate) authority: Authority,
    /// The CA that signs the API server's client certificate for the kubelet and the aggregated API, so that no user
    /// can impersonate the API server.
    pub(crate) backend_authority: Authority,
    /// The CA bundle, in PEM, for the client certificates with which the API server calls the kubelet and the
    /// aggregated API.
    pub(crate) apiserver_roots: String,

    pub(crate) network: Network,
    pub(crate) guest_network: GuestNetwork,
    /// What models keep beyond the life of their pods, by type. See [`Lab::shared`].
    pub(crate) shared: Mutex<http::Extensions>,
    pub(crate) hosted_clients: Mutex<HashMap<String, Arc<CachedClient>>>,
}

impl Lab {
    /// Whether `--real` names this component.
    pub(crate) fn is_real(&self, component: Component) -> bool {
        self.options.real.contains_key(component.as_str())
    }

    /// A component that `--real` names.
    pub(crate) fn real(&self, component: Component) -> Result<&RealComponent> {
        self.options.real.get(component.as_str()).with_context(|| format!("a model plays {component}"))
    }

    /// The lab's one `T`, which is made on first use.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.lock().get_or_insert_default::<Arc<T>>().clone()
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.options.faults.contains(&fault)
    }

    pub(crate) fn has_obstacle(&self, obstacle: Obstacle) -> bool {
        self.options.obstacles.contains(&obstacle)
    }

    pub(crate) fn api_port(&self) -> Result<u16> {
        self.api_port.context("the management cluster is not the lab's own")
    }

    /// A kubeconfig of the management cluster for an administrator with that user name.
    pub(crate) fn kubeconfig_as(&self, user: &str) -> Result<String> {
        let identity = self.authority.issue(user, Some("system:masters"), &[])?;
        Ok(crate::infra::control_plane::kubeconfig(MANAGEMENT, self.api_port()?, &self.authority, &identity))
    }

    /// Stops watching a hosted cluster that has gone.
    pub(crate) fn forget_hosted(&self, kubeconfig: &str) {
        self.hosted_clients.lock().remove(kubeconfig);
    }

    /// A client of the hosted cluster whose kubeconfig is in that Secret, if the Secret exists.
    pub(crate) async fn hosted(&self, namespace: &str, secret: &str) -> Result<Option<Arc<CachedClient>>> {
        let Some(secret) = self.kube.get::<Secret>(namespace, secret).await?.filter(|secret| !secret.is_deleting())
        else {
            return Ok(None);
        };
        let kubeconfig = secret_text(&secret, "kubeconfig").context("the Secret has no kubeconfig")?;
        if let Some(known) = self.hosted_clients.lock().get(&kubeconfig) {
            return Ok(Some(known.clone()));
        }
        let kube = Arc::new(CachedClient::new(Kube::from_kubeconfig(&kubeconfig).await?));
        self.hosted_clients.lock().insert(kubeconfig, kube.clone());
        Ok(Some(kube))
    }
}
