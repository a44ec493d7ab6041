//! A guest's second serial port, which connects it to the lab's guest network.

use bootproof_fixtures::probe::Report;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{Notify, mpsc};

use crate::infra::guest_network::GuestNetwork;

/// Plugs each boot of the guest into the guest network, and forwards commands to the guest.
pub(crate) async fn connect(guest_network: &GuestNetwork, link: UnixStream, was_reset: &Notify) {
    let (reader, mut writer) = link.into_split();
    let (orders, mut queue) = mpsc::unbounded_channel::<bootproof_fixtures::probe::Command>();
    let (mut lines, mut boot, mut plug) =
        (BufReader::new(reader).split(b'\n'), None, None::<crate::infra::guest_network::Plug>);
    loop {
        let line = tokio::select! {
            biased;
            () = was_reset.notified() => { plug = None; continue }
            line = lines.next_segment() => line,
            Some(order) = queue.recv() => { let _ = writer.write_all(order.bytes()).await; continue }
        };
        let Ok(Some(line)) = line else { return };
        match Report::parse(&String::from_utf8_lossy(&line)) {
            Some(Report::Boot(booted)) => (boot, plug) = (Some(booted), None),
            Some(Report::Hardware(hardware)) => {
                plug = boot.take().and_then(|boot| guest_network.plug(boot, hardware, orders.clone()))
            }
            Some(report @ (Report::Installed | Report::InstallFailed)) => {
                plug.iter().for_each(|plug| {
                    plug.0.update(|state| state.install_succeeded = Some(report == Report::Installed))
                });
            }
            Some(Report::Rebooting | Report::PowerButton) => plug = None,
            None => {}
        }
    }
}
