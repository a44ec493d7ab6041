//! A loopback port that leads to a pod, through the API server.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{ApiError, Kube, error_chain};
use crate::api::Kind;
use crate::api::builtin::{Pod, pod_is_ready};

/// How long the end of a port-forward is awaited once the pod has stopped sending.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

/// Why a connection through a tunnel ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    /// The pod's side ended the connection: no pod is Ready, the port is closed, or the pod hung up.
    ByPod,
    /// The port-forward could not be opened, or broke.
    Broken(String),
}

/// How a tunnel's latest connection ended. It is `None` while that connection is open.
pub(crate) type LastEnding = Arc<Mutex<Option<Ending>>>;

/// A port-forward that lasts until it is dropped.
pub struct Tunnel {
    address: SocketAddr,
    last_ending: LastEnding,
    _listener: AbortOnDropHandle<()>,
}

// The released type had these traits. A panic cannot leave `last_ending` half written, since it is only replaced whole.
impl std::panic::UnwindSafe for Tunnel {}
impl std::panic::RefUnwindSafe for Tunnel {}

impl Tunnel {
    /// Forwards to the port named `port` of a Ready pod that has `labels`.
    ///
    /// Each connection finds the pod anew, so the tunnel outlives a replaced pod and a broken forward.
    pub async fn open(kube: &Kube, namespace: &str, labels: &str, port: &str) -> Result<Self, ApiError> {
        let failed = |cause| ApiError::other("listen on loopback", &cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let last_ending = LastEnding::default();
        let target = Target {
            kube: kube.clone(),
            namespace: namespace.into(),
            labels: labels.into(),
            port: port.into(),
            last_ending: last_ending.clone(),
        };
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut connection, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let target = target.clone();
                connections.spawn(async move {
                    let ending = target.carry(&mut connection).await.unwrap_or_else(|error| {
                        let cause = error_chain(&*error);
                        tracing::warn!("port-forward to {} in {}: {cause}", target.labels, target.namespace);
                        Some(Ending::Broken(cause))
                    });
                    // Record the ending before the connection is dropped, since the client asks for it as soon as it
                    // sees the drop.
                    if ending.is_some() {
                        *target.last_ending.lock() = ending;
                    }
                });
            }
        });
        Ok(Self { address, last_ending, _listener: AbortOnDropHandle::new(task) })
    }

    /// The loopback address to connect to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn last_ending(&self) -> LastEnding {
        self.last_ending.clone()
    }
}

#[derive(Clone)]
struct Target {
    kube: Kube,
    namespace: String,
    labels: String,
    port: String,
    last_ending: LastEnding,
}

impl Target {
    /// Carries one connection. Returns `None` if the client hung up first.
    async fn carry(
        &self,
        connection: &mut TcpStream,
    ) -> Result<Option<Ending>, Box<dyn std::error::Error + Send + Sync>> {
        *self.last_ending.lock() = Some(Ending::Broken("the API server has not opened it".into()));
        let pods = self.kube.list::<Pod>(&self.namespace, &self.labels).await?;
        let Some(pod) = pods.iter().find(|pod| pod_is_ready(pod)) else { return Ok(Some(Ending::ByPod)) };
        let mut ports =
            pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|container| container.ports.iter().flatten());
        let port =
            ports.find(|port| port.name.as_ref() == Some(&self.port)).ok_or("the pod has no port of that name")?;
        let number = u16::try_from(port.container_port)?;

        let api = kube::Api::<Pod>::namespaced(self.kube.client(), &self.namespace);
        let mut forward = api.portforward(pod.name(), &[number]).await?;
        let stream = forward.take_stream(number).ok_or("the forward has no stream")?;
        let refusal = forward.take_error(number).ok_or("the forward has no error stream")?;
        *self.last_ending.lock() = None;
        connection.set_nodelay(true)?;
        let ((mut from_client, mut to_client), (mut from_pod, mut to_pod)) =
            (connection.split(), tokio::io::split(stream));
        let has_client_left = tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_pod) => true,
            copied = tokio::io::copy(&mut from_pod, &mut to_client) => copied.is_err(),
        };
        if has_client_left {
            forward.abort();
            return Ok(None);
        }
        let _ = to_pod.shutdown().await;
        // The kubelet says on the error stream that the pod's port is closed.
        if refusal.now_or_never().flatten().is_none() {
            tokio::time::timeout(CLOSE_LIMIT, forward.join()).await??;
        }
        Ok(Some(Ending::ByPod))
    }
}
