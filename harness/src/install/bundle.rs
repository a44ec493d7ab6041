//! Installs from a file of manifests.

use serde_json::Value;

use super::{image_version, rolled_out, watch_operator};
use crate::assert::all;
use crate::client::{error_chain, use_ring_for_tls};
use crate::config::{Bundle, Location};
use crate::files::read_text;
use crate::timeline::View;
use crate::{Budget, Context, Failure, Outcome, manifest};

const SIZE_LIMIT: u64 = 32 << 20;

fn pinned(bundle: Bundle) -> Location {
    Location::Url(match bundle {
        Bundle::CertManager => {
            "https://github.com/cert-manager/cert-manager/releases/download/v1.19.2/cert-manager.yaml".into()
        }
        Bundle::Kubevirtbmc => {
            "https://github.com/kubevirtbmc/kubevirtbmc/releases/download/v0.11.0/kubevirtbmc-install.yaml".into()
        }
    })
}

/// Applies a bundle and waits for its Deployments. Returns the version of the first one's image.
pub(super) async fn install(cx: &Context, bundle: Bundle) -> Outcome<String> {
    let configured = cx.config().install.manifests.get(&bundle).or(cx.run.settings.manifests.get(&bundle));
    let location = configured.cloned().unwrap_or_else(|| pinned(bundle));
    let mut objects = cx.act(&format!("read the manifests of {bundle}"), Budget::Api, read(&location)).await?;
    objects.sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));

    let place = |object: &Value| {
        Some((
            object["metadata"]["namespace"].as_str().unwrap_or("default").to_owned(),
            object["metadata"]["name"].as_str()?.to_owned(),
        ))
    };
    let deployments: Vec<_> =
        objects.iter().filter(|object| object["kind"] == "Deployment").filter_map(place).collect();
    for (namespace, _) in &deployments {
        watch_operator(cx, namespace).await?;
    }
    cx.apply(&format!("apply {bundle}"), &objects).await?;
    cx.mark().await?;
    let runs = |view: &View| {
        all(deployments.iter().map(|(namespace, name)| rolled_out(view, namespace, name).map(drop)))?;
        deployments
            .first()
            .map_or(Ok("unknown".into()), |(namespace, name)| rolled_out(view, namespace, name).map(image_version))
    };
    cx.until(&format!("{bundle} runs"), Budget::OperatorInstall, runs).await
}

async fn read(location: &Location) -> Outcome<Vec<Value>> {
    let text = match location {
        Location::Path(path) => read_text(path, SIZE_LIMIT),
        Location::Url(url) => download(url)
            .await
            .map_err(|cause| format!("cannot fetch {url}: {cause}; name a local copy under `install.manifests`")),
    };
    let objects = manifest::parse(&text.map_err(Failure::error)?)
        .map_err(|cause| Failure::error(format!("{location}: {cause}")))?;
    if objects.is_empty() { Err(Failure::error(format!("{location} holds no objects"))) } else { Ok(objects) }
}

async fn download(url: &str) -> Result<String, String> {
    use_ring_for_tls();
    let describe = |error: reqwest::Error| error_chain(&error.without_url());
    let mut response = reqwest::get(url).await.and_then(reqwest::Response::error_for_status).map_err(describe)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() as u64 > SIZE_LIMIT {
            return Err(format!("it is larger than {} MiB", SIZE_LIMIT >> 20));
        }
    }
    String::from_utf8(bytes).map_err(|_| "it is not text".into())
}
