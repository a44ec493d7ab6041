//! What stands in for the guests' network: each guest's second serial port.
//!
//! A guest appears here when the probe reports its boot and its hardware, and vanishes when it reboots or stops. So a
//! model learns of a host only because real firmware really booted it.

use std::collections::HashMap;
use std::sync::Arc;

use bootproof_fixtures::probe::{Boot, Command, Hardware};
use bootproof_harness::config::Architecture;
use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, watch};

/// Far more changes than can pile up behind one listener.
const BACKLOG: usize = 4096;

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
    /// The probe's answer to the order to install.
    pub(crate) install_succeeded: Option<bool>,
    /// Its kubelet has registered.
    pub(crate) has_joined: bool,
    pub(crate) is_gone: bool,
}

/// What an installer writes to the disk beside the system.
#[derive(Clone, Debug)]
pub(crate) struct Ignition {
    pub(crate) hostname: String,
    pub(crate) control_plane_namespace: String,
    /// Its static address, without the prefix length.
    pub(crate) address: Option<String>,
    /// What a platform that makes its own machines tells the kubelet.
    pub(crate) provider_id: Option<String>,
}

pub(crate) struct Wire {
    guests: Mutex<HashMap<String, Arc<Guest>>>,
    ignitions: Mutex<HashMap<String, Ignition>>,
    /// By MAC. Every guest is x86-64, and these are taken for something else.
    architectures: Mutex<HashMap<String, Architecture>>,
    changes: broadcast::Sender<String>,
}

impl Default for Wire {
    fn default() -> Self {
        Self {
            guests: Mutex::default(),
            ignitions: Mutex::default(),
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
        // A guest that has gone shows in its state.
        let _ = self.commands.send(command);
    }
}

/// A guest's place on the wire, which it loses when this is dropped.
pub(crate) struct Plug(pub(crate) Arc<Guest>);

impl Drop for Plug {
    fn drop(&mut self) {
        self.0.update(|state| state.is_gone = true);
    }
}

impl Wire {
    /// Connects a guest that has booted, if it has a network card.
    pub(crate) fn plug(
        &self,
        boot: Boot,
        hardware: Hardware,
        commands: mpsc::UnboundedSender<Command>,
    ) -> Option<Plug> {
        let (mac, boot_id) = (hardware.mac.clone()?, uuid::Uuid::new_v4().to_string());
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

    /// The MAC of every guest now, and then of each one that comes, goes or changes.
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
        self.ignitions.lock().insert(mac.to_owned(), ignition);
    }

    pub(crate) fn ignition(&self, mac: &str) -> Option<Ignition> {
        self.ignitions.lock().get(mac).cloned()
    }
}
