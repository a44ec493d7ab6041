//! A stand-in for the registry of OpenShift's release images, from which the real HyperShift operator reads metadata.
//!
//! It makes up an image for any tag, with the version and the architecture that the tag names. The components that the
//! image lists are the lab's models. A release that is named by its digest cannot be made up.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bootproof_harness::api::Kind;
use bootproof_harness::api::hypershift::HostedCluster;
use futures::StreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::models::hypershift::{release_architecture, release_version};
use crate::runtime::serve::Server;
use crate::runtime::{Program, Task};

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
const MANIFEST_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
const CONFIG: &str = "application/vnd.docker.container.image.v1+json";
const LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
const ARCHITECTURES: [&str; 4] = ["amd64", "arm64", "ppc64le", "s390x"];

/// The image labels that tell the operator what a control-plane operator supports. They hold for the stand-in.
const LABELS: [&str; 4] = [
    "io.openshift.hypershift.control-plane-operator-subcommands",
    "io.openshift.hypershift.control-plane-operator-skips-haproxy",
    "io.openshift.hypershift.control-plane-operator-manages.decompress-decode-config",
    "io.openshift.hypershift.control-plane-operator.v2-isdefault",
];

/// The media type and the content of each manifest and blob that has been made, by digest.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<HashMap<String, (&'static str, Bytes)>>>);

/// Starts serving the usual registries. The returned future adds a server for any other registry that a HostedCluster's
/// release names.
pub(crate) fn start(task: &Task) -> Result<impl Future<Output = Result<()>> + use<>> {
    task.log("release images come from bootproof's stand-in for their registry, and not from a real one");
    let (task, store, mut servers) = (task.clone(), Store::default(), HashMap::new());
    for host in ["quay.io", host_of(&Program::ControlPlaneOperator.image(""))] {
        servers.insert(host.to_owned(), serve(&task, host, &store)?);
    }
    Ok(async move {
        let mut clusters = Box::pin(task.kube.follow(HostedCluster::RESOURCE).1);
        while let Some(cluster) = clusters.next().await {
            let host = host_of(cluster.data["spec"]["release"]["image"].as_str().unwrap_or_default());
            if servers.contains_key(host) {
                continue;
            }
            // If the release's host name is invalid, the operator itself reports that.
            let Ok(server) = serve(&task, host, &store) else { continue };
            servers.insert(host.to_owned(), server);
            // Annotate the cluster: the operator may have asked already, and asks again only when the cluster changes.
            let (namespace, name) =
                (cluster.metadata.namespace.clone().unwrap_or_default(), cluster.metadata.name.clone());
            let note = json!({"metadata": {"annotations": {"bootproof.io/release-registry": "stand-in"}}});
            if let Err(error) = task.kube.patch::<HostedCluster>(&namespace, &name.unwrap_or_default(), note).await {
                task.log(error);
            }
        }
        Ok(())
    })
}

fn host_of(image: &str) -> &str {
    image.split('/').next().unwrap_or_default()
}

fn serve(task: &Task, host: &str, store: &Store) -> Result<Server> {
    let (name, port) = host.split_once(':').map_or((host, Ok(443)), |(name, port)| (name, port.parse()));
    let server = Server::https_named(task, &[name], routes(store))?;
    task.network.register_host(name, port?, server.address);
    Ok(server)
}

fn routes(store: &Store) -> Router {
    let version = [("docker-distribution-api-version", "registry/2.0")];
    Router::new().route("/v2/", get(version)).route("/v2/{*path}", get(answer)).with_state(store.clone())
}

async fn answer(State(store): State<Store>, Path(path): Path<String>) -> Response {
    let digest = match path.rsplit_once("/manifests/") {
        Some((_, tag)) if !tag.contains(':') => store.add_release(tag).ok().map(|found| found["digest"].clone()),
        _ => path.rsplit('/').next().map(Value::from),
    };
    let digest = digest.as_ref().and_then(Value::as_str).unwrap_or_default();
    match store.0.lock().get(digest).cloned() {
        Some((kind, content)) => ([("content-type", kind), ("docker-content-digest", digest)], content).into_response(),
        None => {
            let message = "the lab's stand-in for this registry knows release images only by tag";
            let errors = json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": message}]});
            (StatusCode::NOT_FOUND, axum::Json(errors)).into_response()
        }
    }
}

impl Store {
    /// Stores a manifest or a blob, and returns its descriptor.
    fn add(&self, kind: &'static str, content: impl Into<Bytes>) -> Value {
        let content = content.into();
        let digest = digest_of(&content);
        let descriptor = json!({"mediaType": kind, "size": content.len(), "digest": digest});
        self.0.lock().insert(digest, (kind, content));
        descriptor
    }

    fn add_release(&self, tag: &str) -> Result<Value> {
        let version = release_version(tag);
        if let Some(architecture) = release_architecture(tag) {
            return self.add_image(version, architecture);
        }
        let mut manifests = Vec::new();
        for architecture in ARCHITECTURES {
            let mut manifest = self.add_image(version, architecture)?;
            manifest["platform"] = json!({"os": "linux", "architecture": architecture});
            manifests.push(manifest);
        }
        let list = json!({"schemaVersion": 2, "mediaType": MANIFEST_LIST, "manifests": manifests});
        Ok(self.add(MANIFEST_LIST, list.to_string()))
    }

    fn add_image(&self, version: &str, architecture: &str) -> Result<Value> {
        let files = release_files(version)?;
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"Labels": std::collections::BTreeMap::from(LABELS.map(|label| (label, "true")))},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(&files)]},
        });
        let mut layer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut layer, &files)?;
        let (config, layer) = (self.add(CONFIG, config.to_string()), self.add(LAYER, layer.finish()?));
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        Ok(self.add(MANIFEST, manifest.to_string()))
    }
}

fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// A tar archive of the two files that the operator reads from a release image.
fn release_files(version: &str) -> Result<Vec<u8>> {
    let components = [
        ("hypershift", Program::ControlPlaneOperator.image(version)),
        ("cluster-capi-controllers", Program::ClusterApi.image(version)),
        // The operator writes this name into each host's configuration, and nothing pulls it.
        ("haproxy-router", "registry.bootproof.invalid/haproxy-router".to_owned()),
    ];
    let tags = components.map(|(name, image)| json!({"name": name, "from": {"kind": "DockerImage", "name": image}}));
    let references = json!({"kind": "ImageStream", "metadata": {"name": version}, "spec": {"tags": tags}});
    let boot_images = json!({"kind": "ConfigMap", "data": {"stream": r#"{"architectures": {}}"#}});
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in [("image-references", references), ("0000_50_installer_coreos-bootimages.yaml", boot_images)]
    {
        let (content, mut header) = (content.to_string(), tar::Header::new_gnu());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("release-manifests/{name}"), content.as_bytes())?;
    }
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fetches a document, and checks it against the digest that comes with it.
    async fn fetch(store: &Store, path: String) -> Option<Bytes> {
        let response = answer(State(store.clone()), Path(path)).await;
        let digest = response.headers().get("docker-content-digest")?.clone();
        let content = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert_eq!(digest, digest_of(&content));
        Some(content)
    }

    #[tokio::test]
    async fn a_tag_gives_its_version_and_architecture_and_an_unknown_digest_gives_nothing() {
        let store = Store::default();
        let blob =
            async |of: &Value| fetch(&store, format!("r/blobs/{}", of["digest"].as_str().unwrap())).await.unwrap();
        let parse = |content: Bytes| serde_json::from_slice::<Value>(&content).unwrap();

        let manifest = parse(fetch(&store, "a/release/manifests/4.22.3-ppc64le".into()).await.unwrap());
        assert_eq!(parse(blob(&manifest["config"]).await)["architecture"], "ppc64le");
        let layer = blob(&manifest["layers"][0]).await;
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&layer[..]));
        let references: Value = serde_json::from_reader(archive.entries().unwrap().next().unwrap().unwrap()).unwrap();
        assert_eq!(references["metadata"]["name"], "4.22.3");

        let list = parse(fetch(&store, "a/release/manifests/4.22.3-multi".into()).await.unwrap());
        assert_eq!(parse(blob(&list["manifests"][2]).await), manifest);
        assert!(fetch(&store, format!("a/release/manifests/{}", digest_of(b"other"))).await.is_none());
    }
}
