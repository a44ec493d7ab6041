//! The status that a kubelet gives a pod.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Pod;
use k8s_openapi::api::core::v1::Container;
use serde_json::{Value, json};

use crate::attach::Ended;
use crate::runtime::Task;
use crate::runtime::objects::now;

const RETRY_AFTER: std::time::Duration = std::time::Duration::from_millis(250);

/// The state of a container whose program has ended.
pub(super) fn terminated(task: &Task, outcome: &Result<()>) -> Value {
    let (code, reason) = match outcome {
        Ok(()) => (0, "Completed"),
        Err(error) if error.downcast_ref().is_some_and(|ended: &Ended| ended.is_start_error) => (128, "StartError"),
        Err(_) => (1, "Error"),
    };
    let message = outcome.as_ref().err().map(|error| format!("{error:#}")).or(task.termination_message.lock().take());
    json!({"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": now()}})
}

pub(super) struct Status<'a> {
    pub(super) task: &'a Task,
    pub(super) restarts: u32,
    pub(super) last_end: Option<Value>,
}

impl Status<'_> {
    /// Gives every container of the pod this state.
    pub(super) async fn report(&self, phase: &str, is_ready: bool, state: Value) {
        let (task, Some(spec)) = (self.task, &self.task.pod.spec) else { return };
        let describe = |container: &Container| {
            json!({
                "name": container.name,
                "image": container.image,
                "imageID": "",
                "started": is_ready,
                "ready": is_ready,
                "restartCount": self.restarts,
                "state": state,
                "lastState": self.last_end,
            })
        };
        let states =
            [("PodScheduled", true), ("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)];
        let conditions = states.map(|(name, holds)| {
            json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()})
        });
        let mut status = json!({
            "phase": phase,
            "conditions": conditions,
            "containerStatuses": spec.containers.iter().map(describe).collect::<Vec<_>>(),
            "initContainerStatuses": spec.init_containers.iter().flatten().map(describe).collect::<Vec<_>>(),
        });
        // The lab has no pod network, so only a pod on the host's network has an IP address.
        if spec.host_network == Some(true) {
            status["podIP"] = json!(task.address);
        }
        // A strategic merge keeps the conditions that others write, such as KubeVirt's readiness gate.
        let patch = json!({"metadata": {"uid": task.pod.uid()}, "status": status});
        let path = format!("{}/{}/status", Pod::RESOURCE.path(task.namespace()), task.pod.name());
        let body = Some(("application/strategic-merge-patch+json", &patch));
        while let Err(error) = task.kube.call_once(http::Method::PATCH, &path, body).await {
            match error.code {
                _ if task.stop.is_cancelled() || error.is_not_found() => return,
                None | Some(429 | 500..) => tokio::time::sleep(RETRY_AFTER).await,
                Some(_) => return eprintln!("{error}"),
            }
        }
    }
}
