//! `bootproof images`: the container images that a run would pull, for mirroring.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use futures::future::join_all;
use regex::Regex;
use serde_json::Value;

use super::render::generated;
use crate::config::{Bundle, Config};
use crate::install::{Install, bundle_objects};
use crate::manifest::describe;
use crate::names::EXAMPLE_ID;
use crate::{Failure, Need, Outcome};

/// The images that KubeVirt's operator takes from its own registry and tag, and that its manifests do not name.
const KUBEVIRT_OPERANDS: [&str; 4] = ["virt-api", "virt-controller", "virt-handler", "virt-launcher"];

/// The images of a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Images {
    /// Each reference that is known without a cluster, with `install.images` and `patches` applied.
    pub references: BTreeSet<String>,
    /// What else a run pulls, and how to list it.
    pub notes: Vec<String>,
    /// Why a bundle could not be read. The references then lack that bundle's images.
    pub errors: Vec<String>,
}

/// The images that scenarios with these needs would pull. It reads the bundles of manifests, which may download them.
///
/// `config` must have its cluster's settings. [`Runner::images`](crate::runner::Runner::images) sees to that, and adds
/// the cluster's own images.
pub async fn list(config: &Config, needs: &[Need]) -> Outcome<Images> {
    let (mut images, mut objects) = (Images::default(), generated(config, needs, false).await?);
    let bundles = Install::plan(needs, config).into_iter().flat_map(|install| install.bundles(config));
    let read = async |bundle: Bundle| (bundle, bundle_objects(config, bundle, |_| true).await);
    for (bundle, read) in join_all(bundles.map(read)).await {
        match read {
            Ok(own) if own.is_empty() => {}
            Ok(own) => {
                images.notes.extend(note_on_bundle(bundle));
                objects.extend(own);
            }
            Err(failure) => images.errors.push(format!("the list lacks the images of {bundle}: {failure}")),
        }
    }
    config.customize(&mut objects, EXAMPLE_ID).map_err(Failure::error)?;
    // A schema has examples, and a Secret has no image.
    for object in
        objects.iter().filter(|object| object["kind"] != "CustomResourceDefinition" && object["kind"] != "Secret")
    {
        collect("", object, &mut images.references);
        images.notes.extend(note_on_object(object));
    }
    if let Some(upgrade) = config.hosted_upgrade.as_ref().filter(|_| needs.contains(&Need::Hosts)) {
        images.references.insert(upgrade.to.clone());
        images.notes.push(note_on_release(&upgrade.to));
    }
    let operators = images.references.iter().filter_map(|image| image.split_once("virt-operator:"));
    let operands = operators.flat_map(|(folder, tag)| KUBEVIRT_OPERANDS.map(|name| format!("{folder}{name}:{tag}")));
    images.references.extend(operands.collect::<Vec<_>>());
    let mut seen = BTreeSet::new();
    images.notes.retain(|note| seen.insert(note.clone()));
    Ok(images)
}

/// Adds the references in `json`, which is the value of the field, variable or flag `name`.
pub(super) fn collect(name: &str, json: &Value, references: &mut BTreeSet<String>) {
    static WITH_REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^[a-z0-9][\w.-]*(:\d+)?(/[a-z0-9][\w.-]*)+(:[\w.-]+|(:[\w.-]+)?@sha256:[0-9a-f]+)$")
            .expect("the pattern is valid")
    });
    match json {
        Value::String(text) => {
            let (name, text) = text.split_once('=').filter(|_| name == "args").unwrap_or((name, text));
            let is_container_image =
                name == "image" && !text.is_empty() && !text.contains([' ', '$']) && !text.contains("://");
            if is_container_image || (name.to_lowercase().contains("image") && WITH_REGISTRY.is_match(text)) {
                references.insert(text.to_owned());
            }
        }
        Value::Array(items) => items.iter().for_each(|item| collect(name, item, references)),
        Value::Object(fields) => {
            for (key, value) in fields {
                let name = match json["name"].as_str() {
                    Some(variable) if key == "value" => variable,
                    _ if name == "images" => name,
                    _ => key,
                };
                collect(name, value, references);
            }
        }
        _ => {}
    }
}

fn note_on_bundle(bundle: Bundle) -> Option<String> {
    matches!(bundle, Bundle::Kubevirtbmc | Bundle::Metal3 | Bundle::Hypershift).then(|| {
        format!(
            "the operator of {bundle} may start images that are compiled into it: \
             after a run, `observed` in run.json has the images that ran"
        )
    })
}

fn note_on_release(image: &str) -> String {
    format!("a hosted cluster pulls the payload of its release: `oc adm release info --pullspecs {image}` lists it")
}

fn note_on_object(object: &Value) -> Option<String> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    Some(match text("/kind") {
        "Subscription" => format!(
            "OLM pulls the bundle and the related images of {0} from the catalog {1}: mirror that package with \
             oc-mirror, or read `relatedImages` in `oc get packagemanifest {0} -o json`",
            text("/spec/name"),
            text("/spec/source")
        ),
        "HostedCluster" => note_on_release(text("/spec/release/image")),
        "Provisioning" => "Metal3 comes from the management cluster's own release: \
                           `oc adm release info --pullspecs` lists it"
            .to_owned(),
        "AgentServiceConfig" => {
            let isos = object["spec"]["osImages"].as_array().into_iter().flatten();
            let isos: Vec<_> = isos.filter_map(|iso| iso["url"].as_str()).collect();
            let isos = if isos.is_empty() { "its operator's own list".to_owned() } else { isos.join(" and ") };
            format!(
                "{} downloads RHCOS from {isos}: name your copy under `install.assisted.osImages`",
                describe(object)
            )
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_are_found_in_containers_variables_and_flags_and_nothing_else_is() {
        let container = json!({
            "image": "busybox",
            "imagePullPolicy": "Always",
            "args": ["--acme-solver-image=r.test/solver:1", "--address=r.test/not:1", "--image-name=r.test/untagged"],
            "env": [
                {"name": "RELATED_IMAGE_A", "value": "r.test:5000/a/b@sha256:0a"},
                {"name": "IMAGE_SERVICE_URL", "value": "https://r.test/images:1"},
            ],
        });
        let object = json!([container, {"images": {"ironic": "r.test/ironic:v1"}}, {"image": {"url": "http://a/b"}}]);
        let mut found = BTreeSet::new();
        collect("", &object, &mut found);
        assert_eq!(
            Vec::from_iter(found),
            ["busybox", "r.test/ironic:v1", "r.test/solver:1", "r.test:5000/a/b@sha256:0a"]
        );
    }
}
