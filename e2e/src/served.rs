//! The pod of `kind/served.yaml` has a log, and answers through a port-forward.

use bootproof::harness::api::Kind;
use bootproof::harness::api::builtin::Pod;
use bootproof::harness::assert::{equal, not_yet};
use bootproof::harness::client::Tunnel;
use bootproof::harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

pub(crate) const SERVED: Scenario =
    Scenario::new("served", Suite::Extended, "A bundle's pod has a log and a port.", |cx| Box::pin(run(cx)))
        .needs(&[Need::Virtualization]);

async fn run(cx: &Context) -> Outcome {
    let pod = cx
        .kube()
        .list::<Pod>("default", "app=served")
        .await?
        .pop()
        .ok_or_else(|| Failure::skipped("kind/served.yaml is not installed"))?;
    let has_log = || async {
        let log = cx.kube().log("default", pod.name(), "httpd", 10).await.map_err(|error| not_yet("a log", error))?;
        equal("lines", 1, log.lines().count())
    };
    cx.poll("the pod's log has its one line", Budget::Api, has_log).await?;

    let tunnel = Tunnel::open(cx.kube(), "default", "app=served", "http").await?;
    let client = reqwest::Client::builder().no_proxy().build().map_err(Failure::error)?;
    let answers = || async {
        let answer = async { client.get(format!("http://{}/hello", tunnel.address())).send().await?.text().await };
        equal("the file", "hello", &answer.await.map_err(|error| not_yet("an answer", error))?)
    };
    cx.poll("the pod answers through a port-forward", Budget::Api, answers).await
}
