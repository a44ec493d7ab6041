//! Runs the Node's pods, and reports their status as a kubelet does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Pod, pod_phase};
use futures::{FutureExt, StreamExt};
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde_json::json;

use super::pod_status::{Status, terminated};
use super::scheduler;
use crate::attach::Ended;
use crate::runtime::objects::now;
use crate::runtime::{Lab, Program, Task};
use crate::stand_ins::dispatch::run_model;

/// The first and the longest restart back-off. A real kubelet waits 10 s and doubles that up to 5 minutes.
const RESTART_PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// The pods that the Node has taken on, by UID.
pub(super) struct Pods {
    lab: Arc<Lab>,
    tasks: Mutex<HashMap<String, Task>>,
}

impl Pods {
    pub(super) fn new(lab: &Arc<Lab>) -> Self {
        Self { lab: lab.clone(), tasks: Mutex::default() }
    }

    pub(super) fn find(&self, namespace: &str, name: &str) -> Option<Task> {
        self.tasks.lock().values().find(|task| task.namespace() == namespace && task.pod.name() == name).cloned()
    }

    pub(super) async fn run(self: Arc<Self>) {
        let mut events = watcher(kube::Api::<Pod>::all(self.lab.kube.client()), watcher::Config::default()).boxed();
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(pod)) => self.take(pod),
                Ok(watcher::Event::Delete(pod)) => self.forget(|uid| uid == pod.uid()),
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(pod)) => {
                    listed.insert(pod.uid().to_owned());
                    self.take(pod);
                }
                Ok(watcher::Event::InitDone) => self.forget(|uid| !listed.contains(uid)),
                Err(_) => tokio::time::sleep(RESTART_PAUSES.0).await,
            }
        }
    }

    fn take(&self, pod: Pod) {
        match pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) {
            Some(node) if crate::runtime::node_names(&self.lab).contains(&node) => {}
            None if self.lab.options.host.is_none() => {}
            _ => return,
        }
        let is_deleting = pod.is_deleting();
        let mut tasks = self.tasks.lock();
        let task = tasks.entry(pod.uid().to_owned()).or_insert_with(|| {
            let task = Task::of_pod(&self.lab, pod);
            tokio::spawn(live(task.clone()));
            task
        });
        if is_deleting {
            task.stop.cancel();
        }
    }

    fn forget(&self, is_gone: impl Fn(&str) -> bool) {
        self.tasks.lock().extract_if(|uid, _| is_gone(uid)).for_each(|(_, task)| task.stop.cancel());
    }
}

/// Runs a pod, from its first status to its deletion.
async fn live(task: Task) {
    let mut status = Status { task: &task, restarts: 0, last_end: None };
    let has_ended = matches!(pod_phase(&task.pod), "Succeeded" | "Failed");
    if !has_ended {
        task.stop.run_until_cancelled(scheduler::schedule(&task)).await;
    }
    match Program::of(&task.pod) {
        _ if task.stop.is_cancelled() || has_ended => {}
        Some(program) => run_with_restarts(&task, program, &mut status).await,
        None => {
            let message = format!("the lab runs no containers, and has no model of {}", task.image());
            status.report("Pending", false, json!({"waiting": {"reason": "ErrImagePull", "message": message}})).await;
        }
    }
    task.close_logs();
    task.stop.cancelled().await;
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": task.pod.uid()}});
    let _ = task.kube.delete_with(Pod::RESOURCE, task.namespace(), task.pod.name(), options).await;
}

async fn run_with_restarts(task: &Task, program: Program, status: &mut Status<'_>) {
    let policy = task.pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref()).unwrap_or("Always");
    let mut pause = RESTART_PAUSES.0;
    loop {
        let outcome = run_once(task, program, status).await;
        task.network.withdraw(&task.pod);
        let ended = terminated(task, &outcome);
        if let Err(error) = &outcome {
            task.log(format_args!("error: {error:#}"));
        }
        if task.stop.is_cancelled() || policy == "Never" || (policy == "OnFailure" && outcome.is_ok()) {
            return status.report(if outcome.is_ok() { "Succeeded" } else { "Failed" }, false, ended).await;
        }
        // A kubelet reports `terminated` first and the back-off later. CDI reads an importer's error only from
        // `terminated`.
        let state =
            if policy == "OnFailure" { ended.clone() } else { json!({"waiting": {"reason": "CrashLoopBackOff"}}) };
        status.last_end = Some(ended);
        status.report("Running", false, state).await;
        // A restart could hide the crash of the very program that is under test.
        if attachment_for(task, program).is_some()
            || outcome.is_err_and(|error| error.is::<Ended>())
            || task.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none()
        {
            return;
        }
        (pause, status.restarts) = ((pause * 2).min(RESTART_PAUSES.1), status.restarts + 1);
    }
}

fn attachment_for(task: &Task, program: Program) -> Option<(Component, &bootproof_harness::config::Attachment)> {
    let component = crate::attach::component_of(program)?;
    Some((component, task.options.attached.get(component.as_str())?))
}

async fn run_once(task: &Task, program: Program, status: &Status<'_>) -> Result<()> {
    let work = match attachment_for(task, program) {
        Some((component, attachment)) => crate::attach::run(task.clone(), component, attachment.clone()).boxed(),
        None if let Some(work) = crate::real::replacement_for(program, task) => work,
        None => {
            task.log(format_args!("this is bootproof's model of {program}, and not the real program"));
            run_model(program, task.clone())
        }
    };
    let mut running = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work));
    loop {
        tokio::select! {
            biased;
            () = task.ready.notified() => {
                status.report("Running", true, json!({"running": {"startedAt": now()}})).await;
            }
            outcome = &mut running => return outcome?,
            () = task.stop.cancelled(), if !program.ends_by_itself() => return Ok(()),
        }
    }
}
