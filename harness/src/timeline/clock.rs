//! The run's clock, which stands still while the run is paused, so that a pause uses up no budget.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::Timeline;

pub(super) struct Clock(watch::Sender<Reading>);

#[derive(Clone, Copy)]
struct Reading {
    /// The time on the clock when it was last started or stopped.
    earlier: Duration,
    /// When it was last started. This is `None` while it is stopped.
    running_since: Option<Instant>,
}

impl Reading {
    fn elapsed(&self) -> Duration {
        self.earlier + self.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Clock {
    pub(super) fn start() -> Self {
        Self(watch::Sender::new(Reading { earlier: Duration::ZERO, running_since: Some(Instant::now()) }))
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.0.borrow().elapsed()
    }

    fn set_running_since(&self, running_since: Option<Instant>) {
        self.0.send_modify(|reading| *reading = Reading { earlier: reading.elapsed(), running_since });
    }
}

/// Keeps the clock stopped until it is dropped.
pub(crate) struct Stopped<'a>(&'a Clock);

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.set_running_since(Some(Instant::now()));
    }
}

impl Timeline {
    /// Stops the clock. Only one caller at a time may do so.
    pub(crate) fn stop_clock(&self) -> Stopped<'_> {
        self.0.clock.set_running_since(None);
        Stopped(&self.0.clock)
    }

    /// Waits while the clock is stopped.
    pub(crate) async fn wait_while_paused(&self) {
        // The sender lives in `self`, so the channel cannot close.
        let _ = self.0.clock.0.subscribe().wait_for(|reading| reading.running_since.is_some()).await;
    }

    /// Waits until the clock shows `time`, and is running.
    pub(crate) async fn sleep_until(&self, time: Duration) {
        loop {
            self.wait_while_paused().await;
            let left = time.saturating_sub(self.elapsed());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }

    /// Awaits `work` for at most `limit` on this clock. Returns `None` if the time ran out.
    pub(crate) async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let end = self.elapsed().saturating_add(limit);
        tokio::select! {
            biased;
            value = work => Some(value),
            () = self.sleep_until(end) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_uses_up_none_of_a_limit() {
        let (timeline, began, second) = (Timeline::default(), Instant::now(), Duration::from_secs(1));
        let pause = async {
            tokio::time::sleep(second).await;
            let _stopped = timeline.stop_clock();
            tokio::time::sleep(60 * second).await;
        };
        let (ended, ()) = tokio::join!(timeline.timeout(3 * second, std::future::pending::<()>()), pause);
        assert_eq!((ended, timeline.elapsed().as_secs(), began.elapsed().as_secs()), (None, 3, 63));
    }
}
