//! How a release reaches a control plane's pods, and how its history reaches a status.

use anyhow::Result;
use bootproof_harness::api::builtin::Deployment;
use bootproof_harness::api::hypershift::RELEASE_IMAGE_ANNOTATION;
use bootproof_harness::api::{Kind, drop_nulls};
use serde_json::{Value, json};

use crate::runtime::Task;

/// Names a release on the pods of a Deployment, or of a patch to one. A change of release then replaces the pods.
pub(super) fn with_release(mut deployment: Value, image: &str) -> Value {
    deployment["spec"]["template"]["metadata"]["annotations"][RELEASE_IMAGE_ANNOTATION] = image.into();
    deployment
}

/// The release that a Deployment names on its pods.
pub(super) fn release_of(deployment: &Deployment) -> Option<&str> {
    let annotations = deployment.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?;
    annotations.get(RELEASE_IMAGE_ANNOTATION).map(String::as_str)
}

/// Gives the release to a Deployment that names another. Returns the Deployment as it is then.
pub(super) async fn update(task: &Task, deployment: Deployment, image: &str) -> Result<Deployment> {
    if release_of(&deployment).is_none_or(|release| release == image) {
        return Ok(deployment);
    }
    Ok(task.kube.patch(deployment.namespace(), deployment.name(), with_release(json!({}), image)).await?)
}

/// Replaces a field of a status with a cluster version's status, unless `stored` equals it. Returns whether it wrote.
///
/// The CRD requires a `completionTime` of null in an entry that has none, and a merge patch would drop that.
pub(super) async fn write_version<K: Kind>(
    task: &Task,
    object: &K,
    (field, stored): (&str, &Value),
    mut version: Value,
) -> Result<bool> {
    drop_nulls(&mut version);
    if version == *stored {
        return Ok(false);
    }
    for entry in version.get_mut("history").and_then(Value::as_array_mut).into_iter().flatten() {
        entry["completionTime"] = entry["completionTime"].take();
    }
    let patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": object.meta().resource_version},
        {"op": "add", "path": format!("/status/{field}"), "value": version},
    ]);
    let path = format!("{}/{}/status?fieldValidation=Strict", K::RESOURCE.path(object.namespace()), object.name());
    task.kube.call_once(http::Method::PATCH, &path, Some(("application/json-patch+json", &patch))).await?;
    Ok(true)
}
