//! A change to an object that was there already.

use std::fmt;

use serde_json::Value;

use crate::api::{Kind, Object, Resource};
use crate::client::{ApiError, Kube};
use crate::cluster::OldValues;
use crate::files::shell_word;
use crate::manifest::describe;
use crate::{Budget, Context, Outcome};

/// A merge patch, with the inverse patch that undoes it. A change prints as a kubectl command.
pub(crate) struct Change {
    /// What the change is for, as an imperative such as "allow wildcard Routes".
    pub(crate) purpose: &'static str,
    resource: &'static Resource,
    namespace: String,
    name: String,
    patch: Value,
    inverse: Value,
    /// An object to which the patch refers, and which is created first.
    referent: Option<Value>,
}

impl Change {
    pub(super) fn new<Spec: Default, Status: Default>(
        purpose: &'static str,
        object: &Object<Spec, Status>,
        patch: Value,
    ) -> Self
    where
        Object<Spec, Status>: Kind,
    {
        Self::of_json(purpose, <Object<Spec, Status>>::RESOURCE, &object.json, patch)
    }

    /// A change to an object of any kind.
    pub(super) fn of_json(purpose: &'static str, resource: &'static Resource, object: &Value, patch: Value) -> Self {
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default().to_owned());
        Self { purpose, resource, namespace, name, inverse: inverse(object, &patch), patch, referent: None }
    }

    /// Makes the change first create `referent`, an object to which its patch refers.
    pub(super) fn after(self, referent: Value) -> Self {
        Self { referent: Some(referent), ..self }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.resource.path(&self.namespace), self.name)
    }

    /// Asks whether the cluster would accept the change, and stores nothing.
    pub(super) async fn dry_run(&self, kube: &Kube) -> Result<(), ApiError> {
        kube.merge_with(&self.path(), &self.patch, "&dryRun=All").await.map(drop)
    }

    pub(super) async fn apply(&self, cx: &Context) -> Outcome {
        if let Some(referent) = &self.referent {
            cx.install(&format!("create {}", describe(referent)), vec![referent.clone()]).await?;
        }
        let (path, mut patch) = (self.path(), self.patch.clone());
        let old = OldValues::new(&cx.names().id, self.resource, self.inverse.clone());
        if cx.run.record.is_foreign() {
            cx.run.record.update(|state| state.undo.push(old.undo(&path)))?;
            patch = old.stored_by(&patch);
        }
        cx.act(self.purpose, Budget::Api, cx.kube().merge(&path, &patch)).await.map(drop)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(referent) = &self.referent {
            write!(out, "printf %s {} | kubectl apply -f - && ", shell_word(referent.to_string()))?;
        }
        let namespace = if self.namespace.is_empty() { String::new() } else { format!(" -n {}", self.namespace) };
        write!(
            out,
            "kubectl patch {} {}{namespace} --type merge -p {}",
            self.resource.full_name(),
            self.name,
            shell_word(self.patch.to_string())
        )
    }
}

/// The old value of each field that `patch` sets, or `null` for one that was absent.
fn inverse(old: &Value, patch: &Value) -> Value {
    match patch.as_object() {
        Some(fields) => {
            Value::Object(fields.iter().map(|(name, value)| (name.clone(), inverse(&old[name], value))).collect())
        }
        None => old.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_inverse_restores_old_values_and_leaves_others_edits() {
        let (old, patch) =
            (json!({"spec": {"a": false, "list": [1]}}), json!({"spec": {"a": true, "b": true, "list": [1, 2]}}));
        let mut object = old.clone();
        for patch in [&patch, &json!({"spec": {"theirs": 1}}), &super::inverse(&old, &patch)] {
            json_patch::merge(&mut object, patch);
        }
        assert_eq!(object, json!({"spec": {"a": false, "list": [1], "theirs": 1}}));
    }
}
