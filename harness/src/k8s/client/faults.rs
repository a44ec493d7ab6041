//! A count of the calls that failed because of the network or the login.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

/// The number of network faults in a run, with the cause of the latest. Clones share the count.
///
/// A step compares the count before and after its calls. So it knows of such a fault even if its own code has turned
/// the error into text.
#[derive(Clone, Default)]
pub(crate) struct NetworkFaults(Arc<Mutex<(usize, String)>>);

impl NetworkFaults {
    pub(crate) fn record(&self, cause: impl Display) {
        let mut faults = self.0.lock();
        *faults = (faults.0 + 1, cause.to_string());
    }

    /// Runs `calls`, and also returns the cause of the latest fault that was recorded meanwhile.
    pub(crate) async fn during<T>(&self, calls: impl Future<Output = T>) -> (T, Option<String>) {
        let before = self.0.lock().0;
        let result = calls.await;
        let (count, cause) = &*self.0.lock();
        (result, (*count > before).then(|| cause.clone()))
    }
}
