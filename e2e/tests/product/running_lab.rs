//! `up`, `run --state` and `down`, with kubectl in between.

use std::os::unix::fs::PermissionsExt;

use bootproof::harness::redfish::{Auth, Client, Credentials, Reset};
use http::Method;

use crate::support::{Ended, Sandbox, block_on, wait_until};

#[test]
fn each_scenario_runs_alone_on_a_lab_that_is_up_and_leaves_it_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0).says("bootproof down --state");
    for file in ["state/state.json", "state/kubeconfig"] {
        assert_eq!(sandbox.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let contents = || {
        sandbox.kubectl(
            "get namespaces,pv,pvc,configmaps,secrets,pods,services,vm,dv,vmbmc,managedclusters --all-namespaces \
             --output name",
        )
    };
    let before = contents();
    for scenario in ["iso-boot", "bmc-power-cycle", "agent-approval", "nodepool-labels", "disk-boot", "teardown"] {
        sandbox.run(&format!("run --state state --out out --scenario {scenario}")).exits(0);
        let report = sandbox.report();
        assert_eq!(report.results("scenarios"), [format!("{scenario}: passed")]);
        assert_eq!(report.results("cleanup"), ["remove objects: passed"]);
        assert_eq!(contents(), before, "after {scenario}");
    }
    sandbox
        .run("run --state state --out out --scenario iso-boot --require partial")
        .exits(1)
        .says("lower than the required partial");
    sandbox.run("run --state state --fault no-agent").exits(2).says("give the fault to `bootproof up`");
    sandbox.run("down --state state").exits(0);
    sandbox.assert_nothing_survives();
    sandbox.run("down --state state").exits(0).says("nothing to remove");
}

#[test]
fn kubectl_reaches_the_objects_the_bmc_and_the_console_of_a_kept_run() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario bmc-power-cycle").exits(0);
    let vm = format!("{}-powered", sandbox.report().run["id"].as_str().unwrap());
    let kubectl = |arguments: String| sandbox.kubectl(&format!("--namespace bootproof {arguments}"));
    assert!(kubectl(format!("get vm {vm}")).contains("Stopped"));

    let (_forward, port) = sandbox.port_forward(&format!("--namespace bootproof service/{vm}-virtbmc :80"));
    let address = format!("http://127.0.0.1:{port}").parse().unwrap();
    let password = kubectl(format!("get secret {vm}-bmc --output go-template={{{{.data.password|base64decode}}}}"));
    assert!(!sandbox.read("out/events.jsonl").contains(&password));
    let powered = block_on(async {
        let bmc = Client::new(&address, Credentials { username: "admin".into(), password }, Auth::Basic)?;
        bmc.reset(&bmc.system().await?, Reset::On).await
    });
    powered.unwrap();

    let console = || kubectl("logs --selector kubevirt.io=virt-launcher --container guest-console-log".into());
    wait_until("the guest boots", || console().contains("probe: booted source=cd"));
    let start_again = format!(
        "replace --raw /apis/subresources.kubevirt.io/v1/namespaces/bootproof/virtualmachines/{vm}/start \
         --filename /dev/null"
    );
    Ended::from(sandbox.kubectl_command(&start_again).output().unwrap()).exits(1).says("VM is already running");
    let second_first = r#"[{"op":"replace","path":"/spec/template/spec/domain/devices/disks/1/bootOrder","value":1}]"#;
    let edit = format!("--namespace bootproof patch vm {vm} --type json --patch {second_first}");
    Ended::from(sandbox.kubectl_command(&edit).output().unwrap()).exits(1).says("already set for a different device");
}

#[test]
fn nothing_that_the_lab_serves_takes_an_order_without_credentials() {
    let sandbox = Sandbox::new();
    sandbox.write("go", "");
    sandbox.run("run --state state --keep --out out --scenario forwarded").exits(0);
    let vm = format!("{}-forwarded", sandbox.report().run["id"].as_str().unwrap());
    let read = |what: &str, field: &str| sandbox.kubectl(&format!("{what} --output jsonpath={{{field}}}"));
    let instance =
        || read(&format!("get vmi {vm} --namespace bootproof"), ".metadata.uid}{.metadata.deletionTimestamp");
    let before = instance();

    let apiserver = read("config view", ".clusters[0].cluster.server");
    let virt_api = read("get apiservice v1.subresources.kubevirt.io", ".spec.service.port");
    let kubelet = read("get node bootproof-lab", ".status.daemonEndpoints.kubeletEndpoint.Port");
    let (_forward, bmc) = sandbox.port_forward(&format!("--namespace bootproof service/{vm}-virtbmc :80"));
    let state: serde_json::Value = serde_json::from_str(&sandbox.read("state/state.json")).unwrap();
    let rack = state["settings"]["external_hosts"]["hosts"][1]["bmc"]["address"].as_str().unwrap();
    let stop = format!("apis/subresources.kubevirt.io/v1/namespaces/bootproof/virtualmachines/{vm}/stop");

    bootproof::harness::client::use_ring_for_tls();
    let order = |method: Method, url: String| {
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        let request = client.request(method, url).json(&serde_json::json!({"ResetType": "ForceOff"}));
        block_on(async { request.send().await }).map(|answer| answer.status().as_u16())
    };
    for (method, url) in [
        (Method::PUT, format!("{apiserver}/{stop}")),
        (Method::POST, format!("http://127.0.0.1:{bmc}/redfish/v1/Systems/1/Actions/ComputerSystem.Reset")),
        (Method::POST, format!("{rack}/Act")),
    ] {
        assert_eq!(order(method, url.clone()).unwrap(), 401, "{url}");
    }
    for url in [format!("https://127.0.0.1:{virt_api}/{stop}"), format!("https://127.0.0.1:{kubelet}/portForward/a/b")]
    {
        let refusal = format!("{:?}", order(Method::PUT, url).unwrap_err());
        assert!(!refusal.contains("ConnectionRefused"), "it listens, and wants a certificate: {refusal}");
    }
    assert_eq!(instance(), before);
    // etcd has no login, and its socket is in here.
    let data = std::path::Path::new(state["plan"]["data"].as_str().unwrap());
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
