//! Finds the URL of an object from its `apiVersion` and `kind`.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, Kube};

/// For each `apiVersion` and kind: its plural, and whether it is namespaced.
#[derive(Default)]
pub(super) struct Discovered(Mutex<HashMap<(String, String), (String, bool)>>);

impl Kube {
    /// The URL path of the object that a manifest describes.
    pub async fn path_of(&self, object: &Value) -> Result<String, ApiError> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (api_version, kind, name) = (text("/apiVersion"), text("/kind"), text("/metadata/name"));
        if [api_version, kind, name].contains(&"") {
            return Err(ApiError::refused(
                "apply an object",
                400,
                "it needs apiVersion, kind and metadata.name".into(),
            ));
        }
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let key = (api_version.to_owned(), kind.to_owned());
        if !self.discovered.0.lock().contains_key(&key) {
            self.discover(&root, api_version).await?;
        }
        let Some((plural, namespaced)) = self.discovered.0.lock().get(&key).cloned() else {
            let missing = ApiError::refused(&format!("apply {kind} {name}"), 404, String::new());
            return Err(missing.explain_missing(&format!("{kind} in {api_version}")));
        };
        Ok(match (namespaced, text("/metadata/namespace")) {
            (false, _) => format!("{root}/{plural}/{name}"),
            (true, "") => format!("{root}/namespaces/default/{plural}/{name}"),
            (true, namespace) => format!("{root}/namespaces/{namespace}/{plural}/{name}"),
        })
    }

    async fn discover(&self, root: &str, api_version: &str) -> Result<(), ApiError> {
        let listed = self.find_path(root).await?.and_then(|json| APIResourceList::deserialize(json).ok());
        let resources = listed.unwrap_or_default().resources.into_iter().filter(|it| !it.name.contains('/'));
        let entries = resources.map(|it| ((api_version.to_owned(), it.kind), (it.name, it.namespaced)));
        self.discovered.0.lock().extend(entries);
        Ok(())
    }
}
