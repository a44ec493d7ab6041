//! When the connection to the cluster breaks, the run carries on or says why not.

use rustix::process::{Pid, Signal, kill_process};

use crate::proxy::Proxy;
use crate::support::{Ended, Sandbox, wait_until};

const THROUGH_PROXY: &str =
    "run --cluster existing --kubeconfig proxy.kubeconfig --config config.yaml --out out --scenario";

fn lab_behind_proxy(scenario: &str) -> (Sandbox, Proxy) {
    let sandbox = Sandbox::new();
    sandbox.write("go", "");
    sandbox.run(&format!("run --state state --keep --out out --scenario {scenario}")).exits(0);
    sandbox.write("config.yaml", "probe: {size: 2Mi}\nbudgets: {never-window: 4s, install: 2m}");
    let proxy = Proxy::start(&sandbox);
    (sandbox, proxy)
}

/// An object that lasts for one write.
fn flash(sandbox: &Sandbox, name: &str) {
    sandbox.kubectl(&format!("create configmap {name}"));
    sandbox.kubectl(&format!("delete configmap {name}"));
}

#[test]
fn a_wait_misses_nothing_when_its_watch_is_dropped_refused_or_stalled() {
    let (sandbox, proxy) = lab_behind_proxy("reachable");
    let faults: [&dyn Fn(); 4] =
        [&|| proxy.drop_connections(), &|| proxy.refuse(429, 4), &|| proxy.refuse(503, 4), &|| proxy.stall_watches()];
    for fault in faults {
        sandbox
            .run_staged(&format!("{THROUGH_PROXY} patient"), || {
                fault();
                flash(&sandbox, "awaited");
            })
            .exits(0);
    }
    assert_eq!(proxy.refused(), 4);
}

#[test]
fn never_does_not_pass_over_a_stall_or_a_gap() {
    let (sandbox, proxy) = lab_behind_proxy("reachable");
    let run = |meanwhile: &dyn Fn()| sandbox.run_staged(&format!("{THROUGH_PROXY} watchful"), meanwhile);
    run(&|| proxy.stall_watches()).exits(0);
    run(&|| {
        proxy.stall_watches();
        flash(&sandbox, "forbidden");
    })
    .exits(1)
    .says("did not hold");
    run(&|| {
        proxy.refuse(410, 1);
        wait_until("the watch is refused", || proxy.refused() == 1);
    })
    .exits(3)
    .says("cannot be proved");
}

#[test]
fn what_the_run_could_not_see_is_not_blamed_on_the_product() {
    let (sandbox, proxy) = lab_behind_proxy("reachable");
    sandbox.write("config.yaml", "budgets: {install: 3s, grace: 1s}");
    let expire = || {
        proxy.refuse(410, 1);
        wait_until("the watch is refused", || proxy.refused() == 1);
    };
    sandbox.run_staged(&format!("{THROUGH_PROXY} patient"), expire).exits(3).says("had a gap").says("lost-sight");

    // The clean-up fails as well, and `down` does it once the login works again.
    sandbox.write("config.yaml", "budgets: {api: 5s}");
    sandbox
        .run_staged(&format!("{THROUGH_PROXY} patient --state expired"), || proxy.refuse(401, usize::MAX))
        .says("401 staged 401")
        .says("bootproof down --state");
    let report = sandbox.report();
    assert_eq!(
        (&report.scenario("patient")["result"], &report.scenario("patient")["diagnosis"]["id"]),
        (&"error".into(), &"lost-sight".into())
    );
    proxy.refuse(401, 0);
    sandbox.run("down --state expired").exits(0);
}

#[test]
fn a_broken_port_forward_is_opened_again() {
    let (sandbox, proxy) = lab_behind_proxy("forwarded");
    sandbox.run_staged(&format!("{THROUGH_PROXY} forwarded"), || proxy.refuse(503, 10)).exits(0);
    assert_eq!(proxy.refused(), 10);
}

#[test]
fn a_run_outlasts_a_restart_of_the_api_server() {
    let sandbox = Sandbox::new();
    let restart = || {
        let is_api_server = |process: &String| {
            std::fs::read_to_string(format!("{process}/comm")).is_ok_and(|name| name.trim() == "kube-apiserver")
        };
        let process = sandbox.survivors().into_iter().find(is_api_server).unwrap();
        kill_process(Pid::from_raw(process.trim_start_matches("/proc/").parse().unwrap()).unwrap(), Signal::KILL)
            .unwrap();
        wait_until("it answers again", || {
            Ended::from(sandbox.kubectl_command("get --raw /readyz").output().unwrap()).code == 0
        });
    };
    sandbox.run_staged("run --state state --out out --scenario forwarded", restart).exits(0);
    sandbox.assert_nothing_survives();
}

#[test]
fn a_full_disk_is_an_error_and_the_lab_is_still_removed() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("out")).unwrap();
    std::os::unix::fs::symlink("/dev/full", sandbox.path("out/events.jsonl")).unwrap();
    sandbox.run("run --out out --scenario reachable").exits(3).says("No space left on device").says("free some space");
    assert!(sandbox.read("out/junit.xml").contains("reachable"));
    sandbox.assert_nothing_survives();
}
