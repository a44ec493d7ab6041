//! Applies the objects of a scenario file, and takes all of that back.
//!
//! Each scenario has a namespace, with an annotation that lists the objects it has created anywhere. So the clean-up
//! needs only the run's id, and also works for a run that was killed.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::access;
use crate::api::Kind;
use crate::api::builtin::Namespace;
use crate::api::kubevirt::VirtualMachine;
use crate::assert::{not_yet, stuck};
use crate::client::ApiError;
use crate::cluster::Undo;
use crate::manifest::describe;
use crate::names::{RUN_LABEL, SCENARIO_FILE_LABEL};
use crate::{Budget, Context, Outcome};

/// On a scenario's namespace: the URL paths of the objects that the scenario has created, one on each line.
const CREATED_ANNOTATION: &str = "bootproof.io/created";
/// The fields whose keys belong to different writers.
const SHARED_MAPS: &[&str] = &["labels", "annotations", "data", "binaryData"];

/// What this process has applied.
#[derive(Default)]
struct Applied {
    /// The paths of the created objects, by the namespace of their scenario.
    created: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// How to restore each object that was there before, oldest change first.
    changed: Mutex<Vec<Undo>>,
}

pub(crate) fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn is_virtual_machine(object: &Value) -> bool {
    object["kind"] == VirtualMachine::RESOURCE.kind && object["apiVersion"] == VirtualMachine::RESOURCE.api_version()
}

pub(crate) async fn create_namespace(cx: &Context, name: &str) -> Outcome {
    cx.apply("create the scenario's namespace", &[labelled(cx, namespace_object(name))]).await?;
    access::grant_secrets(cx, name).await
}

/// Applies an object as a step. If another has made an object of that name, the fields are merged into it.
pub(crate) async fn apply(cx: &Context, goal: &str, object: &Value, own_namespace: &str) -> Outcome {
    let write = async |object: &Value| -> Result<Outcome, ApiError> {
        let path = cx.kube().path_of(object).await?;
        let mut object = object.clone();
        if !path.contains(&format!("/namespaces/{}/", object["metadata"]["namespace"].as_str().unwrap_or_default())) {
            // The kind is cluster-scoped.
            json_patch::merge(&mut object, &json!({"metadata": {"namespace": null}}));
        }
        let is_own =
            |found: &Value| is_of_run(cx, found) && found["metadata"]["labels"][SCENARIO_FILE_LABEL] == cx.name();
        let Some(found) = cx.kube().find_path(&path).await?.filter(|found| !is_own(found)) else {
            note_creation(cx, &path, own_namespace).await?;
            return cx.kube().apply(&labelled(cx, object)).await.map(|_| Ok(()));
        };
        let patch = object;
        // A change that is refused needs no undoing, and its undoing might be refused too.
        cx.kube().merge_with(&path, &patch, "&dryRun=All").await?;
        let noted = match found["metadata"]["namespace"] == own_namespace {
            true => Ok(()),
            false => note_change(cx, Undo::Restore { path: path.clone(), patch: old_values(&patch, &found) }),
        };
        if noted.is_ok() {
            cx.kube().merge(&path, &patch).await?;
        }
        Ok(noted)
    };
    cx.write_each(goal, std::slice::from_ref(object), |object| Box::pin(write(object))).await
}

fn labelled(cx: &Context, mut object: Value) -> Value {
    object["metadata"]["labels"][RUN_LABEL] = cx.names().id.as_str().into();
    object["metadata"]["labels"][SCENARIO_FILE_LABEL] = cx.name().into();
    // A run follows the console of each launcher pod with its label, which the pod has from the VM's template.
    if is_virtual_machine(&object) && object["spec"]["template"].is_object() {
        json_patch::merge(
            &mut object["spec"]["template"],
            &json!({"metadata": {"labels": {RUN_LABEL: cx.names().id}}}),
        );
    }
    object
}

fn is_of_run(cx: &Context, object: &Value) -> bool {
    object["metadata"]["labels"][RUN_LABEL] == cx.names().id
}

/// Lists an object on the scenario's namespace, before the object is created.
async fn note_creation(cx: &Context, path: &str, own_namespace: &str) -> Result<(), ApiError> {
    let list = {
        let applied = cx.run.shared::<Applied>();
        let mut created = applied.created.lock();
        let paths = created.entry(own_namespace.to_owned()).or_default();
        paths.insert(path.to_owned());
        Vec::from_iter(paths.iter().cloned()).join("\n")
    };
    let patch = json!({"metadata": {"annotations": {CREATED_ANNOTATION: list}}});
    cx.kube().patch::<Namespace>("", own_namespace, patch).await.map(drop)
}

/// Keeps an object's old values, which may be secret, in memory and in the state folder of a cluster that stays.
fn note_change(cx: &Context, undo: Undo) -> Outcome {
    if cx.run.record.is_foreign() {
        cx.run.record.update(|state| state.undo.push(undo.clone()))?;
    }
    cx.run.shared::<Applied>().changed.lock().push(undo);
    Ok(())
}

/// The merge patch that takes `patch` back, given the object as it was before.
fn old_values(patch: &Value, before: &Value) -> Value {
    let (Value::Object(fields), Value::Object(_)) = (patch, before) else { return before.clone() };
    let no_keys = json!({});
    // Others may add keys to a map that the patch creates, so only the patch's own keys are taken out of it.
    let earlier = |key: &str| match &before[key] {
        Value::Null if SHARED_MAPS.contains(&key) && patch[key].is_object() => &no_keys,
        value => value,
    };
    let mut old: Value = fields.iter().map(|(key, value)| (key.clone(), old_values(value, earlier(key)))).collect();
    // The API server writes a Secret's `stringData` into its `data`.
    if let Some(written) = patch["stringData"].as_object().filter(|_| before["kind"] == "Secret") {
        json_patch::merge(&mut old, &json!({"stringData": null}));
        for key in written.keys() {
            old["data"][key] = before["data"][key].clone();
        }
    }
    old
}

/// Restores what scenario files have changed, deletes what they have created, and starts deleting their namespaces.
pub(super) async fn take_back_and_wait(cx: &Context) -> Outcome {
    restore(cx).await?;
    let selector = format!("{RUN_LABEL}={},{SCENARIO_FILE_LABEL}", cx.names().id);
    let namespaces = cx.kube().list::<Namespace>("", &selector).await?;
    // A command may have deleted a namespace with its list, so the lists in memory count too.
    let mut paths: BTreeSet<_> = cx.run.shared::<Applied>().created.lock().values().flatten().cloned().collect();
    let listed = namespaces.iter().filter_map(|namespace| namespace.annotation(CREATED_ANNOTATION));
    paths.extend(listed.flat_map(str::lines).map(str::to_owned));

    let mut stages = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        // Someone else may have made an object of that name since.
        if let Some(object) = cx.kube().find_path(&path).await?.filter(|object| is_of_run(cx, object)) {
            stages.entry(stage_of(&object)).or_default().push((path, object));
        }
    }
    for ((_, kinds), objects) in stages {
        delete_and_wait(cx, &format!("the {kinds} of scenario files are gone"), &objects).await?;
    }
    // The RoleBinding that allows a watch on Secrets goes with its namespace.
    cx.stop_watching(|watch| watch.kind == "Secret" && namespaces.iter().any(|own| own.name() == watch.namespace));
    try_join_all(namespaces.iter().map(|namespace| cx.kube().delete::<Namespace>("", namespace.name()))).await?;
    Ok(())
}

async fn restore(cx: &Context) -> Outcome {
    let applied = cx.run.shared::<Applied>();
    let newest = || applied.changed.lock().last().cloned();
    while let Some(undo) = newest() {
        if let Undo::Restore { path, patch } = &undo
            && cx.kube().find_path(path).await?.is_some()
        {
            cx.act(&format!("restore {}", describe(patch)), Budget::Api, cx.kube().merge(path, patch)).await?;
        }
        if cx.run.record.is_foreign() {
            cx.run.record.update(|state| {
                let place = state.undo.iter().rposition(|other| *other == undo);
                place.into_iter().for_each(|place| drop(state.undo.remove(place)));
            })?;
        }
        applied.changed.lock().pop();
    }
    Ok(())
}

/// When an object is deleted, and what a step calls that stage. The order is that of the run's own objects, and a custom
/// resource goes while its operator, its CRD and its Secrets are still there.
fn stage_of(object: &Value) -> (u8, &'static str) {
    let group = object["apiVersion"].as_str().and_then(|text| text.split_once('/')).map_or("", |(group, _)| group);
    match object["kind"].as_str().unwrap_or_default() {
        "NodePool" => (0, "NodePools"),
        "HostedCluster" => (1, "HostedClusters"),
        "BareMetalHost" => (2, "BareMetalHosts"),
        _ if group.contains('.') && !group.ends_with(".k8s.io") => (3, "custom resources"),
        _ => (4, "objects"),
    }
}

/// Deletes objects, each given with its path, and waits until all are gone.
async fn delete_and_wait(cx: &Context, goal: &str, objects: &[(String, Value)]) -> Outcome {
    for (path, object) in objects {
        if object["kind"] == "CustomResourceDefinition" {
            cx.stop_watching(|watch| watch.kind.split('.').next() == object["spec"]["names"]["kind"].as_str());
        }
        cx.kube().delete_by_uid(path, &object["metadata"]["uid"]).await?;
    }
    let are_gone = || async {
        for (path, object) in objects {
            let wanted = format!("no {}", describe(object));
            let found = cx.kube().find_path(path).await.map_err(|error| stuck(&wanted, error))?;
            if let Some(left) = found.filter(|left| left["metadata"]["uid"] == object["metadata"]["uid"]) {
                return Err(not_yet(
                    wanted,
                    format!("it is held by the finalizers {}", left["metadata"]["finalizers"]),
                ));
            }
        }
        Ok(())
    };
    cx.poll(goal, Budget::Removal, are_gone).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_values_take_a_merge_back() {
        let before = json!({"kind": "A", "spec": {"list": [1, 2], "kept": true, "gone": {"a": 1}, "text": "old"}});
        let patch = json!({"kind": "A", "spec": {"list": [3], "gone": null, "text": "new", "added": {"b": 2}}});
        let mut object = before.clone();
        json_patch::merge(&mut object, &patch);
        json_patch::merge(&mut object, &old_values(&patch, &before));
        assert_eq!(object, before);
    }

    #[test]
    fn keys_that_others_add_to_a_new_map_stay() {
        let with = |key: &str| json!({"metadata": {"annotations": {key: "1"}}, "data": {key: "1"}});
        let mut object = json!({"metadata": {}});
        for patch in [with("ours"), with("theirs"), old_values(&with("ours"), &object)] {
            json_patch::merge(&mut object, &patch);
        }
        assert_eq!(object, with("theirs"));
    }

    #[test]
    fn a_secrets_text_is_taken_back_in_its_data() {
        let before = json!({"kind": "Secret", "data": {"a": "MQ==", "kept": "Mg=="}});
        let patch = json!({"kind": "Secret", "stringData": {"a": "3", "b": "4"}});
        assert_eq!(old_values(&patch, &before), json!({"kind": "Secret", "data": {"a": "MQ==", "b": null}}));
    }
}
