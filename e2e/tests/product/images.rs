//! `--real COMPONENT=IMAGE`, against a real registry on loopback.
//!
//! Only two tests boot a lab. The others pull an image that lacks the program, so their runs end after the pull.

mod registry;

use std::path::Path;

use serde_json::json;

use self::registry::{Access, Image, LOGIN, PUBLIC_NAME, Registry, Relay, tool};
use crate::support::{Ended, Sandbox, block_on};

/// What a run says once it has pulled and unpacked an image without the program.
const PULLED: &str = "has no cluster-api-provider-agent";

/// A user with an empty cache, no logins and no proxy.
struct User {
    sandbox: Sandbox,
    variables: Vec<(&'static str, String)>,
}

impl User {
    fn new() -> Self {
        let (sandbox, programs) = (Sandbox::new(), block_on(bootproof_lab::assets::Programs::obtain()).unwrap());
        std::fs::create_dir(sandbox.path("assets")).unwrap();
        for program in [programs.etcd, programs.apiserver, programs.controller_manager] {
            std::os::unix::fs::symlink(&program, sandbox.path("assets").join(program.file_name().unwrap())).unwrap();
        }
        sandbox.write("config.yaml", "{}");
        let paths =
            [("KUBEBUILDER_ASSETS", "assets"), ("BOOTPROOF_CACHE", "cache"), ("REGISTRY_AUTH_FILE", "auth.json")];
        let variables = paths.map(|(name, path)| (name, sandbox.path(path).display().to_string())).into();
        Self { sandbox, variables }
    }

    fn trust(&mut self, registry: &Registry) {
        self.variables.push(("SSL_CERT_FILE", registry.certificate().display().to_string()));
    }

    fn write_login(&self, file: &str, registry: &str, login: &str) {
        use base64::prelude::*;
        self.sandbox.write(file, &json!({"auths": {registry: {"auth": BASE64_STANDARD.encode(login)}}}).to_string());
    }

    /// Runs a scenario that starts the provider. No image here has a provider that stays up, so every run must exit 3.
    #[track_caller]
    fn run(&self, image: &str) -> Ended {
        let _ = std::fs::remove_dir_all(self.sandbox.path("out"));
        let arguments = format!("run --config config.yaml --out out --scenario hostless --real capi-agent={image}");
        let mut command = self.sandbox.command(&arguments);
        for name in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        let ended = Ended::from(command.envs(self.variables.clone()).output().unwrap()).exits(3);
        self.sandbox.assert_nothing_survives();
        assert!(!self.cached().iter().any(|name| name.contains("partial")), "{:?}", self.cached());
        ended
    }

    /// The folders in the cache of images.
    fn cached(&self) -> Vec<String> {
        let entries = self.sandbox.path("cache/images").read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    #[track_caller]
    fn assert_caches_only(&self, digest: &str) {
        let cached = self.cached();
        assert!(cached.len() == 1 && cached[0].starts_with(&digest.replace(':', "-")), "{cached:?} for {digest}");
    }

    /// Runs the witness from an image, and checks what it saw and what the report says of it.
    fn assert_runs_witness(&mut self, image: &str, version: &str, digest: &str, is_dynamic: bool) {
        self.variables.push(("FROM_THE_USER", "leaked".into()));
        self.run(image)
            .says("exit status: 7")
            .says("files: /etc/note; note: upper")
            .says("variables: kept unset")
            .says("user: 1001; writes: false")
            .says(&format!("loopback: true; routes: 0; dynamic: {is_dynamic}"));
        let run = self.sandbox.report().run;
        let provider = run["components"].as_array().unwrap().iter().find(|one| one["name"] == "capi-agent").unwrap();
        let program = &provider["programs"][0];
        assert_eq!(
            json!([provider["source"], program["name"], program["version"], program["digest"]]),
            json!(["attached", "cluster-api-provider-agent", version, digest])
        );
    }
}

fn file(path: &str, content: impl Into<Vec<u8>>) -> (String, Vec<u8>) {
    (path.to_owned(), content.into())
}

fn without_program(note: impl Into<Vec<u8>>) -> Image {
    Image::new("--os linux").with_layer(&[file("/etc/note", note)])
}

/// An image with the witness at the provider's path, the libraries that it needs, and no shell.
fn with_witness(is_dynamic: bool, options: &str) -> Image {
    let folder = Sandbox::new();
    folder.write("witness.rs", include_str!("images/witness.rs"));
    let linking = if is_dynamic { "" } else { "-C target-feature=+crt-static" };
    let (source, program) = (folder.path("witness.rs"), folder.path("witness"));
    let arguments = format!("--edition 2024 -C strip=symbols {linking} {} -o {}", source.display(), program.display());
    tool(Path::new("."), "rustc", &arguments);
    let libraries = if is_dynamic { tool(&folder.path(""), "ldd", "witness") } else { String::new() };
    let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    let mut base: Vec<_> = libraries.map(|path| file(path, std::fs::read(path).unwrap())).collect();
    base.extend([file("/etc/note", "lower"), file("/etc/deleted", "")]);

    // With a CRD of the provider's group in the image, the run downloads none.
    let group = "capi-provider.agent-install.openshift.io";
    let version = json!({
        "name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}},
    });
    let names = json!({"kind": "Witness", "plural": "witnesses"});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("witnesses.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    });
    let program = std::fs::read(program).unwrap();
    Image::new(&format!("--config.env FROM_THE_IMAGE=kept {options}"))
        .with_layer(&base)
        .with_layer(&[file("/manager", program), file("/etc/note", "upper"), file("/crds/a.yaml", crd.to_string())])
        .without("/etc/deleted")
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn a_dynamically_linked_program_runs_in_the_root_of_its_image() {
    let (registry, mut user) = (Registry::start(Access::Open), User::new());
    let image = with_witness(true, "--config.label org.opencontainers.image.version=1.2.3");
    let digest = registry.push(&image, "provider:candidate", "--format v2s2");
    user.assert_runs_witness(&format!("{}/provider:candidate", registry.address), "1.2.3", &digest, true);
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn a_static_program_is_pulled_through_a_proxy_with_a_private_ca_and_the_login_of_podman() {
    let (registry, mut user) = (Registry::start(Access::Private), User::new());
    let digest = registry.push(&with_witness(false, ""), "team/provider:v2", "--dest-compress-format zstd");
    assert!(registry.manifest(&digest)["layers"][1]["mediaType"].as_str().unwrap().ends_with("zstd"));
    let proxy = Relay::proxy(&registry);
    user.trust(&registry);
    user.write_login("auth.json", PUBLIC_NAME, LOGIN);
    user.variables.push(("https_proxy", format!("http://{}", proxy.address)));
    user.assert_runs_witness(&format!("{PUBLIC_NAME}/team/provider:v2"), "v2", &digest, false);
    assert_eq!(proxy.requests.lock().unwrap()[0], format!("CONNECT {PUBLIC_NAME}:443 HTTP/1.1"));
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn a_private_registry_needs_its_ca_and_the_right_pull_secret() {
    let (registry, mut user) = (Registry::start(Access::Private), User::new());
    let digest = registry.push(&without_program("a"), "provider:v1", "");
    let image = format!("{}/provider:v1", registry.address);
    user.run(&image).says("certificate is not trusted").says("SSL_CERT_FILE");
    user.trust(&registry);
    user.run(&image).says("refused a pull without a login").says("`pullSecret`");

    user.sandbox.write("config.yaml", "pullSecret: secret.json");
    user.write_login("secret.json", &registry.address, "tester:stale-password");
    let refused = user.run(&image).says(&format!("refused the login for {}", registry.address));
    let shown = [refused.stdout, refused.stderr, user.sandbox.read("out/events.jsonl")].concat();
    assert!(!shown.contains("stale-password") && !shown.contains("dGVzdGVy"), "{shown}");
    assert_eq!(user.cached(), [""; 0]);

    // A registry on loopback is reached without the proxy.
    let proxy = Relay::proxy(&registry);
    user.variables.push(("HTTPS_PROXY", format!("http://{}", proxy.address)));
    user.write_login("secret.json", &registry.address, LOGIN);
    user.run(&image).says(PULLED);
    user.assert_caches_only(&digest);
    assert_eq!(*proxy.requests.lock().unwrap(), [""; 0]);
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn mirrors_are_tried_in_order_before_the_source() {
    let (registry, user) = (Registry::start(Access::Open), User::new());
    let at = |path: &str| format!("{}/{path}", registry.address);
    let mirrors = json!({at("source"): [at("empty"), at("first"), at("second")]});
    user.sandbox.write("config.yaml", &json!({"install": {"mirrors": mirrors}}).to_string());
    let push = |place| registry.push(&without_program(place), &format!("{place}/provider:v1"), "");
    let [first, ..] = ["first", "second", "source"].map(push);
    user.run(&at("source/provider:v1")).says(PULLED);
    user.assert_caches_only(&first);
    user.run(&at("source/provider:v2"))
        .says(&format!("{}: the registry does not have it", at("empty/provider")))
        .says(&format!("{}: the registry does not have it", at("source/provider")));
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn a_cached_digest_needs_no_registry_and_a_tag_does() {
    let (registry, user) = (Registry::start(Access::Open), User::new());
    let digest = registry.push(&without_program("a"), "provider:v1", "");
    let repository = format!("{}/provider", registry.address);
    user.run(&format!("{repository}:v1")).says("pulling").says(PULLED);
    assert!(!user.run(&format!("{repository}:v1")).says(PULLED).stderr.contains("pulling"));
    drop(registry);
    user.run(&format!("{repository}@{digest}")).says(PULLED);
    user.run(&format!("{repository}:v1")).says("cannot reach the registry");
    user.assert_caches_only(&digest);
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn a_cut_or_corrupted_pull_leaves_nothing_in_the_cache() {
    let (registry, user) = (Registry::start(Access::Open), User::new());
    let mut random = fastrand::Rng::with_seed(1);
    let digest =
        registry.push(&without_program(Vec::from_iter((0..200_000).map(|_| random.u8(..)))), "provider:v1", "");
    let relay = Relay::cutting(&registry, 100_000);
    user.run(&format!("{}/provider:v1", relay.address)).says("layer 1 of 1: the download was cut");

    let manifest = registry.manifest(&digest);
    let layer = manifest["layers"][0]["digest"].as_str().unwrap();
    let mut bytes = std::fs::read(registry.blob(layer)).unwrap();
    bytes[100_000] ^= 1;
    std::fs::write(registry.blob(layer), bytes).unwrap();
    user.run(&format!("{}/provider:v1", registry.address)).says(&format!("instead of {layer}"));
    assert_eq!(user.cached(), [""; 0]);
}

#[test]
#[ignore = "needs docker-registry, skopeo and umoci: run ci/test"]
fn an_image_or_a_program_for_another_architecture_is_refused() {
    let (registry, user) = (Registry::start(Access::Open), User::new());
    registry.push(&Image::new("--architecture s390x").with_layer(&[file("/manager", "")]), "provider:s390x", "");
    user.run(&format!("{}/provider:s390x", registry.address)).says("built for linux/s390x").says("--platform linux/");
    assert_eq!(user.cached(), [""; 0]);

    // A cross-build can put a foreign program into an image whose config names this machine's architecture.
    let mut header = vec![0; 64];
    std::io::Read::read_exact(&mut std::fs::File::open("/proc/self/exe").unwrap(), &mut header).unwrap();
    const EM_S390: u16 = 22;
    header[18..20].copy_from_slice(&EM_S390.to_le_bytes());
    registry.push(&Image::new("--os linux").with_layer(&[file("/manager", header)]), "provider:mixed", "");
    user.run(&format!("{}/provider:mixed", registry.address)).says("is built for s390x");
}
