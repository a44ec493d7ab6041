//! Listens for the signals that end a terminal or a job.

use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use strum::VariantArray;
use tokio::signal::unix::{self, SignalKind};

use crate::config::ConfigError;
use crate::types::Signal;

/// How soon a repeated signal counts as a duplicate. `timeout` and `sudo` forward a signal that their process group has
/// also received, so it arrives twice.
const ECHO_WITHIN: Duration = Duration::from_millis(20);

pub(crate) struct Interrupts(Vec<(Signal, unix::Signal)>);

impl Interrupts {
    /// Listens for signals. A signal that the caller ignores, as `nohup` does SIGHUP, stays ignored. A request to stop
    /// is always heard, since a shell ignores SIGINT and SIGQUIT for every command that a script starts in the
    /// background.
    pub(crate) fn listen() -> Result<Self, ConfigError> {
        let ignored = ignored_signals();
        let heard =
            Signal::VARIANTS.iter().filter(|signal| signal.is_order() || ignored & (1 << (signal.number() - 1)) == 0);
        let listen = |signal: &Signal| match unix::signal(SignalKind::from_raw(signal.number())) {
            Ok(stream) => Ok((*signal, stream)),
            Err(cause) => Err(ConfigError(format!("cannot listen for {signal}: {cause}"))),
        };
        heard.map(listen).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| {
            let arrived =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Forgets a copy of `signal` that arrives right after it.
    pub(crate) async fn drop_echo(&mut self, signal: Signal) {
        tokio::time::sleep(ECHO_WITHIN).await;
        if let Some((_, stream)) = self.0.iter_mut().find(|(heard, _)| *heard == signal) {
            stream.recv().now_or_never();
        }
    }
}

/// The signals that this process ignores, as a mask with bit 0 for signal 1. `sigaction` would need unsafe code.
#[cfg(target_os = "linux")]
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Other systems have no `/proc`, so every signal is heard there, even under `nohup`.
#[cfg(not(target_os = "linux"))]
fn ignored_signals() -> u64 {
    0
}
