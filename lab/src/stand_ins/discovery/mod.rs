//! Stand-ins for what surrounds a real assisted-service: its image service, and the software on a discovery ISO.
//!
//! The ISO is the probe. The image service keeps what it would have built into each ISO, and a guest that boots an ISO
//! gets a host agent with that ISO's settings.

mod client;
mod host;
mod host_agent;
mod ignition;
mod image_service;
mod initrd;
mod installer;
mod reclaim;

use anyhow::Result;

pub(crate) use self::image_service::ImageService;
use crate::options::pace::Phase;
use crate::runtime::Task;

/// Runs a host agent for each boot of an ISO that `images` has served. It never returns.
pub(crate) async fn run_host_agents(task: &Task, images: &ImageService) -> Result<()> {
    let run = |guest: std::sync::Arc<crate::infra::guest_network::Guest>| {
        let (task, image) = (task.clone(), images.content_of(&guest.boot.tag));
        async move {
            let agent = async {
                match image {
                    Some(_) if guest.boot.installed => reclaim::run(&task, &guest).await,
                    Some(image) if guest.wait_for_discovery_agent().await => {
                        task.options.wait_out(Phase::DiscoveryBoot).await;
                        host_agent::run(&task, &guest, &image).await
                    }
                    _ => {}
                }
            };
            tokio::select! {
                () = agent => {}
                _ = guest.until(|state| state.is_agent_stopped) => {}
            }
        }
    };
    task.guest_network.each_boot(run).await
}
