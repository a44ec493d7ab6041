//! Installs from manifests, kustomizations, charts or a program's output. Each is turned into objects first.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Fetched;
use super::rollout::await_deployment;
use crate::config::{Bundle, Config, Source, Sources, pinned};
use crate::image::ImageReference;
use crate::{Budget, Context, Failure, Outcome, manifest};

/// A bundle's entry in `kind/versions.yaml`.
#[derive(Default, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Resolved {
    version: String,
    pub(super) sources: Sources,
    images: BTreeMap<String, String>,
    patches: Vec<Patch>,
}

/// A JSON patch of one object of a bundle's pinned sources.
#[derive(Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    kind: String,
    name: String,
    patch: json_patch::Patch,
}

impl Patch {
    fn apply(&self, objects: &mut [Value]) -> Outcome {
        let is_target = |object: &&mut Value| object["kind"] == self.kind && object["metadata"]["name"] == self.name;
        objects.iter_mut().filter(is_target).try_for_each(|object| json_patch::patch(object, &self.patch)).map_err(
            |cause| {
                let (kind, name) = (&self.kind, &self.name);
                Failure::error(format!("cannot patch {kind} {name}: {cause}; name sources under `install.manifests`"))
            },
        )
    }
}

/// A bundle's sources: the configured or the pinned ones, at the configured or the pinned version.
pub(super) fn resolve(config: &Config, bundle: Bundle) -> Outcome<Resolved> {
    let mut resolved: Resolved = pinned(&bundle.to_string())?;
    if config.install.versions.get(&bundle.to_string()).is_some_and(|version| *version != resolved.version) {
        // A pinned digest holds only for the pinned version, so drop it.
        for source in resolved.sources.iter_mut().filter(|source| source.describe().contains("{version}")) {
            *source = source.unchecked().clone();
        }
    }
    if let Some(sources) = config.install.manifests.get(&bundle) {
        (resolved.sources, resolved.images) = (sources.clone(), BTreeMap::new());
        resolved.patches.clear();
    }
    // Drop the pins of repositories in `install.images`. A pin may move an image to another repository, and the user's
    // override would then no longer match the image.
    resolved.images.retain(|repository, _| !config.install.images.contains_key(repository));
    let version = config.install.versions.get(&bundle.to_string()).unwrap_or(&resolved.version);
    let text = serde_json::to_string(&resolved).map_err(Failure::error)?;
    serde_json::from_str(&text.replace("{version}", &version.escape_default().to_string())).map_err(Failure::error)
}

/// The sources under `install.manifests`, with their bundles' versions filled in.
pub(crate) fn configured_sources(config: &Config) -> Vec<Source> {
    let resolved = config.install.manifests.keys().filter_map(|bundle| resolve(config, *bundle).ok());
    resolved.flat_map(|resolved| resolved.sources).collect()
}

/// Applies each source, and waits for its Deployments before the next, which may need their webhooks.
pub(super) async fn install(cx: &Context, bundle: Bundle) -> Outcome {
    let (resolved, fetched) = (resolve(cx.config(), bundle)?, cx.run.shared());
    for source in &resolved.sources {
        let read = resolved.read(source, &fetched);
        let objects = cx.act(&format!("read the manifests of {bundle}"), Budget::OperatorInstall, read).await?;
        if cx.config().install.manifests.contains_key(&bundle) {
            objects.iter().for_each(|object| cx.run.redactor.hide_in(object));
        }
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
    pub(super) async fn read(&self, source: &Source, fetched: &Fetched) -> Outcome<Vec<Value>> {
        let mut objects = match source {
            Source::Objects(objects) => objects.clone(),
            _ => fetched.objects_of(source).await.map_err(Failure::error)?,
        };
        if objects.is_empty() || !objects.iter().all(|object| object["metadata"].is_object()) {
            return Err(Failure::error(format!(
                "{} does not hold Kubernetes objects: check `install.manifests`",
                source.describe()
            )));
        }
        if let Source::Chart(chart) = source.unchecked() {
            // `helm template` neither sets nor creates the namespace. The API server drops it from cluster-scoped
            // objects.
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
        self.patches.iter().try_for_each(|patch| patch.apply(&mut objects))?;
        objects
            .sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));
        Ok(objects)
    }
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
                    .and_then(|image| images.get(ImageReference::split(image).repository))
                {
                    Some(replacement) => *value = replacement.as_str().into(),
                    None => override_images(value, images),
                }
            }
        }
        _ => {}
    }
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

    /// `object`, which stands for an upstream manifest, after the bundle's patches and image pins.
    async fn as_installed(config: &str, bundle: Bundle, object: Value) -> Value {
        let resolved = resolve(&Config::parse(config).unwrap(), bundle).unwrap();
        resolved.read(&Source::Objects(vec![object]), &Fetched::default()).await.unwrap().remove(0)
    }

    #[tokio::test]
    async fn multus_loses_the_memory_limit_under_which_it_is_killed() {
        let pod = json!({"containers": [{"resources": {"limits": {"memory": "50Mi"}}}]});
        let daemon =
            json!({"kind": "DaemonSet", "metadata": {"name": "kube-multus-ds"}, "spec": {"template": {"spec": pod}}});
        let limits = "/spec/template/spec/containers/0/resources/limits";
        assert_eq!(as_installed("", Bundle::Multus, daemon.clone()).await.pointer(limits), None);
        let own_sources = "install: {manifests: {multus: []}}";
        assert_eq!(as_installed(own_sources, Bundle::Multus, daemon.clone()).await, daemon);
    }

    #[tokio::test]
    async fn a_pin_in_another_repository_gives_way_to_install_images() {
        let image = "quay.io/hypershift/hypershift-operator";
        let pod = json!({"metadata": {}, "image": format!("{image}:latest")});
        assert_ne!(as_installed("", Bundle::Hypershift, pod.clone()).await, pod);
        let own_image = format!("install: {{images: {{{image}: r.test/mine}}}}");
        assert_eq!(as_installed(&own_image, Bundle::Hypershift, pod.clone()).await, pod);
    }

    #[test]
    fn a_pinned_digest_holds_for_the_pinned_version_only() {
        let is_checked = |config: &str| {
            let sources = resolve(&Config::parse(config).unwrap(), Bundle::Metallb).unwrap().sources;
            matches!(sources[0], Source::Checked { .. })
        };
        assert!(is_checked("") && !is_checked("install: {versions: {metallb: v0.14.0}}"));
        let own = format!("[{{manifest: 'a-{{version}}.yaml', sha256: {}}}]", "ab".repeat(32));
        assert!(is_checked(&format!("install: {{versions: {{metallb: v0.14.0}}, manifests: {{metallb: {own}}}}}")));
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
