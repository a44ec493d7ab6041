//! The slow phases of a real cluster, which the models imitate under `local.minute`.

use super::Options;

/// A phase that takes minutes on a real cluster, and about a second in the lab.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    /// CDI downloads an ISO.
    Import,
    /// A host boots the discovery ISO as far as its agent.
    DiscoveryBoot,
    /// A hosted control plane's API server comes up.
    ControlPlane,
    /// The installer writes a host's disk.
    Install,
    /// An installed host boots as far as its kubelet.
    DiskBoot,
}

impl Options {
    /// Waits for the minutes that the phase takes on a real cluster. They are round assumptions, and were not measured.
    pub(crate) async fn wait_out(&self, phase: Phase) {
        let minutes = match phase {
            Phase::Import => 1,
            Phase::DiscoveryBoot => 3,
            Phase::ControlPlane => 8,
            Phase::Install => 25,
            Phase::DiskBoot => 5,
        };
        if !self.minute.is_zero() {
            tokio::time::sleep(self.minute * minutes).await;
        }
    }
}
