//! `bootproof lint`, and the same rules before a run.

use crate::support::{Ended, Sandbox};

const VM: &str = "apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nmetadata: {name: a}\nspec: {runStrategy: Halted}\n";
const HOST: &str = "apiVersion: metal3.io/v1alpha1\nkind: BareMetalHost\nmetadata: {name: a}\nspec:\n  online: true\n";

#[test]
fn it_reads_files_folders_and_standard_input_as_one_set() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("all/hosts")).unwrap();
    sandbox.write("all/vm.yaml", VM);
    sandbox.write("all/hosts/a.yml", HOST);
    sandbox.write("all/notes.txt", "{{{");
    sandbox.run("lint all/vm.yaml").exits(0).says("objects: 1, errors: 0");
    let found = sandbox.run("lint all").exits(1).stdout;
    assert!(
        found.starts_with("all/hosts/a.yml:4: error: BareMetalHost a: `bootMode` is unset")
            && found.contains("\n  fix: "),
        "{found}"
    );

    sandbox.write("bad.yaml", "a: 1\n---\nb: [1\nc: 2\n");
    let piped = sandbox
        .command("lint --json -")
        .stdin(std::fs::File::open(sandbox.path("bad.yaml")).unwrap())
        .output()
        .unwrap();
    let findings: serde_json::Value = serde_json::from_str(&Ended::from(piped).exits(1).stdout).unwrap();
    assert!(findings[0]["rule"] == "malformed-yaml" && findings[0]["line"].as_u64() >= Some(3), "{findings}");
    sandbox.run("lint missing.yaml").exits(2).says("check the path");
    sandbox.run("lint tmp").exits(2).says("has no YAML or JSON file");
}

#[test]
fn our_own_objects_have_no_finding() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "network: {bridge: br0, resolver: 192.0.2.1, \
         staticPool: {first: 192.0.2.8, last: 192.0.2.11, prefixLength: 24, gateway: 192.0.2.1}}",
    );
    sandbox.write("own.yaml", &sandbox.run("render --config config.yaml --suite all").exits(0).stdout);
    sandbox.run("lint own.yaml").exits(0).says("errors: 0, warnings: 0");
}

#[test]
fn a_host_without_a_boot_mode_is_refused_before_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("extra.yaml", &format!("{VM}---\n{HOST}"));
    sandbox.write("config.yaml", "install: {manifests: {extra: [{manifest: extra.yaml}]}}");
    sandbox.run("run --config config.yaml --out out").exits(2).says("unset, which means UEFI");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn input_with_no_object_or_past_a_limit_exits_2() {
    let sandbox = Sandbox::new();
    sandbox.write("vm.yaml", VM);
    for text in ["", "---\n# nothing\n", "{kind: List, items: []}", "Error: no kustomization was found\n"] {
        sandbox.write("none.yaml", text);
        for arguments in ["lint", "lint --json", "lint vm.yaml -"] {
            let piped =
                sandbox.command(arguments).stdin(std::fs::File::open(sandbox.path("none.yaml")).unwrap()).output();
            Ended::from(piped.unwrap()).exits(2).says("there is no object in standard input");
        }
        sandbox.run("lint none.yaml").exits(2).says("there is no object in none.yaml");
        sandbox.run("lint none.yaml vm.yaml").exits(0);
    }
    sandbox.write("deep.yaml", &"[".repeat(1000));
    let found = sandbox.run("lint deep.yaml").exits(2).stdout;
    assert!(found.contains("the limit of 100 levels") && found.contains("[past-limit]"), "{found}");
}

#[test]
fn a_template_is_refused_before_a_run_that_would_apply_it_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("extra.yaml", &VM.replace("{name: a}", "\n  name: {{ name }}"));
    sandbox.write("config.yaml", "install: {manifests: {extra: [{manifest: extra.yaml}]}}");
    sandbox.run("lint extra.yaml").exits(0).says("only the fixed parts of templates");
    sandbox.run("run --config config.yaml --out out").exits(2).says("[malformed-yaml]");
}

/// A sandbox with these files in the folder `repo`.
fn repository(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| add(&sandbox, name, text));
    sandbox
}

fn add(sandbox: &Sandbox, name: &str, text: &str) {
    let path = sandbox.path("repo").join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

fn errors(ended: &Ended) -> Vec<&str> {
    ended.stdout.lines().filter(|line| line.contains(": error: ")).collect()
}

#[test]
fn unrelated_files_are_passed_over_and_a_broken_manifest_is_not() {
    let sandbox = repository(&[
        ("vm.yaml", VM),
        ("mirrors.yaml", "[[mirror]]\nhost = \"a\"\n"),
        ("settings.yaml", "kind: Provisioning\nsize: 1\nsize: 2\n"),
        ("tsconfig.json", "{\n  // a comment\n  \"a\": [}"),
        ("deep.json", &"[".repeat(1000)),
    ]);
    std::fs::write(sandbox.path("repo/latin.yaml"), b"name: \xe9").unwrap();
    let ended = sandbox.run("lint repo").exits(0).says("no Kubernetes object are passed over\n  repo/deep.json\n");
    assert_eq!(ended.says("objects: 1,").stdout, "");
    add(&sandbox, "host.yaml", &format!("{HOST}   bootMode: legacy\n"));
    let ended = sandbox.run("lint repo").exits(1);
    assert!(matches!(errors(&ended)[..], [only] if only.starts_with("repo/host.yaml:6:")), "{}", ended.stdout);
}

#[test]
fn templates_get_one_note_and_hide_no_mistake_beside_them() {
    let sandbox = repository(&[("chart/templates/all.yaml", "{{- include \"all\" . }}\n")]);
    sandbox.run("lint repo").exits(0).says("cannot be read without their values");
    for number in 0..7 {
        add(&sandbox, &format!("roles/{number}.yml.j2"), &VM.replace("{name: a}", "\n  name: {{ name }}"));
    }
    add(&sandbox, "rack/all.yaml", &format!("{VM}---\n{HOST}"));
    let ended = sandbox.run("lint repo").exits(1).says("  repo/roles/4.yml.j2\n  and 2 more\n");
    assert_eq!((errors(&ended).len(), ended.stderr.matches("helm template").count()), (1, 1));
}

#[test]
fn a_template_with_no_yaml_in_its_name_is_read_unless_it_is_a_script() {
    let script = format!("#!/bin/sh\nkubectl apply -f - <<END\n{HOST}END\n");
    repository(&[("vm.j2", VM), ("install.in", &script)]).run("lint repo").exits(0).says("objects: 1,");
}

#[test]
fn each_site_is_judged_by_its_own_folder() {
    let host = |name: &str, mode: &str| {
        let spec = format!("  bootMode: {mode}\n  bootMACAddress: '02:00:00:00:00:01'\n");
        HOST.replace("name: a", &format!("name: {name}")) + &spec
    };
    let vm = |firmware: &str| {
        let devices = "{interfaces: [macAddress: '02:00:00:00:00:01']}";
        let domain = format!("{{devices: {devices}, firmware: {{bootloader: {firmware}}}}}");
        VM.replace("runStrategy: Halted", &format!("template: {{spec: {{domain: {domain}}}}}"))
    };
    let sandbox = repository(&[
        ("east/vms/a.yaml", &vm("{bios: {}}")),
        ("east/hosts/a.yaml", &host("east", "legacy")),
        ("west/vms/a.yaml", &vm("{efi: {secureBoot: false}}")),
        ("west/hosts/a.yaml", &host("west", "UEFI")),
    ]);
    sandbox.run("lint repo").exits(0);
    add(&sandbox, "west/hosts/a.yaml", &host("west", "legacy"));
    assert!(sandbox.run("lint repo").exits(1).stdout.starts_with("repo/west/hosts/a.yaml:6: error"));
}

/// A base whose host has `boot_mode`, and an overlay with a patch file that has `patch` in its spec.
fn with_overlay(boot_mode: &str, patch: &str) -> Sandbox {
    let sandbox = repository(&[
        ("base/kustomization.yaml", "resources: [all.yaml]"),
        ("base/all.yaml", &format!("{VM}---\n{HOST}  bootMode: {boot_mode}\n")),
        ("prod/kustomization.yaml", "{namePrefix: prod-, resources: [../base], patches: [path: change.yaml]}"),
        ("prod/change.yaml", &HOST.replace("online: true", patch)),
    ]);
    sandbox.stand_in("kubectl", &format!("exec '{}' \"$@\"", sandbox.kubectl_command("").get_program().display()));
    sandbox
}

#[test]
fn a_kustomization_is_judged_by_what_it_builds() {
    with_overlay("legacy", "online: false").run("lint repo").exits(0).says("objects: 2, errors: 0");
    with_overlay("UEFI", "bootMode: legacy").run("lint repo").exits(0);
    let sandbox = with_overlay("legacy", "bootMode: UEFI");
    assert_eq!(
        errors(&sandbox.run("lint repo").exits(1)),
        ["repo/base/all.yaml:11: error: BareMetalHost prod-a: `bootMode` is UEFI, and VM prod-a has a BIOS \
          (as rendered from repo/prod) [boot-mode-mismatch]"]
    );
    assert!(sandbox.run("lint repo/prod").exits(1).stdout.starts_with("repo/prod/../base/all.yaml:11: error"));
}

#[test]
fn a_mistake_that_overlays_share_is_reported_once() {
    let sandbox = with_overlay("UEFI", "online: false");
    for (name, text) in [("prod", "patches: [path: change.yaml]"), ("test", "commonAnnotations: {a: b}")] {
        add(&sandbox, &format!("{name}/kustomization.yaml"), &format!("{{resources: [../base], {text}}}"));
    }
    let ended = sandbox.run("lint repo").exits(1);
    assert!(matches!(errors(&ended)[..], [only] if !only.contains("as rendered")), "{}", ended.stdout);
}

/// The stand-in for kubectl only records that it was called.
#[test]
fn a_kustomization_that_could_download_or_run_something_is_not_rendered() {
    let url = "https://example.test/a.yaml";
    for (field, note) in [
        (format!("bases: ['{url}']"), "remote or missing"),
        ("bases: [github.com/a/b]".to_owned(), "remote or missing"),
        (format!("patches: [{{Path: '{url}', target: {{kind: Secret}}}}]"), "remote or missing"),
        (format!("configMapGenerator: [{{name: a, files: ['a={url}']}}]"), "remote or missing"),
        (format!("openapi: {{path: '{url}'}}"), "remote or missing"),
        (format!("Components: ['{url}']"), "a plugin or an unknown field"),
        ("helmCharts: [name: a]".to_owned(), "a plugin or an unknown field"),
        ("generators: [plugin.yaml]".to_owned(), "a plugin or an unknown field"),
    ] {
        let sandbox = repository(&[
            ("base/kustomization.yaml", &format!("{{resources: [all.yaml], {field}}}")),
            ("base/all.yaml", &format!("{VM}---\n{HOST}")),
            ("base/github.com/a/b/kustomization.yaml", "resources: []"),
            ("prod/kustomization.yaml", "{namespace: prod, resources: [../base]}"),
        ]);
        sandbox.stand_in("kubectl", "exit 1");
        let ended = sandbox.run("lint repo").exits(1).says(note).says("  repo/prod/kustomization.yaml");
        assert!(ended.stdout.contains("[boot-mode-mismatch]") && !sandbox.path("calls").exists(), "{field}");
    }
}

#[test]
fn without_rendering_neither_a_patch_nor_what_it_may_change_is_judged() {
    let sandbox = with_overlay("UEFI", "online: false");
    add(&sandbox, "loose/vm.yaml", VM);
    add(&sandbox, "loose/power-patch.yaml", HOST);
    let no_kubectl = sandbox.command("lint repo").env("PATH", sandbox.path("tmp")).output().unwrap();
    Ended::from(no_kubectl).exits(0).says("not rendered without kubectl");
    sandbox.stand_in("kubectl", "exit 1");
    sandbox
        .run("lint repo")
        .exits(0)
        .says("failed or took over a minute")
        .says("may change are not checked\n  repo/base/all.yaml\n")
        .says("a rendered kustomization\n  repo/loose/power-patch.yaml\n  repo/prod/change.yaml\n");
}
