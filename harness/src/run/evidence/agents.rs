//! Each Agent's events and logs, which assisted-service keeps in its database and links from the status.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;

use super::store::store;
use crate::Context;
use crate::api::Kind;
use crate::api::assisted::{Agent, InfraEnv};
use crate::client::error_chain;
use crate::download::read_body;

const CALL_DEADLINE: Duration = Duration::from_secs(20);
const SIZE_LIMIT: u64 = 64 << 20;
const AT_ONCE: usize = 4;

pub(super) async fn gather(cx: &Context, folder: &Path) {
    let links = links(cx);
    if links.is_empty() {
        return;
    }
    let client = &client(cx).await;
    let save = async |(name, url): (String, String)| {
        let path = folder.join("agents").join(name);
        let fetched = async { fetch(client.as_ref().map_err(Clone::clone)?, &url).await }.await;
        let saved = match fetched {
            Ok(content) => store(&path, &content[..], &cx.run.redactor),
            Err(cause) => {
                store(&path.with_extension("error"), format!("{url}: {cause}\n").as_bytes(), &cx.run.redactor)
            }
        };
        if let Err(cause) = saved {
            tracing::warn!("cannot save {}: {cause}", path.display());
        }
    };
    futures::stream::iter(links).for_each_concurrent(AT_ONCE, save).await;
}

/// The file name and URL of each download. An Agent that was never bound has events only in its InfraEnv's list.
fn links(cx: &Context) -> Vec<(String, String)> {
    let (history, mut links) = (cx.timeline().history(), Vec::new());
    for entry in ["Agent", "InfraEnv"].iter().flat_map(|kind| history.live_of_kind(kind, usize::MAX)) {
        if let Some(agent) = entry.object::<Agent>() {
            let (name, info) = (agent.hostname().replace('/', "-"), &agent.status.debug_info);
            links.extend([
                (format!("{name}.events.json"), info.events_url.clone()),
                (format!("{name}.logs.tar"), info.logs_url.clone()),
            ]);
        }
        links.extend(
            entry
                .object::<InfraEnv>()
                .map(|env| (format!("infraenv-{}.events.json", env.name()), env.status.debug_info.events_url.clone())),
        );
    }
    links.retain(|(_, url)| !url.is_empty());
    links
}

/// An HTTP client that also trusts the ingress CA, since the links lead to a Route or an Ingress.
async fn client(cx: &Context) -> Result<reqwest::Client, String> {
    let pem = crate::install::ingress_ca::find(cx.kube()).await.ok().flatten().unwrap_or_default();
    let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
    let (mut builder, config) =
        (crate::trust::client_builder().timeout(CALL_DEADLINE).tls_certs_merge(roots), cx.config());
    // Only the cluster's DNS knows these names. They resolve to the node, as the hosted API server's name does.
    if let Some(node) = config.hosted_cluster.api_ip().filter(|_| config.kind.hosts_network) {
        for host in config.install.assisted.ingress_hosts() {
            builder = builder.resolve(host, (node, 0).into());
        }
    }
    builder.build().map_err(|error| error_chain(&error))
}

async fn fetch(client: &reqwest::Client, url: &str) -> Result<Vec<u8>, String> {
    let describe = |error: reqwest::Error| error_chain(&error.without_url());
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(describe)?;
    let body = read_body(&mut response, SIZE_LIMIT, |_, _| ()).await.map_err(describe)?;
    body.ok_or_else(|| format!("it is larger than {} MiB", SIZE_LIMIT >> 20))
}
