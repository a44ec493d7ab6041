//! Planted secrets appear in no output, even when the cluster repeats them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, files_in, judge_with};

const PASSWORD: &str = "planted-registry-password";
const URL_TOKEN: &str = "planted.url.token";
const URL_PASSWORD: &str = "Planted7password";
const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script></pre></details>";

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV and Chromium: run ci/test"]
fn what_the_cluster_repeats_is_masked_everywhere_and_stays_text() {
    let sandbox = Sandbox::new();
    let auth = STANDARD.encode(format!("robot:{PASSWORD}"));
    sandbox.write("pull.json", &json!({"auths": {"registry.test": {"auth": auth}}}).to_string());
    sandbox.write(
        "config.yaml",
        &format!(
            "pullSecret: pull.json\nhosts: [{{name: only, role: a, zone: a}}]\nevidenceCommand: [cp, {}, copy]\n\
             install: {{cnv: {{env: {{HTTPS_PROXY: 'http://ci:{URL_PASSWORD}@proxy.test'}}}}}}",
            sandbox.path("go").display()
        ),
    );
    let mut secrets = vec![PASSWORD.to_owned(), auth, URL_PASSWORD.to_owned()];
    let plant = || {
        let stored: Value =
            serde_json::from_str(&sandbox.kubectl("get secrets --all-namespaces --output json")).unwrap();
        let decoded = |data: &Value| Some(String::from_utf8(STANDARD.decode(data.as_str()?).unwrap()).unwrap());
        let mut kubeconfigs = vec![sandbox.read("state/kubeconfig")];
        for secret in stored["items"].as_array().unwrap() {
            let name = secret["metadata"]["name"].as_str().unwrap();
            secrets.extend(decoded(&secret["data"]["password"]).filter(|_| name == "only-bmc"));
            kubeconfigs.extend(decoded(&secret["data"]["kubeconfig"]).filter(|_| name.ends_with("admin-kubeconfig")));
        }
        for kubeconfig in kubeconfigs {
            let key = &serde_json::from_str::<Value>(&kubeconfig).unwrap()["users"][0]["user"]["client-key-data"];
            secrets
                .extend([key.as_str().unwrap().to_owned(), decoded(key).unwrap().lines().nth(2).unwrap().to_owned()]);
        }
        assert!(secrets.len() >= 8, "a BMC's password and two keys were found");
        let said = secrets.iter().map(|secret| format!("{secret} {}", STANDARD.encode(format!("admin:{secret}"))));
        let lines: Vec<_> =
            [MARKUP.into(), format!("https://host.test/byapikey/{URL_TOKEN}/a.iso")].into_iter().chain(said).collect();
        sandbox.write("go", &lines.join("\n"));
    };
    let ended = sandbox
        .run_staged("run --config config.yaml --state state --out out --scenario echo", plant)
        .exits(1)
        .says("REDACTED");

    let encoded: Vec<_> =
        secrets.iter().map(|secret| STANDARD.encode(format!("admin:{secret}"))[8..32].to_owned()).collect();
    let outputs = files_in(&sandbox.path("out")).into_iter().map(|path| (std::fs::read(&path).unwrap(), path));
    for (bytes, path) in outputs.chain([(ended.stderr.into_bytes(), "stderr".into())]) {
        let text = String::from_utf8_lossy(&bytes).replace("&#x2f;", "/");
        for secret in secrets.iter().chain(&encoded).map(String::as_str).chain([URL_TOKEN]) {
            assert!(!text.contains(secret), "{} has {secret}", path.display());
        }
    }
    assert!(sandbox.read("out/evidence/echo/command/copy").contains("REDACTED"));
    assert!(sandbox.read("out/events.jsonl").contains("http://REDACTED@proxy.test"));
    assert!(sandbox.read("out/report.html").contains("&lt;img src=x"));
    sandbox.assert_junitparser_finds("out", false);
    judge_with("check_report.py", &[sandbox.path("out/report.html")]);
}

/// The address of a server that answers 404 to everything.
fn empty_server() -> std::net::SocketAddr {
    use std::io::{Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            if connection.read(&mut [0; 4096]).is_ok() {
                let _ = connection.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n");
            }
        }
    });
    address
}

#[test]
fn a_password_shows_in_no_error_log_or_report_from_before_there_is_a_cluster() {
    let (sandbox, address) = (Sandbox::new(), empty_server());
    let (url, masked) = (format!("http://ci:{URL_PASSWORD}@{address}"), format!("http://REDACTED@{address}"));
    let source = |source: Value| json!({"install": {"manifests": {"extra": [source]}}}).to_string();
    let run = "run --scenario iso-boot --out out";
    let render = "render --bundles --scenario iso-boot";
    for (arguments, config, code, shown) in [
        (
            run,
            format!("externalHosts:\n  hosts:\n  - bmc:\n      password: {URL_PASSWORD}\n      adress: a"),
            2,
            "line 5",
        ),
        (&format!("run --jobs {url}"), String::new(), 2, &masked),
        (render, json!({"install": {"cnv": {"env": {"HTTPS_PROXY": url}}}}).to_string(), 0, "# REDACTED stands for"),
        (render, source(json!({"manifest": url})), 2, &format!("cannot fetch {masked}")),
        (
            render,
            source(json!({"command": ["false", "--password", URL_PASSWORD]})),
            2,
            "running false --password REDACTED",
        ),
        (run, String::new(), 3, &masked),
    ] {
        sandbox.write("config.yaml", &config);
        let mut command = sandbox.command(&format!("{arguments} --config config.yaml"));
        command.env("BOOTPROOF_LOG", "debug").env("BOOTPROOF_CONDA_CHANNEL", format!("{url}/mirror"));
        command.env("BOOTPROOF_CACHE", sandbox.path("cache")).env("KUBEBUILDER_ASSETS", sandbox.path("tmp"));
        let ended = Ended::from(command.output().unwrap()).exits(code);
        let printed = ended.stdout + &ended.stderr;
        assert!(printed.contains(shown) && !printed.contains(URL_PASSWORD), "{config}: {printed}");
        for path in if code == 3 { files_in(&sandbox.path("out")) } else { Vec::new() } {
            assert!(!std::fs::read_to_string(&path).unwrap().contains(URL_PASSWORD), "{}", path.display());
        }
    }
}
