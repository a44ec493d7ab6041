//! Installs from manifests, kustomizations, charts or a program's output. Each is turned into objects first.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use super::rollout::await_deployment;
use crate::client::{error_chain, use_ring_for_tls};
use crate::config::{Bundle, Config, Location, Source, Sources};
use crate::files::read_text;
use crate::program::output;
use crate::{Budget, Context, Failure, Outcome, manifest};

const SIZE_LIMIT: u64 = 32 << 20;

/// A bundle's entry in `kind/versions.yaml`.
#[derive(Default, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Resolved {
    version: String,
    pub(super) sources: Sources,
    images: BTreeMap<String, String>,
}

/// A bundle's sources: the configured or the pinned ones, at the configured or the pinned version.
pub(super) fn resolve(config: &Config, bundle: Bundle) -> Outcome<Resolved> {
    let mut pinned: BTreeMap<Bundle, Resolved> =
        serde_saphyr::from_str(bootproof_fixtures::VERSIONS).map_err(Failure::error)?;
    let mut resolved = pinned.remove(&bundle).unwrap_or_default();
    if let Some(sources) = config.install.manifests.get(&bundle) {
        (resolved.sources, resolved.images) = (sources.clone(), BTreeMap::new());
    }
    let version = config.install.versions.get(&bundle.to_string()).unwrap_or(&resolved.version);
    let text = serde_json::to_string(&resolved).map_err(Failure::error)?;
    serde_json::from_str(&text.replace("{version}", &version.escape_default().to_string())).map_err(Failure::error)
}

/// Applies each source, and waits for its Deployments before the next, which may need their webhooks.
pub(super) async fn install(cx: &Context, bundle: Bundle) -> Outcome {
    let resolved = resolve(cx.config(), bundle)?;
    for source in &resolved.sources {
        let objects =
            cx.act(&format!("read the manifests of {bundle}"), Budget::OperatorInstall, resolved.read(source)).await?;
        cx.install(&format!("apply {bundle}"), objects.clone()).await?;
        for metadata in objects.iter().filter(|object| object["kind"] == "Deployment").map(|object| &object["metadata"])
        {
            await_deployment(
                cx,
                metadata["namespace"].as_str().unwrap_or("default"),
                metadata["name"].as_str().unwrap_or_default(),
            )
            .await?;
        }
    }
    Ok(())
}

impl Resolved {
    /// The objects of one source, namespaces and CRDs first.
    pub(super) async fn read(&self, source: &Source) -> Outcome<Vec<Value>> {
        let mut objects = match source {
            Source::Objects(objects) => objects.clone(),
            _ => manifest::parse(&text_of(source).await.map_err(Failure::error)?)
                .map_err(|cause| Failure::error(format!("{source:?}: {cause}")))?,
        };
        if objects.is_empty() || !objects.iter().all(|object| object["metadata"].is_object()) {
            return Err(Failure::error(format!(
                "{source:?} does not hold Kubernetes objects: check `install.manifests`"
            )));
        }
        if let Source::Chart(chart) = source {
            // `helm template` leaves both to `helm install`. The API server drops a namespace that does not apply.
            objects
                .iter_mut()
                .filter(|object| object["metadata"]["namespace"].is_null())
                .for_each(|object| object["metadata"]["namespace"] = chart.namespace.to_string().into());
            objects.extend(manifest::render(
                bootproof_fixtures::manifests::NAMESPACE,
                &serde_json::json!({"namespace": chart.namespace}),
            )?);
        }
        objects.iter_mut().for_each(|object| override_images(object, &self.images));
        objects
            .sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));
        Ok(objects)
    }
}

async fn text_of(source: &Source) -> Result<String, String> {
    match source {
        Source::Manifest(Location::Path(path)) if path.is_dir() => read_folder(path),
        Source::Manifest(Location::Path(path)) => read_text(path, SIZE_LIMIT),
        Source::Manifest(Location::Url(url)) => download(url)
            .await
            .map_err(|cause| format!("cannot fetch {url}: {cause}; name a local copy under `install.manifests`")),
        Source::Kustomization(location) => {
            output(Command::new("kubectl").arg("kustomize").arg(location.to_string())).await
        }
        Source::Chart(chart) => {
            let mut helm = Command::new("helm");
            helm.args([
                "template",
                &chart.namespace,
                &chart.location.to_string(),
                "--namespace",
                &chart.namespace,
                "--include-crds",
                "--skip-tests",
            ]);
            helm.args(chart.version.iter().flat_map(|version| ["--version", version]));
            output(helm.args(chart.values.iter().flat_map(|file| [Path::new("--values"), file]))).await
        }
        Source::Command(words) => {
            output(Command::new(words.first().ok_or("a `command` source is empty")?).args(&words[1..])).await
        }
        Source::Objects(objects) => Ok(serde_json::json!({"items": objects}).to_string()),
    }
}

fn read_folder(folder: &Path) -> Result<String, String> {
    let entries = std::fs::read_dir(folder).map_err(|cause| format!("cannot read {}: {cause}", folder.display()))?;
    let mut files: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| manifest::is_manifest(path)).collect();
    files.sort();
    Ok(files.iter().map(|file| read_text(file, SIZE_LIMIT)).collect::<Result<Vec<_>, _>>()?.join("\n---\n"))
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

/// Replaces images by their repository, also in the variables through which an operator names its operands' images.
pub(super) fn override_images(json: &mut Value, images: &BTreeMap<String, String>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| override_images(item, images)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value
                    .as_str()
                    .filter(|_| name == "image" || name == "value")
                    .and_then(|image| images.get(repository(image)))
                {
                    Some(replacement) => *value = replacement.as_str().into(),
                    None => override_images(value, images),
                }
            }
        }
        _ => {}
    }
}

/// An image without its tag and digest. A registry's port is no tag.
fn repository(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or(image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(repository, _)| repository)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::VariantArray;

    use super::*;

    #[test]
    fn images_are_replaced_by_repository_in_containers_and_variables() {
        let mut pod = json!([{"image": "r.test:5000/a:1", "env": [{"value": "r.test:5000/a@sha256:0"}]}, {"image": "r.test:5000/ab"}, {"name": "r.test:5000/a"}]);
        override_images(&mut pod, &[("r.test:5000/a".into(), "mine:2".into())].into());
        assert_eq!(
            pod,
            json!([{"image": "mine:2", "env": [{"value": "mine:2"}]}, {"image": "r.test:5000/ab"}, {"name": "r.test:5000/a"}])
        );
    }

    #[test]
    fn every_bundle_is_pinned_and_config_chooses_another_version() {
        let config = Config::parse("install: {versions: {cdi: v1.60.0}}").unwrap();
        for bundle in Bundle::VARIANTS.iter().filter(|bundle| **bundle != Bundle::Extra) {
            let sources = format!("{:?}", resolve(&config, *bundle).unwrap().sources);
            assert!(sources.len() > 2 && !sources.contains("{version}"), "{bundle}: {sources}");
            assert_eq!(sources.contains("/v1.60.0/"), *bundle == Bundle::Cdi);
        }
    }
}
