//! The Kubernetes client against a server that is no API server.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use bootproof_harness::client::Kube;
use http::{Method, StatusCode};
use serde_json::json;

async fn connect() -> Kube {
    let endless = |status| {
        let chunk = Bytes::from(vec![b' '; 1 << 20]);
        get(move || async move { (status, Body::from_stream(futures::stream::repeat(Ok::<_, String>(chunk)))) })
    };
    let routes = Router::new()
        .route("/endless", endless(StatusCode::OK))
        .route("/endless-refusal", endless(StatusCode::FORBIDDEN))
        .route("/page", get((StatusCode::FORBIDDEN, " <p>Log in</p>\n")))
        .route("/log", get(&b"a\xffb"[..]));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cluster = json!({"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    tokio::spawn(axum::serve(listener, routes).into_future());
    let context = json!({"name": "a", "context": {"cluster": "a"}});
    let kubeconfig = json!({"current-context": "a", "clusters": [cluster], "contexts": [context]});
    Kube::from_kubeconfig(&kubeconfig.to_string()).await.unwrap()
}

#[tokio::test]
async fn an_answer_with_no_end_is_refused_at_the_limit() {
    let kube = connect().await;
    for path in ["/endless", "/endless-refusal"] {
        let error = kube.get_path(path).await.unwrap_err().to_string();
        assert!(error.contains("larger than the limit of 128 MiB"), "{error}");
    }
}

#[tokio::test]
async fn a_proxys_page_is_quoted_and_a_stray_byte_costs_no_log() {
    let kube = connect().await;
    let refusal = kube.get_path("/page").await.unwrap_err();
    assert_eq!((refusal.code, &*refusal.message), (Some(403), "<p>Log in</p>"));
    assert_eq!(kube.call_once(Method::GET, "/log", None).await.unwrap(), "a\u{fffd}b");
}
