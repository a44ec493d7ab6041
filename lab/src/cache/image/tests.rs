//! Pulls from a mock registry, for the answers that a real one does not give on demand.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::unpack::tests::{layer, listing};
use super::*;

#[derive(Default)]
struct Served {
    /// Manifests and blobs, by tag or digest.
    content: HashMap<String, Vec<u8>>,
    /// For a tag or digest, the answers that come before the true one, last first.
    staged: HashMap<String, Vec<Response>>,
    requests: Vec<String>,
    wants_token: bool,
}

struct Mock {
    address: String,
    served: Arc<Mutex<Served>>,
    puller: Puller,
    folder: tempfile::TempDir,
}

fn answer(served: &mut Served, uri: &Uri, headers: &HeaderMap) -> Response {
    let name = uri.path().rsplit('/').next().unwrap().to_owned();
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    served.requests.push(name.clone());
    match (name.as_str(), header("authorization")) {
        ("token", "Basic bWU6cmlnaHQ=") => json!({"token": "granted"}).to_string().into_response(),
        ("token", sent) => (StatusCode::UNAUTHORIZED, format!("{sent} is wrong")).into_response(),
        (_, sent) if served.wants_token && sent != "Bearer granted" => {
            let challenge = format!("Bearer realm=\"http://{}/token\"", header("host"));
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
        }
        _ => (served.staged.get_mut(&name).and_then(Vec::pop))
            .unwrap_or_else(|| served.content.get(&name).cloned().ok_or(StatusCode::NOT_FOUND).into_response()),
    }
}

impl Mock {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, served) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Served>>::default());
        let shared = served.clone();
        let handler = async move |uri: Uri, headers: HeaderMap| answer(&mut shared.lock(), &uri, &headers);
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        let folder = tempfile::tempdir().unwrap();
        let cache = folder.path().join("images");
        Self {
            address,
            served,
            puller: Puller { credentials: Credentials::default(), mirrors: [].into(), cache },
            folder,
        }
    }

    /// Serves bytes under their digest and under `tag`, and returns their descriptor.
    fn add(&self, tag: &str, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
        self.served.lock().content.extend([(digest.clone(), bytes.clone()), (tag.to_owned(), bytes.clone())]);
        json!({"mediaType": "any", "digest": digest, "size": bytes.len()})
    }

    /// Serves an image of one layer, and returns the descriptors of its manifest, config and layer.
    fn push(&self, tag: &str, architecture: &str, entries: &str) -> [Value; 3] {
        let process = json!({"Env": ["A=b=c"], "Entrypoint": ["/a"], "Labels": null});
        let config = json!({"os": "linux", "architecture": architecture, "config": process});
        let (config, layer) = (self.add("config", config.to_string()), self.add("layer", layer(entries)));
        [self.add(tag, json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string()), config, layer]
    }

    fn stage(&self, descriptor: &Value, answers: impl IntoIterator<Item = Response>) {
        self.served.lock().staged.insert(digest(descriptor).into(), answers.into_iter().collect());
    }

    async fn pull(&self, suffix: &str) -> Result<Image> {
        self.puller.pull(&format!("{}/app{suffix}", self.address)).await
    }

    async fn fails(&self, suffix: &str, cause: &str) -> String {
        let error = format!("{:#}", self.pull(suffix).await.unwrap_err());
        assert!(error.contains(cause), "{error}");
        assert_eq!(self.cached_folders(), 0);
        error
    }

    fn cached_folders(&self) -> usize {
        self.puller.cache.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_dir()).count()
    }
}

fn digest(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap()
}

#[tokio::test]
async fn a_tag_is_resolved_each_time_and_a_digest_is_downloaded_once() {
    let mock = Mock::start().await;
    let [manifest, _, layer] = mock.push("v1", &manifest::architecture(), "bin/a=old; a->/bin/a; host->/etc/passwd");
    let (image, twin) = tokio::try_join!(mock.pull(":v1"), mock.pull(":v1")).unwrap();
    assert_eq!((image.digest.as_str(), &image.root), (digest(&manifest), &twin.root));
    assert_eq!((image.env["A"].as_str(), image.entrypoint[0].as_str(), image.version().as_str()), ("b=c", "/a", "v1"));
    assert_eq!(image.file(Path::new("/../a")), Some(image.root.join("bin/a")));
    assert_eq!(["/host", "/bin", "/", "/a/b"].map(|path| image.file(Path::new(path))), [None, None, None, None]);
    let requests = std::mem::take(&mut mock.served.lock().requests);
    assert_eq!(requests.iter().filter(|name| *name == digest(&layer)).count(), 1);

    let mut by_digest = mock.pull(&format!("@{}", image.digest)).await.unwrap();
    assert_eq!(mock.served.lock().requests, [""; 0]);
    assert_eq!((&by_digest.root, by_digest.version().as_str()), (&image.root, &image.digest[7..19]));
    by_digest.labels.insert("version".into(), "2.0".into());
    assert_eq!(by_digest.version(), "2.0");
    assert_eq!(Image { labels: by_digest.labels.clone(), ..image.clone() }.version(), "v1");

    mock.push("v1", &manifest::architecture(), "a=new");
    assert_eq!(listing(&mock.pull(":v1").await.unwrap().root), "a=new");
}

#[tokio::test]
async fn an_index_gives_the_image_for_this_machine_or_names_both_architectures() {
    let (mock, ours) = (Mock::start().await, manifest::architecture());
    let entry = |os: &str, architecture: &str| {
        let [mut entry, ..] = mock.push(architecture, architecture, &format!("a={os}"));
        entry["platform"] = json!({"os": os, "architecture": architecture});
        entry
    };
    let entries = [entry("linux", "mips"), entry("unknown", "unknown"), entry("windows", &ours), entry("linux", &ours)];
    mock.add("foreign", json!({"schemaVersion": 2, "manifests": entries[..2]}).to_string());
    for tag in [":foreign", ":mips"] {
        mock.fails(tag, &format!("built for linux/mips, and this machine's architecture needs linux/{ours}")).await;
    }
    let index = mock.add("all", json!({"schemaVersion": 2, "manifests": entries}).to_string());
    let image = mock.pull(":all").await.unwrap();
    assert_eq!((listing(&image.root).as_str(), image.digest.as_str()), ("a=linux", digest(&index)));
}

#[tokio::test]
async fn other_content_than_a_digest_names_is_refused() {
    let mock = Mock::start().await;
    let parts = mock.push("v1", &manifest::architecture(), "a=1");
    let reference = format!("@{}", digest(&parts[0]));
    for part in &parts {
        mock.stage(part, ["other".into_response()]);
        mock.fails(&reference, &format!("instead of {}", digest(part))).await;
    }
    mock.stage(&parts[2], [vec![0_u8; 1 << 16].into_response()]);
    mock.fails(&reference, "is longer than its").await;
    mock.fails(":v2", "the registry does not have it").await;
}

#[tokio::test]
async fn a_throttled_or_cut_download_is_tried_again() {
    let mock = Mock::start().await;
    let [_, config, layer] = mock.push("v1", &manifest::architecture(), "a=1");
    let short = Body::from_stream(futures::stream::iter([std::io::Result::Ok("start")]));
    mock.stage(&config, [StatusCode::SERVICE_UNAVAILABLE.into_response()]);
    mock.stage(&layer, [StatusCode::TOO_MANY_REQUESTS.into_response(), short.into_response()]);
    assert_eq!(listing(&mock.pull(":v1").await.unwrap().root), "a=1");
}

#[tokio::test]
async fn a_token_is_fetched_with_the_login_and_a_refusal_does_not_show_it() {
    let mut mock = Mock::start().await;
    mock.push("v1", &manifest::architecture(), "a=1");
    mock.served.lock().wants_token = true;
    mock.fails(":v1", "refused a pull without a login").await;
    let (file, address) = (mock.folder.path().join("secret.json"), mock.address.clone());
    let credentials = |auth: &str| {
        std::fs::write(&file, json!({"auths": {&address: {"auth": auth}}}).to_string()).unwrap();
        Credentials::load(Some(&file)).unwrap()
    };
    mock.puller.credentials = credentials("bWU6c3RhbGU=");
    let error = mock.fails(":v1", &format!("refused the login for {address} in {}", file.display())).await;
    assert!(!error.contains("bWU6") && !error.contains("stale"), "{error}");
    mock.puller.credentials = credentials("bWU6cmlnaHQ=");
    mock.pull(":v1").await.unwrap();
}

#[tokio::test]
async fn a_pull_that_is_dropped_leaves_no_partial_files() {
    let mock = Mock::start().await;
    let entries = Vec::from_iter((0..5000).map(|number| format!("{number}=1"))).join(";");
    let [manifest, _, layer] = mock.push("v1", &manifest::architecture(), &entries);
    let stalled = futures::stream::iter([std::io::Result::Ok("start")]).chain(futures::stream::pending());
    mock.stage(&layer, [Body::from_stream(stalled).into_response()]);
    let scratch = mock.puller.folder(digest(&manifest)).with_extension("partial");
    for sign in ["layer-1", "content/root/0"] {
        let has_begun = async {
            while !scratch.join(sign).metadata().is_ok_and(|file| file.len() > 0) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            outcome = mock.pull(":v1") => panic!("the pull ended before {sign} appeared: {outcome:?}"),
            () = has_begun => {}
        }
        assert_eq!(mock.cached_folders(), 0);
    }
}

#[tokio::test]
async fn a_silent_registry_does_not_hang_a_pull() {
    let mock = Mock::start().await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let reference = format!("{}/app", silent.local_addr().unwrap());
    // Spawning also proves that the future is `Send`.
    let error = tokio::spawn(async move { mock.puller.pull(&reference).await }).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("did not answer in time"), "{error}");
}

#[test]
fn a_reference_is_checked_for_its_syntax() {
    for reference in ["", "https://a.test/app", "a.test/App", "a.test/app:", "a.test/app@sha256:abc", "a b"] {
        assert!(check_reference(reference).unwrap_err().to_string().contains("write REGISTRY/REPOSITORY:TAG"));
    }
    check_reference("localhost:5000/team/app:v1.0").unwrap();
}
