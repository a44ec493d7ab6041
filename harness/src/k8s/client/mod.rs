//! A Kubernetes client that puts a deadline on every call and refuses unknown fields in every write.

mod answer;
mod calls;
mod connection;
mod discovery;
mod error;
mod faults;
mod tunnel;

use std::sync::Arc;

use futures::{AsyncBufRead, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use serde_json::{Value, json};

pub(crate) use self::answer::{ANSWER_LIMIT, too_long};
pub use self::connection::use_ring_for_tls;
pub use self::error::{ApiError, error_chain};
pub(crate) use self::faults::NetworkFaults;
pub use self::tunnel::Tunnel;
pub(crate) use self::tunnel::{Ending, LastEnding};
use crate::api::{Kind, Resource, StatusWrite, read_what_fits};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// A connection to one cluster. Pass an empty namespace for a cluster-scoped kind, or to list across namespaces.
#[derive(Clone)]
pub struct Kube {
    client: kube::Client,
    discovered: Arc<discovery::Discovered>,
    sessions: Arc<connection::Sessions>,
    patience: calls::Patience,
    /// The port-forward that this connection uses, kept open as long as any clone of the connection exists.
    _tunnel: Option<Arc<Tunnel>>,
}

impl Kube {
    /// The client underneath, for watches.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Reads any path as JSON.
    pub async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        self.call(Method::GET, path, None).await
    }

    /// Reads any path as JSON, or returns `None` if there is nothing at that path.
    pub async fn find_path(&self, path: &str) -> Result<Option<Value>, ApiError> {
        absent_is_none(self.get_path(path).await)
    }

    /// Whether an API group is served. Pass `group/version` to ask about one version.
    pub async fn serves(&self, group: &str) -> Result<bool, ApiError> {
        Ok(self.find_path(&format!("/apis/{group}")).await?.is_some())
    }

    /// Reads an object, or `None` if there is none of that name.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, ApiError> {
        if name.is_empty() {
            return Ok(None);
        }
        absent_is_none(self.get_path(&object_path(K::RESOURCE, namespace, name)).await)?.map(typed).transpose()
    }

    /// Lists a kind, by label selector if `labels` is not empty.
    pub async fn list<K: Kind>(&self, namespace: &str, labels: &str) -> Result<Vec<K>, ApiError> {
        self.list_json(K::RESOURCE, namespace, labels).await?.0.into_iter().map(typed).collect()
    }

    /// Lists a kind as JSON, with the resource version of the list.
    pub async fn list_json(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Result<(Vec<Value>, String), ApiError> {
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", labels).finish();
        let listed = self.get_path(&format!("{}?{query}", resource.path(namespace))).await;
        let mut list = listed.map_err(|error| error.explain_missing(&resource.full_name()))?;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        Ok((if let Value::Array(items) = list["items"].take() { items } else { Vec::new() }, version))
    }

    /// Creates or updates an object of any kind by server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        self.apply_with(object, "").await
    }

    /// Asks whether the API server and its webhooks would accept an object, and stores nothing.
    pub async fn dry_run(&self, object: &Value) -> Result<Value, ApiError> {
        self.apply_with(object, "&dryRun=All").await
    }

    async fn apply_with(&self, object: &Value, options: &str) -> Result<Value, ApiError> {
        let path = self.path_of(object).await?;
        let path = format!("{path}?fieldManager=bootproof&force=true&fieldValidation=Strict{options}");
        self.call(Method::PATCH, &path, Some(("application/apply-patch+yaml", object))).await
    }

    /// Creates an object, and fails with 409 if the name is taken.
    pub async fn create(&self, object: &Value) -> Result<(), ApiError> {
        self.create_and_read(object).await.map(drop)
    }

    /// Creates an object and returns it as stored. Fails with 409 if the name is taken.
    pub async fn create_and_read(&self, object: &Value) -> Result<Value, ApiError> {
        self.post(&self.path_of(object).await?, object).await
    }

    /// Merges `patch` into an object. The object that it returns lacks any field whose type is not the expected one.
    pub async fn patch<K: Kind>(&self, namespace: &str, name: &str, patch: Value) -> Result<K, ApiError> {
        let stored = self.merge(&object_path(K::RESOURCE, namespace, name), &patch).await?;
        read_what_fits(stored).map(|(object, _)| object).map_err(|cause| unreadable::<K>(&cause))
    }

    /// Merges `patch` into an object only if it has not changed since it was read. Fails with 409 otherwise.
    pub async fn update<K: Kind>(&self, object: &K, mut patch: Value) -> Result<K, ApiError> {
        patch["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
        self.patch(object.namespace(), object.name(), patch).await
    }

    /// Merges `status` into an object's status, unless the object has been replaced by another of its name.
    pub async fn patch_status<K: Kind>(&self, object: &K, status: Value) -> Result<K, ApiError> {
        self.write_status(object, json!({"metadata": {"uid": object.uid()}, "status": status})).await
    }

    /// Merges `status` into an object's status only if the object has not changed since it was read.
    pub async fn update_status<K: Kind>(&self, object: &K, status: Value) -> Result<K, ApiError> {
        let version = &object.meta().resource_version;
        self.write_status(object, json!({"metadata": {"resourceVersion": version}, "status": status})).await
    }

    async fn write_status<K: Kind>(&self, object: &K, patch: Value) -> Result<K, ApiError> {
        let suffix = if K::RESOURCE.status == StatusWrite::Subresource { "/status" } else { "" };
        let path = object_path(K::RESOURCE, object.namespace(), object.name()) + suffix;
        typed(self.merge(&path, &patch).await?)
    }

    pub(crate) async fn merge(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        self.merge_with(path, patch, "").await
    }

    pub(crate) async fn merge_with(&self, path: &str, patch: &Value, options: &str) -> Result<Value, ApiError> {
        self.call(Method::PATCH, &format!("{path}?fieldValidation=Strict{options}"), Some((MERGE_PATCH, patch))).await
    }

    /// Deletes an object, without waiting for it to go. An object that is already gone is not an error.
    pub async fn delete<K: Kind>(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        self.delete_with(K::RESOURCE, namespace, name, json!({})).await
    }

    /// Like [`Kube::delete`], with `DeleteOptions`.
    pub async fn delete_with(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        options: Value,
    ) -> Result<(), ApiError> {
        // Without a name the path is the collection, and deleting that removes every member.
        if name.is_empty() {
            return Ok(());
        }
        self.delete_path(&object_path(resource, namespace, name), options).await
    }

    /// Deletes the object at `path` with its dependents. The API server refuses if the object's uid is not `uid`.
    pub(crate) async fn delete_by_uid(&self, path: &str, uid: &Value) -> Result<(), ApiError> {
        // By default a Job leaves its pods behind.
        self.delete_path(path, json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background"})).await
    }

    async fn delete_path(&self, path: &str, options: Value) -> Result<(), ApiError> {
        absent_is_none(self.call(Method::DELETE, path, Some(("application/json", &options))).await).map(drop)
    }

    /// The end of a container's log.
    pub async fn log(&self, namespace: &str, pod: &str, container: &str, lines: u32) -> Result<String, ApiError> {
        self.call_once(Method::GET, &format!("{}&tailLines={lines}", log_path(namespace, pod, container)), None).await
    }

    /// A container's whole log so far.
    pub(crate) async fn whole_log(&self, namespace: &str, pod: &str, container: &str) -> Result<String, ApiError> {
        self.get_text(&log_path(namespace, pod, container)).await
    }

    /// A container's log from its first line, for as long as the container runs.
    pub async fn follow_log(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let action = format!("follow the log of {namespace}/{pod}");
        let request = http::Request::get(format!("{}&follow=true", log_path(namespace, pod, container)));
        let request = request.body(Vec::new()).map_err(|cause| ApiError::other(&action, &cause))?;
        let body = answer::open(&self.client, request, &action).await?;
        Ok(body.into_data_stream().map_err(std::io::Error::other).into_async_read())
    }
}

fn object_path(resource: &Resource, namespace: &str, name: &str) -> String {
    format!("{}/{name}", resource.path(namespace))
}

fn log_path(namespace: &str, pod: &str, container: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={container}")
}

fn typed<K: Kind>(json: Value) -> Result<K, ApiError> {
    K::from_json(&Arc::new(json)).map_err(|cause| unreadable::<K>(&cause))
}

fn unreadable<K: Kind>(cause: &serde_json::Error) -> ApiError {
    ApiError::other(&format!("read a {}", K::RESOURCE.kind), cause)
}

fn absent_is_none(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
