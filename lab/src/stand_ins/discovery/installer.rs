//! A stand-in for the installer on a discovery ISO, and for the ignition server that it would call.
//!
//! The guest really writes its disk. No ignition server runs, so a URL counts as served if it is `/ignition` on the
//! endpoint of an AgentCluster and the request has a bearer token.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use bootproof_fixtures::probe::Command;
use bootproof_harness::api::Kind;
use bootproof_harness::api::capi::AgentCluster;
use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::host::DiscoveryHost;
use super::ignition;
use crate::infra::guest_network::{DISK_ID, DISK_PATH, Ignition, without_prefix_length};
use crate::options::pace::Phase;
use crate::runtime::Task;

/// How long each stage lasts. The service copies a host's stage to its Agent, and would miss a stage that took no time.
const STAGE_LASTS: Duration = Duration::from_millis(700);

/// Answers whether the host can download its cluster's ignition.
pub(super) async fn check_ignition(task: &Task, request: &Value) -> Result<Value> {
    let url = request["url"].as_str().unwrap_or_default();
    // A kubeconfig that names an IP address waives the service's checks of DNS, as it does behind a load balancer.
    let kubeconfig = json!({"clusters": [{"cluster": {"server": format!("https://{}:6443", task.address)}}]});
    let source = format!("data:;base64,{}", base64::engine::general_purpose::STANDARD.encode(kubeconfig.to_string()));
    let config = json!({
        "ignition": {"version": "3.2.0"},
        "storage": {"files": [{"path": "/etc/kubernetes/kubeconfig", "contents": {"source": source}}]},
    });
    Ok(match control_plane_serving(task, url, &request["request_headers"]).await {
        Ok(_) => json!({"is_success": true, "url": url, "ignition": config.to_string()}),
        Err(error) => json!({"is_success": false, "url": url, "download_error": format!("{error:#}")}),
    })
}

/// The namespace of the hosted control plane whose ignition server would answer that request.
async fn control_plane_serving(task: &Task, url: &str, headers: &Value) -> Result<String> {
    let url = Url::parse(url)?;
    let is_its_endpoint = |cluster: &kube::api::DynamicObject| {
        let endpoint = cluster.data["spec"]["ignitionEndpoint"]["url"].as_str().and_then(|url| Url::parse(url).ok());
        endpoint.is_some_and(|endpoint| endpoint.origin() == url.origin())
    };
    let cluster = task.kube.select::<AgentCluster>("", is_its_endpoint).await?.pop();
    let cluster = cluster.context("no hosted cluster has that ignition endpoint")?;
    ensure!(url.path() == "/ignition", "bad status code: 404");
    let is_token = |header: &Value| header["value"].as_str().is_some_and(|value| value.starts_with("Bearer "));
    ensure!(headers.as_array().into_iter().flatten().any(is_token), "bad status code: 401");
    Ok(cluster.namespace().to_owned())
}

/// Installs, reports each stage, and leaves the discovery system.
pub(super) async fn install(host: &DiscoveryHost<'_>, request: &Value) -> Result<()> {
    match write_disk(host, request).await {
        Ok(()) => report(host, "Rebooting", "").await.map(|()| host.guest.leave_installer()),
        Err(error) => report(host, "Failed", &format!("{error:#}")).await,
    }
}

async fn write_disk(host: &DiscoveryHost<'_>, request: &Value) -> Result<()> {
    report(host, "Starting installation", "worker").await?;
    let device = request["boot_device"].as_str().unwrap_or_default();
    ensure!([DISK_ID, DISK_PATH].contains(&device), "the host has no disk {device:?}");
    report(host, "Installing", "worker").await?;

    // This one path of the API has `infra-env` in the singular.
    let path = format!("infra-env/{}/hosts/{}/downloads/ignition", host.image.agent.infra_env_id, host.id);
    let config = host.call(Method::GET, &path, None).await?;
    let merged = &config["ignition"]["config"]["merge"][0];
    let source = merged["source"].as_str().context("the host's ignition names no ignition server")?;
    let copies_network = request["installer_args"].as_str().is_some_and(|words| words.contains("--copy-network"));
    let address = host.image.static_addresses.get(&host.guest.mac).filter(|_| copies_network);
    let ignition = Ignition {
        hostname: ignition::file(&config, "/etc/hostname").unwrap_or_else(|| host.guest.default_hostname()),
        control_plane_namespace: control_plane_serving(host.task, source, &merged["httpHeaders"]).await?,
        addresses: Vec::from_iter(address.map(|address| without_prefix_length(address))),
        provider_id: None,
    };

    report(host, "Writing image to disk", "").await?;
    host.task.guest_network.write_ignition(&host.guest.mac, ignition);
    host.task.options.wait_out(Phase::Install).await;
    host.guest.send(Command::Install);
    host.guest.until(|state| state.install_succeeded.is_some()).await;
    ensure!(host.guest.state().install_succeeded == Some(true), "failed writing the image to {DISK_PATH}");
    Ok(())
}

async fn report(host: &DiscoveryHost<'_>, stage: &str, info: &str) -> Result<()> {
    let progress = json!({"current_stage": stage, "progress_info": info});
    tokio::time::sleep(STAGE_LASTS).await;
    host.call(Method::PUT, &host.path("progress"), Some(&progress)).await.map(drop)
}
