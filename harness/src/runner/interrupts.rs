//! SIGINT and SIGTERM.

use tokio::signal::unix::{self, SignalKind};

use crate::config::ConfigError;

#[derive(Clone, Copy, Debug, strum::Display)]
pub(crate) enum Signal {
    #[strum(to_string = "SIGINT")]
    Interrupt,
    #[strum(to_string = "SIGTERM")]
    Terminate,
}

pub(crate) struct Interrupts {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Interrupts {
    pub(crate) fn listen() -> Result<Self, ConfigError> {
        let listen =
            |kind| unix::signal(kind).map_err(|cause| ConfigError(format!("cannot listen for signals: {cause}")));
        Ok(Self { interrupt: listen(SignalKind::interrupt())?, terminate: listen(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
        }
    }
}
