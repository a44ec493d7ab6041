//! A loopback port that leads to a pod, through the API server.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{ApiError, Kube};
use crate::api::Kind;
use crate::api::builtin::{Pod, pod_is_ready};

/// A port-forward that lasts until it is dropped.
pub struct Tunnel {
    address: SocketAddr,
    _listener: AbortOnDropHandle<()>,
}

impl Tunnel {
    /// Forwards to the port named `port` of a Ready pod that has `labels`.
    ///
    /// Each connection finds the pod anew, so the tunnel outlives a replaced pod and a broken forward.
    pub async fn open(kube: &Kube, namespace: &str, labels: &str, port: &str) -> Result<Self, ApiError> {
        let failed = |cause| ApiError::other("listen on loopback", &cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let target =
            Target { kube: kube.clone(), namespace: namespace.into(), labels: labels.into(), port: port.into() };
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((connection, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let target = target.clone();
                connections.spawn(async move {
                    if let Err(error) = target.carry(connection).await {
                        tracing::warn!("port-forward to {} in {}: {error}", target.labels, target.namespace);
                    }
                });
            }
        });
        Ok(Self { address, _listener: AbortOnDropHandle::new(task) })
    }

    /// The loopback end.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[derive(Clone)]
struct Target {
    kube: Kube,
    namespace: String,
    labels: String,
    port: String,
}

impl Target {
    async fn carry(&self, mut connection: TcpStream) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let pods = self.kube.list::<Pod>(&self.namespace, &self.labels).await?;
        let pod = pods.iter().find(|pod| pod_is_ready(pod)).ok_or("no such pod is Ready")?;
        let mut ports =
            pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|container| container.ports.iter().flatten());
        let port =
            ports.find(|port| port.name.as_ref() == Some(&self.port)).ok_or("the pod has no port of that name")?;
        let number = u16::try_from(port.container_port)?;

        let api = kube::Api::<Pod>::namespaced(self.kube.client(), &self.namespace);
        let mut forward = api.portforward(pod.name(), &[number]).await?;
        let mut stream = forward.take_stream(number).ok_or("the forward has no stream")?;
        connection.set_nodelay(true)?;
        // Either end may hang up first, which the HTTP client above reports better.
        let _ = tokio::io::copy_bidirectional(&mut connection, &mut stream).await;
        forward.abort();
        Ok(())
    }
}
