//! What a run installs is pinned, and is fetched before the cluster boots. kind is a stand-in whose boot fails.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use bootproof::harness::config::Bundle;
use bootproof::harness::manifest;
use serde_json::json;

use crate::providers::kind;
use crate::support::{Ended, Sandbox, files_in};

const MANIFEST: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: fetched}}";
/// What `sha256sum` prints for it.
const MANIFEST_SHA256: &str = "629b2a6e8448eaff8fa52b130778f596eece5d67e17c59598b4cb2ae39fdfb98";

/// Serves `MANIFEST` with each of `statuses` in turn, and notes each request in the file `calls`. Returns its URL.
fn serve(sandbox: &Sandbox, statuses: &'static [u16]) -> String {
    let (listener, calls) = (TcpListener::bind("127.0.0.1:0").unwrap(), sandbox.path("calls"));
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        // A run that stops may close a connection before it has asked for anything.
        let has_request = |mut connection: &TcpStream| connection.read(&mut [0; 4096]).is_ok_and(|size| size > 0);
        let requests = listener.incoming().flatten().filter(|connection| has_request(connection));
        for (status, mut connection) in statuses.iter().cycle().zip(requests) {
            writeln!(std::fs::File::options().create(true).append(true).open(&calls).unwrap(), "GET {status}").unwrap();
            write!(connection, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{MANIFEST}", MANIFEST.len()).unwrap();
        }
    });
    url
}

/// The requests and kind's boots, in order.
fn order(sandbox: &Sandbox) -> Vec<String> {
    let calls = sandbox.read("calls");
    let calls = calls.lines().filter(|call| call.starts_with("GET") || call.starts_with("kind create"));
    calls.map(|call| call.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}

/// A sandbox whose config takes the bundle `kubevirt` from a server, with that digest.
fn with_kubevirt_from_a_server(statuses: &'static [u16], sha256: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    kind(&sandbox, "echo 'the boot was tried' >&2; exit 1");
    let (kubevirt, cdi) = (json!([{"manifest": serve(&sandbox, statuses), "sha256": sha256}]), json!([]));
    let config = json!({"cluster": "kind", "install": {"manifests": {"kubevirt": kubevirt, "cdi": cdi}}});
    sandbox.write("config.yaml", &config.to_string());
    sandbox
}

const RUN: &str = "run --config config.yaml --scenario iso-boot --out out";

#[test]
fn a_manifest_is_downloaded_past_a_server_error_before_the_pinned_node_boots() {
    let sandbox = with_kubevirt_from_a_server(&[503, 200], MANIFEST_SHA256);
    sandbox.run(RUN).exits(3).says("the boot was tried");
    assert_eq!(order(&sandbox), ["GET 503", "GET 200", "kind create"]);
    let calls = sandbox.read("calls");
    let image = calls.split(" --image ").nth(1).and_then(|rest| rest.split_whitespace().next());
    assert!(image.is_some_and(|image| image.starts_with("kindest/node:v") && image.contains("@sha256:")), "{calls}");
}

#[test]
fn a_manifest_that_is_missing_or_has_changed_stops_the_run_before_the_boot() {
    let sandbox = with_kubevirt_from_a_server(&[404], MANIFEST_SHA256);
    sandbox.run(RUN).exits(3).says("404").says("name a local copy");
    assert_eq!(order(&sandbox), ["GET 404"]);

    let sandbox = with_kubevirt_from_a_server(&[200], &"ab".repeat(32));
    sandbox.run(RUN).exits(3).says(&format!("has SHA-256 {MANIFEST_SHA256}, and not the pinned abab"));
    assert_eq!(order(&sandbox), ["GET 200"]);
    assert!(files_in(&sandbox.path("data")).is_empty(), "there is no cluster to record");
}

#[test]
fn the_programs_of_the_models_are_fetched_before_the_boot_and_their_bundles_never() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "exit 1");
    let mut run = sandbox.command("run --cluster kind --model all --out out");
    run.env("BOOTPROOF_CONDA_CHANNEL", serve(&sandbox, &[404]) + "channel").env_remove("KUBEBUILDER_ASSETS");
    let ended = Ended::from(run.env("BOOTPROOF_CACHE", sandbox.path("cache")).output().unwrap());
    ended.exits(3).says("name that in KUBEBUILDER_ASSETS");
    assert!(!sandbox.read("calls").contains("kind create"));
    assert!(!sandbox.read("out/events.jsonl").contains("fetch the manifests"));
}

#[test]
fn a_hypershift_cli_that_needs_the_service_ca_is_refused_before_kind_boots() {
    let sandbox = Sandbox::new();
    kind(&sandbox, "echo 'the boot was tried' >&2; exit 1");
    let others = <Bundle as strum::VariantArray>::VARIANTS.iter().filter(|bundle| **bundle != Bundle::Hypershift);
    let manifests: serde_json::Map<_, _> = others.map(|bundle| (bundle.to_string(), json!([]))).collect();
    sandbox.write("config.yaml", &json!({"cluster": "kind", "install": {"manifests": manifests}}).to_string());
    let run_with = |annotation: &str| {
        let service = json!({"kind": "Service", "metadata": {"name": "operator", "annotations": {annotation: "a"}}});
        sandbox.stand_in("hypershift", &format!("echo '{service}'"));
        sandbox.run("up --config config.yaml --state state").exits(3)
    };
    run_with("service.beta.openshift.io/serving-cert-secret-name").says("v0.1.76 or newer");
    assert_eq!(order(&sandbox), [""; 0]);
    run_with("another").says("the boot was tried");
}

#[test]
fn doctor_and_run_agree_on_the_pins_and_the_mirrors_of_a_cluster_that_is_up() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario restart").exits(0);
    let call = |command: &str, install: serde_json::Value| {
        sandbox.write("config.yaml", &json!({"probe": {"size": "2Mi"}, "install": install}).to_string());
        let mut ended = sandbox.run(&format!("{command} --config config.yaml --out out --scenario restart"));
        ended.stderr += &ended.stdout;
        ended
    };
    let existing = |command: &str| format!("{command} --cluster existing --kubeconfig state/kubeconfig");
    let (doctor, run) = (existing("doctor"), existing("run"));

    call(&doctor, json!({"versions": {"kubevirt": "1.9.0"}})).exits(0).says("kubevirt runs at its pinned version");
    for (install, words) in [
        (json!({"versions": {"cdi": "v0.1.0"}}), "config asks for cdi v0.1.0, but"),
        (json!({"versions": {"olm": "3.0.0"}}), "config asks for olm 3.0.0, but 4.21.0"),
        (json!({"cnv": {"csv": "old.v1"}}), "config asks for old.v1, but"),
    ] {
        for command in [&doctor, &run, "doctor --state state"] {
            call(command, install.clone()).exits(3).says(words);
        }
    }

    let mirrored = json!({"mirrors": {"r.test/team": ["m.test/team"]}, "versions": {"cert-manager": "v0.0.1"}});
    call(&run, mirrored.clone()).exits(3).says("no ImageDigestMirrorSet has the configured mirrors of r.test/team");
    let spec = json!({"imageDigestMirrors": [{"source": "r.test", "mirrors": ["m.test"]}]});
    let own = json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "ImageDigestMirrorSet",
        "metadata": {"name": "site"},
        "spec": spec,
    });
    sandbox.write("site.json", &own.to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("site.json").display()));
    call(&run, mirrored.clone()).exits(0).says("no ImageTagMirrorSet has").says("config pins cert-manager v0.0.1");

    let sets =
        || sandbox.kubectl("get imagedigestmirrorsets,imagetagmirrorsets --output jsonpath={.items[*].metadata.name}");
    call(&format!("{run} --install --keep --state kept"), mirrored).exits(0);
    assert_eq!(sets(), "site bootproof");
    sandbox.run("down --state kept").exits(0);
    assert_eq!(sets(), "site");
}

/// Whether a URL or an image names a branch, or the tag `latest`. A word that ends with a colon is a YAML key.
fn floats(word: &str) -> bool {
    let mut parts = word.split(['/', ':', '@', '=', '&', '?']).skip(1);
    word.contains('/')
        && !word.ends_with(':')
        && parts.any(|part| ["latest", "main", "master", "HEAD", "stable", "nightly"].contains(&part))
}

/// Every line of the files under `path` that is not a comment.
fn lines_under(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| lines_under(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = std::fs::read_to_string(path).unwrap();
            text.lines().filter(|line| !line.trim_start().starts_with('#')).map(String::from).collect()
        }
    }
}

#[test]
fn nothing_that_is_shipped_names_a_branch_or_latest() {
    assert!(
        floats("https://a.test/b/main/c.yaml") && floats("a.test/b:latest") && floats("https://a.test/b?ref=master")
    );
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let lines =
        ["ci", "kind", "fixtures/configs", "fixtures/manifests"].map(|path| lines_under(&root.join(path))).concat();
    let words = lines.iter().flat_map(|line| line.split([' ', '"', '\'', ',', '[', ']']));
    let floating: Vec<_> = words.map(|word| word.trim_end_matches('}')).filter(|word| floats(word)).collect();
    assert_eq!(floating, [""; 0]);
}

#[test]
fn every_pinned_source_and_image_has_a_version_and_every_file_of_a_repository_a_digest() {
    let pins = manifest::parse(include_str!("../../../kind/versions.yaml")).unwrap().remove(0);
    let is_release = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.split('.').count() == 3);
    let is_commit = |part: &str| part.len() == 40 && part.chars().all(|digit| digit.is_ascii_hexdigit());
    let mut urls = 0;
    for (name, entry) in pins.as_object().unwrap().iter().filter(|(name, _)| *name != "kind") {
        let version = entry["version"].as_str().unwrap_or_default();
        assert!(is_release(version) || is_commit(version) || version.starts_with("sha256:"), "{name}: {version:?}");
        for source in entry["sources"].as_array().unwrap() {
            let Some(url) = source["manifest"].as_str().or(source["kustomization"].as_str()) else { continue };
            assert!(
                url.contains("{version}") || url.split('/').any(|part| is_release(part) || is_commit(part)),
                "{url}"
            );
            assert!(source["sha256"].is_string() || !url.starts_with("https://raw."), "{url} has no sha256");
            urls += 1;
        }
        for image in entry["images"].as_object().into_iter().flat_map(|images| images.values()) {
            assert!(image.as_str().unwrap().rsplit('/').next().unwrap().contains(':'), "{image} has no tag");
        }
    }
    assert!(urls >= 12, "{urls}");
}
