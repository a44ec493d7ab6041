//! What a model is given in place of a container.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Pod;
use bootproof_harness::image::ImageReference;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Log;
use crate::runtime::Lab;
use crate::runtime::serve::Server;

/// One run of a pod. It dereferences to the lab.
#[derive(Clone)]
pub(crate) struct Task {
    lab: Arc<Lab>,
    pub(crate) pod: Arc<Pod>,
    logs: Arc<HashMap<String, Log>>,
    pub(crate) ready: Arc<Notify>,
    pub(crate) termination_message: Arc<Mutex<Option<String>>>,
    /// Cancelled when the pod is deleted. Only a program that shuts itself down needs to watch it.
    pub(crate) stop: CancellationToken,
}

impl std::ops::Deref for Task {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Task {
    pub(crate) fn of_pod(lab: &Arc<Lab>, pod: Pod) -> Self {
        let containers =
            pod.spec.iter().flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
        let logs = containers.map(|container| (container.name.clone(), Log::default())).collect();
        Self {
            lab: lab.clone(),
            pod: Arc::new(pod),
            logs: Arc::new(logs),
            ready: Arc::default(),
            termination_message: Arc::default(),
            stop: CancellationToken::new(),
        }
    }

    /// A task for the Node's own controllers, which have no pod and log to the lab's log.
    pub(crate) fn of_lab(lab: &Arc<Lab>) -> Self {
        Self::of_pod(lab, Pod::default())
    }

    pub(crate) fn namespace(&self) -> &str {
        self.pod.namespace()
    }

    pub(crate) fn container(&self) -> Option<&k8s_openapi::api::core::v1::Container> {
        self.pod.spec.as_ref()?.containers.first()
    }

    pub(crate) fn image(&self) -> &str {
        self.container().and_then(|container| container.image.as_deref()).unwrap_or_default()
    }

    /// The tag of the pod's image, which is the release that the model imitates.
    pub(crate) fn version(&self) -> &str {
        ImageReference::split(self.image()).tag.unwrap_or_default()
    }

    /// An environment variable of the pod's first container, or the empty string.
    pub(crate) fn env(&self, name: &str) -> &str {
        let mut variables = self.container().into_iter().flat_map(|container| container.env.iter().flatten());
        variables
            .find(|variable| variable.name == name)
            .and_then(|variable| variable.value.as_deref())
            .unwrap_or_default()
    }

    pub(crate) fn log_of(&self, container: &str) -> Option<&Log> {
        self.logs.get(container)
    }

    pub(crate) fn close_logs(&self) {
        self.logs.values().for_each(Log::close);
    }

    pub(crate) fn log(&self, message: impl Display) {
        let line = format!("{:.3} {message}", jiff::Timestamp::now());
        match self.container().and_then(|container| self.log_of(&container.name)) {
            Some(log) => log.push(line.as_bytes()),
            None => eprintln!("{line}"),
        }
    }

    /// Makes the pod Ready.
    pub(crate) fn set_ready(&self) {
        self.ready.notify_one();
    }

    /// Sets the message that the pod's status gives if the program ends in success.
    pub(crate) fn set_termination_message(&self, message: String) {
        *self.termination_message.lock() = Some(message);
    }

    /// Serves plain HTTP as a port of the pod, which Services and port-forwards then reach.
    pub(crate) async fn listen(&self, port: i32, routes: Router) -> Result<Server> {
        let server = Server::http(self, routes).await?;
        self.network.publish(&self.pod, port, server.address);
        Ok(server)
    }
}
