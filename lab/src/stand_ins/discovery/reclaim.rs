//! A stand-in for the pod with which assisted-service reclaims a released host that has no BareMetalHost.
//!
//! The service makes a DaemonSet in the hosted cluster. Its pod is the host agent, which is told to reboot the host
//! into discovery.

use anyhow::{Context, Result};
use bootproof_harness::api::builtin::{Secret, secret_text};
use serde_json::Value;

use super::host::DiscoveryHost;
use super::host_agent::POLL_EVERY;
use super::ignition::AgentUnit;
use super::image_service::Content;
use crate::infra::guest_network::Guest;
use crate::models::capi::KUBECONFIG_SECRET;
use crate::runtime::Task;

const NAMESPACE: &str = "assisted-installer";

/// Waits for the DaemonSet of an installed guest, and then follows the service's instructions until the guest reboots.
pub(super) async fn run(task: &Task, guest: &Guest) {
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        match try_once(task, guest).await {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => task.log(format_args!("the stand-in for the reclaim agent on {}: {error:#}", guest.mac)),
        }
    }
}

/// Runs the reclaim agent if its DaemonSet exists, and returns whether the DaemonSet existed.
async fn try_once(task: &Task, guest: &Guest) -> Result<bool> {
    let Some(node) = task.guest_network.ignition(&guest.mac) else { return Ok(false) };
    let Some(hosted) = task.hosted(&node.control_plane_namespace, KUBECONFIG_SECRET).await? else { return Ok(false) };
    let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{}-reclaim", node.hostname.replace('.', "-"));
    let Some(daemon_set) = hosted.find_path(&path).await? else { return Ok(false) };

    let container = &daemon_set["spec"]["template"]["spec"]["containers"][0];
    let flag = |name: &str| {
        let mut words = container["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        value.map(str::to_owned).with_context(|| format!("its DaemonSet has no {name}"))
    };
    let source = |field| container["env"][0]["valueFrom"]["secretKeyRef"][field].as_str().unwrap_or_default();
    let token = hosted.get::<Secret>(NAMESPACE, source("name")).await?.and_then(|it| secret_text(&it, source("key")));
    let agent = AgentUnit {
        service_url: flag("-url")?,
        infra_env_id: flag("-infra-env-id")?,
        version: flag("-agent-version")?,
        token: token.context("its DaemonSet names no Secret with a token")?,
    };
    // A hosted cluster of the lab may run no garbage collector, which would remove the DaemonSet with its Node.
    hosted.call_once(http::Method::DELETE, &path, None).await?;
    let content = Content { agent, static_addresses: Default::default() };
    DiscoveryHost::new(task, guest, &content)?.follow_instructions().await?;
    Ok(true)
}
