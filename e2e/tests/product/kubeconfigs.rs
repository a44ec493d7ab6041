//! Kubeconfigs and their logins: what kubectl accepts, what expires, what waits, and what must stay secret.

use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bootproof::harness::client::Kube;
use http::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mock_servers::{TokenCheck, proxy_to};
use crate::support::{Background, Ended, Sandbox, block_on, wait_until};

const RUN: &str = "run --cluster existing --kubeconfig config --out out --scenario reachable";
const SECRET: &str = "planted-login-secret";

pub fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let context = json!({"name": "c", "context": {"cluster": "c", "user": "c"}});
    let (cluster, user) = (json!({"name": "c", "cluster": cluster}), json!({"name": "c", "user": user}));
    json!({"current-context": "c", "contexts": [context], "clusters": [cluster], "users": [user]}).to_string()
}

/// The cluster and the user of the lab in the folder `state`, and an administrator's token for it.
pub fn lab_login(sandbox: &Sandbox) -> (Value, Value, String) {
    let lab: Value = serde_json::from_str(&sandbox.kubectl("config view --raw --output json")).unwrap();
    sandbox.kubectl("create serviceaccount admin");
    sandbox.kubectl("create clusterrolebinding own --clusterrole cluster-admin --serviceaccount default:admin");
    let token = sandbox.kubectl("create token admin").trim().to_owned();
    (lab["clusters"][0]["cluster"].clone(), lab["users"][0]["user"].clone(), token)
}

/// A user whose plugin is the stand-in `login`.
fn plugin() -> Value {
    let version = "client.authentication.k8s.io/v1";
    json!({"exec": {"apiVersion": version, "command": "bin/login", "interactiveMode": "IfAvailable", "env": null}})
}

fn credential(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

fn with(entry: &Value, fields: Value) -> Value {
    let pairs = [entry, &fields].into_iter().flat_map(|entry| entry.as_object().unwrap().clone());
    Value::Object(pairs.collect())
}

#[test]
fn what_reaches_a_cluster_for_kubectl_reaches_it_for_a_run() {
    let sandbox = Sandbox::new();
    sandbox.run("run --state state --keep --out out --scenario reachable").exits(0);
    let (cluster, user, token) = lab_login(&sandbox);
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap().to_owned();
    let pem = |entry: &Value, field: &str| String::from_utf8(STANDARD.decode(text(entry, field)).unwrap()).unwrap();
    let (authority, certificate, key) = (
        pem(&cluster, "certificate-authority-data"),
        pem(&user, "client-certificate-data"),
        pem(&user, "client-key-data"),
    );
    sandbox
        .stand_in("login", r#"case "$KUBERNETES_EXEC_INFO" in *'"interactive":false'*) cat "${1:-by-token}" ;; esac"#);
    sandbox.write("by-token", &credential(json!({"token": token})));
    sandbox.write("by-key", &credential(json!({"clientCertificateData": certificate, "clientKeyData": key})));
    for (file, content) in [("ca", &authority), ("crt", &certificate), ("key", &key), ("token", &format!("{token}\n"))]
    {
        sandbox.write(file, content);
    }

    // Only the proxy leads from this URL to the lab, since the mock there speaks no TLS.
    let (elsewhere, lab) = (TokenCheck::start(""), text(&cluster, "server").replace("https://", ""));
    let proxy = proxy_to(lab.parse().unwrap());
    let behind = |scheme: &str| {
        let server = elsewhere.url.replace("http:", "https:");
        with(&cluster, json!({"server": server, "proxy-url": format!("{scheme}://me:p%40ss@{proxy}")}))
    };
    let mut wrapped = STANDARD.encode(&authority);
    wrapped.insert(64, '\n');
    let beside = json!({"server": format!("https://{lab}/"), "certificate-authority": "ca", "proxy-url": ""});
    let forms = [
        (beside, json!({"client-certificate": "crt", "client-key": "key", "client-key-data": ""})),
        (with(&cluster, json!({"certificate-authority-data": wrapped})), json!({"tokenFile": "token"})),
        (json!({"server": cluster["server"], "insecure-skip-tls-verify": true}), json!({"token": token})),
        (cluster.clone(), json!({"token": "stale", "tokenFile": "token"})),
        (cluster.clone(), with(&plugin(), json!({"token": ""}))),
        (cluster.clone(), json!({"exec": with(&plugin()["exec"], json!({"args": ["by-key"]}))})),
        (cluster.clone(), with(&user, json!({"as": "someone", "as-groups": ["system:masters"]}))),
        (behind("http"), user.clone()),
        (behind("socks5"), user.clone()),
    ];
    // Unlike `/version`, this path is closed to anonymous users.
    let path = "/api/v1/namespaces/default";
    for (index, (cluster, user)) in forms.iter().enumerate() {
        sandbox.write("config", &kubeconfig(cluster, user));
        sandbox.kubectl(&format!("--kubeconfig {} get --raw {path}", sandbox.path("config").display()));
        let read = block_on(async { Kube::from_file(&sandbox.path("config")).await?.get_path(path).await });
        assert_eq!(read.unwrap_or_else(|error| panic!("form {index}: {error}"))["metadata"]["name"], "default");
    }

    sandbox.write("blank", "current-context: ''\ncontexts: null");
    sandbox.write(
        "choice",
        "\u{feff}# the first file wins\r\ncurrent-context: chosen\r\ncontexts:\r\n\
         - {name: chosen, context: {cluster: bootproof-management, user: bootproof-management}}\r\n",
    );
    sandbox.write("broken", "contexts:\n- name: [");
    let run = |list: &str, more: &str| {
        let mut command = sandbox.command(&format!("run --cluster existing --out out --scenario reachable {more}"));
        Ended::from(command.env("KUBECONFIG", list).output().unwrap())
    };
    run("absent::blank:choice:state/kubeconfig", "").exits(0);
    run("choice", "").exits(3).says("it has no cluster");
    run("absent:gone", "").exits(3).says("KUBECONFIG is absent:gone, which names no file that exists");
    run("broken:state/kubeconfig", "").exits(3).says("broken: ").says("line 2");

    // The copy in the state folder still finds the files beside the user's kubeconfig.
    sandbox.write("config", &kubeconfig(&forms[0].0, &forms[0].1));
    run("config", "--keep --state kept").exits(0);
    sandbox.kubectl(&format!("--kubeconfig {} get --raw {path}", sandbox.path("kept/kubeconfig").display()));
    std::fs::remove_file(sandbox.path("config")).unwrap();
    sandbox.run("down --state kept").exits(0);

    // A plugin that waits when it is asked again does not hold up the end of an interrupted run.
    sandbox.write("by-token", &credential(json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"})));
    sandbox.stand_in("login", "test -e wait && exec sleep 600; cat by-token");
    sandbox.write("config", &kubeconfig(&cluster, &plugin()));
    let mut waiting =
        sandbox.start_until(&format!("{} --state left", RUN.replace("reachable", "patient")), "is staged");
    sandbox.write("wait", "");
    kill_process(Pid::from_child(&waiting), Signal::TERM).unwrap();
    assert_eq!(waiting.wait().unwrap().code(), Some(143));
    assert!(sandbox.read("out/run.json").contains("the credential plugin has not answered"));
}

#[test]
fn a_refused_token_is_replaced_by_a_new_login_to_the_same_cluster() {
    let (sandbox, api, other) = (Sandbox::new(), TokenCheck::start("first"), TokenCheck::start("second"));
    let log_in = |url: &str, user: Value| sandbox.write("config", &kubeconfig(&json!({"server": url}), &user));
    log_in(&api.url, json!({"token": "first"}));
    block_on(async {
        let kube = Kube::from_file(&sandbox.path("config")).await.unwrap();
        let works = async || kube.call_once(Method::GET, "/version", None).await.is_ok();
        assert!(works().await);
        *api.valid.lock().unwrap() = "second";
        assert!(!works().await);
        log_in(&other.url, json!({"token": "second"}));
        assert!(!works().await, "another cluster's token must not be sent");
        log_in(&api.url, plugin());
        for token in ["second", "third"] {
            sandbox.stand_in("login", &format!("echo '{}'", credential(json!({"token": token}))));
            assert!(works().await && works().await);
            *api.valid.lock().unwrap() = "third";
            works().await;
        }
    });
    assert_eq!(sandbox.read("calls").lines().count(), 2, "the plugin runs once for each token");
}

#[test]
fn a_plugin_that_waits_holds_up_neither_a_signal_nor_the_deadline() {
    let (sandbox, api) = (Sandbox::new(), TokenCheck::start(""));
    sandbox.write("config", &kubeconfig(&json!({"server": api.url}), &plugin()));
    sandbox.stand_in("login", "touch waiting; exec sleep 600");
    let mut run = Background::start(sandbox.command(RUN).stderr(Stdio::null()));
    wait_until("the plugin waits", || sandbox.path("waiting").exists());
    kill_process(Pid::from_child(&run.0), Signal::INT).unwrap();
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    assert_eq!(sandbox.report().run["interrupted"], "SIGINT");
    sandbox.run(&format!("{RUN} --deadline 1s")).exits(3).says("the deadline of 1s");
    wait_until("the plugins have ended", || sandbox.survivors().is_empty());
}

#[test]
fn no_error_of_a_login_shows_its_secret() {
    let (sandbox, api) = (Sandbox::new(), TokenCheck::start(""));
    let (cluster, printed) = (json!({"server": api.url}), credential(json!({"token": SECRET})));
    let proxied = |scheme: &str| {
        let proxy = proxy_to(api.url.replace("http://", "").parse().unwrap());
        kubeconfig(&with(&cluster, json!({"proxy-url": format!("{scheme}://me:{SECRET}@{proxy}")})), &json!({}))
    };
    for (config, script, words) in [
        (format!("users:\n- user:\n    token: {SECRET}\n   as: me"), String::new(), "line 4"),
        (format!("users:\n- user: {SECRET}"), String::new(), "line 2"),
        (proxied("socks5"), String::new(), "SOCKS"),
        (proxied("http"), String::new(), "proxy authorization required"),
        (proxied("ftp"), String::new(), "`proxy-url` is not"),
        (kubeconfig(&cluster, &plugin()), format!("echo '{printed}'; echo {SECRET} >&2; exit 7"), "exit status: 7"),
        (kubeconfig(&cluster, &plugin()), format!("echo {SECRET}"), "printed no ExecCredential"),
        (kubeconfig(&cluster, &plugin()), format!("echo '{printed}'"), "Bearer REDACTED"),
    ] {
        sandbox.write("config", &config);
        sandbox.stand_in("login", &script);
        let run = sandbox.run(RUN).exits(3).says(words);
        let doctor = sandbox.run(&RUN.replace("run", "doctor")).exits(3);
        let files =
            ["events.jsonl", "run.json", "junit.xml", "report.html"].map(|file| sandbox.read(&format!("out/{file}")));
        for text in [run.stdout, run.stderr, doctor.stdout, doctor.stderr].iter().chain(&files) {
            assert!(!text.contains(SECRET), "{text}");
        }
    }
}
