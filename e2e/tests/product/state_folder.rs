//! A state folder beside other commands, other kubeconfigs, an earlier run and a new login.

use serde_json::{Value, json};

use crate::kubeconfigs::{kubeconfig, lab_login};
use crate::mock_servers::TokenCheck;
use crate::support::{Ended, Sandbox};

const REACH: &str = "--out second --scenario reachable";

#[test]
fn a_folder_keeps_its_cluster_against_other_commands_and_takes_a_new_login() {
    let sandbox = Sandbox::new();
    let down_is_refused = || drop(sandbox.run("down --state state").exits(2).says("is using"));
    let alone = || {
        sandbox.run(&format!("run --state state {REACH}")).exits(2).says("is recording or removing");
        down_is_refused();
    };
    sandbox.run_staged("run --state state --keep --out out --scenario watchful", alone).exits(0);
    let shared = || {
        sandbox.run(&format!("run --state state {REACH}")).exits(0);
        down_is_refused();
    };
    sandbox.run_staged("run --state state --out out --scenario watchful", shared).exits(0);

    let (cluster, _, token) = lab_login(&sandbox);
    let log_in = |file: &str, token: &str| sandbox.write(file, &kubeconfig(&cluster, &json!({"token": token})));
    log_in("config", &token);
    sandbox.write("fail", "");
    sandbox.run("run --cluster existing --kubeconfig config --state kept --keep --out red --scenario flaky").exits(1);

    let other = TokenCheck::start("");
    sandbox.write("other", &kubeconfig(&json!({"server": other.url}), &json!({})));
    for elsewhere in ["", "--cluster existing --kubeconfig other", "--state state"] {
        sandbox.run(&format!("run --rerun-failed red --out second {elsewhere}")).exits(2).says("`--scenario flaky`");
    }
    sandbox.run("run --rerun-failed red --out second --state kept").exits(0);

    sandbox.write("kept/kubeconfig", &sandbox.read("kept/kubeconfig").replace(&token, "expired"));
    log_in("config", "expired");
    sandbox.run("down --state kept").exits(1).says("log in again");
    log_in("new", &token);
    sandbox.run(&format!("run --state kept --kubeconfig new {REACH}")).exits(0);
    log_in("config", &token);
    sandbox.run("down --state kept").exits(0);
    assert_eq!(sandbox.path("kept").read_dir().unwrap().count(), 0);
}

#[test]
fn sources_that_name_different_clusters_are_refused() {
    let (sandbox, first, second) = (Sandbox::new(), TokenCheck::start(""), TokenCheck::start(""));
    let leading_to = |url: &str| kubeconfig(&json!({"server": url}), &json!({}));
    // A folder as release 0.1 wrote it.
    std::fs::create_dir(sandbox.path("kept")).unwrap();
    sandbox.write("kept/state.json", r#"{"format": 1, "cluster": "existing", "plan": {}, "settings": {}}"#);
    sandbox.write("kept/kubeconfig", &leading_to(&first.url));
    sandbox.write("other", &leading_to(&second.url));
    sandbox.write("other.yaml", "existing: {kubeconfig: other}");
    let mut both: Value = serde_json::from_str(&leading_to(&format!("{}/", first.url))).unwrap();
    both["clusters"].as_array_mut().unwrap().push(json!({"name": "b", "cluster": {"server": second.url}}));
    both["contexts"].as_array_mut().unwrap().push(json!({"name": "b", "context": {"cluster": "b"}}));
    sandbox.write("both", &both.to_string());

    let run = |arguments: &str, variable: Option<(&str, &str)>| {
        Ended::from(sandbox.command(arguments).envs(variable).output().unwrap())
    };
    for (arguments, variable) in [
        ("run --state kept --cluster existing --kubeconfig other", None),
        ("run --state kept --kubeconfig both --context b", None),
        ("run --state kept --config other.yaml", None),
        ("run --state kept", Some(("BOOTPROOF_KUBECONFIG", "other"))),
        ("run --state kept --cluster existing", Some(("KUBECONFIG", "other"))),
        ("up --cluster existing --kubeconfig other", Some(("SHARED_DIR", "kept"))),
        ("doctor --state kept --kubeconfig other", None),
        ("down --state kept --kubeconfig other", None),
    ] {
        run(arguments, variable).exits(2).says(&format!("cluster at {},", first.url)).says(&second.url);
    }
    // These arguments agree with the state folder, so each run gets as far as the mock's refusal.
    run(&format!("run --state kept --kubeconfig both {REACH}"), None).exits(3).says("GET /version");
    run(&format!("run --state kept {REACH}"), Some(("KUBECONFIG", "other"))).exits(3).says("GET /version");

    run("run --config other.yaml", None).exits(2).says("add `--cluster existing`");
    sandbox.write("kept/state.json", r#"{"format": 1, "cluster": "kind", "plan": {"name": "one"}}"#);
    sandbox.write("named.yaml", "kind: {name: two}");
    run("run --state kept --config named.yaml", None).exits(2).says("the cluster one, not two");
}
