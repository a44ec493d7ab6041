//! A model of Ironic's agent on a discovery ISO, for a real Ironic to talk to.
//!
//! It speaks the API that openstack/ironic 39 calls in `drivers/modules/agent_client.py`. Its one deploy step starts
//! the discovery agent, and ends when the installer stops the discovery agent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::infra::guest_network::Guest;
use crate::runtime::Task;
use crate::runtime::serve::Server;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);
const API_VERSION: (&str, &str) = ("X-OpenStack-Ironic-API-Version", "1.68");

#[derive(Clone)]
struct Ramdisk {
    guest: Arc<Guest>,
    commands: Arc<Mutex<Vec<Value>>>,
}

/// Runs Ironic's agent for each boot of an ISO that contains it.
pub(crate) async fn serve(task: &Task, ironic: String) -> Result<()> {
    let run = |guest: Arc<Guest>| {
        let (task, ironic) = (task.clone(), ironic.clone());
        async move {
            if guest.has_ironic_agent()
                && let Err(error) = report_to(&task, &ironic, &guest).await
            {
                task.log(format_args!("the model of Ironic's agent on {}: {error:#}", guest.mac));
            }
        }
    };
    task.guest_network.each_boot(run).await
}

async fn report_to(task: &Task, ironic: &str, guest: &Arc<Guest>) -> Result<()> {
    let ramdisk = Ramdisk { guest: guest.clone(), commands: Arc::default() };
    let server =
        Server::http(task, Router::new().route("/v1/commands/", get(list).post(execute)).with_state(ramdisk)).await?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let mut found = Value::Null;
    while !guest.state().is_gone {
        // Ironic refuses both lookups and heartbeats while it holds the node's lock.
        if let Some(node) = found["node"]["uuid"].as_str() {
            let token = &found["config"]["agent_token"];
            let beat = json!({"callback_url": server.url, "agent_token": token, "agent_version": "11.0.0"});
            client
                .post(format!("{ironic}/v1/heartbeat/{node}"))
                .header(API_VERSION.0, API_VERSION.1)
                .json(&beat)
                .send()
                .await?;
        } else {
            let lookup = client.get(format!("{ironic}/v1/lookup?addresses={}", guest.mac));
            found = lookup.header(API_VERSION.0, API_VERSION.1).send().await?.json().await?;
        }
        tokio::time::sleep(HEARTBEAT_EVERY).await;
    }
    Ok(())
}

async fn list(State(ramdisk): State<Ramdisk>) -> Json<Value> {
    let mut commands = ramdisk.commands.lock();
    if ramdisk.guest.state().is_agent_stopped {
        commands.iter_mut().for_each(|command| command["command_status"] = "SUCCEEDED".into());
    }
    Json(json!({"commands": *commands}))
}

async fn execute(State(ramdisk): State<Ramdisk>, body: axum::body::Bytes) -> Json<Value> {
    let order: Value = serde_json::from_slice(&body).unwrap_or_default();
    let name = order["name"].as_str().and_then(|name| name.rsplit('.').next()).unwrap_or_default();
    let (status, result) = match name {
        "get_deploy_steps" => {
            let step = json!({
                "step": "start_assisted_install",
                "interface": "deploy",
                "priority": 0,
                "reboot_requested": false,
                "argsinfo": {},
            });
            ("SUCCEEDED", json!({"deploy_steps": {"model": [step]}, "hardware_manager_version": {"model": "1"}}))
        }
        "execute_deploy_step" => {
            ramdisk.guest.update(|state| state.is_agent_started = true);
            ("RUNNING", json!({"deploy_step": order["params"]["step"]}))
        }
        _ => ("SUCCEEDED", json!({})),
    };
    let command = json!({
        "id": uuid::Uuid::new_v4().to_string(),
        "command_name": name,
        "command_status": status,
        "command_error": null,
        "command_result": result,
    });
    ramdisk.commands.lock().push(command.clone());
    Json(command)
}
