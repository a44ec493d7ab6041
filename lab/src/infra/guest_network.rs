//! A stand-in for the guests' network: each guest's second serial port.
//!
//! A guest appears here when the probe reports its boot and its hardware, and vanishes when it reboots or stops. So a
//! model learns of a host only because real firmware really booted it.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use bootproof_fixtures::probe::{Boot, Command, Hardware};
use bootproof_harness::config::Architecture;
use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, watch};

/// The capacity of the channel of changes, far more than can pile up behind one listener.
const BACKLOG: usize = 4096;

/// The suffix of the tag of a discovery ISO that contains Ironic's agent.
pub(crate) const IRONIC_SUFFIX: &str = "-ironic";
/// What a guest's system calls its one disk.
pub(crate) const DISK_NAME: &str = "vda";
pub(crate) const DISK_PATH: &str = "/dev/vda";
pub(crate) const DISK_ID: &str = "/dev/disk/by-path/pci-0000:00:01.0";
/// What a guest's system calls its one network card.
pub(crate) const CARD_NAME: &str = "enp1s0";
/// The guests' router. Its range is set aside for benchmarks, and nothing is ever sent there.
pub(crate) const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// Leases start above the static pool that the lab suggests.
const FIRST_LEASE: Ipv4Addr = Ipv4Addr::new(198, 18, 16, 1);

/// One boot of one guest that has a network card.
pub(crate) struct Guest {
    pub(crate) mac: String,
    pub(crate) boot_id: String,
    pub(crate) boot: Boot,
    pub(crate) hardware: Hardware,
    commands: mpsc::UnboundedSender<Command>,
    state: watch::Sender<GuestState>,
    changes: broadcast::Sender<String>,
}

/// What the software on a real host would know about itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GuestState {
    /// Ironic's agent has run the deploy step that starts the discovery agent.
    pub(crate) is_agent_started: bool,
    /// The installer has stopped the discovery agent, which ends that deploy step.
    pub(crate) is_agent_stopped: bool,
    /// The probe's answer to the install command.
    pub(crate) install_succeeded: Option<bool>,
    /// The guest's kubelet has called the hosted cluster. This is set again after each further step of the kubelet.
    pub(crate) has_kubelet: bool,
    pub(crate) is_gone: bool,
}

/// What an installer writes to the disk beside the system.
#[derive(Clone, Debug)]
pub(crate) struct Ignition {
    pub(crate) hostname: String,
    pub(crate) control_plane_namespace: String,
    /// The host's static addresses, without their prefix lengths.
    pub(crate) addresses: Vec<String>,
    /// The provider id that the kubelet is given on a platform that makes its own machines.
    pub(crate) provider_id: Option<String>,
}

pub(crate) struct GuestNetwork {
    guests: Mutex<HashMap<String, Arc<Guest>>>,
    ignitions: Mutex<HashMap<String, Ignition>>,
    /// The MACs of the guests whose kubelet has its certificates on the disk.
    certified: Mutex<HashSet<String>>,
    /// The MACs of the guests whose disk starts the discovery system, in place of the installed system.
    reclaimed: Mutex<HashSet<String>>,
    /// The MACs that have been given an address, in the order of those addresses.
    leases: Mutex<Vec<String>>,
    /// The architecture that is declared for a guest, by MAC. Every guest is really x86-64.
    architectures: Mutex<HashMap<String, Architecture>>,
    changes: broadcast::Sender<String>,
}

impl Default for GuestNetwork {
    fn default() -> Self {
        Self {
            guests: Mutex::default(),
            ignitions: Mutex::default(),
            certified: Mutex::default(),
            reclaimed: Mutex::default(),
            leases: Mutex::default(),
            architectures: Mutex::default(),
            changes: broadcast::Sender::new(BACKLOG),
        }
    }
}

impl Guest {
    pub(crate) fn state(&self) -> GuestState {
        *self.state.borrow()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut GuestState)) {
        self.state.send_modify(change);
        let _ = self.changes.send(self.mac.clone());
    }

    /// Waits until `reached`, and returns false if the guest goes first.
    pub(crate) async fn until(&self, reached: impl Fn(&GuestState) -> bool) -> bool {
        self.state
            .subscribe()
            .wait_for(|state| reached(state) || state.is_gone)
            .await
            .is_ok_and(|state| reached(&state))
    }

    pub(crate) fn send(&self, command: Command) {
        // A failed send is ignored: the guest's state already shows that it is gone.
        let _ = self.commands.send(command);
    }

    /// Whether the guest booted a discovery ISO of the converged flow.
    pub(crate) fn has_ironic_agent(&self) -> bool {
        !self.boot.installed && self.boot.tag.ends_with(IRONIC_SUFFIX)
    }

    /// Waits until the discovery agent starts, and returns false if it never will in this boot.
    pub(crate) async fn wait_for_discovery_agent(&self) -> bool {
        !self.boot.installed && (!self.has_ironic_agent() || self.until(|state| state.is_agent_started).await)
    }

    /// Does what the installer does last: it reboots, or leaves the reboot to Ironic.
    pub(crate) fn leave_installer(&self) {
        if self.has_ironic_agent() {
            self.update(|state| state.is_agent_stopped = true);
        } else {
            self.send(Command::Reboot);
        }
    }

    /// The host name that the discovery agent makes from the MAC when DHCP gives none.
    pub(crate) fn default_hostname(&self) -> String {
        self.mac.replace(':', "-")
    }
}

/// A guest's connection to the network. Dropping it marks the guest as gone.
pub(crate) struct Plug(pub(crate) Arc<Guest>);

impl Drop for Plug {
    fn drop(&mut self) {
        self.0.update(|state| state.is_gone = true);
    }
}

impl GuestNetwork {
    /// Connects a guest that has booted, if it has a network card.
    pub(crate) fn plug(
        &self,
        mut boot: Boot,
        hardware: Hardware,
        commands: mpsc::UnboundedSender<Command>,
    ) -> Option<Plug> {
        let (mac, boot_id) = (hardware.mac.clone()?, uuid::Uuid::new_v4().to_string());
        boot.installed &= !self.reclaimed.lock().contains(&mac);
        let guest = Arc::new(Guest {
            mac: mac.clone(),
            boot_id,
            boot,
            hardware,
            commands,
            state: Default::default(),
            changes: self.changes.clone(),
        });
        self.guests.lock().insert(mac, guest.clone());
        guest.update(|_| ());
        Some(Plug(guest))
    }

    /// The running guest with that MAC.
    pub(crate) fn guest(&self, mac: &str) -> Option<Arc<Guest>> {
        self.guests.lock().get(&mac.to_lowercase()).filter(|guest| !guest.state().is_gone).cloned()
    }

    /// A stream of the MAC of every current guest, and then of each guest that boots, stops or changes.
    pub(crate) fn changes(&self) -> impl Stream<Item = String> + Send + use<> {
        use futures::StreamExt;

        let later = futures::stream::unfold(self.changes.subscribe(), |mut changes| async move {
            loop {
                match changes.recv().await {
                    Ok(mac) => return Some((mac, changes)),
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    Err(broadcast::error::RecvError::Closed) => return None,
                }
            }
        });
        futures::stream::iter(self.guests.lock().keys().cloned().collect::<Vec<_>>()).chain(later)
    }

    /// Runs `serve` once for each boot of each guest, for ever.
    pub(crate) async fn each_boot<F: Future<Output = ()> + Send + 'static>(
        &self,
        serve: impl Fn(Arc<Guest>) -> F,
    ) -> anyhow::Result<()> {
        use futures::StreamExt;

        let (mut changes, mut served, mut tasks) =
            (Box::pin(self.changes()), HashMap::new(), tokio::task::JoinSet::new());
        while let Some(mac) = changes.next().await {
            if let Some(guest) = self.guest(&mac)
                && served.insert(mac, guest.boot_id.clone()).as_ref() != Some(&guest.boot_id)
            {
                tasks.spawn(serve(guest));
            }
            while tasks.try_join_next().is_some() {}
        }
        Ok(())
    }

    pub(crate) fn declare_architecture(&self, mac: &str, architecture: Architecture) {
        self.architectures.lock().insert(mac.to_owned(), architecture);
    }

    pub(crate) fn architecture(&self, mac: &str) -> Architecture {
        self.architectures.lock().get(mac).copied().unwrap_or(Architecture::X86_64)
    }

    pub(crate) fn write_ignition(&self, mac: &str, ignition: Ignition) {
        self.certified.lock().remove(mac);
        self.reclaimed.lock().remove(mac);
        self.ignitions.lock().insert(mac.to_owned(), ignition);
    }

    /// Does what a reclaim does: it puts the discovery system on an installed guest's disk, and reboots.
    ///
    /// The probe on the disk stays as it is. Until the next install, its boots count as boots of the ISO.
    pub(crate) fn reboot_into_discovery(&self, guest: &Guest) {
        self.ignitions.lock().remove(&guest.mac);
        self.reclaimed.lock().insert(guest.mac.clone());
        guest.send(Command::Reboot);
    }

    /// Notes that a guest's kubelet has its certificates, until the guest is installed again.
    pub(crate) fn keep_certificates(&self, mac: &str) {
        self.certified.lock().insert(mac.to_owned());
    }

    pub(crate) fn has_certificates(&self, mac: &str) -> bool {
        self.certified.lock().contains(mac)
    }

    /// The address that DHCP gives a guest with no static one, with its prefix length.
    pub(crate) fn leased_address(&self, mac: &str) -> String {
        let mut leases = self.leases.lock();
        let index = leases.iter().position(|leased| leased == mac).unwrap_or_else(|| {
            leases.push(mac.to_owned());
            leases.len() - 1
        });
        format!("{}/16", Ipv4Addr::from_bits(FIRST_LEASE.to_bits() + index as u32))
    }

    pub(crate) fn ignition(&self, mac: &str) -> Option<Ignition> {
        self.ignitions.lock().get(mac).cloned()
    }
}

/// The address in text such as `198.18.0.10/20`.
pub(crate) fn without_prefix_length(address: &str) -> String {
    address.split('/').next().unwrap_or_default().to_owned()
}
