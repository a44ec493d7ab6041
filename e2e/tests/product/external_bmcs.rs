//! How a run reports an external host's BMC that fails.

use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mock_servers::serve_json;
use crate::support::{Background, Sandbox, wait_until};

const TOKEN: &str = "planted-session-token";
const RUN: &str = "run --state state --config config.yaml --out out --scenario external-hosts --keep";

#[derive(Default)]
struct Bmc {
    sessions: u32,
    inserts: u32,
    /// Whether an insert is accepted and never done. Otherwise it is refused.
    stalls: bool,
}

impl Bmc {
    fn answer(&mut self, call: &str) -> (u16, Value) {
        let link = |path| json!({"@odata.id": path});
        match call {
            "POST /sessions" => self.sessions += 1,
            "DELETE /self" => self.sessions -= 1,
            "POST /insert" if self.stalls => self.inserts += 1,
            "POST /insert" => return (400, json!({"error": {"message": format!("{TOKEN} has no licence")}})),
            _ => {}
        }
        // One document serves as every resource.
        let document = json!({
            "@odata.id": "/self",
            "Links": {"Sessions": link("/sessions")},
            "Systems": link("/all"),
            "VirtualMedia": link("/all"),
            "Members": [link("/one")],
            "PowerState": "Off",
            "MediaTypes": ["CD"],
            "Inserted": false,
            "Actions": {"#VirtualMedia.InsertMedia": {"target": "/insert"}},
        });
        (200, document)
    }
}

#[test]
fn a_refusal_is_the_bmcs_error_and_neither_it_nor_a_signal_leaves_a_session() {
    let (sandbox, bmc) = (Sandbox::new(), Arc::new(Mutex::new(Bmc::default())));
    let shared = bmc.clone();
    let address = serve_json(format!("x-auth-token: {TOKEN}"), move |call| shared.lock().unwrap().answer(call));
    let account = json!({"address": format!("http://{address}"), "username": "admin", "password": "planted-password"});
    sandbox.run("up --state state").exits(0);
    let mut external = sandbox.read("state/state.json").parse::<Value>().unwrap()["settings"]["external_hosts"].take();
    external["hosts"] =
        json!([{"name": "metal", "mac": "52:54:00:00:00:01", "installDisk": "/dev/sda", "bmc": account}]);
    sandbox.write("config.yaml", &json!({"externalHosts": external}).to_string());

    sandbox.run(RUN).exits(3).says("400 to POST /insert: REDACTED has no licence");
    let report = sandbox.report();
    let case = report.scenario("external-hosts");
    let found = [&case["result"], &case["diagnosis"]["id"], &case["diagnosis"]["component"]];
    assert_eq!(found, ["error", "external-bmc-failed", "external-bmc"]);
    assert!(!sandbox.read("out/events.jsonl").contains("planted-"));
    assert_eq!(bmc.lock().unwrap().sessions, 0);

    bmc.lock().unwrap().stalls = true;
    let mut run = Background::start(sandbox.command(RUN).stderr(std::process::Stdio::null()));
    wait_until("the insert is under way", || bmc.lock().unwrap().inserts > 0);
    assert_eq!(bmc.lock().unwrap().sessions, 1);
    kill_process(Pid::from_child(&run.0), Signal::INT).unwrap();
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    assert_eq!(bmc.lock().unwrap().sessions, 0);
}
