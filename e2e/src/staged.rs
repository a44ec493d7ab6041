//! Scenarios that a test steers, through files in the working folder and ConfigMaps in `default`.

use std::path::Path;

use bootproof::fixtures::probe::Source;
use bootproof::harness::api::builtin::ConfigMap;
use bootproof::harness::assert::{equal, exists, gone};
use bootproof::harness::bmc::Bmc;
use bootproof::harness::scenario::Body;
use bootproof::harness::vm::{Disk, Vm};
use bootproof::harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SCENARIOS: &[Scenario] = &[
    staged("flaky", |_| Box::pin(async { fail_once() })),
    staged("flaky-hosts", |cx| Box::pin(async { cx.wait_for_joined_hosts().await.and_then(|_| fail_once()) }))
        .needs(&[Need::Hosts]),
    staged("echo", |cx| Box::pin(echo(cx))).needs(&[Need::Hosts]),
    staged("hostless", |cx| Box::pin(hostless(cx))).needs(&[Need::Hosts]),
    staged("patient", |cx| Box::pin(patient(cx))),
    staged("watchful", |cx| Box::pin(watchful(cx))),
    staged("forwarded", |cx| Box::pin(forwarded(cx))).needs(&[Need::Probe, Need::Bmc]),
];

const fn staged(name: &'static str, body: Body) -> Scenario {
    Scenario::new(name, Suite::Extended, "Staged for a test.", body)
}

/// Fails if there is a file `fail`, which it removes.
fn fail_once() -> Outcome {
    std::fs::remove_file("fail").map_or(Ok(()), |()| Err(Failure::failed("it was told to fail")))
}

async fn released(cx: &Context) -> Outcome {
    cx.act("it is staged", Budget::Api, async { Outcome::Ok(()) }).await?;
    cx.poll("there is a file `go`", Budget::Install, || async { equal("a file", true, Path::new("go").exists()) }).await
}

/// Fails with the text of the file `go`, after putting it on a host, as a careless operator would.
async fn echo(cx: &Context) -> Outcome {
    let (_, hosts) = cx.wait_for_joined_hosts().await?;
    released(cx).await?;
    let text = std::fs::read_to_string("go").map_err(Failure::error)?;
    let lines = text.lines().enumerate().map(|(index, line)| (format!("said-{index}"), line));
    let note = serde_json::json!({"metadata": {"annotations": std::collections::BTreeMap::from_iter(lines)}});
    cx.kube()
        .patch::<bootproof::harness::api::kubevirt::VirtualMachine>(&cx.names().hosts, hosts[0].name(), note)
        .await?;
    cx.mark().await?;
    Err(Failure::failed(format!("{} spoke", hosts[0].name())).with("silence", text))
}

/// Keeps a hosted cluster with no hosts, so that its control plane's programs start and no guest does.
async fn hostless(cx: &Context) -> Outcome {
    cx.wait_for_hosted_cluster().await?;
    released(cx).await
}

async fn patient(cx: &Context) -> Outcome {
    cx.watch::<ConfigMap>("default").await?;
    let mark = cx.mark().await?;
    released(cx).await?;
    cx.eventually(mark, "it comes", Budget::Install, |view| {
        exists(view.get::<ConfigMap>("default", "awaited"), "awaited").map(drop)
    })
    .await
}

async fn watchful(cx: &Context) -> Outcome {
    cx.watch::<ConfigMap>("default").await?;
    let mark = cx.mark().await?;
    released(cx).await?;
    cx.never(mark, "it never comes", |view| gone(view.get::<ConfigMap>("default", "forbidden"))).await
}

async fn forwarded(cx: &Context) -> Outcome {
    let vm = Vm::probe(cx, "forwarded", Disk::Blank, Source::Disk).await?;
    let bmc = Bmc::create(cx, &vm).await?;
    released(cx).await?;
    bmc.power_on_and_wait_for_boot(cx, Source::Cd).await
}
