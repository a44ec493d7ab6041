//! Runs a kubeconfig's credential plugin. Nothing that the plugin prints is quoted, since any of it may be a secret.

use std::fs::File;
use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::kubeconfig::{Cluster, Exec, Text};
use crate::program::Group;
use crate::util::duration::brief;

/// Time for a person to log in with a browser.
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
const OUTPUT_LIMIT: u64 = 1 << 20;
const EXTENSION: &str = "client.authentication.k8s.io/exec";

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) token: Text,
    pub(super) client_certificate_data: Text,
    pub(super) client_key_data: Text,
    pub(super) expiration_timestamp: Option<Timestamp>,
}

/// Runs the plugin and returns its credentials. Dropping the future kills the plugin.
pub(super) async fn run(exec: &Exec, cluster: &Cluster) -> Result<Status, String> {
    // Name only the command, since its arguments may hold a client secret.
    let plugin = format!("the credential plugin {}", &*exec.command);
    let failed = |what: String| format!("{plugin} {what}: run `kubectl version` with this kubeconfig to see why");
    let is_interactive = &*exec.interactive_mode != "Never" && std::io::stdin().is_terminal();
    if &*exec.interactive_mode == "Always" && !is_interactive {
        return Err(format!("{plugin} needs a terminal, and there is none: use a kubeconfig with another login"));
    }
    let mut command = Command::new(&*exec.command);
    command.args(exec.args.iter().flatten().map(|argument| &**argument));
    command.envs(exec.env.iter().flatten().map(|variable| (&*variable.name, &*variable.value)));
    command.env("KUBERNETES_EXEC_INFO", request(exec, cluster, is_interactive)?.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stdout(Stdio::piped());
    // The plugin's prompts go to the terminal, never into a log. It can read the terminal only from our process group.
    let terminal = File::options().write(true).open("/dev/tty").ok();
    let has_own_group = terminal.is_none();
    if has_own_group {
        command.process_group(0);
    }
    command.stderr(terminal.map_or_else(Stdio::null, Stdio::from)).kill_on_drop(true);

    let mut child = command.spawn().map_err(|cause| {
        format!("cannot run {plugin}: {cause}; {}", exec.install_hint.given().unwrap_or("install it").trim())
    })?;
    let group = has_own_group.then(|| Group::of(&child));
    let (stdout, mut printed) = (child.stdout.take(), Vec::new());
    let ended = tokio::time::timeout(TIME_LIMIT, async {
        if let Some(stdout) = stdout {
            stdout.take(OUTPUT_LIMIT).read_to_end(&mut printed).await?;
        }
        child.wait().await
    });
    let ended = ended.await.map_err(|_| failed(format!("did not end within {}", brief(TIME_LIMIT))))?;
    let status = ended.map_err(|cause| format!("cannot wait for {plugin}: {cause}"))?;
    group.into_iter().for_each(Group::release);
    if !status.success() {
        return Err(failed(format!("failed ({status})")));
    }
    let has_credentials = |status: &Status| {
        !status.token.is_empty() || !(status.client_certificate_data.is_empty() || status.client_key_data.is_empty())
    };
    // kubectl takes YAML here as well as JSON.
    let status = serde_saphyr::from_slice(&printed).ok().map(|ExecCredential { status }| status);
    status
        .filter(has_credentials)
        .ok_or_else(|| failed("printed no ExecCredential with a token or a certificate".into()))
}

/// The ExecCredential that tells a plugin what is asked of it.
fn request(exec: &Exec, cluster: &Cluster, is_interactive: bool) -> Result<Value, String> {
    let mut spec = json!({"interactive": is_interactive});
    if exec.provide_cluster_info == Some(true) {
        let extension = cluster.extensions.iter().flatten().find(|extension| extension["name"] == EXTENSION);
        let fields = [
            ("server", json!(cluster.server)),
            ("tls-server-name", json!(cluster.tls_server_name.given())),
            ("insecure-skip-tls-verify", json!(cluster.insecure_skip_tls_verify)),
            ("certificate-authority-data", json!(cluster.authorities()?.map(|pem| STANDARD.encode(pem)))),
            ("proxy-url", json!(cluster.proxy_url.given())),
            ("config", json!(extension.map(|extension| &extension["extension"]))),
        ];
        spec["cluster"] = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
    }
    Ok(json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}))
}
