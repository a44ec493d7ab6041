use serde_json::{Value, json};

use crate::config::Config;

const RUN: &str = "bp-3fa9c1";

fn deployment() -> Value {
    let pod = json!({"containers": [{"name": "a", "image": "a:1", "args": ["x"]}, {"name": "b"}], "nodeName": "n"});
    let metadata = json!({"name": "bp-3fa9c1-web", "namespace": "ns", "labels": {"bootproof.io/own": "1"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": pod})
}

fn patched(target: &str, patch: &str, object: Value) -> Result<Value, String> {
    let config = Config::parse(&format!("patches:\n- target: {target}\n  patch: {patch}")).map_err(|error| error.0)?;
    let mut objects = [object];
    config.customize(&mut objects, RUN).map(|_| objects[0].take())
}

#[test]
fn each_form_of_a_patch_means_what_it_does_to_kustomize() {
    let wanted = json!({"containers": [{"name": "a", "image": "a:1", "args": ["z"]}]});
    for patch in [
        "{spec: {nodeName: null, containers: [{name: a, args: [z]}, {name: b, $patch: delete}]}}",
        "{spec: {$patch: replace, containers: [{name: a, image: 'a:1', args: [z]}]}}",
        "[{op: remove, path: /spec/nodeName}, {op: remove, path: /spec/containers/1}, \
          {op: replace, path: /spec/containers/0/args/0, value: z}]",
        "|-\n    apiVersion: apps/v1\n    kind: Deployment\n    metadata: {name: any}\n    \
         spec: {nodeName: null, containers: [{name: a, args: [z]}, {name: b, $patch: delete}]}",
        "|-\n    - {op: add, path: /spec, value: {containers: [{name: a, image: 'a:1', args: [z]}]}}",
    ] {
        let object = patched("{kind: Deployment}", patch, deployment()).unwrap();
        assert_eq!((&object["spec"], &object["metadata"]), (&wanted, &deployment()["metadata"]), "{patch}");
    }
}

#[test]
fn a_list_of_a_custom_resource_is_replaced() {
    let custom = json!({"apiVersion": "a.test/v1", "kind": "A", "metadata": {}, "volumes": [{"name": "a"}]});
    assert_eq!(patched("{kind: A}", "{volumes: [{name: b}]}", custom).unwrap()["volumes"], json!([{"name": "b"}]));
}

#[test]
fn a_target_matches_whole_names_as_render_prints_them() {
    let matches = |fields: &str| {
        patched(&format!("{{kind: Deployment, {fields}}}"), "{hit: true}", deployment()).unwrap()["hit"] == true
    };
    let fields =
        ["name: bp-000000-web", "name: .*-web, namespace: ns", "name: web", "name: bp-000000", "namespace: other"];
    assert_eq!(fields.map(matches), [true, true, false, false, false]);
}

#[test]
fn a_patch_cannot_hide_an_object_from_the_clean_up() {
    for (patch, words) in [
        ("{metadata: {name: other}}", "changes metadata.name"),
        ("{metadata: {namespace: null}}", "changes metadata.namespace"),
        ("{metadata: {finalizers: [a.test/b]}}", "changes metadata.finalizers"),
        ("{metadata: 1}", "changes metadata.name"),
        ("{kind: Pod}", "changes kind"),
        ("[{op: replace, path: '', value: []}]", "changes apiVersion"),
        ("{metadata: {labels: {bootproof.io/run: null}}}", "names the label bootproof.io/run"),
        ("[{op: add, path: /metadata/labels/bootproof.io~1installed-by, value: a}]", "bootproof.io/installed-by"),
        ("{metadata: {labels: [a]}}", "labels that are not text"),
    ] {
        let error = patched("{kind: Deployment}", patch, deployment()).unwrap_err();
        assert!(error.contains("`patches[0]`") && error.contains(words), "{error}");
    }
    let relabelled = patched("{kind: Deployment}", "[{op: add, path: /metadata/labels, value: {a: b}}]", deployment());
    assert_eq!(relabelled.unwrap()["metadata"]["labels"], json!({"a": "b", "bootproof.io/own": "1"}));
}

#[test]
fn a_patch_that_cannot_apply_says_why() {
    for (patch, words) in [
        ("{}", "has no change"),
        ("5", "has no change"),
        ("[{op: set, path: /a}]", "is not a JSON patch"),
        ("[{op: remove, path: /spec/absent}]", "does not fit Deployment bp-3fa9c1-web"),
    ] {
        let error = patched("{kind: Deployment}", patch, deployment()).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_patch_of_a_host_reaches_its_copies() {
    let patches = "patches: [{target: {kind: VirtualMachine, name: worker-0}, patch: {hit: true}}]";
    let config = Config::parse(&format!("hostSets: 2\n{patches}")).unwrap();
    let mut vms = ["worker-0", "worker-0-2", "worker-1-2"]
        .map(|name| json!({"kind": "VirtualMachine", "metadata": {"name": name}}));
    config.customize(&mut vms, RUN).unwrap();
    assert_eq!(vms.map(|vm| vm["hit"] == true), [true, true, false]);
}
