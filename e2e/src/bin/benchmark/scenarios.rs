//! The figures that are taken from inside a run. Each scenario prints its own row.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bootproof::harness::api::Kind;
use bootproof::harness::api::builtin::ConfigMap;
use bootproof::harness::assert::{Check, equal, exists, not_yet};
use bootproof::harness::timeline::View;
use bootproof::harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use futures::{AsyncBufReadExt, StreamExt};
use serde_json::json;

use crate::measure::{Baseline, median, row};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("latency", Suite::Extended, "A benchmark.", |cx| Box::pin(latency(cx))),
    Scenario::new("fleeting", Suite::Extended, "A benchmark.", |cx| Box::pin(fleeting(cx))),
    Scenario::new("idle", Suite::Extended, "A benchmark.", |cx| Box::pin(idle(cx))).needs(&[Need::Hosts]),
];
pub const IDLE_MARK: &str = "--- idle ---";
const NAME: &str = "counter";
/// The harness, the bare watch and kubectl each see only their own writes.
const NAMESPACES: [&str; 3] = ["default", "kube-public", "kube-node-lease"];
const WRITES: usize = 1000;

async fn write(cx: &Context, namespace: &str, count: usize) -> Outcome {
    let object = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": NAME, "labels": {"count": count.to_string()}},
    });
    Ok(cx.kube().apply(&object).await.map(drop)?)
}

fn count(map: &ConfigMap) -> usize {
    map.label("count").and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn count_in(view: &View) -> Check<usize> {
    exists(view.get(NAMESPACES[0], NAME), NAME).map(count)
}

/// Milliseconds from the start of a write until `seen` ends.
async fn timed(write: impl Future<Output = Outcome>, seen: impl Future<Output = Outcome>) -> Outcome<f64> {
    let started = Instant::now();
    Ok(tokio::try_join!(async { seen.await.map(|()| started.elapsed()) }, write)?.0.as_secs_f64() * 1000.0)
}

async fn latency(cx: &Context) -> Outcome {
    let [own, bare, other] = NAMESPACES;
    cx.watch::<ConfigMap>(own).await?;
    let request = http::Request::get(format!(
        "/api/v1/namespaces/{bare}/configmaps?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{NAME}"
    ))
    .body(Vec::new())
    .map_err(Failure::error)?;
    let mut lines = cx.kube().client().request_stream(request).await.map_err(Failure::error)?.lines().boxed();
    let (mut asserted, mut watched, mut waited) = (Vec::new(), Vec::new(), Vec::new());
    // Pause, so that the machine is idle at each write.
    let pause = || tokio::time::sleep(Duration::from_millis(10));
    for round in 0..300 {
        pause().await;
        let assertion =
            cx.eventually(cx.timeline().end(), "it counts", Budget::Api, |view| equal("count", round, count_in(view)?));
        asserted.push(timed(write(cx, own, round), assertion).await?);
        pause().await;
        let line = async {
            lines.next().await.and_then(Result::ok).map(drop).ok_or_else(|| Failure::error("the watch ended"))
        };
        watched.push(timed(write(cx, bare, round), line).await?);
    }
    let kubectl = bootproof_lab::assets::KUBERNETES_CLIENT.obtain("kubectl").await.map_err(Failure::error)?;
    let kubeconfig = cx.kube().kubeconfig_file().map_err(Failure::error)?;
    write(cx, other, 0).await?;
    for round in 1..=21 {
        let mut command = tokio::process::Command::new(&kubectl);
        command.args([
            "wait",
            "configmap",
            NAME,
            "--namespace",
            other,
            &format!("--for=jsonpath={{.metadata.labels.count}}={round}"),
        ]);
        let mut child = command
            .env("KUBECONFIG", kubeconfig.path())
            .env("KUBECACHEDIR", "kube-cache")
            .stdout(Stdio::piped())
            .spawn()
            .map_err(Failure::error)?;
        // The time does not include kubectl's start or its exit.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let mut output = child.stdout.take().ok_or_else(|| Failure::error("no pipe"))?;
        let met = async { tokio::io::AsyncReadExt::read_u8(&mut output).await.map(drop).map_err(Failure::error) };
        waited.push(timed(write(cx, other, round), met).await?);
        child.wait().await.map_err(Failure::error)?;
    }
    let [asserted, watched, waited] = [asserted, watched, waited].map(median);
    row(
        "From a write to a satisfied assertion",
        &format!("{asserted:.2} ms"),
        Baseline { name: "A bare watch", measured: format!("{watched:.2} ms"), ratio: Some(asserted / watched) },
        &format!("A ratio of 1.2, and ahead of `kubectl wait`, which takes {waited:.2} ms"),
        asserted <= 1.2 * watched && asserted < waited,
    );
    Ok(())
}

async fn fleeting(cx: &Context) -> Outcome {
    write(cx, NAMESPACES[0], 0).await?;
    cx.watch::<ConfigMap>(NAMESPACES[0]).await?;
    let (mark, seen) = (cx.mark().await?, Mutex::new(BTreeSet::new()));
    let writes = async {
        for count in 1..=WRITES {
            write(cx, NAMESPACES[0], count).await?;
        }
        Ok(())
    };
    let assertion = cx.eventually(mark, "the last state comes", Budget::Install, |view| {
        let count = count_in(view)?;
        seen.lock().map(|mut seen| seen.insert(count)).map_err(|error| not_yet("a lock", error))?;
        equal("count", WRITES, count)
    });
    let poller = async |pause| {
        let mut seen = BTreeSet::new();
        while !seen.contains(&WRITES) {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            seen.extend(cx.kube().get::<ConfigMap>(NAMESPACES[0], NAME).await?.as_ref().map(count));
        }
        Outcome::Ok(seen)
    };
    let ((), (), quick, slow) = tokio::try_join!(writes, assertion, poller(50), poller(3000))?;
    let [own, quick, slow] =
        [seen.into_inner().map_err(Failure::error)?, quick, slow].map(|seen| WRITES - seen.range(1..).count());
    row(
        "1,000 states that each last one write",
        &format!("{own} missed"),
        Baseline {
            name: "Polling every 50 ms; every 3 s",
            measured: format!("{quick} missed; {slow} missed"),
            ratio: None,
        },
        "None missed",
        own == 0,
    );
    Ok(())
}

/// Waits idly for a minute, with every watch of a joined fleet open.
async fn idle(cx: &Context) -> Outcome {
    cx.wait_for_joined_hosts().await?;
    cx.watch::<ConfigMap>("default").await?;
    eprintln!("{IDLE_MARK}");
    let wait = cx.until("it comes", Budget::Install, |view| {
        exists(view.get::<ConfigMap>("default", "absent"), "absent").map(drop)
    });
    let ended = tokio::time::timeout(Duration::from_secs(60), wait).await;
    eprintln!("{IDLE_MARK}");
    ended.map_or(Ok(()), |_| Err(Failure::error("the wait ended early")))
}
