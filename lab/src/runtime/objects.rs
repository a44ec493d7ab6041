//! Building and writing objects, as every model does.

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::builtin::{Deployment, Event, Pod};
use bootproof_harness::api::{Conditions, Kind, Object};
use serde_json::{Value, json};

use crate::infra::cached_client::CachedClient;
use crate::runtime::{NODE_NAME, Program};

/// A `K` with `body`, which may have metadata of its own.
pub(crate) fn object<K: Kind>(namespace: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = K::RESOURCE.api_version().into();
    body["kind"] = K::RESOURCE.kind.into();
    body["metadata"]["name"] = name.into();
    if !namespace.is_empty() {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

/// Makes the garbage collector delete `object` after `owner`.
pub(crate) fn owned_by<K: Kind>(owner: &K, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([owner_reference(owner)]);
    object
}

pub(crate) fn owner_reference<K: Kind>(owner: &K) -> Value {
    json!({
        "apiVersion": K::RESOURCE.api_version(),
        "kind": K::RESOURCE.kind,
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
    })
}

/// The spec of a pod on the lab's Node that runs a model. `container` adds to its one container.
fn pod_spec(name: &str, program: Program, version: &str, mut container: Value) -> Value {
    container["name"] = container.get("name").cloned().unwrap_or_else(|| name.into());
    container["image"] = program.image(version).into();
    json!({"nodeName": NODE_NAME, "containers": [container], "terminationGracePeriodSeconds": 30})
}

pub(crate) fn pod(namespace: &str, name: &str, program: Program, version: &str, container: Value) -> Value {
    object::<Pod>(namespace, name, json!({"spec": pod_spec(name, program, version, container)}))
}

/// A Deployment of one pod that runs a model. Two replicas of a controller would conflict, so the strategy is
/// `Recreate`.
pub(crate) fn deployment(namespace: &str, name: &str, program: Program, version: &str, container: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(name, program, version, container)});
    object::<Deployment>(
        namespace,
        name,
        json!({"spec": {"strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels}, "template": template}}),
    )
}

/// A container's `env`.
pub(crate) fn env<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    variables.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// Applies an object, and returns it as stored.
pub(crate) async fn apply<K: Kind>(kube: &CachedClient, object: Value) -> Result<K> {
    Ok(K::from_json(&Arc::new(kube.apply(&object).await?))?)
}

/// Returns the existing object of that name unchanged, or else creates `object`.
pub(crate) async fn ensure<K: Kind + Clone>(kube: &CachedClient, object: Value) -> Result<K> {
    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
    match kube.get::<K>(text("namespace"), text("name")).await? {
        Some(existing) => Ok(existing),
        None => apply(kube, object).await,
    }
}

/// Whether merging `patch` would change `current`.
fn changes(current: &Value, patch: &Value) -> bool {
    let mut merged = current.clone();
    json_patch::merge(&mut merged, patch);
    merged != *current
}

/// Merges a status, unless that would change nothing. Fails with a conflict if the object has changed since it was
/// read.
pub(crate) async fn set_status<Spec: Default, Status: Default>(
    kube: &CachedClient,
    object: &Object<Spec, Status>,
    status: Value,
) -> Result<()>
where
    Object<Spec, Status>: Kind + Clone,
{
    if changes(&object.json["status"], &status) {
        kube.update_status(object, status).await?;
    }
    Ok(())
}

/// Merges a patch into an object, unless that would change nothing. Returns whether it wrote, which makes `object`
/// stale.
pub(crate) async fn patch_if_changed<Spec: Default, Status: Default>(
    kube: &CachedClient,
    object: &Object<Spec, Status>,
    patch: Value,
) -> Result<bool>
where
    Object<Spec, Status>: Kind + Clone,
{
    let is_needed = changes(&object.json, &patch);
    if is_needed {
        kube.update(object, patch).await?;
    }
    Ok(is_needed)
}

/// Adds a finalizer. Returns whether it wrote, which makes `object` stale.
pub(crate) async fn add_finalizer<K: Kind + Clone>(kube: &CachedClient, object: &K, finalizer: &str) -> Result<bool> {
    let is_missing = !object.is_deleting() && !object.finalizers().iter().any(|held| held == finalizer);
    if is_missing {
        kube.update(
            object,
            json!({"metadata": {"finalizers": ([object.finalizers(), &[finalizer.to_owned()]].concat())}}),
        )
        .await?;
    }
    Ok(is_missing)
}

/// Removes a finalizer.
pub(crate) async fn remove_finalizer<K: Kind + Clone>(kube: &CachedClient, object: &K, finalizer: &str) -> Result<()> {
    let others: Vec<_> = object.finalizers().iter().filter(|held| *held != finalizer).collect();
    if others.len() < object.finalizers().len() {
        kube.update(object, json!({"metadata": {"finalizers": others}})).await?;
    }
    Ok(())
}

/// The current time, to the second, as the API server stores it.
pub(crate) fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// How long ago an object was created.
pub(crate) fn age(object: &impl Kind) -> std::time::Duration {
    let created = object.meta().creation_timestamp.as_ref();
    created.and_then(|created| jiff::Timestamp::now().duration_since(created.0).try_into().ok()).unwrap_or_default()
}

/// A list of conditions from type, status, reason and message. A condition whose status is unchanged keeps its
/// `lastTransitionTime`.
pub(crate) fn conditions<'a>(
    old: &Conditions,
    new: impl IntoIterator<Item = (&'a str, bool, &'a str, &'a str)>,
) -> Value {
    let condition = |(name, status, reason, message)| {
        let status = if status { "True" } else { "False" };
        let since =
            old.get(name).filter(|old| old.status == status).map_or_else(now, |old| old.last_transition_time.clone());
        json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
    };
    new.into_iter().map(condition).collect()
}

/// Sets each condition's `observedGeneration` to the object's generation.
pub(crate) fn observed<K: Kind>(object: &K, mut conditions: Value) -> Value {
    conditions
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(|condition| condition["observedGeneration"] = object.generation().into());
    conditions
}

/// Emits an Event. Nothing depends on Events, so a failure is ignored.
pub(crate) async fn emit<K: Kind>(kube: &CachedClient, about: &K, level: &str, reason: &str, message: &str) {
    let mut involved = owner_reference(about);
    involved.as_object_mut().map(|fields| fields.remove("controller"));
    involved["namespace"] = about.namespace().into();
    let body = json!({
        "involvedObject": involved,
        "type": level,
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": now(),
        "lastTimestamp": now(),
        "source": {"component": "bootproof-model"},
    });
    let _ = kube
        .create(&object::<Event>(about.namespace(), &format!("{}.{:x}", about.name(), fastrand::u64(..)), body))
        .await;
}
