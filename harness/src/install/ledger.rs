//! Installing on a cluster that is someone else's: nothing there is overwritten, and all that is added is taken back.

use serde_json::Value;

use crate::api::olm::ClusterServiceVersion;
use crate::assert::{not_yet, stuck};
use crate::cluster::Undo;
use crate::manifest::describe;
use crate::names::INSTALLED_BY_LABEL;
use crate::{Budget, Context, Outcome};

impl Context {
    /// Applies an install's objects.
    pub(super) async fn install(&self, goal: &str, objects: Vec<Value>) -> Outcome {
        if !self.run.record.is_foreign() {
            return self.apply(goal, &objects).await;
        }
        let objects = self.customized(objects)?;
        let create_if_absent = async |object: &Value| {
            let path = self.kube().path_of(object).await?;
            if self.kube().find_path(&path).await?.is_some() {
                return Ok(Ok(()));
            }
            let (mut object, run) = (object.clone(), self.names().id.clone());
            object["metadata"]["labels"][INSTALLED_BY_LABEL] = run.as_str().into();
            let undo = Undo::Delete { path, run };
            let recorded =
                self.run.record.update(|state| state.undo.extend((!state.undo.contains(&undo)).then_some(undo)));
            if recorded.is_ok() {
                self.kube().create(&object).await?;
            }
            Ok(recorded)
        };
        self.write_each(goal, &objects, |object| Box::pin(create_if_absent(object))).await
    }
}

/// Takes back every install and change, newest first, so that an operand goes while its operator still runs.
pub(crate) async fn undo_all(cx: &Context) -> Outcome {
    while let Some(undo) = cx.run.record.state().undo.pop() {
        undo_one(cx, &undo).await?;
        cx.run.record.update(|state| state.undo.retain(|other| *other != undo))?;
    }
    Ok(())
}

/// Takes back one install or change, unless another command has done so already.
pub(crate) async fn undo_one(cx: &Context, undo: &Undo) -> Outcome {
    match undo {
        Undo::Delete { path, run } => delete(cx, path, run).await,
        Undo::Restore { path, patch } => {
            // Once the annotation is gone the setting has been restored, and its owner may have changed it since.
            let is_changed =
                |object: Value| undo.annotation().is_none_or(|key| object["metadata"]["annotations"][key].is_string());
            if cx.kube().find_path(path).await?.is_some_and(is_changed) {
                let goal = format!("restore {}", path.rsplit('/').next().unwrap_or(path));
                cx.act(&goal, Budget::Api, cx.kube().merge(path, patch)).await?;
            }
            Ok(())
        }
    }
}

async fn delete(cx: &Context, path: &str, run: &str) -> Outcome {
    // Someone else may have made an object of that name since.
    let Some(object) =
        cx.kube().find_path(path).await?.filter(|object| object["metadata"]["labels"][INSTALLED_BY_LABEL] == run)
    else {
        return Ok(());
    };
    cx.kube().delete_by_uid(path, &object["metadata"]["uid"]).await?;
    if let Some(csv) = object["status"]["installedCSV"].as_str() {
        // Delete the Subscription's CSV too, since a leftover CSV blocks the next install.
        cx.kube()
            .delete::<ClusterServiceVersion>(object["metadata"]["namespace"].as_str().unwrap_or_default(), csv)
            .await?;
    }
    let is_gone = || async {
        match cx.kube().find_path(path).await.map_err(|error| stuck("it gone", error))? {
            Some(left) if left["metadata"]["uid"] == object["metadata"]["uid"] => {
                Err(not_yet("it gone", format!("finalizers {}", left["metadata"]["finalizers"])))
            }
            _ => Ok(()),
        }
    };
    cx.poll(&format!("{} is gone", describe(&object)), Budget::Removal, is_gone).await
}
