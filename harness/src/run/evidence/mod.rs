//! Saves what a person needs to understand a failed case, before the teardown removes it.

mod agents;
mod command;
pub(crate) mod foreign;
mod store;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use futures::StreamExt;

pub(crate) use self::store::store;
use crate::Context;
use crate::api::Kind;
use crate::api::builtin::{self, Pod, container_statuses};
use crate::timeline::evidence::folder_of;
use crate::timeline::{Site, WatchId, subjects_of};

const LOG_LINES: u32 = 2000;

const LOGS_AT_ONCE: usize = 8;
/// The time limit for collecting logs, so that a broken cluster cannot hold up the reports.
const LOGS_DEADLINE: Duration = Duration::from_secs(60);

/// Writes the objects, Events, consoles, pod logs and Agents' reports, and runs config's command.
///
/// Evidence that cannot be collected is noted and skipped.
pub(crate) async fn gather(cx: &Context) {
    let Some(out) = &cx.run.out else { return };
    let folder = out.join(folder_of(cx.name()));
    let save = |name: String, content: &str| {
        if let Err(cause) = store::store(&folder.join(&name), content.as_bytes(), &cx.run.redactor) {
            tracing::warn!("cannot save the evidence {name}: {cause}");
        }
    };
    for (name, content) in from_timeline(cx) {
        save(name, &content);
    }
    let mut namespaces = cx.run.operator_namespaces.lock().clone();
    namespaces
        .extend(cx.watch_ids().into_iter().map(|watch| watch.namespace).filter(|namespace| !namespace.is_empty()));
    let logs = async {
        let containers = containers(cx, &namespaces).await;
        let read = futures::stream::iter(containers).map(|(namespace, pod, container)| async move {
            let log = cx.kube().log(&namespace, &pod, &container, LOG_LINES).await;
            (format!("logs/{namespace}/{pod}/{container}.log"), log.unwrap_or_else(|error| format!("{error}\n")))
        });
        let mut logs = read.buffer_unordered(LOGS_AT_ONCE);
        while let Some((name, log)) = logs.next().await {
            save(name, &log);
        }
    };
    if tokio::time::timeout(LOGS_DEADLINE, async { tokio::join!(logs, agents::gather(cx, &folder)) }).await.is_err() {
        save("logs/INCOMPLETE".into(), "The cluster did not hand over every log in time.\n");
    }
    if let Some(output) = command::run(cx, &folder.join("command")).await {
        save("command.log".into(), &output);
    }
}

fn from_timeline(cx: &Context) -> Vec<(String, String)> {
    let history = cx.timeline().history();
    let (mut files, mut events) = (Vec::new(), Vec::new());
    let watches: Vec<_> = cx.run.watches.lock().keys().cloned().collect();
    for watch in watches {
        let live = history.live(&watch, usize::MAX);
        if watch.kind == builtin::Event::RESOURCE.kind {
            events.extend(live);
        } else if !live.is_empty() {
            let objects = live.iter().filter_map(|entry| Some(entry.stored()?.parse()));
            let documents: Vec<_> = objects
                .map(|object| serde_saphyr::to_string(&object).unwrap_or_else(|_| format!("{object}\n")))
                .collect();
            files.push((object_file(&watch), documents.join("---\n")));
        }
    }
    events.sort_by_key(|entry| entry.seq);
    let mut log = String::new();
    for (at, event) in events.iter().filter_map(|entry| Some((entry.at, entry.object::<builtin::Event>()?))) {
        let about = &event.involved_object;
        let [level, kind, name, reason, message] =
            [&event.type_, &about.kind, &about.name, &event.reason, &event.message]
                .map(|text| text.as_deref().unwrap_or_default());
        let _ = writeln!(log, "+{at:.3}s {level} {kind} {}/{name} {reason}: {message}", event.namespace());
    }
    files.push(("events.log".into(), log));

    for subject in subjects_of(&history, cx.name()) {
        let (mut log, mut vmi) = (String::new(), "");
        for line in history.view().console(&subject.namespace, &subject.vm) {
            if std::mem::replace(&mut vmi, &line.vmi) != line.vmi {
                let _ = writeln!(log, "--- VMI {vmi}");
            }
            let _ = writeln!(log, "{}", line.line);
        }
        files.push((format!("consoles/{}.log", subject.vm), log));
    }
    files
}

fn object_file(watch: &WatchId) -> String {
    let place = match (watch.site, watch.namespace.as_str()) {
        (Site::Hosted, _) => "_hosted",
        (Site::Management, "") => "_cluster",
        (Site::Management, namespace) => namespace,
    };
    format!("objects/{place}/{}.yaml", watch.kind)
}

async fn containers(cx: &Context, namespaces: &BTreeSet<String>) -> Vec<(String, String, String)> {
    let mut containers = Vec::new();
    for namespace in namespaces {
        for pod in cx.kube().list::<Pod>(namespace, "").await.unwrap_or_default() {
            containers.extend(
                container_statuses(&pod).map(|status| (namespace.clone(), pod.name().to_owned(), status.name.clone())),
            );
        }
    }
    containers
}
