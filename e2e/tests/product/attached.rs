//! Real programs in a model's place.

use std::process::Command;

use serde_json::{Value, json};

use crate::real_clients::{PROBE_ISO, await_boot, create_host};
use crate::support::{Ended, Sandbox, block_on, python_tool, wait_until};

const EXAMPLE: &str = include_str!("../../../fixtures/configs/attach-metal3.yaml");

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn ironic_enrols_a_lab_host_and_deploys_the_probe_as_a_ramdisk() {
    let ironic = python_tool("ironic");
    let sandbox = Sandbox::new();
    // To run Ironic alone, cut the baremetal-operator and its CRDs from the example.
    let alone = EXAMPLE
        .split("      - name: baremetal-operator")
        .next()
        .unwrap()
        .lines()
        .filter(|line| !line.contains("crds:"));
    let programs = format!("[{}/ironic", ironic.parent().unwrap().display());
    sandbox.write("config.yaml", &alone.collect::<Vec<_>>().join("\n").replace("[ironic", &programs));
    sandbox.run("up --state state --config config.yaml --out out").exits(0);
    let metal3 = sandbox.report().run["components"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["name"] == "metal3")
        .unwrap()
        .clone();
    assert!(
        metal3["source"] == "attached" && metal3["version"].as_str().unwrap().starts_with("ironic@sha256:"),
        "{metal3}"
    );
    create_host(&sandbox);

    let conf = Ended::from(
        Command::new("sh")
            .arg("-c")
            .arg("cat tmp/*/attached/*/ironic.conf")
            .current_dir(sandbox.path(""))
            .output()
            .unwrap(),
    )
    .stdout;
    let api = conf.lines().find_map(|line| line.strip_prefix("endpoint_override = ")).unwrap();
    bootproof::harness::client::use_ring_for_tls();
    let call = |method: &str, path: &str, body: Value| {
        block_on(async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let request = client
                .request(method.parse().unwrap(), format!("{api}/v1/nodes{path}"))
                .header("X-OpenStack-Ironic-API-Version", "1.81");
            let answer = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
            (answer.status().as_u16(), answer.json::<Value>().await.unwrap_or_default())
        })
    };
    let change = |kind: &str, target: &str, reached: &str| {
        // Ironic answers 409 while a periodic task holds the node.
        wait_until(target, || call("PUT", &format!("/host/states/{kind}"), json!({"target": target})).0 == 202);
        wait_until(reached, || {
            let node = call("GET", "/host", Value::Null).1;
            assert!(node["last_error"].is_null(), "{}", node["last_error"]);
            node[format!("{kind}_state")] == reached
                && node["reservation"].is_null()
                && node[format!("target_{kind}_state")].is_null()
        });
    };
    let bmc = json!({
        "redfish_address": "http://host-virtbmc.default.svc.cluster.local",
        "redfish_system_id": "/redfish/v1/Systems/1",
        "redfish_username": "admin",
        "redfish_password": "right",
    });
    let node = json!({
        "name": "host",
        "driver": "redfish",
        "boot_interface": "redfish-virtual-media",
        "deploy_interface": "ramdisk",
        "driver_info": bmc,
        "instance_info": {"boot_iso": PROBE_ISO},
        "properties": {"capabilities": "boot_mode:bios"},
    });
    wait_until("Ironic has its conductor", || call("POST", "", node.clone()).0 == 201);
    change("provision", "manage", "manageable");
    change("provision", "provide", "available");
    change("provision", "active", "active");
    await_boot(&sandbox);
    change("power", "power off", "power off");
    wait_until("the VMI is gone", || sandbox.kubectl("get vmi --output name").is_empty());
    change("power", "power on", "power on");
    await_boot(&sandbox);
    change("provision", "deleted", "available");
    wait_until("the VMI and the medium are gone", || sandbox.kubectl("get vmi,dv --output name").is_empty());
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_crash_is_that_components_failure_and_its_log_is_evidence() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        r#"
hosts: [{name: only, role: a, zone: a}]
budgets: {grace: 1s}
local:
  attach:
    capi-agent:
      files:
        run.sh: 'test -s "$KUBECONFIG" && echo "watching $1 as $WHO"; sleep 1; echo panic: on purpose >&2; exit 2'
      processes:
      - {name: helper, command: [sh, -c, 'sleep 1000 & sleep 1000']}
      - {name: provider, command: [sh, run.sh, '{agent_namespace}'], env: {WHO: tester}}
"#,
    );
    sandbox
        .run("run --config config.yaml --out out --scenario disk-boot")
        .exits(1)
        .says("provider ended (exit status: 2)")
        .says("panic: on purpose");
    let report = sandbox.report();
    let (diagnosis, id) = (&report.scenario("disk-boot")["diagnosis"], report.run["id"].as_str().unwrap());
    assert_eq!((&diagnosis["id"], &diagnosis["component"]), (&"operator-crash".into(), &"capi-agent".into()));
    let logs = Command::new("grep")
        .args(["-r", &format!("provider: watching {id}-hosts as tester")])
        .arg(sandbox.path("out/evidence/disk-boot/logs"))
        .output();
    Ended::from(logs.unwrap()).exits(0);
    sandbox.assert_nothing_survives();
}

#[test]
fn an_attachment_that_cannot_work_is_refused() {
    let sandbox = Sandbox::new();
    for (component, command, code, words) in [
        ("metl3", "[sh]", 2, "did you mean metal3?"),
        ("kubevirt", "[sh]", 2, "runs the guests"),
        ("metal3", "[]", 2, "empty `command`"),
        ("metal3", "[sh, '{kubconfig}']", 2, "no placeholder {kubconfig}"),
        ("metal3", "[./not-built]", 3, "build or install it"),
    ] {
        sandbox.write(
            "config.yaml",
            &format!("local: {{attach: {{{component}: {{processes: [{{name: a, command: {command}}}]}}}}}}"),
        );
        sandbox.run("run --config config.yaml --out out").exits(code).says(words);
    }
}
