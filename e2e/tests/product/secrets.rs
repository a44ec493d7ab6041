//! Planted secrets appear in no output, even when the cluster repeats them.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::{Sandbox, judge_with};

const PASSWORD: &str = "planted-registry-password";
const URL_TOKEN: &str = "planted.url.token";
const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script></pre></details>";

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn what_the_cluster_repeats_is_masked_everywhere_and_stays_text() {
    let sandbox = Sandbox::new();
    let auth = STANDARD.encode(format!("robot:{PASSWORD}"));
    sandbox.write("pull.json", &json!({"auths": {"registry.test": {"auth": auth}}}).to_string());
    sandbox.write(
        "config.yaml",
        &format!(
            "pullSecret: pull.json\nhosts: [{{name: only, role: a, zone: a}}]\nevidenceCommand: [cp, {}, copy]",
            sandbox.path("go").display()
        ),
    );
    let mut secrets = vec![PASSWORD.to_owned(), auth];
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
        assert!(secrets.len() >= 7, "a BMC's password and two keys were found");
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
    let outputs = files(&sandbox.path("out")).into_iter().map(|path| (std::fs::read(&path).unwrap(), path));
    for (bytes, path) in outputs.chain([(ended.stderr.into_bytes(), "stderr".into())]) {
        let text = String::from_utf8_lossy(&bytes).replace("&#x2f;", "/");
        for secret in secrets.iter().chain(&encoded).map(String::as_str).chain([URL_TOKEN]) {
            assert!(!text.contains(secret), "{} has {secret}", path.display());
        }
    }
    assert!(sandbox.read("out/evidence/echo/command/copy").contains("REDACTED"));
    assert!(sandbox.read("out/report.html").contains("&lt;img src=x"));
    judge_with("check_report.py", &[sandbox.path("out/report.html")]);
}
