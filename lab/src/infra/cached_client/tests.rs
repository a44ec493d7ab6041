//! Tests of the caching client against a mock API server whose watch events the test delays.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use bootproof_harness::api::builtin::ConfigMap;
use serde_json::json;

use super::*;

fn map(version: u64) -> Value {
    let metadata = json!({"namespace": "n", "name": "a", "resourceVersion": version.to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

#[tokio::test]
async fn a_read_never_goes_back_when_the_watch_is_behind() {
    let (stored, (watch, changes)) = (Arc::new(AtomicU64::new(1)), mpsc::unbounded::<std::io::Result<String>>());
    let changes = Arc::new(Mutex::new(Some(changes)));
    let list_or_watch = async move |RawQuery(query): RawQuery| match query.unwrap_or_default().contains("watch=true") {
        true => Body::from_stream(changes.lock().take().unwrap()).into_response(),
        false => Json(json!({"metadata": {"resourceVersion": "1"}, "items": [map(1)]})).into_response(),
    };
    let current = stored.clone();
    let one =
        get(async move || Json(map(current.load(SeqCst)))).patch(Json(map(6))).delete(Json(json!({"kind": "Status"})));
    let routes =
        Router::new().route("/api/v1/configmaps", get(list_or_watch)).route("/api/v1/namespaces/n/configmaps/a", one);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cluster = json!({"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    tokio::spawn(axum::serve(listener, routes).into_future());
    let context = json!({"name": "a", "context": {"cluster": "a"}});
    let kubeconfig = json!({"current-context": "a", "clusters": [cluster], "contexts": [context]});
    let mirror = CachedClient::new(Kube::from_kubeconfig(&kubeconfig.to_string()).await.unwrap());
    let mut announced = mirror.follow(ConfigMap::RESOURCE).1.boxed();
    announced.next().await;
    let mut deliver = async |version| {
        watch.unbounded_send(Ok(format!("{}\n", json!({"type": "MODIFIED", "object": map(version)})))).unwrap();
        announced.next().await;
    };
    let read = async || mirror.get::<ConfigMap>("n", "a").await.unwrap().unwrap().metadata.resource_version.unwrap();

    // A model's write makes version 2, and another process's write makes version 3.
    mirror.stored(&map(2));
    stored.store(3, SeqCst);
    assert_eq!(read().await, "3");
    deliver(2).await;
    assert_eq!(read().await, "3");
    deliver(4).await;
    assert_eq!(read().await, "4");

    mirror.patch::<ConfigMap>("n", "a", json!({})).await.unwrap();
    assert_eq!(read().await, "6", "a write's answer is read without a request");
    stored.store(7, SeqCst);
    mirror.delete::<ConfigMap>("n", "a").await.unwrap();
    deliver(6).await;
    assert_eq!(read().await, "7", "a deletion comes after that write");
}
