//! A stand-in for the agent on a discovery ISO: it registers its guest, and carries out the service's instructions.
//!
//! It speaks the API in `swagger.yaml` of openshift/assisted-service `063b2579`. The inventory is what the guest found.
//! It leaves the checks of connectivity between hosts, of DNS and of disk speed unanswered.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use super::client::Refusal;
use super::host::DiscoveryHost;
use super::image_service::Content;
use super::installer;
use crate::infra::guest_network::{CARD_NAME, DISK_ID, DISK_NAME, DISK_PATH, GATEWAY, Guest};
use crate::runtime::Task;

/// How often the agent polls for instructions. The service advises a minute, and accepts any interval.
pub(super) const POLL_EVERY: Duration = Duration::from_secs(1);

/// Runs until the guest has installed, or until the service refuses it.
pub(super) async fn run(task: &Task, guest: &Guest, image: &Content) {
    let log = |error: &anyhow::Error| task.log(format_args!("the stand-in for the agent on {}: {error:#}", guest.mac));
    while let Err(error) = register_and_follow(task, guest, image).await.inspect_err(log) {
        // The real agent also gives up on a host that the service does not want.
        if error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status.is_client_error()) {
            return;
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn register_and_follow(task: &Task, guest: &Guest, image: &Content) -> Result<()> {
    let host = DiscoveryHost::new(task, guest, image)?;
    let path = format!("infra-envs/{}/hosts", image.agent.infra_env_id);
    loop {
        let registration = json!({"host_id": host.id, "discovery_agent_version": image.agent.version});
        host.call(Method::POST, &path, Some(&registration)).await?;
        if host.follow_instructions().await? == Next::Stop {
            return Ok(());
        }
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Next {
    /// The service asks for this when it binds or unbinds the host.
    RegisterAgain,
    Stop,
}

impl DiscoveryHost<'_> {
    /// Carries out the service's instructions.
    pub(super) async fn follow_instructions(&self) -> Result<Next> {
        // The service repeats its questions on every poll. Each answer is sent once, since repeats would only load the
        // service.
        let mut sent = HashSet::new();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let path = self.path(&format!("instructions?timestamp={}", jiff::Timestamp::now().as_second()));
            let steps = self.call(Method::GET, &path, None).await?;
            for step in steps["instructions"].as_array().into_iter().flatten() {
                let request = serde_json::from_str(step["args"][0].as_str().unwrap_or_default()).unwrap_or_default();
                let output = match step["step_type"].as_str().unwrap_or_default() {
                    "inventory" => self.inventory(),
                    "ntp-synchronizer" => json!({"ntp_sources": [{"source_name": GATEWAY, "source_state": "synced"}]}),
                    "api-vip-connectivity-check" => installer::check_ignition(self.task, &request).await?,
                    "install" => return installer::install(self, &request).await.map(|()| Next::Stop),
                    "download-boot-artifacts" => json!({}),
                    "reboot-for-reclaim" => {
                        self.task.guest_network.reboot_into_discovery(self.guest);
                        return Ok(Next::Stop);
                    }
                    _ => continue,
                };
                if sent.insert(output.to_string()) {
                    let reply = json!({
                        "step_type": step["step_type"],
                        "step_id": step["step_id"],
                        "exit_code": 0,
                        "output": output.to_string(),
                    });
                    self.call(Method::POST, &self.path("instructions"), Some(&reply)).await?;
                }
            }
            if steps["post_step_action"] == "exit" {
                return Ok(Next::RegisterAgain);
            }
        }
    }

    fn inventory(&self) -> Value {
        let (mac, hardware, guest_network) = (&self.guest.mac, &self.guest.hardware, &self.task.guest_network);
        let address =
            self.image.static_addresses.get(mac).cloned().unwrap_or_else(|| guest_network.leased_address(mac));
        let disk = |bytes| {
            json!({
                "id": DISK_ID,
                "by_path": DISK_ID,
                "name": DISK_NAME,
                "path": DISK_PATH,
                "drive_type": "HDD",
                "size_bytes": bytes,
                "installation_eligibility": {"eligible": true},
            })
        };
        json!({
            "hostname": self.guest.default_hostname(),
            "cpu": {"count": hardware.cpus, "architecture": guest_network.architecture(mac)},
            "memory": {"physical_bytes": hardware.memory_mib << 20, "usable_bytes": hardware.memory_mib << 20},
            "system_vendor": {"manufacturer": "KubeVirt", "product_name": "None", "virtual": true},
            "disks": Vec::from_iter(hardware.disk_bytes.map(disk)),
            "interfaces": [{
                "name": CARD_NAME,
                "type": "physical",
                "mac_address": mac,
                "mtu": 1500,
                "has_carrier": true,
                "flags": ["up"],
                "ipv4_addresses": [address],
            }],
            "routes": [{"interface": CARD_NAME, "family": 2, "destination": "0.0.0.0", "gateway": GATEWAY}],
        })
    }
}
