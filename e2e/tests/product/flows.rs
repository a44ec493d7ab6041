//! Whole runs, each on a lab of its own.

use crate::recordings;
use crate::support::Sandbox;

const LIVE_ISO: &str = include_str!("../../../fixtures/configs/live-iso.yaml");

#[test]
fn the_core_suite_is_a_rehearsal_that_leaves_no_secret_and_no_process() {
    let sandbox = Sandbox::new();
    sandbox.write("pull.json", r#"{"auths": {"registry.invalid": {"auth": "planted-pull-secret"}}}"#);
    sandbox.write("config.yaml", "pullSecret: pull.json");
    let ended = sandbox
        .run("run --config config.yaml --out out --suite core --scenario rediscovery")
        .exits(0)
        .says("verdict: rehearsal (7 passed)");
    assert!(ended.stdout.is_empty() && !ended.stderr.contains('\u{1b}'), "a pipe gets plain lines, on stderr");
    sandbox.assert_nothing_survives();

    let report = sandbox.report();
    let components = report.run["components"].as_array().unwrap();
    assert_eq!(
        components
            .iter()
            .filter(|component| component["source"] == "model" && component["version"] != "not used")
            .count(),
        8
    );
    for scenario in report.run["scenarios"].as_array().unwrap() {
        assert!(scenario["diagnosis"].is_null() && scenario["steps"][0]["budget_seconds"].is_number(), "{scenario}");
    }
    let steps = report.scenario("disk-boot")["steps"].to_string();
    assert!(steps.contains("in order") && !steps.contains("NodePool"), "it must judge the earlier install: {steps}");
    let path = report.run["critical_path"]["components"].as_array().unwrap();
    let seconds_of = |name: &str| path.iter().find(|time| time["component"] == name).map(|time| &time["seconds"]);
    let total: f64 = path.iter().map(|time| time["seconds"].as_f64().unwrap()).sum();
    assert!((total - report.run["seconds"].as_f64().unwrap()).abs() < 0.1, "{path:?}");
    assert!(["api-server", "assisted", "metal3"].map(seconds_of).iter().all(Option::is_some), "{path:?}");
    assert!(ended.stderr.contains("critical path: ") && sandbox.read("out/report.html").contains("critical-path"));
    assert!(
        report.objects("BareMetalHost").any(|host| host["spec"]["customDeploy"]["method"] == "start_assisted_install")
    );
    assert!(report.events.iter().any(|event| {
        event["line"].as_str().is_some_and(|line| line.contains("source=disk") && line.contains("installed=yes"))
    }));
    assert!(
        report.objects("Secret").count() > 0 && report.objects("Secret").all(|secret| secret.get("data").is_none())
    );
    let urls: Vec<_> =
        report.objects("InfraEnv").filter_map(|infra_env| infra_env["status"]["isoDownloadURL"].as_str()).collect();
    assert!(!urls.is_empty() && urls.iter().all(|url| url.contains("/byapikey/REDACTED/")), "{urls:?}");
    assert!(!sandbox.read("out/events.jsonl").contains("planted-pull-secret"));

    // The models must do what the real Ironic and the real agent provider do.
    let is_ejected_while_on = |vm: &&serde_json::Value| {
        vm["metadata"]["name"] == "worker-0"
            && vm["spec"]["runStrategy"] == "Always"
            && vm["status"]["ready"] == true
            && vm["spec"]["template"]["spec"]["volumes"][1].is_null()
            && vm["spec"]["template"]["spec"]["domain"]["devices"]["disks"][1]["bootOrder"] == 2
    };
    assert!(report.objects("VirtualMachine").any(|vm| is_ejected_while_on(&vm)));
    assert!(
        report
            .objects("BareMetalHost")
            .all(|host| host["status"]["provisioning"]["state"] != "provisioning"
                || host["status"]["poweredOn"] == false)
    );
    assert!(report.objects("Agent").any(|agent| {
        agent["spec"]["ignitionEndpointTokenReference"]["name"]
            .as_str()
            .is_some_and(|name| name.starts_with("agent-user-data-"))
    }));
    assert!(
        report.objects("AgentMachine").any(|machine| machine["status"]["conditions"][0]["reason"] == "IssuesReported")
    );
    assert_eq!(report.run["gaps"], serde_json::json!([]));
    recordings::assert_models_agree(&sandbox, "converged");
    recordings::assert_a_changed_model_is_caught(&sandbox);
}

#[test]
fn the_live_iso_flow_passes_with_reboot_policy() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", LIVE_ISO);
    sandbox
        .run(
            "run --config config.yaml --out out --scenario agent-approval --scenario nodepool-labels \
        --scenario disk-boot --scenario rediscovery --scenario teardown",
        )
        .exits(0);
    let report = sandbox.report();
    assert!(report.objects("BareMetalHost").any(|host| host["spec"]["image"]["format"] == "live-iso"));
    assert!(report.objects("BareMetalHost").all(|host| host["spec"].get("customDeploy").is_none()));
    assert!(report.objects("VirtualMachineInstance").any(|vmi| vmi["spec"]["domain"]["rebootPolicy"] == "Terminate"));
    recordings::assert_models_agree(&sandbox, "live-iso");
}

#[test]
fn the_live_iso_flow_is_a_boot_loop_where_kubevirt_lacks_reboot_policy() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        &format!("{LIVE_ISO}  cnv: {{csv: kubevirt-hyperconverged-operator.v4.21.0}}\nbudgets: {{grace: 1s}}\n"),
    );
    // The second scenario cannot have the stuck host, and must say so without waiting out its budget.
    sandbox
        .run("run --config config.yaml --out out --scenario disk-boot --scenario teardown")
        .exits(1)
        .says("gives its Agents back\" was stuck");
    let report = sandbox.report();
    let (scenario, diagnosis) = (report.scenario("disk-boot"), &report.scenario("disk-boot")["diagnosis"]);
    assert_eq!((&diagnosis["id"], &diagnosis["component"]), (&"boot-loop".into(), &"kubevirt".into()));
    assert_eq!(diagnosis["message"].as_str().unwrap().matches("booted from the cd").count(), 2, "it quotes both boots");
    for part in [
        "(budget install)",
        "wanted:",
        "saw:",
        "| probe: booted source=cd",
        "evidence:",
        "--config config.yaml --scenario disk-boot",
    ] {
        assert!(scenario["message"].as_str().unwrap().contains(part), "{part} is not in {}", scenario["message"]);
    }
    let (evidence, hosts) = ("out/evidence/disk-boot", format!("{}-hosts", report.run["id"].as_str().unwrap()));
    assert!(sandbox.read(&format!("{evidence}/consoles/worker-0.log")).contains("installed to disk"));
    assert!(sandbox.read(&format!("{evidence}/objects/{hosts}/Agent.yaml")).contains("installing-pending-user-action"));
    assert!(sandbox.read(&format!("{evidence}/events.log")).contains("SuccessfulCreate"));
    assert!(sandbox.path(&format!("{evidence}/logs/multicluster-engine")).read_dir().unwrap().count() > 0);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_failed_install_is_one_error_and_no_scenario_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "{install: {cnv: {channel: no-such-channel}}, budgets: {grace: 1s}}");
    sandbox.run("run --config config.yaml --out out").exits(3).says("no operators found in channel no-such-channel");
    let report = sandbox.report();
    assert_eq!(
        Vec::from_iter(report.results("setup").iter().filter(|result| result.ends_with("error"))),
        ["install virtualization: error"]
    );
    assert!(report.results("scenarios").iter().all(|result| result.ends_with(": not-run")));
    sandbox.assert_nothing_survives();
}

#[test]
fn another_crates_scenarios_run_and_a_panic_costs_only_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write("served.yaml", include_str!("../../../kind/served.yaml"));
    sandbox.write("config.yaml", "install: {manifests: {extra: [{manifest: served.yaml}]}}");
    sandbox
        .run("run --config config.yaml --out out --scenario restart,panics,reachable,served")
        .exits(3)
        .says("it panicked: on purpose");
    assert_eq!(
        sandbox.report().results("scenarios"),
        ["restart: passed", "panics: error", "reachable: passed", "served: passed"]
    );
    sandbox.assert_nothing_survives();
}

#[test]
fn on_kubevirtbmc_0_7_each_known_gap_is_named_and_the_rest_runs() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "{install: {versions: {kubevirtbmc: v0.7.0}}, hosts: [{name: only, role: a, zone: a}], \
         budgets: {first-boot: 15s, grace: 2s}}",
    );
    sandbox.run("run --config config.yaml --out out").exits(1).says("known gap of kubevirtbmc: no-tray-targets");
    let report = sandbox.report();
    assert_eq!(
        Vec::from_iter(report.run["gaps"].as_array().unwrap().iter().map(|gap| gap["name"].as_str().unwrap())),
        [
            "no-tray-targets",
            "cd-override-ignored",
            "hdd-is-first-disk",
            "once-is-continuous",
            "boot-mode-fixed",
            "session-not-revoked"
        ]
    );
    assert_eq!(
        report.results("scenarios"),
        [
            "iso-boot: passed",
            "bmc-power-cycle: failed",
            "agent-approval: failed",
            "nodepool-labels: passed",
            "disk-boot: passed",
            "teardown: passed"
        ]
    );
    assert_eq!(report.scenario("bmc-power-cycle")["diagnosis"]["id"], "bmc-rerun-on-failure");
    assert_eq!(report.scenario("agent-approval")["diagnosis"]["id"], "bmc-no-tray-targets");
}

#[test]
fn a_scenario_is_skipped_with_the_reason_where_what_it_needs_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    let scenarios = "static-ip,external-hosts,early-binding,kubevirt-nodepool,operator-upgrade,\
        control-plane-upgrade,nodepool-upgrade";
    sandbox.kubectl("delete ipaddresspools --all --all-namespaces");
    let ended = sandbox
        .run(&format!("run --cluster existing --kubeconfig state/kubeconfig --out out --scenario {scenarios}"))
        .exits(0);
    let reasons = [
        "no `network.staticPool`",
        "no `externalHosts`",
        "default hardware requirements",
        "MetalLB has no addresses",
        "no `upgrade`",
        "no `hostedUpgrade`",
        "(7 skipped)",
    ];
    reasons.iter().fold(ended, |ended, reason| ended.says(reason));
}

#[test]
fn the_multicluster_engine_upgrades_and_config_adds_conditions() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "
hosts: [{name: only, role: a, zone: a}]
upgrade: {operator: mce, from: multicluster-engine.v2.11.0, to: multicluster-engine.v2.11.2}
budgets: {operand-ready: 20s}
virtHealth:
  conditions:
  - {apiVersion: config.openshift.io/v1, kind: ClusterOperator, name: baremetal, condition: Available}
  - {apiVersion: v1, kind: Namespace, name: default, fields: {status.phase: Terminating}}
",
    );
    sandbox
        .run("run --config config.yaml --out out --scenario virt-health,operator-upgrade,teardown")
        .exits(3)
        .says("wanted status.phase Terminating, and saw Active");
    let report = sandbox.report();
    assert_eq!(report.results("scenarios"), ["virt-health: error", "operator-upgrade: passed", "teardown: passed"]);
    assert!(report.run["observed"]["csvs"].to_string().contains("v2.11.1"), "it went hop by hop");
}
